"""Every state that a command prints ends with the next thing to type."""

import pytest

from towpath.cli.render import describe
from towpath.contracts import Attempt, State
from towpath.contracts.error_codes import ERROR_CODES
from towpath.contracts.errors import error_for


@pytest.mark.parametrize("kind", ["pipeline", "planner", "chain"])
@pytest.mark.parametrize("has_begun", [False, True])
def test_the_last_line_has_a_command(kind, has_begun):
    attempts = [Attempt(id="a@1", step="a", scope="", visit=1)] if has_begun else []
    endings = [{"status": status} for status in ("running", "succeeded", "cancelled")]
    endings += [{"status": "failed", "error": error_for(code, "why")} for code in ERROR_CODES]
    for ending in endings:
        state = State(id="run", kind=kind, base="abc" * has_begun, attempts=attempts, **ending)
        assert "towpath " in describe(state, None).splitlines()[-1], ending
