"""Scores as CSV. A day has over 100 million, so digits are formatted by vectorized table lookup."""

import csv
import io
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from ssed.structures.scores import Scores
from ssed.utils.tables import escape_formula

CELLS_PER_BLOCK = 1 << 15  # small enough to fit in the CPU cache

# A cell is ",1.234567e-08": seven significant digits distinguish float32 scores near both 0 and 1.
_CELL = np.dtype([("comma", "S1"), ("leading", "u4"), ("trailing", "u4"), ("exponent", "u4")])
_EXPONENTS = range(46)  # negated, down to the smallest float32
_LEADING_DIGITS = np.frombuffer(b"".join(b"%d.%02d" % divmod(digits, 100) for digits in range(1000)), "u4")
_TRAILING_DIGITS = np.frombuffer(b"".join(b"%04d" % digits for digits in range(10_000)), "u4")
_EXPONENT_TEXT = np.frombuffer(b"".join(b"e%+03d" % -exponent for exponent in _EXPONENTS), "u4")
_SCALE = 10.0 ** (6 + np.array(_EXPONENTS))


class ScoreWriter:
    suffix = ".scores.csv"

    def __init__(self, file: BinaryIO, classes: Sequence[str]) -> None:
        self._file, header = file, io.StringIO()
        csv.writer(header).writerow(["onset", "offset", *map(escape_formula, classes)])
        file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")

    def push(self, scores: Scores) -> None:
        edges, block_size = scores.edges(), max(1, CELLS_PER_BLOCK // scores.values.shape[1])
        for start in range(0, len(scores.values), block_size):
            stop = start + block_size
            self._file.write(_format_rows(edges[start : stop + 1], scores.values[start:stop]))


def _format_rows(edges: np.ndarray, values: np.ndarray) -> bytes:
    times = np.array([b"%.6f" % edge for edge in edges.tolist()])  # shorter strings are padded with zero bytes
    columns = [("onset", times.dtype), ("comma", "S1"), ("offset", times.dtype)]
    rows = np.empty(len(values), [*columns, ("cells", _CELL, values.shape[1:]), ("newline", "S1")])
    rows["onset"], rows["comma"], rows["offset"], rows["newline"] = times[:-1], b",", times[1:], b"\n"

    doubles = values.astype(np.float64)
    exponents = np.ceil(-np.log10(doubles, where=doubles > 0, out=np.zeros_like(doubles))).astype(np.intp)
    digits = np.minimum(doubles * _SCALE[exponents] + 0.5, 9_999_999).astype(np.int32)
    leading, cells = digits // 10_000, rows["cells"]
    cells["comma"], cells["exponent"] = b",", _EXPONENT_TEXT[exponents]
    cells["leading"], cells["trailing"] = _LEADING_DIGITS[leading], _TRAILING_DIGITS[digits - leading * 10_000]
    return rows.tobytes().replace(b"\0", b"")
