"""What an agent made and will not be delivered. The agent is asked once, and then a person decides."""

import json
import re
from dataclasses import dataclass

from pydantic import JsonValue

from towpath import catalog
from towpath.activities.checks.of_run import files_that_a_clone_makes
from towpath.activities.run.context import StepContext
from towpath.activities.workspace import unadded
from towpath.activities.workspace.git.left_out import EXCLUDED, LeftOut
from towpath.activities.workspace.patterns import matcher
from towpath.activities.workspace.unadded import UnaddedFile
from towpath.contracts.run.agent import AgentConfig, Cursor
from towpath.contracts.run.journal import WaitOpened
from towpath.contracts.run.workspace import Workspace, snapshot_of, workspace_of
from towpath.contracts.text import encodable, listing

TAKE = "take"
LEAVE = "leave"
_NAMED = 30
_NOT_NEEDED = "No undone write is still needed"
_GIVES_UP = re.compile(rf'(\\n|\. |(?<!\\)")[*_ ]*{_NOT_NEEDED}', re.IGNORECASE)
"""In JSON, those words at the start of a text, a line or a sentence. To quote them is not to say them."""


@dataclass(frozen=True)
class Losses:
    ignored: list[UnaddedFile]
    more: int
    """How many other ignored files there are, too many to look at."""
    undeliverable: LeftOut
    undone: list[str]
    """Writes that were undone as protected, secret or too large, and that the agent has not made again."""
    built: list[str]
    """Ignored files that turned out to be no loss, since a clone makes them too."""

    @property
    def paths(self) -> list[str]:
        others = [encodable(path) for paths in self.undeliverable.values() for path in paths]
        return [*(file.path for file in self.ignored), *others, *self.undone]

    @property
    def can_be_taken(self) -> bool:
        return bool(self.ignored) and not self.more and all(file.content for file in self.ignored)

    @property
    def reasons(self) -> list[str]:
        lines = [
            f"because {reason}: {listing(paths, _NAMED)}" for reason, paths in self.undeliverable.items()
        ]
        if self.undone:
            lines.append(f"because the writes were undone: {listing(self.undone, _NAMED)}")
        if self.ignored:
            names = listing((file.path for file in self.ignored), _NAMED)
            lines.insert(
                0, f"because git ignores them: {names}{f', and {self.more:,} others' if self.more else ''}"
            )
        return lines


async def losses_of(context: StepContext, cursor: Cursor, output: JsonValue) -> Losses:
    run = context.run
    settled = await run.left_behind()
    left_out = (await run.change(cursor.workspace)).left_out
    undeliverable = {
        reason: [path for path in paths if encodable(path) not in settled]
        for reason, paths in left_out.items()
        if reason != EXCLUDED
    }
    found = await unadded.load(context.worker.store, cursor.unadded)
    files = [file for file in found.files if file.path not in settled]
    built = []
    if not all(file.by_hand for file in files):
        made = set(map(_without_numbers, await files_that_a_clone_makes(context, cursor.workspace)))
        built = [file.path for file in files if not file.by_hand and _without_numbers(file.path) in made]
    files = [file for file in files if file.path not in built]
    return Losses(
        ignored=files,
        more=found.more if files else 0,
        undeliverable={reason: paths for reason, paths in undeliverable.items() if paths},
        undone=[path for path in await _undone(context, cursor, output) if path not in settled],
        built=built,
    )


async def _undone(context: StepContext, cursor: Cursor, output: JsonValue) -> list[str]:
    """An undone write has left no file to delete, so the agent gives it up in words."""
    if not cursor.dropped or (cursor.asked_of_losses and _GIVES_UP.search(json.dumps(output))):
        return []
    assert context.attempt.agent
    config = await context.worker.store.facts.value(context.attempt.agent.brief, AgentConfig)
    # What only the pipeline protects, such as the test that proves a fix, is by design no part of this step's work.
    is_protected = matcher(config.environment.protect)
    is_the_projects = matcher(context.definition.environment.protect)
    return [path for path in cursor.dropped if is_the_projects(path) or not is_protected(path)]


def question_for_the_agent(losses: Losses) -> str:
    reasons = "\n".join(f"- {reason}" for reason in losses.reasons)
    question = catalog.note("losses", reasons=reasons)
    return f"{question}\n\n{catalog.note('undone_losses', words=_NOT_NEEDED)}" if losses.undone else question


async def wait_for_a_person(context: StepContext, losses: Losses) -> WaitOpened:
    options = [TAKE, LEAVE] if losses.can_be_taken else [LEAVE]
    lines = [f"The agent made files that will not be delivered, {reason}" for reason in losses.reasons]
    offer = f'"{TAKE}" adds the ignored files to the change. ' if losses.can_be_taken else ""
    lines.append(f'{offer}"{LEAVE}" goes on without them. Or request changes, and the agent gets your words.')
    return await context.wait(
        "question", "\n".join(lines), ["answer", "request-changes"], options=options, only_options=True
    )


async def with_them_taken(context: StepContext, losses: Losses) -> Workspace:
    snapshot = snapshot_of(context.workspace)
    run = context.run
    return workspace_of(
        await unadded.added_to(snapshot, losses.ignored, run.snapshots, run.worker.store, context.facts)
    )


def _without_numbers(path: str) -> str:
    """Reports and bundles have a time or a hash in their names, which differs from one build to the next."""
    return re.sub(r"[0-9a-f]{6,}|\d{3,}", "", path)
