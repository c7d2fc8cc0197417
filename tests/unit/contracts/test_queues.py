"""The rules of a queue, over generated sequences of joins, leavings and changes of capacity."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts import limits
from towpath.contracts.base import json_size
from towpath.contracts.queues import Capacity, Joining, Line, TurnTicket


def ticket(holder, id="first"):
    return TurnTicket(queue="q", holder=holder, id=id)


def join(line, holder, id="first", **more):
    return line.joined(Joining(ticket=ticket(holder, id), capacity=line.capacity, **more))


def holders(tickets):
    return "".join(one.holder for one in tickets)


MOVES = st.tuples(st.sampled_from(["join", "leave"]), st.sampled_from("abcdef")) | st.tuples(
    st.just("resize"), st.sampled_from([0, 1, 2, 3, None])
)


@given(st.lists(MOVES, max_size=40))
def test_places_go_in_order_of_asking_and_none_is_left_free_or_taken_away(moves):
    line, asked = Line(), []
    for version, (move, what) in enumerate(moves):
        before = line
        if move == "join":
            line = join(line, what)
            asked += [] if what in asked else [what]
        elif move == "leave":
            line = line.without(ticket(what))
            asked = [one for one in asked if one != what]
        else:
            line = line.resized(Capacity(places=what, version=version + 1))
        places = line.capacity.places
        assert holders(line.tickets) == "".join(asked)
        assert set(before.holding) - set(line.holding) <= ({ticket(what)} if move == "leave" else set())
        assert not line.waiting or len(line.holding) >= places
        assert places is None or len(line.holding) <= places or set(line.holding) <= set(before.holding)


def test_each_waiter_is_told_who_is_just_ahead():
    line = join(join(join(Line(), "a"), "b"), "c")
    assert list(line.ahead_of_each().values()) == [None, "a", "b"]
    assert list(line.without(ticket("b")).ahead_of_each().values()) == [None, "a"]
    assert join(Line(capacity=Capacity(places=0)), "a").ahead_of_each() == {ticket("a"): ""}


def test_a_new_ticket_keeps_its_holders_position_and_the_old_ones_leaving_changes_nothing():
    line = join(join(join(Line(), "a"), "b"), "c")
    for holder in "ab":
        line = join(line, holder, "second").without(ticket(holder))
    assert (holders(line.holding), holders(line.waiting)) == ("a", "bc")


def test_a_capacity_that_was_overtaken_is_ignored():
    line = Line().resized(Capacity(places=5, version=2))
    assert line.joined(Joining(ticket=ticket("a"), capacity=Capacity(places=0, version=1))).holding


def test_the_runs_that_an_earlier_release_had_queued_go_first_and_one_at_work_stays_so():
    line = join(Line(), "c", earlier=[ticket(holder, "") for holder in "abc"])
    assert (holders(line.holding), holders(line.waiting)) == ("a", "bc")
    assert holders(join(line, "b", holds=True).holding) == "ab"


def test_a_full_queue_takes_nobody_more_and_fits_in_a_payload():
    tickets = [
        TurnTicket(
            queue="q" * 80, holder=f"{number:0{limits.RUN_ID}}/delivery", id="0" * 12, task_queue="t" * 100
        )
        for number in range(limits.QUEUE_LENGTH + 1)
    ]
    full = Line(holding=tickets[:1], waiting=tickets[1:])
    assert join(full, "late") == full and json_size(full) < limits.PAYLOAD_BYTES
