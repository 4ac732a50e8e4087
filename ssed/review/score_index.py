"""A recording's nonzero scores on disk, sorted by class and frame for random access."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ssed.postprocessing.decoder import NO_SPANS, FrameDecoder, Spans, SpanStream
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import Event
from ssed.structures.scores import FrameGrid, Scores
from ssed.utils.atomic_write import write_atomically

# Version 1 of the file layout. An index is rebuilt when it is missing, so a new version takes a new directory name.
INDEX_DIRECTORY = "tracks"
FRAMES_PER_BLOCK = 1 << 18


class ClassDetections(NamedTuple):
    """One class's detections in one recording. They are sorted and disjoint."""

    label: str
    onset: np.ndarray
    offset: np.ndarray
    confidence: np.ndarray

    def get_event(self, index: int) -> Event:
        return Event(float(self.onset[index]), float(self.offset[index]), self.label, float(self.confidence[index]))

    def find_overlapping(self, start: float, end: float) -> range:
        return range(self.offset.searchsorted(start, "right"), self.onset.searchsorted(end))

    def replace_events(self, replacements: dict[int, list[Event]]) -> ClassDetections:
        """Return a copy in which the detection at each index in `replacements` is replaced by its parts."""
        repeats = np.ones(len(self.onset), int)
        repeats[list(replacements)] = list(map(len, replacements.values()))
        result = ClassDetections(self.label, *(column.repeat(repeats) for column in self[1:]))
        starts = repeats.cumsum() - repeats
        for index, parts in replacements.items():
            for position, part in enumerate(parts, starts[index]):
                result.onset[position], result.offset[position] = part[:2]
        return result


class ScoreIndex(NamedTuple):
    """The file is one uint32 array: the offsets of the classes, the frame indices, then the bits of the scores."""

    path: Path
    classes: list[str]
    grid: FrameGrid
    duration: float

    def write(self, stream: Iterable[Scores]) -> None:
        blocks = []
        for block in stream:
            flat_indices = (block.values.ravel() > 0).nonzero()[0]
            rows, class_indices = np.divmod(flat_indices, len(self.classes))
            frames = (rows + block.first_frame).astype(np.uint32)
            blocks.append((class_indices.astype(np.uint16), frames, block.values.ravel()[flat_indices].view(np.uint32)))
        class_indices, frames, scores = map(np.concatenate, zip(*blocks, strict=True))
        order = class_indices.argsort(kind="stable")
        offsets = class_indices[order].searchsorted(np.arange(len(self.classes) + 1)).astype(np.uint32)
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, np.concatenate([offsets, frames[order], scores[order]]))

    def pool_scores(self, label: str, start: float, end: float, bin_count: int) -> np.ndarray:
        """Return the maximum score in each of `bin_count` equal intervals from `start` to `end` seconds."""
        frames, scores = self._read_class(label)
        edges = np.linspace(start, end, bin_count + 1) / self.grid.hop_seconds
        starts = frames.searchsorted(edges[:-1].astype(np.uint32))
        stops = frames.searchsorted(np.ceil(edges[1:]).astype(np.uint32))
        padded_scores = np.append(scores[starts[0] : stops[-1]], np.float32(0))
        peaks = np.maximum.reduceat(padded_scores, np.column_stack([starts, stops]).ravel() - starts[0])[::2]
        return np.where(stops > starts, peaks, 0)

    def read_scores(self, event: Event) -> np.ndarray:
        """Return the scores of the event's class over its interval, one for each frame."""
        frame_count = max(round((event.offset - event.onset) / self.grid.hop_seconds), 1)
        return self.pool_scores(event.label, event.onset, event.offset, frame_count)

    def decode_class(self, label: str, config: DecoderConfig) -> ClassDetections:
        """Return the events of one class, identical to those of `ssed infer`."""
        class_config = replace(config, class_configs={label: config.class_configs[label]}, curves={})
        stream = SpanStream(FrameDecoder(class_config, self.grid))
        frames, scores = self._read_class(label)
        blocks = [NO_SPANS]
        if scores.max(initial=0) >= stream.frame_decoder.threshold[0]:
            for first_frame in range(0, frame_count := int(frames[-1]) + 1, FRAMES_PER_BLOCK):
                values = np.zeros((min(FRAMES_PER_BLOCK, frame_count - first_frame), 1), np.float32)
                block = slice(*frames.searchsorted(np.array([first_frame, first_frame + len(values)], np.uint32)))
                values[frames[block] - first_frame, 0] = scores[block]
                blocks.append(stream.push(values, first_frame))
            blocks.append(stream.finish())
        spans = Spans.concatenate(blocks)
        onset, offset = spans.to_seconds(self.grid, self.duration)
        return ClassDetections(label, onset, offset, stream.frame_decoder.compute_confidence(spans))

    def _read_class(self, label: str) -> tuple[np.ndarray, np.ndarray]:
        """Return memory-mapped frame indices and scores."""
        data, class_index = np.asarray(np.load(self.path, mmap_mode="r")), self.classes.index(label)
        frames, scores = data[len(self.classes) + 1 :].reshape(2, -1)[:, data[class_index] : data[class_index + 1]]
        return frames, scores.view(np.float32)
