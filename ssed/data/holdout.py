"""The stratified validation split: by duplicate group, or by time interval where there are few groups."""

import math
import random
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple

from ssed.data.annotated import AnnotatedRecording, count_events
from ssed.data.duplicates import DuplicateGroup
from ssed.structures.intervals import Interval, intersect_intervals, merge_intervals, subtract_intervals, sum_durations

MIN_GROUP_COUNT = 4  # with fewer groups that have events, groups are cut by time
MIN_CUT_SECONDS, MIN_CUT_EVENTS = 60.0, 10  # for cutting a group that is the only one with some class
VALIDATION_INTERVAL_COUNT, MIN_INTERVAL_SECONDS = 3, 10.0
GAP_SECONDS = 3.0  # removed from training beside a validation interval; at most a quarter of that interval
MAX_PASSES, SWAPS_PER_PASS = 8, 3000
ABSENT_FROM_VALIDATION_COST, ABSENT_FROM_TRAINING_COST = 3.0, 100.0  # other costs are squared errors of fractions
_ALL_AUDIO, _BACKGROUND = 0, 1  # strata in addition to the class names
_ENTIRE_GROUP = 0.0, math.inf


class _Unit(NamedTuple):
    """The smallest part that is assigned to a subset: a group, or an interval of one."""

    group_index: int
    interval: Interval
    amounts: dict[Hashable, float]  # by stratum


def hold_out_validation(
    groups: Sequence[DuplicateGroup], classes: Collection[str], fraction: float, seed: int
) -> tuple[list[AnnotatedRecording], list[AnnotatedRecording]]:
    """Return the training and the validation recordings."""
    counts = [count_events(member.recording for member in group) for group in groups]
    counts = [Counter({label: count[label] for label in count if label in classes}) for count in counts]
    units = []
    for index, (group, is_cut) in enumerate(zip(groups, _select_groups_to_cut(groups, counts), strict=True)):
        if is_cut:
            units += _cut_group(index, group, classes, fraction)
        else:
            units.append(_Unit(index, _ENTIRE_GROUP, _get_amounts(counts[index], sum_durations(_get_annotated(group)))))
    held_out: list[list[Interval]] = [[] for _ in groups]
    for index in select_stratified_subset([unit.amounts for unit in units], fraction, seed):
        held_out[units[index].group_index].append(units[index].interval)

    train, val = list[AnnotatedRecording](), list[AnnotatedRecording]()
    for group, intervals in zip(groups, held_out, strict=True):
        if intervals in ([], [_ENTIRE_GROUP]):
            (val if intervals else train).extend(member.recording for member in group)
            continue
        annotated, gap = _get_annotated(group), min(GAP_SECONDS, *((end - start) / 4 for start, end in intervals))
        val_intervals = subtract_intervals(annotated, subtract_intervals(annotated, merge_intervals(intervals)))
        excluded = merge_intervals((start - gap, end + gap) for start, end in val_intervals)
        val += _restrict_group(group, val_intervals)
        train += _restrict_group(group, subtract_intervals(annotated, excluded))
    return train, val


def select_stratified_subset(units: Sequence[Mapping[Hashable, float]], fraction: float, seed: int) -> set[int]:
    """Return the indices of units with about `fraction` of every stratum. A unit maps strata to amounts.

    A local search moves single units, and pairs within a stratum, between the subsets while the cost decreases.
    """
    rng, order, selected = random.Random(seed), list(range(len(units))), set[int]()
    rng.shuffle(order)
    members, totals = defaultdict(list), defaultdict[Hashable, float](float)
    for index, unit in zip(order, units, strict=True):  # `members` is in shuffled order, `totals` is summed in order
        for stratum in units[index]:
            members[stratum].append(index)
        for stratum, amount in unit.items():
            totals[stratum] += amount

    def compute_cost(stratum: Hashable, unit_count: int, amount: float) -> float:
        if unit_count in (0, len(members[stratum])):
            return ABSENT_FROM_TRAINING_COST if unit_count else ABSENT_FROM_VALIDATION_COST
        return (unit_count / len(members[stratum]) - fraction) ** 2 + (amount / totals[stratum] - fraction) ** 2

    held_out = dict.fromkeys(totals, (0, 0.0))  # the selected units' count and amount
    costs = dict.fromkeys(totals, ABSENT_FROM_VALIDATION_COST)

    def try_move(indices: list[int]) -> bool:
        updates: dict[Hashable, tuple[int, float]] = {}
        for index in indices:
            sign = -1 if index in selected else 1
            for stratum, amount in units[index].items():
                unit_count, held_out_amount = updates.get(stratum) or held_out[stratum]
                updates[stratum] = unit_count + sign, held_out_amount + sign * amount
        new_costs = {stratum: compute_cost(stratum, *update) for stratum, update in updates.items()}
        if sum(costs[stratum] - cost for stratum, cost in new_costs.items()) <= 1e-12:
            return False
        costs.update(new_costs)
        held_out.update(updates)
        selected.symmetric_difference_update(indices)
        return True

    swap_candidates = [indices for indices in members.values() if len(indices) > 1]
    for _ in range(MAX_PASSES):
        swaps = [rng.sample(rng.choice(swap_candidates), 2) for _ in range(SWAPS_PER_PASS) if swap_candidates]
        if not sum(map(try_move, [[index] for index in order] + swaps)):
            break
    return selected


def _select_groups_to_cut(groups: Sequence[DuplicateGroup], counts: Sequence[Counter[str]]) -> list[bool]:
    group_counts = Counter(label for count in counts for label in count)
    labelled_group_count, event_count = sum(map(bool, counts)), sum(count.total() for count in counts)

    def should_cut(group: DuplicateGroup, count: Counter[str]) -> bool:
        is_long = bool(count) and sum_durations(_get_annotated(group)) >= MIN_CUT_SECONDS
        if labelled_group_count < MIN_GROUP_COUNT:
            return is_long or count.total() > 1
        exclusive = [event for member in group for event in member.recording.events if group_counts[event.label] == 1]
        has_exclusive_class = len(exclusive) >= MIN_CUT_EVENTS or sum_durations(exclusive) >= MIN_CUT_SECONDS
        return is_long and (count.total() > event_count / 2 or has_exclusive_class)

    return list(map(should_cut, groups, counts, strict=True))


def _cut_group(group_index: int, group: DuplicateGroup, classes: Collection[str], fraction: float) -> list[_Unit]:
    annotated = _get_annotated(group)
    events = [
        (start + event.onset, start + event.offset, event.label)
        for recording, start in group
        for event in recording.events
        if event.label in classes
    ]
    cuts = _find_cut_points(annotated, merge_intervals(event[:2] for event in events), fraction)
    edges = [annotated[0][0], *cuts, annotated[-1][1]]
    counts: list[Counter[str]] = [Counter() for _ in edges[1:]]
    for onset, offset, label in events:  # an event counts in every interval that it overlaps
        first = max(bisect_right(edges, onset) - 1, 0)
        for count in counts[first : max(bisect_left(edges, offset), first + 1)]:
            count[label] += 1
    return [
        _Unit(group_index, interval, _get_amounts(count, seconds))
        for interval, count in zip(pairwise(edges), counts, strict=True)
        if (seconds := sum_durations(intersect_intervals(*interval, annotated)))
    ]


def _find_cut_points(annotated: list[Interval], events: list[Interval], fraction: float) -> list[float]:
    """Space cuts evenly in annotated time, and snap each to a nearby edge of an annotated interval or an event."""
    totals = list(accumulate(end - start for start, end in annotated))
    min_count = math.ceil(1 / max(min(fraction, 1 - fraction), 0.01))
    count = max(min_count, min(VALIDATION_INTERVAL_COUNT * min_count, int(totals[-1] / MIN_INTERVAL_SECONDS)))
    step, cuts = totals[-1] / count, set()
    for target in (step * index for index in range(1, count)):
        interval_index = bisect_left(totals, target)
        cut = annotated[interval_index][1] - (totals[interval_index] - target)
        event_index = bisect_left(events, cut, key=itemgetter(0))
        for onset, offset in [annotated[interval_index], *events[max(event_index - 1, 0) : event_index]]:
            nearest = onset if cut - onset < offset - cut else offset
            if onset <= cut <= offset and abs(nearest - cut) < step / 2:
                cut = nearest
                break
        cuts.add(cut)
    return sorted(cuts)


def _get_amounts(event_counts: Counter[str], seconds: float) -> dict[Hashable, float]:
    return dict([(_ALL_AUDIO, seconds), *(event_counts.items() or [(_BACKGROUND, seconds)])])


def _get_annotated(group: DuplicateGroup) -> list[Interval]:
    return merge_intervals(
        (start + onset, start + offset)
        for recording, start in group
        for onset, offset, _ in recording.annotated_intervals
    )


def _restrict_group(group: DuplicateGroup, intervals: list[Interval]) -> list[AnnotatedRecording]:
    """Restrict the members to `intervals` of the group's timeline, and drop those that lie outside them."""
    recordings = []
    for recording, start in group:
        local_intervals = merge_intervals(
            (max(onset - start, annotated.onset), min(offset - start, annotated.offset))
            for annotated in recording.annotated_intervals
            for onset, offset in intersect_intervals(start + annotated.onset, start + annotated.offset, intervals)
            if offset - onset > 1e-6
        )
        if local_intervals:
            recordings.append(recording.restrict_to(local_intervals))
    return recordings
