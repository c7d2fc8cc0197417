"""What the agent's git shows is what is delivered."""

import pytest

from tests.support.cast import bash
from tests.support.world import CODE
from towpath.testing import call, git

FILES = {"local.db": "data\n", "run.sh": "true\n", ".gitignore": "*.tmp\n"}
SETUP = ["echo made > lock.json"]


@pytest.mark.parametrize(
    ("commands", "changes"),
    [
        (["git add lock.json"], "A lock.json"),
        (["git add -A; git commit -qm mine"], "A lock.json"),
        (["echo more >> lock.json"], "A lock.json"),
        (["touch new"], "A new"),
        (["git rm -q --cached local.db; echo local.db >> .gitignore"], "M .gitignore D local.db"),
        (
            ["git rm -q --cached local.db", "echo local.db >> .gitignore", "date > local.db"],
            "M .gitignore D local.db",
        ),
        (["git rm -q --cached local.db", "git reset -q", "touch new"], "A new"),
        (
            ["echo local.db >> .gitignore", "git rm -rq --cached .", "git add . :!lock.json"],
            "M .gitignore D local.db",
        ),
        (["git mv run.sh old.sh; echo shim > run.sh"], "A old.sh M run.sh"),
        (["touch out.o", "echo '*.o' >> .gitignore"], "M .gitignore"),
        (["touch new out.o", "echo out.o >> .git/info/exclude"], "A new"),
        (["touch new a.tmp; git add -f new a.tmp", "git reset -q"], "A new"),
        (["rm -rf .git; git init -q; touch new; git add new"], "A new"),
    ],
)
async def test_the_commit_has_what_git_status_showed(world, commands, changes):
    world.project(FILES, setup=SETUP)
    await world.use(*map(bash, commands))
    shown = git(world.repo, "diff", "--name-status", "--no-renames", "main", world.state.deliveries[0].branch)
    assert shown.split() == changes.split()


async def test_modes_that_are_set_in_the_index_or_on_the_disk_are_delivered(world):
    world.project(FILES, setup=SETUP)
    await world.use(
        bash("git update-index --chmod=+x run.sh; touch b c; git add --chmod=+x b; git add c; chmod +x c"),
        call("write_file", path="lock.json", content="mine"),
    )
    listed = git(world.repo, "ls-tree", "--format=%(objectmode) %(path)", world.state.deliveries[0].branch)
    assert {"100755 run.sh", "100755 b", "100755 c", "100644 lock.json"} <= set(listed.splitlines())


async def test_an_ignored_file_that_an_earlier_step_added_stays(world):
    world.project(FILES)
    pipeline = world.pipeline("{id: make, kind: shell, command: 'touch a.tmp; git add -f a.tmp'}", CODE)
    await world.use(bash("touch new; git add new"), pipeline=pipeline)
    assert world.changed(world.state) == ["a.tmp", "new"]
