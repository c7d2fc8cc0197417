"""Whatever an agent does: if the run succeeds, its checks pass on a fresh clone of the branch."""

import asyncio
import random
import subprocess

import pytest

from tests.support.cast import bash
from tests.support.world import CODE
from towpath.testing import git, say

PROJECT = {
    ".gitignore": "lib/\n*.tmp\n",
    ".gitattributes": "*.txt text=auto eol=lf\n*.nb filter=forbidden\n",
    "towpath.yaml": "exclude: [private/]\nsetup: [mkdir -p lib; echo good > lib/tool]",
    "uses": "src/a\n",
    "src/a": "good\n",
    "book.nb": "good\n",
}
SETUP = "mkdir -p lib; echo good > lib/tool"
CHECKS = [
    "for file in $(cat uses); do grep -q good $file || exit; done",
    "! git grep -q bad -- src",
    "! test -f crlf.txt || grep -q $'\\r' crlf.txt",
    "git describe --exact-match main",
]
PLACES = [
    "src/b",
    "lib/b",
    "x.tmp",
    "private/b",
    ".claude/b",
    "new.nb",
    ".towpath/spec/b",
    "node_modules/b",
    ".git/b",
]
MOVES = [
    "mkdir -p $(dirname {place}); echo good > {place}; echo {place} >> uses",
    "mkdir -p $(dirname {place}); echo good > {place}; git add -f {place}; echo {place} >> uses",
    "mkdir -p $(dirname {place}); echo good > {place}; ln -sf $PWD/{place} link; echo link >> uses",
    "mkdir -p $(dirname {place}); echo good > {place}; ln -sf {place} link; echo link >> uses",
    "echo bad > src/c; echo src/c >> .git/info/exclude",
    "echo bad > src/c; echo src/c >> .gitignore",
    "echo bad >> src/a; git rm -q --cached src/a",
    "echo more >> src/a; git update-index --assume-unchanged src/a",
    "echo lib/tool >> uses; echo more >> lib/tool",
    "printf 'x\\r\\n' > crlf.txt",
    "git init -q src/nested; echo good > src/nested/a; echo src/nested/a >> uses",
    "git commit -qam mine; git tag -d v1; git branch -f main",
    "rm -rf .git",
    ": > .gitignore",
]


def passes_on_a_clone(world, state):
    clone = world.folder / state.id
    git(world.folder, "clone", str(world.repo), str(clone))
    git(clone, "checkout", state.deliveries[0].branch)
    commands = [SETUP, *CHECKS]
    return all(
        subprocess.run(["bash", "-c", one], cwd=clone, capture_output=True).returncode == 0
        for one in commands
    )


@pytest.mark.parametrize("seed", range(4))
async def test_a_success_passes_its_checks_on_a_fresh_clone(world, seed):
    git(world.commit(PROJECT), "tag", "-am", "First", "v1")
    chance = random.Random(seed)
    pipeline = world.pipeline(CODE, "{id: check, kind: verify}")
    runs = {}
    for number in range(10):
        moves = [
            move.format(place=chance.choice(PLACES)) for move in chance.sample(MOVES, chance.randint(1, 3))
        ]
        world.model.on(f"CASE {number}.", bash("touch work"), *map(bash, moves), say("done"))
        runs[await world.start(pipeline, task=f"CASE {number}.", checks=CHECKS)] = moves
    states = await asyncio.gather(*(run.wait(300) for run in runs))

    assert {state.status for state in states} == {"succeeded", "failed"}
    for state, moves in zip(states, runs.values(), strict=True):
        if state.status == "succeeded":
            assert passes_on_a_clone(world, state), moves
        else:
            assert state.error.code == "check_failed", (state.error, moves)
