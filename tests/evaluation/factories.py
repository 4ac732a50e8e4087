"""Factories for synthetic recordings and noisy detector scores."""

from pathlib import Path

import numpy as np

from ssed.audio import AudioInfo
from ssed.data.corpus import AnnotatedRecording
from ssed.structures.events import AnnotatedInterval, Event
from ssed.structures.scores import FrameGrid, Scores

GRID = FrameGrid(1000, 12, 12)  # frames span segment boundaries
CLASSES = ["a", "b", "c"]


def make_recording(duration, events=(), annotated_intervals=None):
    info = AudioInfo(Path("synthetic.wav"), 1000, 1, round(duration * 1000))
    events = tuple(Event(*event) for event in events)
    return AnnotatedRecording(
        info, events, tuple(AnnotatedInterval(*interval) for interval in annotated_intervals or [(0, duration)])
    )


def render_scores(duration, events, classes=CLASSES):
    """Assign an event's confidence to the frames whose centers it covers."""
    values = np.zeros((GRID.count_frames(round(duration * 1000), 1000), len(classes)), np.float32)
    centers = (np.arange(len(values)) + 0.5) * GRID.hop_seconds
    for onset, offset, label, confidence, *_ in events:
        mask, class_index = (centers >= onset) & (centers < offset), classes.index(label)
        values[mask, class_index] = np.maximum(values[mask, class_index], confidence)
    return Scores(values, GRID, 0, duration)


def sample_events(rng, duration):
    """Sample events that are disjoint within a class, at times that make ties with a tolerance unlikely."""
    events = []
    for label in CLASSES:
        edges = rng.uniform(0.05, 0.9, 4 * int(duration)).cumsum().round(6).reshape(-1, 2)
        events += [Event(a, b, label) for a, b in edges.tolist() if b < duration and rng.random() < 0.5]
    return events


def sample_detections(rng, events, duration):
    """Return most of `events` with jittered boundaries, plus false alarms."""
    detections = [
        Event(max(a + rng.normal(0, 0.06), 0), min(b + rng.normal(0, 0.06), duration), label, rng.uniform(0.3, 1))
        for a, b, label, *_ in events
        if rng.random() < 0.85
    ]
    detections += [event._replace(confidence=rng.uniform(0, 0.7)) for event in sample_events(rng, duration)[::3]]
    return [Event(round(a, 6), round(b, 6), label, round(p, 4)) for a, b, label, p, *_ in detections if b > a]


def make_noisy_validation(seed, durations=(7.3, 10.0, 4.6, 12.9, 6.5, 8.0)):
    rng, pairs = np.random.default_rng(seed), []
    for duration in durations:
        events = sample_events(rng, duration)
        scores = render_scores(duration, sample_detections(rng, events, duration))
        scores.values[:] = scores.values * 0.9 + 0.1 * rng.random(scores.values.shape) ** 4
        pairs.append((make_recording(duration, events), scores))
    return pairs
