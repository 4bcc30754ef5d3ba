"""The memory planner."""

from itertools import combinations
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from neurun.plugin import Lifetime, plan_memory

lifetimes = st.builds(
    lambda nbytes, first, length: Lifetime(nbytes, first, first + length),
    st.integers(0, 1000),
    st.integers(0, 12),
    st.integers(0, 5),
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(lifetimes, max_size=25), st.sampled_from([3, 1000]))
def test_blocks_that_are_live_together_never_overlap(blocks, most_fitted):
    with patch("neurun.plugin.memory._MOST_FITTED", most_fitted):
        plan = plan_memory(dict(enumerate(blocks)))
    spans = [set(range(plan.offsets[i], plan.offsets[i] + x.nbytes)) for i, x in enumerate(blocks)]
    assert all(offset % 64 == 0 for offset in plan.offsets.values())
    assert all(max(span) < plan.nbytes for span in spans if span)
    for (a, a_span), (b, b_span) in combinations(zip(blocks, spans, strict=True), 2):
        assert a.last < b.first or b.last < a.first or not a_span & b_span


def test_a_chain_needs_room_for_two_links():
    assert plan_memory({i: Lifetime(640, i, i + 1) for i in range(50)}).nbytes == 1280


def test_it_finds_the_fit_that_largest_first_misses():
    sizes = [10, 7, 7, 9]
    chain = {i: Lifetime(64 * size, i, i + 1) for i, size in enumerate(sizes)}
    assert plan_memory(chain).nbytes == 64 * 17
