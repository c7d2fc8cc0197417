"""What the delivery tests share. Most need no agent, so a shell step makes the change."""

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
