import pytest
from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.evals import wilson


@pytest.mark.parametrize(("solved", "tried", "interval"), [(0, 10, (0, 0.2775)), (5, 10, (0.2366, 0.7634))])
def test_wilsons_interval_has_its_textbook_values(solved, tried, interval):
    assert wilson(solved, tried) == pytest.approx(interval, abs=1e-4)


@given(st.integers(0, 500), st.integers(0, 500))
def test_the_interval_holds_the_share_and_narrows_with_more_trials(solved, unsolved):
    tried = solved + unsolved
    low, high = wilson(solved, tried)
    assert 0 <= low <= high <= 1
    if tried:
        later = wilson(4 * solved, 4 * tried)
        assert low <= solved / tried <= high and later[1] - later[0] < high - low
