"""The order of a chain's specs."""

from hypothesis import given
from hypothesis import strategies as st

from towpath.contracts.chains import ChainSpec, in_order


@given(
    st.dictionaries(
        st.sampled_from("abcdef"),
        st.tuples(st.lists(st.sampled_from("abcdef")), st.integers(0, 2)),
        min_size=1,
    )
)
def test_the_order_is_stable_and_breaks_a_need_only_in_a_cycle_that_it_reports(graph):
    specs = [ChainSpec(id=name, task="t", needs=needs, order=order) for name, (needs, order) in graph.items()]
    ordered, forced = in_order(specs)
    ids = [spec.id for spec in ordered]
    assert sorted(ids) == sorted(graph) and in_order(specs[::-1]) == (ordered, forced)
    early = [
        spec.id
        for spec in ordered
        if any(ids.index(need) >= ids.index(spec.id) for need in spec.needs if need in graph)
    ]
    assert early == forced
    if not any(spec.needs for spec in specs):
        assert ordered == sorted(specs, key=lambda spec: (spec.order, spec.id))
