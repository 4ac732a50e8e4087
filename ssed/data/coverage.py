"""Annotation coverage: `BEGIN`/`END` markers, and the check for labels that cover a small part of a long recording."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path

from ssed.data.annotated import AnnotatedRecording
from ssed.errors import InputError
from ssed.structures.events import Event
from ssed.structures.intervals import Interval, get_extent, merge_intervals

BEGIN, END = "BEGIN", "END"
MIN_CHECKED_SECONDS = 300.0
MAX_CLUSTER_FRACTION = 1 / 3
SIGNIFICANCE_LEVEL = 0.01  # per corpus, under the null hypothesis of uniformly distributed events


def format_seconds(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def extract_markers(
    path: Path, events: Sequence[Event], format_time: Callable[[float], str] = format_seconds
) -> tuple[Sequence[Event], list[Interval] | None]:
    """Return the events that are not markers, and the intervals between the markers (None if there are no markers)."""
    names = {label: label.upper() for label in {event.label for event in events} if label.upper() in (BEGIN, END)}
    if len(set(names.values())) < 2:  # "end" without any "begin" is a class
        names = {label: name for label, name in names.items() if label == name}
    if not names:
        return events, None
    # An END that touches the next BEGIN may be drawn slightly past it, so markers are matched by count.
    begins = sorted(event.onset for event in events if names.get(event.label) == BEGIN)
    ends = sorted(event.offset for event in events if names.get(event.label) == END)
    for index, end in enumerate(ends):
        if index >= len(begins) or end <= begins[index]:
            raise InputError(path, f"the END at {format_time(end)} has no BEGIN before it")
    if len(begins) > len(ends):
        index = next((index for index, end in enumerate(ends) if begins[index + 1] < end), len(ends))
        raise InputError(path, f"the BEGIN at {format_time(begins[index])} has no END after it")
    return [event for event in events if event.label not in names], merge_intervals(zip(begins, ends, strict=True))


def check_label_coverage(unmarked: Sequence[tuple[Path, AnnotatedRecording]]) -> None:
    """Raise InputError if the labels of these (label file, recording) pairs are significantly clustered in time."""
    pairs = [(path, item) for path, item in unmarked if item.events and item.info.duration >= MIN_CHECKED_SECONDS]
    extents = [_get_relative_extent(recording) for _, recording in pairs]
    clustered = [
        (path, recording)
        for (path, recording), (start, end) in zip(pairs, extents, strict=True)
        if _is_clustered(len(recording.events), end - start, test_count=len(pairs))
    ]
    if pairs and not clustered:  # pool the recordings, in case only the first minutes of each were annotated
        (start, end), event_count = get_extent(extents), sum(len(recording.events) for _, recording in pairs)
        clustered = pairs if _is_clustered(event_count, end - start, test_count=1) else []
    if clustered:
        path, recording = clustered[0]
        onset, offset = map(format_seconds, get_extent(recording.events))
        suffix = f" (likewise in {len(clustered) - 1} more)" if len(clustered) > 1 else ""
        raise InputError(
            path,
            f"the labels cover only {onset} to {offset} of {recording.info.path.name}, which lasts "
            f"{format_seconds(recording.info.duration)}{suffix}; is the rest background, or unannotated? Put BEGIN and "
            "END labels around the annotated parts, or set LABELS.COVERAGE to 'whole' (background) or 'labelled' "
            "(unannotated)",
        )


def _get_relative_extent(recording: AnnotatedRecording) -> Interval:
    """Return the labels' extent as fractions of the playback time, so that a triggered file's gaps do not count."""
    times = *get_extent(recording.events), recording.info.duration
    onset, offset, duration = map(recording.info.playback.to_playback_seconds, times)
    return onset / duration, offset / duration


def _is_clustered(count: int, fraction: float, test_count: int) -> bool:
    """Test the range of `count` uniform points against `fraction`, with a Bonferroni correction."""
    if count < 2 or fraction >= MAX_CLUSTER_FRACTION:
        return False
    p_value = count * fraction ** (count - 1) - (count - 1) * fraction**count
    return p_value * test_count < SIGNIFICANCE_LEVEL
