import asyncio

from tests.support.deliveries import delivered, edits, files_on
from tests.support.world import until
from towpath.testing import call, git, make_repo, say

CHECK = "{id: check, kind: verify}"


async def test_each_repository_gets_one_commit_and_receipt_even_across_a_crash_between_them(breakable):
    world = breakable
    api = make_repo(
        world.folder / "api", {"towpath.yaml": "checks: [test -f new]", ".gitattributes": "new text eol=crlf"}
    )
    web, idle = (make_repo(world.folder / name, {"a": ""}) for name in ("web", "idle"))
    reached, release = world.folder / "reached", world.folder / "release"
    (web / ".git/hooks/pre-receive").write_text(
        f"#!/bin/sh\ntouch {reached}; until test -e {release}; do sleep 0.05; done\n"
    )
    (web / ".git/hooks/pre-receive").chmod(0o755)
    task = r"printf 'x\r\n' > api/new; touch web/new stray; mkdir web/.towpath; touch web/.towpath/x"
    run = await world.start(edits(world, CHECK), repo=[api, web, idle], task=task)
    await until(reached.exists)
    world.stack.kill("worker")
    release.touch()
    await world.up()

    state = await world.settled(run)
    assert [one.repo for one in state.deliveries] == [str(api), str(web)]
    for repo, one in zip((api, web), state.deliveries, strict=True):
        assert git(repo, "rev-list", f"main..{one.branch}") == one.commit
        assert git(repo, "diff", "--name-only", "main", one.branch) == "new"
    assert git(api, "show", f"towpath/{run.id}:new") == "x" and any(
        "in no repository: stray" in one for one in state.notices
    )
    receipts = await world.rows(
        "select convert_from(body, 'utf8')::json->>'base' as base from receipts where run = $1", run.id
    )
    assert {row["base"] for row in receipts} == {git(repo, "rev-parse", "main") for repo in (api, web)}

    make_repo(web, {"moved": ""})
    await run.merge()
    assert "new" in files_on(api) and {"new", "moved"} <= set(files_on(web))


async def test_memory_own_files_and_exclusions_are_never_committed(world):
    world.commit({"towpath.yaml": "exclude: ['*.bak', '!keep.bak']"})
    run = await delivered(
        world, "mkdir .claude; touch .claude/memory x.bak keep.bak code; mkdir .towpath; touch .towpath/notes"
    )
    state = await run.state()
    assert world.changed(state) == ["code", "keep.bak"] and [
        notice.rpartition(": ")[2] for notice in state.notices
    ] == ["x.bak", ".claude/memory, .towpath/notes"]


async def test_a_scope_undoes_edits_outside_it_but_for_the_lock_of_its_changed_manifest(world):
    files = {
        "pkg/a/package.json": "{}",
        "pkg/a/towpath.yaml": "checks: [test -f inside]",
        "pkg/b/yarn.lock": "",
        "yarn.lock": "",
        "top": "",
    }
    world.commit(files)
    early, late = await world.use(
        call("bash", command="touch pkg/a/inside; echo x | tee top yarn.lock"),
        call("bash", command="echo y | tee pkg/a/package.json yarn.lock pkg/b/yarn.lock"),
        pipeline="fix",
        scope="pkg/a/",
    )
    assert "top, yarn.lock]" in early and "there: pkg/b/yarn.lock]" in late
    assert world.changed(world.state) == ["pkg/a/inside", "pkg/a/package.json", "yarn.lock"]


async def test_twenty_runs_on_one_repository_do_not_collide(world):
    world.commit({"a": ""})
    world.model.on("", lambda request: call("write_file", path=request.prompt, content=""), say("done"))
    runs = await asyncio.gather(*(world.start(task=f"file{n}") for n in range(20)))
    assert [world.changed(await world.settled(run)) for run in runs] == [[f"file{n}"] for n in range(20)]
