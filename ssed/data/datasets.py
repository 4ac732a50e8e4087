"""Torch datasets of crops with their targets, read directly from the annotated segments of recordings."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import soxr
import torch

from ssed.audio import AudioInfo, open_audio
from ssed.data.annotated import AnnotatedRecording
from ssed.structures.events import AnnotatedInterval, Event, to_samples
from ssed.structures.intervals import merge_intervals
from ssed.transforms.filterbank import FilterbankConfig
from ssed.transforms.targets import TargetTransform
from ssed.utils.threads import keep_freed_memory, limit_blas_threads

CACHE_BYTES = 1_000_000_000
FRAMES_PER_BLOCK = 1024
RESAMPLER_MARGIN = 128  # samples read at both ends and then dropped, to avoid ringing

type Crop = tuple[np.ndarray, np.ndarray, np.ndarray]  # input, targets, mask


class CropIndex(NamedTuple):
    segment_index: int
    start: int  # in samples from the start of the recording


@dataclass(frozen=True, eq=False)
class AnnotatedSegment:
    """A contiguous annotated part of a recording, from sample `start` to `stop` at `sample_rate`."""

    info: AudioInfo
    sample_rate: int
    start: int
    stop: int
    events: tuple[Event, ...]  # sorted by onset
    annotated_intervals: tuple[AnnotatedInterval, ...]

    def __len__(self) -> int:
        return self.stop - self.start

    def get_events_between(self, start: int, stop: int) -> tuple[Event, ...]:
        """Return a superset of the events that touch this sample range."""
        first = bisect_left(self._max_offsets, start / self.sample_rate)
        return self.events[first : bisect_right(self.events, stop / self.sample_rate, key=itemgetter(0))]

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return mono audio at `sample_rate`."""
        rate, native_rate, margin = self.sample_rate, self.info.sample_rate, RESAMPLER_MARGIN
        if native_rate == rate:
            return self._read_native(start, stop)
        audio = self._read_native(*(to_samples(edge / rate, native_rate) for edge in (start - margin, stop + margin)))
        return np.asarray(soxr.resample(audio, native_rate, rate)[margin : margin + stop - start])

    def compute_band_power(self, front_end: FilterbankConfig, frames: np.ndarray) -> np.ndarray:
        """`frames` are consecutive, and relative to `start`. As in inference, the audio is not resampled."""
        native_rate = self.info.sample_rate
        filterbank = front_end.build_filterbank(native_rate)
        origin = to_samples(self.start / self.sample_rate, native_rate)
        starts = filterbank.clip_starts(origin + front_end.get_frame_starts(frames, native_rate), self.info.frames)
        audio = self._read_native(int(starts[0]), int(starts[-1]) + len(filterbank.window))
        return filterbank.compute_band_power(lambda start, stop: audio[start:stop], starts - starts[0])

    def _read_native(self, start: int, stop: int) -> np.ndarray:
        """Samples beyond the ends of the file are zero."""
        with open_audio(self.info.path) as recording:
            audio = recording.read(max(start, 0), stop - max(start, 0))
        padding = max(-start, 0), stop - max(start, 0) - len(audio)
        return np.pad(audio, padding) if any(padding) else audio

    @cached_property
    def _max_offsets(self) -> list[float]:
        return list(accumulate((event.offset for event in self.events), max))


def find_annotated_segments(
    recordings: Iterable[AnnotatedRecording], sample_rate: int, min_length: int = 1
) -> list[AnnotatedSegment]:
    segments = []
    for info, events, intervals in recordings:
        for bounds in merge_intervals(intervals):
            event_slice = slice(*(bisect_left(events, time, key=itemgetter(0)) for time in bounds))
            interval_slice = slice(*(bisect_left(intervals, time, key=itemgetter(0)) for time in bounds))
            start, stop = (to_samples(time, sample_rate) for time in bounds)
            if stop - start >= min_length:
                labels = events[event_slice], intervals[interval_slice]
                segments.append(AnnotatedSegment(info, sample_rate, start, stop, *labels))
    return segments


class CropDataset(ABC):
    """Maps a `CropIndex` to a crop of `length` samples. With `cache`, up to CACHE_BYTES are decoded only once."""

    def __init__(
        self, segments: Sequence[AnnotatedSegment], length: int, targets: TargetTransform, cache: bool
    ) -> None:
        self.segments, self.length, self.targets = segments, length, targets
        self.window_count = (length - targets.grid.window) // targets.grid.hop + 1
        self.is_cached = cache and sum(map(len, segments)) * self.bytes_per_sample <= CACHE_BYTES
        self._cache: dict[AnnotatedSegment, Any] = {}
        keep_freed_memory()

    def __getitems__(self, indices: Sequence[CropIndex]) -> list[Crop]:
        """Read a batch for the DataLoader, on as many threads as the network uses, since it is idle meanwhile."""
        with limit_blas_threads(), ThreadPoolExecutor(torch.get_num_threads()) as executor:
            return list((map if self.is_cached else executor.map)(self.__getitem__, indices))

    @abstractmethod
    def __getitem__(self, index: CropIndex) -> Crop: ...

    @property
    @abstractmethod
    def bytes_per_sample(self) -> float: ...

    def _get_targets(
        self, segment: AnnotatedSegment, start: int, stop: int, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.targets(segment.get_events_between(start, stop), segment.annotated_intervals, start, count, stop)


class WaveformDataset(CropDataset):
    """Each crop is one window of audio. A short segment is zero-padded, as in inference."""

    bytes_per_sample = 4

    def __getitem__(self, index: CropIndex) -> Crop:
        segment = self.segments[index.segment_index]
        start = index.start if len(segment) >= self.length else segment.start
        stop = min(start + self.length, segment.stop)
        if self.is_cached:
            if segment not in self._cache:
                self._cache[segment] = segment.read(segment.start, segment.stop)
            audio = self._cache[segment][start - segment.start : stop - segment.start]
        else:
            audio = segment.read(start, stop)
        return np.pad(audio, (0, self.length - len(audio))), *self._get_targets(segment, start, stop, 1)


class FilterbankDataset(CropDataset):
    """Each crop is (frames, bands) of band power. A short segment is zero-padded or, with `repeat`, looped."""

    def __init__(
        self,
        segments: Sequence[AnnotatedSegment],
        length: int,
        targets: TargetTransform,
        cache: bool,
        front_end: FilterbankConfig,
        repeat: bool,
    ) -> None:
        self.front_end, self.repeat = front_end, repeat
        super().__init__(segments, length, targets, cache)

    @property
    def bytes_per_sample(self) -> float:
        return (4 * self.front_end.count + 2 * len(self.targets.class_indices)) / self.front_end.hop

    def __getitem__(self, index: CropIndex) -> Crop:
        segment, hop_length = self.segments[index.segment_index], self.front_end.hop
        frame_count, first = len(segment) // hop_length, (index.start - segment.start) // hop_length
        if self.repeat and frame_count < self.window_count:
            frames = (first + np.arange(self.window_count)) % frame_count
            power, targets, mask = (array[frames] for array in self._get_frames(segment, 0, frame_count))
        else:
            arrays = self._get_frames(segment, min(first, frame_count - 1), min(first + self.window_count, frame_count))
            padding = (0, self.window_count - len(arrays[0])), (0, 0)
            power, targets, mask = (np.pad(array, padding) if padding[0][1] else array for array in arrays)
        return power, targets, mask

    def _get_frames(self, segment: AnnotatedSegment, first: int, stop: int) -> Sequence[np.ndarray]:
        if not self.is_cached:
            return self._compute_frames(segment, first, stop)
        if segment not in self._cache:
            self._cache[segment] = self._compute_frames(segment, 0, len(segment) // self.front_end.hop)
        return [array[first:stop] for array in self._cache[segment]]

    def _compute_frames(self, segment: AnnotatedSegment, first: int, stop: int) -> Crop:
        blocks = np.split(np.arange(first, stop), range(FRAMES_PER_BLOCK, stop - first, FRAMES_PER_BLOCK))
        power = np.concatenate([segment.compute_band_power(self.front_end, frames) for frames in blocks])
        start_sample, stop_sample = (segment.start + frame * self.front_end.hop for frame in (first, stop))
        return power, *self._get_targets(segment, start_sample, stop_sample, stop - first)
