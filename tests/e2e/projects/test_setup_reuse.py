"""Later runs get what `setup` built, and no run can change what another gets."""

import pytest

from tests.support.cast import bash
from towpath.testing import git

LOOK = bash("cat .venv/tool ~/.cache/tool/file")


@pytest.fixture
def project(world, outside):
    setup = f"{outside.curl('setup')} && mkdir -p .venv && cp lock .venv/tool && cp lock ~/.cache/tool/file"
    world.project({"lock": "1\n"}, setup=[setup], setup_inputs=["lock"], cache=["~/.cache/tool"])


async def test_a_second_run_takes_the_first_ones_setup_without_its_agents_changes(world, outside, project):
    await world.use(bash("echo spoiled | tee .venv/tool > ~/.cache/tool/file"))
    world.commit({"a.txt": "later\n"})
    (seen,) = await world.use(LOOK)
    assert seen.startswith("1\n1\n") and outside.seen() == ["setup"]

    world.commit({"lock": "2\n"})
    (seen,) = await world.use(LOOK)
    assert seen.startswith("2\n2\n") and outside.seen() == ["setup"] * 2


async def test_a_side_branchs_setup_serves_no_run_on_main(world, outside, project):
    git(world.repo, "checkout", "-b", "stranger")
    world.commit({"a.txt": "theirs\n"})
    await world.use(LOOK)
    git(world.repo, "checkout", "main")
    await world.use(LOOK)
    assert outside.seen() == ["setup"] * 2


async def test_setup_that_runs_again_for_the_checks_finds_none_of_its_folders(world):
    world.project({".gitignore": "env/\n"}, setup=["cat a.txt && mkdir env env/empty && touch env/file"])
    steps = [
        "{id: before, kind: verify, commands: [touch env/left-by-a-check]}",
        "{id: change, kind: shell, command: echo two > a.txt}",
        "{id: after, kind: verify, commands: [test -f env/file]}",
    ]
    assert world.changed(await world.finish(world.pipeline(*steps))) == ["a.txt"]


async def test_a_saved_setup_is_never_unpacked_through_a_link(world):
    setup = "test -L web || (mkdir -p web/node_modules && touch web/node_modules/x)"
    world.project({"lock": "", "web/index.js": ""}, setup=[setup], setup_inputs=["lock"])
    await world.use(bash("true"))
    (elsewhere := world.folder / "elsewhere").mkdir()
    git(world.repo, "rm", "-rq", "web")
    (world.repo / "web").symlink_to(elsewhere)
    git(world.repo, "add", "web")
    world.commit({"a.txt": "linked\n"})
    await world.use(bash("true"))
    assert list(elsewhere.iterdir()) == []
