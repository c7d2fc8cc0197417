"""Whatever is done to the target, a stack of deliveries brings exactly its own changes to it."""

import random

import pytest

from towpath.activities.delivery.own_change import apply_change, own_change
from towpath.activities.workspace.git.user_repo import signed
from towpath.contracts.state import Delivery
from towpath.git import Git
from towpath.testing import git, make_repo


class History:
    """A repository in which every file has text of its own, so that git takes nothing else for a rename."""

    def __init__(self, folder, dice):
        self.repo = make_repo(folder, {"root": "root\n"})
        self.dice = dice
        self.made = 0

    def git(self, *arguments):
        return git(self.repo, *arguments)

    def text(self):
        self.made += 1
        return "".join(f"{self.made} {line}\n" for line in range(20))

    def commit(self, changes):
        for name, text in changes.items():
            (self.repo / name).unlink(missing_ok=True)
            if text:
                (self.repo / name).write_text(text)
        self.made += 1
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "-m", f"Commit {self.made}")
        return self.git("rev-parse", "HEAD")

    def files(self, ref):
        lines = self.git("ls-tree", ref).split("\n")
        return {line.split("\t")[1]: line.split()[2] for line in lines}


def make_stack(history):
    """Each delivery adds a file, and may delete or rewrite one that an earlier delivery added."""
    stack, own = [], []
    for number in range(history.dice.randint(1, 4)):
        base = history.git("rev-parse", "HEAD")
        changes = {f"spec{number}": history.text(), f"extra{number}": history.text()}
        if own and history.dice.random() < 0.7:
            changes[own.pop(history.dice.randrange(len(own)))] = history.dice.choice([None, history.text()])
        own.append(f"extra{number}")
        stack.append(Delivery(repo="r", branch=f"b{number}", base=base, commit=history.commit(changes)))
    return stack


def rewrite_the_base(history, root, earlier):
    """Rewind, squash or rebase the commits that the run started from, or leave them."""
    how = history.dice.choice(["leave", "rewind", "squash", "rebase"])
    if how == "rewind":
        history.git("reset", "--hard", history.dice.choice([root, earlier[0]]))
    elif how == "squash":
        history.git("reset", "--soft", root)
        history.commit({})
    elif how == "rebase":
        history.git("reset", "--hard", root)
        history.commit({"inserted": history.text()})
        history.git("cherry-pick", *history.dice.sample(earlier, history.dice.randint(1, len(earlier))))


def land_some(history, stack):
    """Squash the lowest deliveries in, some at a time, and go on to rename, edit or delete their files."""
    landed = 0
    while landed < len(stack) - 1 and history.dice.random() < 0.7:
        upto = history.dice.randint(landed + 1, len(stack) - 1)
        history.git("cherry-pick", "--no-commit", *(one.commit for one in stack[landed:upto]))
        history.commit({})
        name = f"spec{history.dice.randrange(landed, upto)}"
        moved = {name: None, f"moved{name}": (history.repo / name).read_text()}
        history.commit(history.dice.choice([{}, moved, {name: history.text()}, {name: None}]))
        landed = upto
    return landed


@pytest.mark.parametrize("seed", range(40))
async def test_the_result_is_the_target_with_the_changes_that_it_lacked(tmp_path, seed):
    history = History(tmp_path, random.Random(seed))
    root = history.git("rev-parse", "HEAD")
    earlier = [history.commit({f"base{number}": history.text()}) for number in range(3)]
    history.git("checkout", "--detach")
    stack = make_stack(history)
    history.git("checkout", "main")
    rewrite_the_base(history, root, earlier)
    landed = land_some(history, stack)
    tip = history.commit({"theirs": history.text()})

    *beneath, top = stack
    sealed = signed(Git.sealed(tmp_path / ".git"))
    change = await own_change(sealed, tip, top, beneath[::-1])
    tree, conflicts = await apply_change(sealed, change.base, top.commit, tip)

    before, after = history.files(stack[landed].base), history.files(top.commit)
    expected = {
        name: blob for name, blob in history.files(tip).items() if name in after or name not in before
    }
    expected |= {name: blob for name, blob in after.items() if before.get(name) != blob}
    assert (history.files(tree), conflicts) == (expected, [])
    assert change.carried == beneath[landed:][::-1]
    brought = set(history.git("rev-list", top.commit, f"^{tip}").split())
    assert not change.in_history or brought == {one.commit for one in stack[landed:]}
