"""Budgets."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.money import Budget, Charge, shortfall


@given(st.floats(0.01, 100), st.lists(st.floats(0, 10)))
def test_reservations_never_add_up_to_more_than_the_cap(cap, wishes):
    spent = 0
    for wish in wishes:
        if shortfall(Budget(max_cost=cap), Charge(cost=spent), Charge(cost=wish)) is None:
            spent += wish
    assert spent <= cap
