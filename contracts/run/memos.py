"""From a run's state to its workflow's memo and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import to_json

from towpath.contracts import limits
from towpath.contracts.base import Model, json_size
from towpath.contracts.errors import Error
from towpath.contracts.run.abridging import abridged_evidence, abridged_wait, outline_of_wait
from towpath.contracts.run.chain_position import ChainPosition
from towpath.contracts.state import Attempt, State
from towpath.contracts.text import clip, preview

M = TypeVar("M", bound=Model)
T = TypeVar("T")

HEAD = "head"
STAGE = "stage"
"""What a merge is doing, in the memo of its delivery workflow."""
DELIVERIES = "deliveries"
ARGUMENTS = "arguments"
HELD = "held"
"""The resources that the run has still to release, for whoever finds its workflow terminated."""
OPENING = "opening"
"""How the request that started this execution was received; absent until a worker has seen it."""

_PAGE = 10
"""Lists that grow are paged, so that one more item adds a constant to history."""
_WHOLE = 768 * limits.KIB
_EACH_LIST = 192 * limits.KIB
_EACH_KEY = 160
"""What a key's name, its metadata and its encryption add."""
_OWN_KEYS = 3 * limits.KIB
"""Room for the keys that are no part of the state."""
_NOT_IN_THE_MEMO = {"id", "forks", "stall", "attempts", "abridged", "task_queue"}


@dataclass(frozen=True)
class _Page:
    attempts: list[Attempt]
    data: list[dict[str, Any]]
    size: int


class MemoBuilder:
    """Builds one run's memos. It serialises only the attempts that changed, so a long run's cost no more."""

    def __init__(self) -> None:
        self._pages: dict[str, _Page] = {}

    def small(self, state: State) -> dict[str, Any] | None:
        """Give the memo that has all of the state, if Temporal Cloud would take it."""
        data = _without_attempts(state)
        pages = self._pages_of(state)
        if not fits(data, sum(page.size + _EACH_KEY for page in pages.values())):
            return None
        return data | {key: page.data for key, page in pages.items()}

    def outline(self, state: State) -> dict[str, Any]:
        """Give a memo that Temporal Cloud takes, whatever the state. It has the first waits and the last attempts."""
        at_work = next((at for at, spec in enumerate(state.specs) if spec.status != "succeeded"), 0)
        short = state.but(
            error=state.error and fitted_error(state.error),
            waiting=within(4 * limits.KIB, map(outline_of_wait, state.waiting)),
            progress=within(2 * limits.KIB, state.progress),
            evidence=within(limits.KIB, abridged_evidence(state.evidence)),
            review=None,
            notices=within(limits.KIB, (preview(notice, 200) for notice in state.notices)),
            specs=within(limits.KIB, state.specs[at_work:]),
            skills=[],
            steps={},
            divergence=None,
            abridged=True,
        )
        memo = _without_attempts(short)
        room = limits.MEMO_BYTES - _size(memo) - _OWN_KEYS
        for key, page in reversed(self._pages_of(state).items()):
            room -= page.size + _EACH_KEY
            if room < 0:
                break
            memo[key] = page.data
        return memo

    def whole(self, state: State) -> dict[str, Any] | None:
        """Give the memo that has all of the state, or None if that would be too large for a payload."""
        data = _without_attempts(state)
        pages = self._pages_of(state)
        if len(to_json(data)) + sum(page.size for page in pages.values()) > _WHOLE:
            return None
        return data | {key: page.data for key, page in pages.items()}

    def unbounded(self, state: State) -> dict[str, Any]:
        return _without_attempts(state) | {key: page.data for key, page in self._pages_of(state).items()}

    def abridged(self, state: State) -> dict[str, Any]:
        """Give a memo with the first waits and the last attempts."""
        short = state.but(
            waiting=_fitting(abridged_wait(wait, len(state.waiting)) for wait in state.waiting),
            progress=_fitting(state.progress),
            evidence=abridged_evidence(state.evidence),
            notices=[preview(notice, 1000) for notice in state.notices],
            abridged=True,
        )
        memo = _without_attempts(short)
        room = _EACH_LIST
        for key, page in reversed(self._pages_of(state).items()):
            if room > 0:
                memo[key] = page.data
            room -= page.size
        return memo

    def _pages_of(self, state: State) -> dict[str, _Page]:
        pages = {}
        for key, attempts in _paged("attempts", state.attempts).items():
            page = self._pages.get(key)
            if page is None or page.attempts != attempts:
                data = [attempt.model_dump(mode="json") for attempt in attempts]
                page = _Page(attempts, data, len(to_json(data)))
            pages[key] = page
        self._pages = pages
        return pages


def fits(memo: Mapping[str, Any], besides: int = 0) -> bool:
    return _size(memo) + besides + _OWN_KEYS <= limits.MEMO_BYTES


def _size(memo: Mapping[str, Any]) -> int:
    return len(to_json(memo)) + _EACH_KEY * len(memo)


def within(room: int, items: Iterable[T]) -> list[T]:
    """Give the first items that fit in so many bytes."""
    kept = []
    for item in items:
        room -= len(to_json(item)) + 1
        if room < 0:
            break
        kept.append(item)
    return kept


def fitted_error(error: Error, room: int = 4 * limits.KIB) -> Error:
    size = len(to_json(error.message))
    return (
        error if size <= room else error.but(message=clip(error.message, len(error.message) * room // size))
    )


def refusal_memo(error: Error) -> dict[str, Any]:
    return {
        "status": "failed",
        "error": fitted_error(error),
        OPENING: {"refusal": fitted_error(error, 24 * limits.KIB)},
    }


def bounded(state: State) -> State:
    """Give the state, abridged if it would not fit in a payload."""
    builder = MemoBuilder()
    if builder.whole(state):
        return state
    kept = state.model_dump(include={"forks", "stall", "task_queue"})
    return state_from(state.id, builder.abridged(state) | kept)


def _without_attempts(state: State) -> dict[str, Any]:
    data = state.model_dump(mode="json", exclude=_NOT_IN_THE_MEMO, exclude_none=True)
    return data | {"abridged": True} if state.abridged else data


def _fitting(items: Iterable[M]) -> list[M]:
    kept = []
    room = _EACH_LIST
    for item in items:
        kept.append(item)
        room -= json_size(item)
        if room < 0:
            break
    return kept


def _paged(key: str, items: list[Any]) -> dict[str, list[Any]]:
    return {f"{key}.{at // _PAGE:04}": items[at : at + _PAGE] for at in range(0, len(items), _PAGE)}


def _unpaged(memo: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {**memo} | {
        key: [one for page in sorted(memo) if page.startswith(f"{key}.") for one in memo[page]]
        for key in keys
    }


def state_from(run: str, memo: Mapping[str, Any]) -> State:
    chain = chain_position(memo)
    if chain:
        return chain.state()
    return State.model_validate(_unpaged(memo, "attempts") | {"id": run})


def chain_memo(position: ChainPosition) -> dict[str, Any]:
    """Give the position if it fits, and otherwise an outline of its state. A query gives the rest."""
    whole = whole_chain_memo(position)
    if fits(whole):
        return whole
    return MemoBuilder().outline(position.state()) | {HEAD: position.frozen, OPENING: {}}


def whole_chain_memo(position: ChainPosition) -> dict[str, Any]:
    data = position.model_dump(mode="json", exclude={"runs", "earlier"}, exclude_none=True)
    lists = _paged("runs", position.runs) | _paged("earlier", position.earlier)
    return data | lists | {HEAD: position.frozen, OPENING: {}}


def chain_position(memo: Mapping[str, Any]) -> ChainPosition | None:
    if "frozen" in memo:
        return ChainPosition.model_validate(_unpaged(memo, "runs", "earlier"))
    return None
