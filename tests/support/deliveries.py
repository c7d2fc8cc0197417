"""What the delivery tests share. Most need no agent, so a shell step makes the change."""

import json

from towpath.testing import git


def edits(world, *more):
    """A pipeline that runs its task as a command."""
    return world.pipeline("{id: edit, kind: shell, command: 'bash -c {{ task }}'}", *more)


async def delivered(world, command, **options):
    run = await world.start(edits(world), task=command, **options)
    await world.settled(run)
    return run


def files_on(repo, ref="main"):
    return git(repo, "ls-tree", "-r", "--name-only", ref).split()


async def states(run):
    return [one.state for one in (await run.state()).deliveries]


def chain_file(world, tasks, **more):
    if not world.repo.exists():
        world.commit({"a.txt": "one\n"})
    specs = [{"id": name, "task": task, "order": order} for order, (name, task) in enumerate(tasks.items())]
    (file := world.folder / "chain.json").write_text(
        json.dumps({"version": 1, "pipeline": edits(world).name, "specs": specs} | more)
    )
    return file


async def chain_of(world, tasks, settings=None, **options):
    return await world.client.chains.start(
        chain_file(world, tasks, **settings or {}), repo=world.repo, **options
    )


async def is_doing(run, text):
    return any(text in one.doing for one in (await run.state()).progress)
