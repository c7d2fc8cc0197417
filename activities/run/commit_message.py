"""Choosing the message of a run's commit."""

import textwrap

from towpath.activities.run.context import RunContext
from towpath.contracts.commit_messages import (
    closing_nothing,
    from_task,
    meant_to_close,
    proposed_in,
    quoting_mentions,
    with_trailers,
)
from towpath.contracts.pipeline.base_step import strings_in
from towpath.contracts.run.attempt_ids import path_of
from towpath.contracts.run.folded_journal import FoldedJournal
from towpath.contracts.run.journal import Decided, FilesReplaced, Forked
from towpath.contracts.text import printable


async def message_of(run: RunContext) -> str:
    """Give a person's message, else the writing agent's, else the architect's title, else the task. No trailers."""
    text = _from_a_person(run)
    if text is None:
        described = await _from_an_agent(run)
        text = closing_nothing(described or from_task(_task_of(run)), but=closed_by_people(run))
        if described or run.definition.execution:
            text = quoting_mentions(text)
    if run.definition.lessons:
        text += "\n\n" + textwrap.fill(
            f"Learned from: {', '.join(run.definition.lessons.runs)}", 72, break_on_hyphens=False
        )
    return run.secret_scan.masked(printable(text).strip())


def finished(run: RunContext, message: str) -> bytes:
    return with_trailers(message, run.definition.commit.settings, run.definition.author, run.id).encode()


def closed_by_people(run: RunContext) -> list[str]:
    """List the issues that people themselves said this work closes."""
    said = [
        run.definition.task,
        _from_a_person(run) or "",
        *(one.text for one in run.statements() if one.kind != "edit"),
    ]
    # A plan's task was written by a model.
    return meant_to_close("\n".join(said[1:] if run.definition.execution else said))


def message_given_in(journal: FoldedJournal) -> str | None:
    """Give the last message that an approver gave. One from before a fork is in the fork's definition."""
    for entry in reversed(journal.standing()):
        if isinstance(entry, Forked):
            break
        if isinstance(entry, Decided) and entry.commit_message:
            return entry.commit_message
    return None


def _from_a_person(run: RunContext) -> str | None:
    return message_given_in(run.journal) or run.definition.commit.message


async def _from_an_agent(run: RunContext) -> str | None:
    # An agent in one of several branches, or one that repairs a plan's result, knows only a part of the change.
    results = [
        entry for entry in run.journal.results_on_this_base() if not run.journal.home_of(entry.attempt)
    ]
    title = None
    for entry in [] if run.definition.execution else reversed(results):
        path = path_of(entry.attempt)
        if path not in run.definition.agents or entry.result.outcome != "ok":
            continue
        output = (await run.scopes.detail(entry.result.detail)).output
        if path in run.definition.writers:
            proposed = proposed_in("\n".join(text for _, text in strings_in(output, ())))
            if proposed:
                return proposed
        elif run.definition.agents[path].permissions.artifacts == "write" and isinstance(output, dict):
            title = title or output.get("title")
    return proposed_in(f"<commit>{title}</commit>") if isinstance(title, str) else None


def _task_of(run: RunContext) -> str:
    first = run.journal.on_this_base()[0]
    return (isinstance(first, FilesReplaced) and first.follow_up) or run.definition.task
