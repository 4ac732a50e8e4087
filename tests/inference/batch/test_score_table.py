import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssed.inference.batch.score_table import ScoreWriter
from ssed.structures.scores import FrameGrid, Scores

GRID = FrameGrid(22_050, 512, 128)


def write_and_parse(chunks, classes):
    file = io.BytesIO()
    writer = ScoreWriter(file, classes)
    for chunk in chunks:
        writer.push(chunk)
    header, *rows = csv.reader(io.StringIO(file.getvalue().decode(), newline=""))
    return header, np.array(rows, dtype=float)


@given(st.lists(st.floats(0, 1, width=32), min_size=1))
def test_scores_keep_seven_digits_however_small(values):
    values = np.array([*values, 0.1, 1e-3, 1 - 6e-8, 1e-45], np.float32)[:, None]
    _, rows = write_and_parse([Scores(values, GRID, 0, 1e9)], ["a"])
    np.testing.assert_allclose(rows[:, 2:], values.astype(float), rtol=5.01e-7, atol=0)


def test_a_stream_gives_one_row_per_frame_with_its_times():
    values = np.random.default_rng(0).random((20_000, 3), np.float32)
    first_frame = 14_300_000  # in hour 23
    scores = Scores(values, GRID, first_frame, (first_frame + 19_999.5) * GRID.hop_seconds)
    chunks = [
        Scores(values[:7], GRID, first_frame, scores.edges()[7]),
        Scores(values[7:], GRID, first_frame + 7, scores.end),
    ]

    header, rows = write_and_parse(chunks, ["a, b", "=1+1", "two\rlines"])

    assert header == ["onset", "offset", "a, b", "'=1+1", "two\rlines"]
    np.testing.assert_allclose(rows, np.c_[scores.edges()[:-1], scores.edges()[1:], values], rtol=0, atol=5.1e-7)
