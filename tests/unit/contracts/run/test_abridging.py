import random

from tests.support.simulation import NOW, files
from towpath.contracts import limits
from towpath.contracts.base import json_size
from towpath.contracts.choices import Choice, Item, Pick
from towpath.contracts.errors import Error
from towpath.contracts.money import Budget, Usage
from towpath.contracts.run import memos
from towpath.contracts.run.abridging import abridged_position
from towpath.contracts.run.agent import Steer
from towpath.contracts.run.journal import RunInfo
from towpath.contracts.run.position import Frame, OpenAttempt, Position
from towpath.contracts.run.state_view import state_of
from towpath.contracts.state import Attempt, Wait
from towpath.contracts.temporal.activity_stubs import OpenedRun

DICE = random.Random(0)
WIDE = "".join(chr(DICE.randint(0x20000, 0x2A6DF)) for _ in range(100_000))


def wide(length):
    start = DICE.randrange(len(WIDE) - length)
    return WIDE[start : start + length]


def fullest_position():
    """Every attempt that a run may make is open, and waits with the longest texts."""
    default = Pick(item="1", verb="fix", text=wide(400))
    choice = Choice(items=[Item(id="1", label=wide(300), detail=wide(400), default=default)], verbs=["fix"])
    frames = {"": Frame(step="fan", workspace=files("base"))}
    attempts = []
    for number in range(limits.TRANSITIONS):
        scope = f"{'o' * 64}@1[{number // 200}]/{'i' * 64}@1[{number % 200}]"
        name = f"{scope}/{'s' * 64}@1"
        attempts.append(Attempt(id=name, step=name, scope=scope, summary=wide(160)))
        wait = Wait(
            id=f"w-{DICE.randbytes(6).hex()}", kind="choice", step=name, attempt=name, summary=wide(2000),
            actions=["choose"], tree=DICE.randbytes(20).hex(), since=NOW, choice=choice,
        )  # fmt: skip
        frames[scope] = Frame(step="s", workspace=files(wait.tree), open=OpenAttempt(id=name, wait=wait))
    return Position(
        run="run",
        origin=RunInfo(definition="d", pipeline="p", task="t", repo="r", base="b", family="run"),
        started_at=NOW,
        budget=Budget(),
        frames=frames,
        attempts=attempts,
        notices=[wide(8000) for _ in range(20)],
        steers=[Steer(number=number, text=wide(201)) for number in range(limits.WAITING_STEERS)],
        requests={DICE.randbytes(8).hex(): DICE.randbytes(8).hex() for _ in range(limits.REQUESTS)},
    )


def test_the_fullest_position_and_its_state_fit_in_a_payload():
    position = fullest_position()
    carried = OpenedRun(head="h", position=abridged_position(position, "h"), usage=Usage(), arguments={})
    assert json_size(carried) < limits.PAYLOAD_BYTES
    arrived = OpenedRun.model_validate_json(carried.model_dump_json()).position
    assert [wait.id for wait in arrived.waits] == [wait.id for wait in position.waits]

    state = memos.bounded(state_of(position, Usage()))
    assert state.abridged and json_size(state) < limits.MIB
    assert (state.waiting[0].id, state.attempts[-1]) == (position.waits[0].id, position.attempts[-1])


def test_the_fullest_state_fits_in_temporal_clouds_memo():
    position = fullest_position()
    state = state_of(position, Usage()).but(error=Error(code="internal_error", message=wide(8000)))
    memo = memos.MemoBuilder().outline(state)
    assert memos.fits(memo) and memos.fits(memos.refusal_memo(state.error))
    shown = memos.state_from("run", memo)
    assert shown.abridged and (shown.waiting[0].id, shown.attempts[-1]) == (
        state.waiting[0].id,
        state.attempts[-1],
    )
