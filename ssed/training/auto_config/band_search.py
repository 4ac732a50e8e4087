"""Finding the frequency range in which labelled events exceed the audio around them."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy.signal

from ssed.data.annotated import AnnotatedRecording
from ssed.data.datasets import AnnotatedSegment, find_annotated_segments
from ssed.structures.events import Event, to_samples
from ssed.transforms.filterbank import build_triangular_filters

EVENTS_PER_CLASS, MAX_EVENT_COUNT = 24, 600
BANDS_PER_OCTAVE, OCTAVES = 4, 12
BAND_STEP = 2 ** (1 / BANDS_PER_OCTAVE)
MIN_SNR_DB = 1.0  # a class below this in every band cannot be located
EDGE_FRACTION = 0.35  # of a class's peak SNR: where its band ends
DETACHED_FRACTION = 0.7  # the same, for bands over an octave from the others, which are no harmonic and may be noise
ROLLOFF_ENERGY, ROLLOFF_QUANTILE = 0.9, 0.9  # the band need only hold this much of the energy, in this many events
MIN_ROLLOFF_HZ = 8000.0  # nearly all recorders reach this, so nothing is gained by dropping harmonics below it
MARGIN = 2**0.25  # for individuals that call higher or lower than the labelled ones
MAX_CONTEXT_SECONDS = 4.0  # of an event, and of its surroundings before and after

Band = tuple[float, float]


def find_class_bands(recordings: Sequence[AnnotatedRecording], classes: Sequence[str]) -> dict[str, Band | None]:
    """Return each class's band, without MARGIN, or None where it cannot be located, as when labels fill whole clips."""
    by_class = defaultdict(list)
    for recording in recordings:
        for segment in find_annotated_segments([recording], recording.info.sample_rate):
            for event in segment.events:
                if event.label in classes and event.offset > event.onset:
                    by_class[event.label].append((segment, event))
    sample_size = max(min(EVENTS_PER_CLASS, MAX_EVENT_COUNT // max(len(by_class), 1)), 4)
    return {label: _find_band(events[:: math.ceil(len(events) / sample_size)]) for label, events in by_class.items()}


def _find_band(sample: Sequence[tuple[AnnotatedSegment, Event]]) -> Band | None:
    boxes = [
        (event.low_hz, event.high_hz)
        for segment, event in sample
        # A full-height box has no frequency information.
        if event.low_hz is not None and event.low_hz < (event.high_hz or 0) < 0.99 * segment.sample_rate / 2
    ]
    if len(boxes) > len(sample) / 2:
        lows, highs = np.array(boxes).T
        return float(np.quantile(lows, 0.05)), float(np.quantile(highs, 0.95))

    nyquist = sorted(segment.sample_rate for segment, _ in sample)[3 * len(sample) // 4] / 2  # of a quarter or more
    centers = nyquist * 2.0 ** (np.arange(-OCTAVES * BANDS_PER_OCTAVE, 0) / BANDS_PER_OCTAVE)
    spectra = [result for segment, event in sample if (result := _measure_event(segment, event, centers))]
    if not spectra or len(spectra) < len(sample) / 2:
        return None
    snrs, energies = map(np.array, zip(*spectra, strict=True))
    # A few events leave the mean noisy, most of all in the narrow low bands.
    snr = snrs.mean(0) - 1.5 * snrs.std(0) / np.sqrt(len(snrs))
    if snr.max() < MIN_SNR_DB:
        return None
    active = np.flatnonzero(snr >= EDGE_FRACTION * snr.max())
    groups = np.split(active, np.flatnonzero(np.diff(active) > BANDS_PER_OCTAVE) + 1)
    active = np.concatenate([group for group in groups if snr[group].max() >= DETACHED_FRACTION * snr.max()])
    # The noise floor falls with frequency, so even negligible energy has a high SNR in the top bands.
    cumulative = energies[:, active].cumsum(1)
    rolloffs = centers[active[(cumulative >= ROLLOFF_ENERGY * cumulative[:, -1:]).argmax(1)]]
    rolloff = max(np.quantile(rolloffs, ROLLOFF_QUANTILE, method="lower"), centers[snr.argmax()])
    high = min(centers[active[-1]] * BAND_STEP, max(rolloff * BAND_STEP, MIN_ROLLOFF_HZ / MARGIN))
    return centers[active[0]] / BAND_STEP, high


def _measure_event(
    segment: AnnotatedSegment, event: Event, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return an event's SNR in decibels and its excess energy in each band, against the unlabelled audio around it.

    Both are 0 in bands above the recording's Nyquist frequency.
    """
    rate, duration = segment.sample_rate, min(event.offset - event.onset, MAX_CONTEXT_SECONDS)
    size = 2 ** max(int(np.log2(max(duration * rate / 2, 1))), 4)
    context = min(10 * duration, MAX_CONTEXT_SECONDS)
    # Around the onset, or else the offset, so that an event of any length takes little reading.
    for edge in (event.onset, event.offset):
        start = max(to_samples(edge - context - duration, rate), segment.start)
        stop = min(to_samples(edge + context + duration, rate), segment.stop)
        if stop - start < 2 * size:
            continue
        frequencies, times, power = scipy.signal.spectrogram(segment.read(start, stop), rate, "hann", size, size // 2)
        times += start / rate
        in_event, in_background = (times >= event.onset) & (times <= event.offset), power.any(0)
        for other in segment.get_events_between(start, stop):
            in_background &= (times < other.onset - size / rate / 2) | (times > other.offset + size / rate / 2)
        if in_event.any() and in_background.sum() >= 3:
            density = power.T @ build_triangular_filters(centers, frequencies, rate / size) + 1e-20
            levels = 10 * np.log10(density)
            snr = (levels[in_event].mean(0) - levels[in_background].mean(0)) * (centers > 2 * rate / size)
            return snr, (density[in_event].mean(0) - density[in_background].mean(0)).clip(0) * centers
    return None
