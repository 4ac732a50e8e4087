"""Samplers of crop positions."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ssed.data.datasets import AnnotatedSegment, CropIndex
from ssed.structures.events import to_samples
from ssed.transforms.targets import TargetTransform

NON_TARGET_PROBABILITY = 0.3  # that a crop on an event is on a rejected detection or a non-target class
BACKGROUND_PROBABILITY = 0.25  # that a crop is of background audio, however much of it there is
HARD_NEGATIVE_PROBABILITY = 0.5  # that such a crop is sampled by its score


class CropSampler(Protocol):
    def sample_index(self, rng: np.random.Generator) -> CropIndex: ...


class BalancedCropSampler:
    """With probability `balance`, samples a class and a crop on one of its events; else a segment, by its length.

    In the second case, the crop offset is uniform with probability `random_crop_probability`. Otherwise it is
    `fixed_offset_fraction` of the valid offset range.
    """

    def __init__(
        self,
        segments: Sequence[AnnotatedSegment],
        length: int,
        classes: Sequence[str],
        balance: float,
        random_crop_probability: float = 1,
        fixed_offset_fraction: float = 0.5,
    ) -> None:
        self.segments, self.length, self.balance = segments, length, balance
        self.random_crop_probability, self.fixed_offset_fraction = random_crop_probability, fixed_offset_fraction
        self.cumulative_lengths = np.cumsum([len(segment) for segment in segments])
        by_class = defaultdict(list)
        for index, segment in enumerate(segments):
            for event in segment.events:
                by_class[event.label].append((index, event.onset, event.offset))
            for interval in segment.annotated_intervals:
                if interval.label in classes:  # a rejected detection, which is a hard negative
                    by_class[""].append((index, interval.onset, interval.offset))
        self.target_groups = [self._weigh_events(events) for name, events in by_class.items() if name in classes]
        self.other_groups = [self._weigh_events(events) for name, events in by_class.items() if name not in classes]

    def sample_index(self, rng: np.random.Generator) -> CropIndex:
        if self.target_groups and rng.random() < self.balance:
            is_non_target = self.other_groups and rng.random() < NON_TARGET_PROBABILITY
            groups = self.other_groups if is_non_target else self.target_groups
            events, cumulative_weights = groups[rng.integers(len(groups))]
            index, onset, offset = events[cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1])]
            segment = self.segments[index]
            start = to_samples(rng.uniform(onset, offset), segment.sample_rate) - int(rng.integers(self.length))
        else:
            index = int(self.cumulative_lengths.searchsorted(rng.integers(self.cumulative_lengths[-1]), side="right"))
            segment = self.segments[index]
            fraction = rng.random() if rng.random() < self.random_crop_probability else self.fixed_offset_fraction
            start = segment.start + round(fraction * (len(segment) - self.length))
        if len(segment) < self.length:  # the dataset may loop the segment from this sample
            return CropIndex(index, int(rng.integers(segment.start, segment.stop)))
        return CropIndex(index, max(min(start, segment.stop - self.length), segment.start))

    def _weigh_events[T: tuple[int, float, float]](self, events: list[T]) -> tuple[list[T], np.ndarray]:
        """The events in each crop-length bin have a total weight of 1, so that dense bouts do not dominate."""
        seconds = self.length / self.segments[0].sample_rate
        bins = np.array([(index, onset // seconds) for index, onset, _ in events])
        _, bin_indices, bin_sizes = np.unique(bins, axis=0, return_inverse=True, return_counts=True)
        return events, np.cumsum(1 / bin_sizes[bin_indices])


class ClipSampler:
    """Samples clips that start every `stride` samples. With probability `balance`, label sets are equally likely."""

    def __init__(
        self, segments: Sequence[AnnotatedSegment], length: int, stride: int, targets: TargetTransform, balance: float
    ) -> None:
        self.clips, self.balance = list_strided_crops(segments, length, stride), balance
        by_labels = defaultdict(list)
        for clip in self.clips if balance else ():
            events = segments[clip.segment_index].get_events_between(clip.start, clip.start + length)
            by_labels[targets(events, (), clip.start, 1)[0].tobytes()].append(clip)
        self.groups = list(by_labels.values())

    def __len__(self) -> int:
        return len(self.clips)

    def sample_index(self, rng: np.random.Generator) -> CropIndex:
        clips = self.groups[rng.integers(len(self.groups))] if rng.random() < self.balance else self.clips
        return clips[rng.integers(len(clips))]


class BackgroundSampler:
    """Mixes background crops into those of `labelled_sampler`. The `segments` start at `first_index` in the dataset."""

    def __init__(
        self, labelled_sampler: CropSampler, segments: Sequence[AnnotatedSegment], first_index: int, length: int
    ) -> None:
        self.labelled_sampler, self.first_index = labelled_sampler, first_index
        self.uniform_sampler = BalancedCropSampler(segments, length, (), balance=0)
        self.set_hard_negatives([], [])

    def set_hard_negatives(self, crops: list[CropIndex], scores: list[float]) -> None:
        self.hard_negatives, self.scores = crops, scores
        self._cumulative_weights = np.sqrt(np.nan_to_num(scores)).cumsum()

    def sample_background(self, rng: np.random.Generator) -> CropIndex:
        segment_index, start = self.uniform_sampler.sample_index(rng)
        return CropIndex(self.first_index + segment_index, start)

    def sample_index(self, rng: np.random.Generator) -> CropIndex:
        if rng.random() >= BACKGROUND_PROBABILITY:
            return self.labelled_sampler.sample_index(rng)
        if (weights := self._cumulative_weights).any() and rng.random() < HARD_NEGATIVE_PROBABILITY:
            return self.hard_negatives[weights.searchsorted(rng.random() * weights[-1])]
        return self.sample_background(rng)


def list_strided_crops(
    segments: Sequence[AnnotatedSegment], length: int, stride: int, max_count: int = sys.maxsize
) -> list[CropIndex]:
    """Return a crop every `stride` samples, regardless of the labels, subsampled evenly to at most `max_count`."""
    indices = [
        CropIndex(index, start)
        for index, segment in enumerate(segments)
        for start in range(segment.start, max(segment.stop - length + stride, segment.start + 1), stride)
    ]
    return indices[:: -(-len(indices) // max_count) or 1]
