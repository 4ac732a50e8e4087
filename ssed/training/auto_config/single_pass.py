"""A single-pass model's settings, derived from the recordings and labels."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ssed.config import Settings
from ssed.data.corpus import get_subset_name
from ssed.data.splits import Split
from ssed.errors import ConfigError
from ssed.models.families import get_family
from ssed.structures.events import to_samples
from ssed.structures.intervals import merge_intervals
from ssed.training.auto_config.band_search import MARGIN, find_class_bands
from ssed.training.auto_config.resolver import SettingsResolver, find_covering_rate, find_dominant_rate

BANDS = "INPUT.TRANSFORM.BANDS"
MIN_CROP_FRAMES, MAX_CROP_FRAMES = 384, 1536
IMAGE_CROP_FRAMES = 2048  # an image backbone's coarsest feature map has a stride of 256 frames
STATIONARY_FRAMES = 100  # a sound this long fills half of the moving mean, and raises the noise floor estimate
MAX_ADJACENT_FRACTION = 0.08  # of events that start within a hop of the previous one; above it, halve the hop
MAX_POINT_SECONDS = 0.1  # the duration assumed for a sound that has point labels only
MIN_LOCATED_FRACTION = 0.8  # of the classes; a few faint ones among many are likely to lie within the others' band
BATCH_SIZE = 16
MIN_STEPS, MAX_STEPS = 1000, 4000

STATIONARY_RECIPE: Settings = {
    "INPUT.TRANSFORM.RAND_MIX.MATCH": False,
    "INPUT.TRANSFORM.RAND_AMP_ATT.ACTIVE": True,
    "INFERENCE.DECODER": "auto",  # also for the line detector, whose intervals may need merging
}


def derive_single_pass(split: Split, resolver: SettingsResolver) -> None:
    user_settings, resolve = resolver.user_settings, resolver.resolve
    resolver.apply_defaults(recipe := get_family(user_settings["MODEL.NAME"]).recipe)
    split = _widen_point_labels(split)
    high, rate = _resolve_band_and_rate(split, resolver)

    durations = _compute_median_durations(split)
    short = float(np.quantile(durations, 0.25))
    seconds, reason = _compute_hop_seconds(short, high), f"for shorter classes that last {short:.3g} s"
    if _compute_adjacent_fraction(split, seconds) > MAX_ADJACENT_FRACTION:
        seconds, reason = seconds / 2, f"{reason} and are often closely spaced"
    hop = max(to_samples(seconds, rate), 8)
    hop = resolve(f"{BANDS}.HOP", hop, f"{1000 * hop / rate:.3g} ms, {reason}")
    resolve(f"{BANDS}.WINDOW", hop * 3 // 2, "frames overlap by a third")
    # A crop must include the background before and after a long event, if the recordings have any.
    crop_seconds = min(4 * max(durations), max(recording.info.duration for recording in split.train))
    frame_count = min(max(round(crop_seconds * rate / hop), MIN_CROP_FRAMES), MAX_CROP_FRAMES)
    if user_settings.get("MODEL.LINES.BACKBONE", "small") != "small":
        frame_count = IMAGE_CROP_FRAMES
    crop = resolve("INPUT.RECORD_LENGTH", frame_count * hop, f"training crops of {frame_count * hop / rate:.3g} s")
    resolve("TRAINER.BATCH_SIZE", BATCH_SIZE if crop < 2 * MIN_CROP_FRAMES * hop else BATCH_SIZE // 2, "crops per step")
    is_stationary = bool(max(durations) * rate / hop > STATIONARY_FRAMES)
    is_stationary = resolve("MODEL.STEADY_SOUNDS", is_stationary, f"the longest class lasts {max(durations):.3g} s")
    if is_stationary:
        resolver.apply_defaults(STATIONARY_RECIPE)

    crop_count = _count_event_crops(split, crop / rate)
    steps = min(max(round(5 * crop_count), MIN_STEPS), MAX_STEPS)
    steps_per_epoch = -(-steps // recipe["TRAINER.EPOCHS"])
    resolve("TRAINER.STEPS_PER_EPOCH", steps_per_epoch, f"the events fill about {crop_count:,} crops")
    has_holdout = any(get_subset_name(recording.info.path, split.directory) != "val" for recording in split.val)
    if has_holdout and steps < MAX_STEPS:
        resolve("TRAINER.REFIT", True, "with so few events, those held out for validation are needed for training too")


def _resolve_band_and_rate(split: Split, resolver: SettingsResolver) -> tuple[float, int]:
    """Return the band's upper edge and the sample rate. Both cover every class, whatever its recordings' rate."""
    dominant_rate, user_band = find_dominant_rate(split), resolver.user_settings.get(f"{BANDS}.RANGE")
    rates = sorted(rate for rate in {recording.info.sample_rate for recording in split.train} if rate >= dominant_rate)
    if user_band and user_band[1] > rates[-1] / 2:
        raise ConfigError(f"{BANDS}.RANGE ends at {user_band[1]:g} Hz, but the recordings end at {rates[-1] / 2:g} Hz")
    bands = {} if user_band else find_class_bands(split.train, split.classes)
    located = [band for band in bands.values() if band]
    low, high = user_band or (min(located, default=(0, 0))[0], max((edge for _, edge in located), default=0))
    located_rate = next((rate for rate in rates if rate >= round(2 * high)), rates[-1])
    native_rate = find_covering_rate(split, [label for label, band in bands.items() if not band], located_rate)
    nyquist = min(native_rate, resolver.user_settings.get("INPUT.SAMPLE_FREQ", native_rate)) / 2
    if len(located) > MIN_LOCATED_FRACTION * len(bands) and native_rate == located_rate:
        band = _round_band(low / MARGIN, high * MARGIN, nyquist)
        reason = "where the labelled events exceed the noise floor"
    else:
        band = _round_band(min(nyquist, dominant_rate / 2) / 500, nyquist, nyquist)
        reason = "the full recorded range, as the labels show no narrower band"
    _, high = resolver.resolve(f"{BANDS}.RANGE", band, reason)
    is_dominant = native_rate == dominant_rate
    source = "that of the recordings" if is_dominant else "above that of most recordings, to cover every class"
    return high, resolver.resolve("INPUT.SAMPLE_FREQ", native_rate, f"{source}; nothing is resampled")


def _widen_point_labels(split: Split) -> Split:
    """Give every class that has only point labels a duration: half its median spacing, up to MAX_POINT_SECONDS."""
    labels = {event.label for recording in split.train for event in recording.events if event.offset > event.onset}
    if not (point_classes := set(split.classes) - labels):
        return split
    radii = {}
    for label in point_classes:
        spacings = np.concatenate(
            [np.diff(sorted({e.onset for e in r.events if e.label == label})) for r in split.train]
        )
        radii[label] = min(float(np.median(spacings)) / 2 if len(spacings) else math.inf, MAX_POINT_SECONDS) / 2
    train = []
    for recording in split.train:
        events = [
            event._replace(onset=event.onset - radii[event.label], offset=event.offset + radii[event.label])
            if event.label in radii
            else event
            for event in recording.events
        ]
        intervals = merge_intervals(recording.annotated_intervals)
        train.append(recording._replace(events=tuple(events)).restrict_to(intervals))
    return replace(split, train=train)


def _round_band(low: float, high: float, nyquist: float) -> list[float]:
    """At least an octave wide, and clear of the recorder's anti-aliasing filter."""
    widening = math.sqrt(max(2 * low / high, 1))
    high = min(float(f"{high * widening:.2g}"), float(f"{0.95 * nyquist:.3g}"))
    return [float(f"{min(low / widening, high / 2):.2g}"), high]


def _compute_median_durations(split: Split) -> list[float]:
    by_class = defaultdict(list)
    for recording in split.train:
        for event in recording.events:
            if event.offset > event.onset:
                by_class[event.label].append(event.offset - event.onset)
    return [float(np.median(by_class[name])) for name in by_class.keys() & set(split.classes) or by_class]


def _compute_hop_seconds(duration: float, high_hz: float) -> float:
    """At least 4 frames per event, more for a long one, and at most 500 periods of the highest frequency."""
    return min(duration / 4, math.sqrt(duration * 0.0025), 500 / high_hz)


def _compute_adjacent_fraction(split: Split, seconds: float) -> float:
    """The fraction of events that start within `seconds` of the offset of the previous event of their class."""
    is_adjacent = []
    for recording in split.train:
        ends = dict.fromkeys(split.classes, -math.inf)
        for event in recording.events:
            if event.label in ends:
                is_adjacent.append(abs(event.onset - ends[event.label]) < seconds)
                ends[event.label] = event.offset
    return float(np.mean(is_adjacent))


def _count_event_crops(split: Split, seconds: float) -> int:
    """The number of non-overlapping crops of `seconds` that contain an event."""
    crops = {
        (recording_index, crop_index)
        for recording_index, recording in enumerate(split.train)
        for event in recording.events
        for crop_index in range(int(event.onset / seconds), int(event.offset / seconds) + 1)
    }
    return len(crops)
