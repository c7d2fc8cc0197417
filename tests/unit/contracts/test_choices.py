"""Picks, and what they come to."""

from hypothesis import given
from hypothesis import strategies as st

import towpath
from towpath.contracts.choices import Choice, Item, Pick


@given(
    st.lists(st.from_regex(r"\A([0-4]|all)(=(a|b|x))?(:t?)?\Z|\Aask:t?\Z"), max_size=4),
    st.integers(0, 3),
    st.none() | st.just(3),
)
def test_picks_are_refused_or_come_to_a_choice_within_its_rules(written, least, most):
    items = [Item(id=name, label=name, default=Pick(verb="a") if name == "2" else None) for name in "123"]
    choice = Choice(items=items, verbs=["a", "b"], with_text=["b"], replies=["ask"], least=least, most=most)
    try:
        made = choice.resolve([Pick.parse(one) for one in written])
    except towpath.InvalidInput:
        return
    if written != ["ask:t"]:
        assert least <= len(made) == len({pick.item for pick in made} & set("123"))
        assert all(pick.verb == "a" or (pick.verb, pick.text) == ("b", "t") for pick in made)
