"""Keeping what a workflow holds within a bound in bytes.

A workflow needs only what decides where a run goes. The texts that people and agents read are in the journal, and
activities fold that for themselves. So a workflow's copy of the position may lose them.
"""

import base64
import zlib
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializerFunctionWrapHandler, WrapSerializer
from pydantic_core import from_json, to_json

from towpath.contracts import limits
from towpath.contracts.base import json_size
from towpath.contracts.run.agent import Steer
from towpath.contracts.run.journal import Leave
from towpath.contracts.run.position import Frame, OpenAttempt, Position
from towpath.contracts.state import Evidence, Wait
from towpath.contracts.text import preview

SHORT_TEXT = 200
"""The characters of a message or an answer that may be carried through history as they are."""
_ALL_WAITS = 256 * limits.KIB
_WHOLE_POSITION = 512 * limits.KIB
_UNPACKED_POSITION = 256 * limits.KIB
_SUMMARIES = 50


def abridged_wait(wait: Wait, scopes: int) -> Wait:
    """Cut a wait's texts if it is larger than its share, among so many scopes that may wait at once."""
    if json_size(wait) <= _ALL_WAITS // scopes:
        return wait
    return _without_texts(wait)


def outline_of_wait(wait: Wait) -> Wait:
    """Give only what says that a wait is there. Nobody can decide on this."""
    short = _without_texts(wait)
    return short.but(options=[], choice=None, approvers=[], approved_by=[], diffstat=preview(wait.diffstat))


def _without_texts(wait: Wait) -> Wait:
    choice = wait.choice
    if choice:
        items = [
            item.but(label="", detail="", default=item.default and item.default.but(text=""))
            for item in choice.items
        ]
        choice = choice.but(items=items)
    options = wait.options if wait.only_options else []
    return wait.but(
        summary=preview(wait.summary, 60),
        checks=[],
        files=[],
        account="",
        commit_message="",
        options=options,
        choice=choice,
        abridged=True,
    )


def abridged_steers(steers: list[Steer], head: str) -> list[Steer]:
    """Replace long messages with references. The journal must have them all at `head`."""
    return [steer.but(text="", head=head) if len(steer.text) > SHORT_TEXT else steer for steer in steers]


def abridged_evidence(evidence: list[Evidence]) -> list[Evidence]:
    return [one.but(files=[], comments=[], tests=None) for one in evidence]


def abridged_position(position: Position, head: str) -> Position:
    """Give the position at `head` as a workflow may carry it."""
    position = position.but(steers=abridged_steers(position.steers, head))
    if json_size(position) <= _WHOLE_POSITION:
        return position
    scopes = len(position.frames)
    earlier = [attempt.but(summary="") for attempt in position.attempts[:-_SUMMARIES]]
    return position.but(
        frames={scope: _frame(frame, scopes, top=not scope) for scope, frame in position.frames.items()},
        attempts=[*earlier, *position.attempts[-_SUMMARIES:]],
        evidence=abridged_evidence(position.evidence),
        notices=[preview(notice, 1000) for notice in position.notices],
        abridged=True,
    )


def _frame(frame: Frame, scopes: int, top: bool) -> Frame:
    def left(how: Leave | None) -> Leave | None:
        # The top level's error becomes the run's.
        return how if top or not (how and how.error) else how.but(error=how.error.but(message=""))

    def failed(attempt: OpenAttempt | None) -> OpenAttempt | None:
        # Only an activity reopens an attempt that failed.
        return attempt and OpenAttempt(id=attempt.id)

    detours = [
        detour.but(open=_attempt(detour.open, scopes), left=left(detour.left), failed=failed(detour.failed))
        for detour in frame.detours
    ]
    return frame.but(
        open=_attempt(frame.open, scopes), left=left(frame.left), failed=failed(frame.failed), detours=detours
    )


def _attempt(attempt: OpenAttempt | None, scopes: int) -> OpenAttempt | None:
    return attempt and attempt.but(
        stop=attempt.stop and attempt.stop.but(text="", options=[]),
        wait=attempt.wait and abridged_wait(attempt.wait, scopes),
        decision=attempt.decision
        and attempt.decision.but(text="", picks=[], commit_message=None, attachments=[]),
        held=None,
    )


def _pack(position: Position, serialize: SerializerFunctionWrapHandler) -> Any:
    data = serialize(position)
    text = to_json(data)
    return base64.b64encode(zlib.compress(text)).decode() if len(text) > _UNPACKED_POSITION else data


def _unpack(value: object) -> object:
    return from_json(zlib.decompress(base64.b64decode(value))) if isinstance(value, str) else value


PackedPosition = Annotated[Position, BeforeValidator(_unpack), WrapSerializer(_pack, when_used="json")]
"""A position that is compressed in a payload if it is large. Thousands of scopes differ in little but their ids."""
