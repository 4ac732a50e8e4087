"""Factories and Hypothesis strategies for score streams and decoder configs."""

from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from ssed.postprocessing.decoder import EventDecoder
from ssed.postprocessing.decoder_config import METHODS, ClassDecoderConfig, DecoderConfig
from ssed.structures.scores import FrameGrid, Scores

GRID, HOP = FrameGrid(1000, 10, 10), 0.01
SCORE_VALUES = [0, 0.005, 0.01, 0.02, 0.1, 0.3, 0.5, 0.76, 0.9, 1]

split_index_lists = st.lists(st.integers(0, 60), max_size=8)


def make_scores(values, first_frame=0, end=None):
    table = np.asarray(values, np.float32)
    table = table[:, None] if table.ndim == 1 else table
    return Scores(table, GRID, first_frame, (first_frame + len(table)) * 10 / 1000 if end is None else end)


@st.composite
def score_tables(draw):
    rng, frame_count = np.random.default_rng(draw(st.integers(0, 9999))), draw(st.integers(0, 60))
    runs = [
        np.repeat(rng.choice(SCORE_VALUES, frame_count), rng.integers(1, 5, frame_count))[:frame_count]
        for _ in range(3)
    ]
    values, first_frame = np.stack(runs, axis=1), draw(st.sampled_from([0, 7]))
    if draw(st.booleans()):
        values *= rng.uniform(0.7, 1, values.shape)
    return make_scores(values, first_frame, (first_frame + frame_count) * HOP - 0.004 * bool(frame_count))


def decoder_configs(thresholds=SCORE_VALUES[1:]):
    length, fraction = st.integers(0, 5).map(lambda frame_count: frame_count * HOP), st.sampled_from([0, 0.3, 0.5, 1])
    class_config = st.builds(
        ClassDecoderConfig, st.sampled_from(thresholds), fraction, length, length, length, fraction, st.just(0.0)
    )
    return st.builds(DecoderConfig, st.sampled_from(METHODS), st.fixed_dictionaries(dict.fromkeys("cab", class_config)))


def split_scores(scores, split_indices):
    frame_count, edges = len(scores.values), scores.edges()
    bounds = [0, *sorted(min(index, frame_count) for index in split_indices), frame_count]
    return [Scores(scores.values[a:b], GRID, scores.first_frame + a, float(edges[b])) for a, b in pairwise(bounds)]


def decode_chunks(chunks, config):
    decoder = EventDecoder(config, GRID)
    return [event for chunk in chunks for event in decoder.push(chunk)] + decoder.finish()
