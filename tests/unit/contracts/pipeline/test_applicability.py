"""Whether a step applies to a task."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.pipeline.applicability import AXES, Gate, why_skipped

scores = st.dictionaries(st.sampled_from(AXES), st.floats(0, 1))


@given(scores.filter(bool), st.fixed_dictionaries(dict.fromkeys(AXES, st.floats(0, 1))), st.booleans())
def test_a_gate_opens_on_any_minimum_and_with_no_estimate_unless_told_otherwise(minimums, estimate, skip):
    gate = Gate(**minimums, unestimated="skip" if skip else "run")
    assert (why_skipped(gate, estimate, []) is None) == any(
        estimate[axis] >= least for axis, least in minimums.items()
    )
    assert (why_skipped(gate, None, ["backend"]) is not None) == skip
