"""What people have said to a repository's runs, and no run of `learn` has read yet."""

from dataclasses import dataclass

from towpath import catalog
from towpath.contracts.names import LEARN
from towpath.contracts.pipeline.definition import Definition, Lessons
from towpath.contracts.run.journal import WaitOpened
from towpath.contracts.run.people import statements_in
from towpath.contracts.run.statements import Statement
from towpath.contracts.text import clip
from towpath.store import Store
from towpath.store.journals import IMPORTED

_RUNS = 1000
_ROOM = 120_000
_EACH = 6000
_CORRECTIONS = ("request-changes", "reject", "follow-up", "edit", "message")
_NOT_PEOPLE = ("CI", "assistant")
"""The names under which a watch passes on a failed job's log, and the MCP server a model's words."""


@dataclass(frozen=True)
class Unlearned:
    text: str
    """For the agent. It is empty if there is nothing."""
    count: int
    lessons: Lessons


async def unlearned(store: Store, repo: str, tenant: str | None) -> Unlearned:
    """Give the oldest of it, as much as one run should read. The next run gets the rest."""
    runs = [
        row for row in await store.journals.on_repository(repo, tenant, _RUNS) if row["execution"] != IMPORTED
    ]
    until = await _read_so_far(store, [row["id"] for row in runs if row["pipeline"] == LEARN])
    blocks: dict[str, str] = {}
    taught: dict[str, None] = {}
    for row in await store.journals.from_people(
        [row["id"] for row in runs if row["pipeline"] != LEARN], until
    ):
        if sum(map(len, blocks.values())) > _ROOM:
            break
        until = row["seq"]
        journal = await store.journals.load(row["hash"])
        waits = [entry for entry in journal.entries if isinstance(entry, WaitOpened)]
        for said in statements_in([*waits, journal.entries[-1]]):
            # A fork has its own copy of some of its source's messages.
            key = f"{journal.position.origin.family} {said.text}"
            if said.kind in _CORRECTIONS and said.by not in _NOT_PEOPLE and key not in blocks:
                blocks[key] = _block(row["run"], journal.position.origin.task, said)
                taught[row["run"]] = None
    return Unlearned("\n\n".join(blocks.values()), len(blocks), Lessons(runs=list(taught), until=until))


async def _read_so_far(store: Store, learners: list[str]) -> int:
    """A run that failed, was cancelled or is still at work has learned nothing."""
    until = 0
    for run in learners:
        position = (await store.journals.of(run)).position
        if position.ended and position.ended.status == "succeeded":
            lessons = (await store.facts.value(position.origin.definition, Definition)).lessons
            until = max(until, lessons.until if lessons else 0)
    return until


def _block(run: str, task: str, said: Statement) -> str:
    heading = catalog.note(f"said_{said.kind}", by="A person", about=said.about)
    return catalog.note("lesson", run=run, task=task, heading=heading, text=clip(said.text, _EACH))
