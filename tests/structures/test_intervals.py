from hypothesis import given
from hypothesis import strategies as st

from ssed.structures import intervals

integer_intervals = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)).map(sorted), max_size=6)


@given(integer_intervals, integer_intervals)
def test_interval_arithmetic_agrees_with_sets(first, second):
    def to_set(rows):
        return {unit for start, end in rows for unit in range(int(start), int(end))}

    assert intervals.sum_durations(intervals.merge_intervals(first)) == len(to_set(first))
    assert to_set(
        intervals.subtract_intervals(intervals.merge_intervals(first), intervals.merge_intervals(second))
    ) == to_set(first) - to_set(second)
