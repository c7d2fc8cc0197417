from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from towpath.activities.watch.room import Room
from towpath.contracts.watch import Ticket, Watch

DOLLARS = st.integers(1, 5000).map(lambda cents: cents / 100)


def ticket(issue, **more):
    return Ticket(issue=issue, url="", first_run="", labelled_at=datetime.now(UTC), text="", **more)


@given(
    DOLLARS,
    DOLLARS,
    st.integers(1, 4),
    st.lists(st.tuples(st.integers(0, 6), st.floats(0, 1), st.booleans())),
)
def test_however_runs_spend_their_shares_the_caps_hold(cap, run_cap, most, steps):
    watch = Watch(id="w", repo="", label="", max_cost=cap, max_run_cost=run_cap, max_runs=most)
    busy = {}
    for issue, part, ends in steps:
        if issue in busy:
            more = (busy[issue].allowed - busy[issue].spent) * part
            busy[issue] = busy[issue].but(spent=busy[issue].spent + more)
            watch = watch.but(spent=watch.spent + more)
            if ends:
                del busy[issue]
        elif share := Room(watch, list(busy.values())).take(ticket(issue)):
            assert share <= run_cap
            busy[issue] = ticket(issue, allowed=share)
        else:
            assert busy or watch.spent > cap - 0.011
        assert len(busy) <= most and watch.spent <= cap + 1e-5
