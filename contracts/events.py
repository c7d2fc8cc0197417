"""What happens to a run, as a service hears of it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from towpath.contracts.base import Model, added_field, digest
from towpath.contracts.delivery import DecisionResult
from towpath.contracts.errors import Error
from towpath.contracts.run import journal
from towpath.contracts.run.chain_position import ChainMoment
from towpath.contracts.state import Delivery, State, Wait


class _Event(Model):
    id: str
    """The same in the stream and in a webhook, however often either is sent."""
    cursor: int
    run: str
    at: datetime


class StartedEvent(_Event):
    """A run or a fork started, or went on after a failure or a pause."""

    type: Literal["started"] = "started"
    how: Literal["new", "forked", "resumed"]
    by: str | None = added_field(None)
    """Who resumed it."""
    text: str = added_field("")
    """The caps that they gave."""


class AttemptBeganEvent(_Event):
    type: Literal["attempt_began"] = "attempt_began"
    attempt: str


class AttemptFinishedEvent(_Event):
    type: Literal["attempt_finished"] = "attempt_finished"
    attempt: str
    outcome: str
    summary: str


class WaitingEvent(_Event):
    type: Literal["waiting"] = "waiting"
    wait: Wait


class DecidedEvent(_Event):
    type: Literal["decided"] = "decided"
    wait_id: str
    action: str
    by: str | None
    text: str


class NoticeEvent(_Event):
    type: Literal["notice"] = "notice"
    text: str


class SteeredEvent(_Event):
    type: Literal["steered"] = "steered"
    text: str


class EndedEvent(_Event):
    type: Literal["ended"] = "ended"
    status: Literal["succeeded", "failed", "cancelled"]
    summary: str = ""
    error: Error | None = None
    deliveries: list[Delivery] = []


class DeliveryEvent(_Event):
    """A person has decided on the run's delivery, or one of its pull requests has merged or was closed."""

    type: Literal["delivery"] = "delivery"
    deliveries: list[Delivery]
    by: str | None = added_field(None)
    action: str = added_field("")
    """What they asked for: `merge`, `pr`, `update` or `discard`."""


Event = Annotated[
    StartedEvent
    | AttemptBeganEvent
    | AttemptFinishedEvent
    | WaitingEvent
    | DecidedEvent
    | NoticeEvent
    | SteeredEvent
    | EndedEvent
    | DeliveryEvent,
    Field(discriminator="type"),
]


class Notification(Model):
    """A webhook's body. Its event's cursor is always 0."""

    event: Annotated[WaitingEvent | EndedEvent | DeliveryEvent, Field(discriminator="type")]
    labels: dict[str, str]
    tenant: str | None = None


def event_of(entry: journal.Entry, id: str, run: str, cursor: int, at: datetime) -> Event | None:
    common: dict[str, Any] = {"id": id, "cursor": cursor, "run": run, "at": at}
    match entry:
        case journal.Admitted():
            return StartedEvent(**common, how="new")
        case journal.Forked():
            if entry.pause:
                return WaitingEvent(**common, wait=entry.pause)
            return StartedEvent(**common, how="forked")
        case journal.Resumed():
            return StartedEvent(**common, how="resumed", by=entry.by, text=entry.text)
        case journal.Begun():
            return AttemptBeganEvent(**common, attempt=entry.attempt)
        case journal.Finished(result=result):
            return AttemptFinishedEvent(
                **common, attempt=entry.attempt, outcome=result.outcome, summary=result.summary
            )
        case journal.WaitOpened() if entry.wait.kind != "timer":
            return WaitingEvent(**common, wait=entry.wait)
        case journal.Decided() if not entry.ends_timer:
            return DecidedEvent(
                **common, wait_id=entry.wait, action=entry.action, by=entry.by, text=entry.text
            )
        case journal.Noticed():
            return NoticeEvent(**common, text=entry.text)
        case journal.FilesReplaced():
            return NoticeEvent(**common, text=str(entry))
        case journal.Steered():
            return SteeredEvent(**common, text=entry.text)
        case journal.Ended():
            return EndedEvent(
                **common, **{name: value for name, value in entry if name not in ("kind", "plan")}
            )
    return None


def chain_event(moment: ChainMoment, cursor: int, at: datetime) -> Event:
    state = moment.position.state()
    common: dict[str, Any] = {"id": moment.id, "cursor": cursor, "run": state.id, "at": at}
    if moment.cancelled or state.ended:
        return EndedEvent(**common, status="succeeded" if state.ended else "cancelled", summary=moment.said)
    if state.waiting:
        return WaitingEvent(**common, wait=state.waiting[0])
    return NoticeEvent(
        **common,
        text=f"{moment.said}; {moment.position.done} of {len(state.specs)} specs are done".removeprefix("; "),
    )


def delivery_event(
    run: str, key: str, result: DecisionResult, cursor: int, at: datetime
) -> DeliveryEvent | None:
    if not result.news:
        return None
    return DeliveryEvent(
        id=digest(run, key),
        cursor=cursor,
        run=run,
        at=at,
        deliveries=result.deliveries,
        by=result.by,
        action=result.action,
    )


def unrecorded_end(state: State, last: Event | None, execution: str) -> EndedEvent:
    """Make the last event of a run that recorded no end: it was refused, or terminated in Temporal."""
    ending = state.model_dump(include={"status", "error"})
    if last is None:
        return EndedEvent(
            id=digest(execution, "ended"), cursor=0, run=state.id, at=datetime.now(UTC), **ending
        )
    return EndedEvent(id=digest(last.id, "ended"), cursor=last.cursor, run=state.id, at=last.at, **ending)


def first_endings(entries: Iterable[tuple[str, str | None, journal.Entry]]) -> dict[str, str]:
    """Give the id of each ending among a run's entries, which come as hash, previous hash and entry.

    A reset makes a branch in the journal. An ending on it that comes out as it did before keeps the id that it had.
    """
    endings_before: dict[str | None, tuple[str, ...]] = {}
    first: dict[tuple[str, int], str] = {}
    ids = {}
    for name, previous, entry in entries:
        endings = endings_before.get(previous, ())
        if isinstance(entry, journal.Ended):
            code = entry.error.code if entry.error else None
            gist = digest(entry.status, code, [delivery.commit for delivery in entry.deliveries])
            ids[name] = first.setdefault((gist, endings.count(gist)), name)
            endings = (*endings, gist)
        endings_before[name] = endings
    return ids
