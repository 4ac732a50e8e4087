"""WindowSlide: splitting a stream into overlapping chunks that can be processed in parallel, in bounded memory.

A stream is a sequence of arrays that join along axis 0: audio samples, spectrogram frames or scores.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Chunk:
    """The output range `first:stop`, and the blocks of the input stream that it depends on."""

    first: int
    stop: int
    is_last: bool
    blocks: tuple[np.ndarray, ...]
    start: int  # the blocks hold the input range start:end
    end: int

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return the input range `start:stop`, zero-padded. It is a view if one block holds all of it."""
        parts, position = [], self.start
        for block in self.blocks:
            if position <= start and stop <= position + len(block):
                return block[start - position : stop - position]
            parts.append(block[max(start - position, 0) : max(stop - position, 0)])
            position += len(block)
        before = min(max(self.start - start, 0), stop - start)
        after = stop - start - before - sum(map(len, parts))
        head, tail = (np.zeros((count, *parts[0].shape[1:]), parts[0].dtype) for count in (before, after))
        return np.concatenate([head, *parts, tail])


@dataclass(frozen=True)
class WindowSlide:
    """Yields chunks of `size` outputs, each as soon as its input has arrived. Block sizes do not affect them."""

    size: int
    get_input_range: Callable[[int, int], tuple[int, int]]  # from an output range
    count_outputs: Callable[[int], int]  # from the length of the whole input

    def __call__(self, blocks: Iterable[np.ndarray]) -> Iterator[Chunk]:
        buffer: list[np.ndarray] = []
        first = start = end = 0
        for block in blocks:
            buffer.append(block)
            end += len(block)
            while self.get_input_range(first, stop := first + self.size)[1] <= end and stop < self.count_outputs(end):
                yield Chunk(first, stop, False, tuple(buffer), start, end)
                first = stop
                while len(buffer) > 1 and start + len(buffer[0]) <= self.get_input_range(first, first + 1)[0]:
                    start += len(buffer.pop(0))
        total = self.count_outputs(end) if end else 0
        for position in range(first, total, self.size):
            stop = min(position + self.size, total)
            yield Chunk(position, stop, stop == total, tuple(buffer), start, end)
