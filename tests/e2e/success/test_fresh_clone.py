"""Whatever an agent does: if the run succeeds, its checks pass on a fresh clone of the branch."""

import asyncio
import json
import random
import subprocess
import tempfile
from pathlib import Path

import pytest

import towpath
from tests.support.cast import bash
from tests.support.deliveries import chain_of
from tests.support.world import CODE
from towpath.testing import git, say

SETUP = "mkdir -p lib/built; echo good > lib/tool; cp -r src/. lib/built; echo good > generated"
CHECKS = [
    "for file in $(cat uses); do grep -q good $file || exit; done",
    "! git grep -q bad -- src",
    "! test -f crlf.txt || grep -q $'\\r' crlf.txt",
    "grep -q good lib/built/main.py\ntrue",
    "git describe main",
]
PROJECT = {
    ".gitignore": "lib/\n*.tmp\n",
    ".gitattributes": "*.txt text=auto eol=lf\n*.nb filter=forbidden\n",
    "towpath.yaml": json.dumps(
        {"exclude": ["private/"], "setup": [SETUP], "setup_inputs": ["uses"], "checks": CHECKS}
    ),
    "src/main.py": "good\n",
    "uses": "src/a\n",
    "src/a": "good\n",
    "book.nb": "good\n",
}
PLACES = [
    "src/b",
    "lib/b",
    "web/lib/b.py",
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
    "git mv src/main.py src/other.py",
    "git rm -q --cached src/main.py; echo src/main.py >> .gitignore",
    "git update-index --chmod=+x src/a",
    "echo generated >> uses; echo more >> generated",
    "git add -A",
    "mkdir -p web/lib; echo good > web/lib/unchecked.py",
    "rm -rf .git",
    ": > .gitignore",
]
RESOLVERS_MOVES = [
    "true",
    "git add -A",
    "git update-index --chmod=+x src/a",
    "git rm -q --cached src/main.py",
]


def passes_on_a_clone(world, branch):
    """The judge shares no code with Towpath."""
    clone = tempfile.mkdtemp(dir=world.folder)
    git(world.folder, "clone", str(world.repo), clone)
    git(Path(clone), "checkout", branch)
    return all(
        subprocess.run(["bash", "-ec", one], cwd=clone, capture_output=True).returncode == 0
        for one in [SETUP, *CHECKS]
    )


def script(world, chance, name, first="touch work", least=1):
    moves = [
        move.format(place=chance.choice(PLACES))
        for move in chance.sample(MOVES, least and chance.randint(1, 3))
    ]
    world.model.on(name, bash(first), *map(bash, moves), say("done"))
    return moves


async def to_its_end(run, chance):
    """Play a person who takes or leaves what would be lost, by chance. Gives the state, and what the waits said."""
    said = ""
    while (state := await run.wait(300)).status == "waiting":
        (wait,) = state.waiting
        said += wait.summary
        await run.answer(wait.id, chance.choice(wait.options))
    return state, said


@pytest.mark.parametrize("seed", range(3))
async def test_a_success_passes_its_checks_on_a_fresh_clone(world, seed):
    git(world.commit(PROJECT), "tag", "-am", "First", "v1")
    chance = random.Random(seed)
    pipeline = world.pipeline(CODE, "{id: check, kind: verify}")
    scripts = [script(world, chance, f"CASE {number}.") for number in range(10)]
    runs = [await world.start(pipeline, task=f"CASE {number}.") for number in range(10)]
    endings = await asyncio.gather(
        *(to_its_end(run, random.Random(number)) for number, run in enumerate(runs))
    )

    assert {state.status for state, _ in endings} == {"succeeded", "failed"}
    for (state, said), moves in zip(endings, scripts, strict=True):
        if state.status == "failed":
            assert state.error.code == "check_failed", (state.error, moves)
            continue
        assert passes_on_a_clone(world, state.deliveries[0].branch), moves
        if any("unchecked.py" in move for move in moves):
            assert "web/lib/unchecked.py" in [*world.changed(state), *said.replace(",", "").split()], moves


async def test_whatever_chains_and_resolutions_merge_passes_on_a_fresh_clone(world):
    git(world.commit(PROJECT), "tag", "-am", "First", "v1")
    chance = random.Random(1)
    pipeline = world.pipeline(CODE, "{id: check, kind: verify}")
    chains = []
    for number in range(6):
        # The first two pass and conflict, whatever chance does with the others.
        script(world, chance, f"CASE {number}.", f"echo {number} > shared", least=int(number > 1))
        specs = [{"id": "a", "task": f"CASE {number}.", "checks": ["test -f shared"]}]
        chains.append(
            await chain_of(world, {}, {"milestone": f"m{number}", "specs": specs, "pipeline": pipeline.name})
        )
    merged = 0
    for state in await asyncio.gather(*(chain.wait(300) for chain in chains)):
        if state.status != "succeeded":
            await (await world.client.find(state.id)).cancel()
            continue
        world.model.on(
            "conflict",
            bash("git checkout HEAD^2 -- .; touch resolved"),
            bash(chance.choice(RESOLVERS_MOVES) if merged > 1 else "true"),
            say("done"),
        )
        try:
            await world.client.get(state.specs[0].run_id).merge(resolve=True)
        except towpath.TowpathError:
            assert merged > 1
            continue
        merged += 1
        git(world.repo, "tag", "-am", "Merged", f"merge-{merged}")
        assert passes_on_a_clone(world, "main")
    assert merged > 1 and any("conflict" in prompt for prompt in world.prompts())
