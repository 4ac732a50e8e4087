"""A sparse cache of the scores of at least `min_score`, so that thresholds can change without running the network.

The scores are exact, so decoding them gives the same events at any threshold of at least `min_score`.

The format, little-endian: a header with the version; per chunk its sizes, the delta-encoded flat indices,
their float32 scores and a checksum; and an end mark.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from ssed.errors import InputError
from ssed.postprocessing.decoder_config import MIN_SCORE
from ssed.structures.scores import FrameGrid, Scores

_MAGIC, _MORE, _END = b"ssedcan1", b"+", b"."
_HEADER = struct.Struct("<8sdd")  # magic, and min_score twice as a check
_CHUNK = struct.Struct("<3IIIqdIB")  # grid, frames, classes, first frame, end, score count, bytes per delta
_CHECKSUM = struct.Struct("<I")
_MAX_CHUNK_SCORES = 1 << 24


class SparseScoreWriter:
    def __init__(self, binary_file: BinaryIO, min_score: float = MIN_SCORE) -> None:
        self._file, self._min_score = binary_file, np.float32(min_score)
        binary_file.write(_HEADER.pack(_MAGIC, min_score, min_score))

    def push(self, scores: Scores) -> None:
        grid, (frame_count, class_count) = scores.grid, scores.values.shape
        if scores.values.size > _MAX_CHUNK_SCORES:
            middle = frame_count // 2
            self.push(Scores(scores.values[:middle], grid, scores.first_frame, float(scores.edges()[middle])))
            self.push(Scores(scores.values[middle:], grid, scores.first_frame + middle, scores.end))
            return
        flat = scores.values.astype("<f4", copy=False).ravel()
        flat_indices = (flat >= self._min_score).nonzero()[0]
        deltas = flat_indices.copy()
        deltas[1:] -= flat_indices[:-1]
        width = np.min_scalar_type(deltas.max(initial=0)).itemsize
        times = grid.sample_rate, grid.window, grid.hop
        sizes = _CHUNK.pack(*times, frame_count, class_count, scores.first_frame, scores.end, len(flat_indices), width)
        chunk = sizes + deltas.astype(f"<u{width}").tobytes() + flat[flat_indices].tobytes()
        self._file.write(_MORE + chunk + _CHECKSUM.pack(zlib.crc32(chunk)))

    def finish(self) -> None:
        self._file.write(_END)


def read_sparse_scores(binary_file: BinaryIO) -> Iterator[Scores]:
    """Yield the stored scores, with zeros for those below `min_score`. Raises InputError if the file is damaged."""
    magic, min_score, min_score_copy = _HEADER.unpack(_read_exactly(binary_file, _HEADER.size))
    if magic != _MAGIC or min_score != min_score_copy:
        raise _build_damage_error(binary_file)
    while (mark := _read_exactly(binary_file, 1)) != _END:
        sizes = _read_exactly(binary_file, _CHUNK.size)
        sample_rate, window, hop, frame_count, class_count, first_frame, end, count, width = _CHUNK.unpack(sizes)
        if mark != _MORE or not count <= frame_count * class_count <= _MAX_CHUNK_SCORES or width > 4:
            raise _build_damage_error(binary_file)
        body = _read_exactly(binary_file, count * (width + 4))
        if _read_exactly(binary_file, _CHECKSUM.size) != _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(sizes))):
            raise _build_damage_error(binary_file)
        values = np.zeros((frame_count, class_count), np.float32)
        flat_indices = np.frombuffer(body, f"<u{width}", count).cumsum(dtype=np.int64)
        values.ravel()[flat_indices] = np.frombuffer(body, "<f4", offset=count * width)
        yield Scores(values, FrameGrid(sample_rate, window, hop), first_frame, end)


def _read_exactly(file: BinaryIO, size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise _build_damage_error(file)
    return data


def _build_damage_error(file: BinaryIO) -> InputError:
    return InputError(str(getattr(file, "name", "score cache")), "is a damaged or truncated score cache")
