"""An attempt's cursor, as this release and 0.1.0 store it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from towpath.activities.agent.tools.toolbox import pending_call
from towpath.contracts.run.agent import Cursor, PendingCall

START = Cursor(head="h", workspace={})


@given(st.text(max_size=80), st.text(max_size=80))
def test_a_pending_call_survives_being_stored(tool, command):
    cursor = START.but(pending=pending_call({"name": tool, "input": {"command": command}}))
    assert cursor.pending is not None
    assert Cursor.model_validate_json(cursor.model_dump_json()) == cursor


def test_a_pending_call_is_stored_as_one_string():
    assert START.model_dump()["pending"] == ""
    assert START.but(pending=PendingCall("bash", "a: b")).model_dump()["pending"] == "bash: a: b"


@pytest.mark.parametrize(
    ("answer", "allowed", "refused"),
    [("w-0123456789ab", None, False), ("not allowed", None, True), ("w-0123456789ab", False, True)],
)
def test_a_refusal_is_known_by_its_flag_or_as_0_1_0_stored_it(answer, allowed, refused):
    assert START.but(answer=answer, call_allowed=allowed).refusal == (answer if refused else None)
