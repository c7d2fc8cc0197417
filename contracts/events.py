"""What happens to a run, as a service hears of it."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from towpath.contracts import journal
from towpath.contracts.base import Model
from towpath.contracts.chains import ChainMoment
from towpath.contracts.errors import Error
from towpath.contracts.state import Delivery, Wait


class _Event(Model):
    id: str
    """The same in the stream and in a webhook, however often either is sent."""
    cursor: int
    run: str
    at: datetime


class Started(_Event):
    """Also a fork's start, and each going on after a failure or a pause."""

    type: Literal["started"] = "started"
    how: Literal["new", "forked", "resumed"]


class AttemptBegan(_Event):
    type: Literal["attempt_began"] = "attempt_began"
    attempt: str


class AttemptFinished(_Event):
    type: Literal["attempt_finished"] = "attempt_finished"
    attempt: str
    outcome: str
    summary: str


class Waiting(_Event):
    type: Literal["waiting"] = "waiting"
    wait: Wait


class Decided(_Event):
    type: Literal["decided"] = "decided"
    wait_id: str
    action: str
    by: str | None
    text: str


class Said(_Event):
    type: Literal["notice", "steered"]
    text: str


class Ended(_Event):
    type: Literal["ended"] = "ended"
    status: Literal["succeeded", "failed", "cancelled"]
    summary: str = ""
    error: Error | None = None
    deliveries: list[Delivery] = []


Event = Annotated[
    Started | AttemptBegan | AttemptFinished | Waiting | Decided | Said | Ended, Field(discriminator="type")
]


class Notification(Model):
    """A webhook's body. Its event has no cursor."""

    event: Annotated[Waiting | Ended, Field(discriminator="type")]
    labels: dict[str, str]


def event_of(entry: journal.Entry, id: str, run: str, cursor: int, at: datetime) -> Event | None:
    common: dict[str, Any] = {"id": id, "cursor": cursor, "run": run, "at": at}
    match entry:
        case journal.Admitted():
            return Started(**common, how="new")
        case journal.Forked():
            return Waiting(**common, wait=entry.pause) if entry.pause else Started(**common, how="forked")
        case journal.Resumed():
            return Started(**common, how="resumed")
        case journal.Begun():
            return AttemptBegan(**common, attempt=entry.attempt)
        case journal.Finished(result=result):
            return AttemptFinished(
                **common, attempt=entry.attempt, outcome=result.outcome, summary=result.summary
            )
        case journal.Raised() if entry.wait.kind != "timer":
            return Waiting(**common, wait=entry.wait)
        case journal.Decided() if not entry.wait.startswith("t-"):
            return Decided(**common, wait_id=entry.wait, action=entry.action, by=entry.by, text=entry.text)
        case journal.Noticed() | journal.Steered():
            return Said(**common, type="notice" if entry.kind == "noticed" else "steered", text=entry.text)
        case journal.Ended():
            return Ended(**common, **{name: value for name, value in entry if name not in ("kind", "plan")})
    return None


def chain_event(moment: ChainMoment, cursor: int, at: datetime) -> Event:
    state = moment.position.state()
    common: dict[str, Any] = {"id": moment.id, "cursor": cursor, "run": state.id, "at": at}
    if moment.cancelled or state.ended:
        return Ended(**common, status="succeeded" if state.ended else "cancelled")
    if state.waiting:
        return Waiting(**common, wait=state.waiting[0])
    return Said(**common, type="notice", text=f"{moment.position.done} of {len(state.specs)} specs are done")
