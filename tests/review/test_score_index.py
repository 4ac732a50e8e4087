"""The score index against the dense scores that it was built from."""

import numpy as np
import pytest

from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import METHODS, ClassDecoderConfig, DecoderConfig
from ssed.review import score_index
from ssed.structures.scores import FrameGrid, Scores

GRID = FrameGrid(1000, 10, 10)


@pytest.fixture
def indexed_scores(tmp_path):
    values = np.random.default_rng(0).random((1000, 3), np.float32).repeat(3, axis=0) ** 6
    values[values < 0.02], values[:, 1] = 0, 0
    index = score_index.ScoreIndex(tmp_path / "index.npy", list("abc"), GRID, 29.995)
    index.write([Scores(values[:700], GRID, 0, 7.0), Scores(values[700:], GRID, 700, 29.995)])
    return index, Scores(values, GRID, 0, 29.995)


@pytest.mark.parametrize("method", METHODS)
def test_decoding_the_index_equals_decoding_the_dense_scores(indexed_scores, method, monkeypatch):
    monkeypatch.setattr(score_index, "FRAMES_PER_BLOCK", 128)
    index, scores = indexed_scores
    class_config = ClassDecoderConfig(0.3, low_threshold=0.1, min_gap=0.05, min_length=0.02, step_filter_seconds=0.04)
    config = DecoderConfig(method, dict.fromkeys("abc", class_config))
    by_class = [index.decode_class(label, config) for label in "abc"]
    events = sorted(detections.get_event(i) for detections in by_class for i in range(len(detections.onset)))
    assert len(events) > 50
    assert events == decode_events(scores, config)


def test_pooling_keeps_every_peak_at_any_zoom(indexed_scores):
    index, scores = indexed_scores
    assert index.pool_scores("c", 0, 30, 30) == pytest.approx(scores.values[:, 2].reshape(30, -1).max(axis=1))
    assert index.pool_scores("a", 1, 1.2, 80)[1::4] == pytest.approx(scores.values[100:120, 0])
    assert not index.pool_scores("b", 0, 30, 30).any()
