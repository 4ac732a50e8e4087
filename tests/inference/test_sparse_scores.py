import io

import numpy as np
import pytest
from hypothesis import given

from ssed.errors import InputError
from ssed.inference.sparse_scores import SparseScoreWriter, read_sparse_scores
from ssed.postprocessing.decoder import decode_events
from ssed.postprocessing.decoder_config import MIN_SCORE
from ssed.structures.scores import Scores
from tests.postprocessing.factories import (
    SCORE_VALUES,
    decode_chunks,
    decoder_configs,
    make_scores,
    score_tables,
    split_index_lists,
    split_scores,
)


def write_cache(chunks, min_score=MIN_SCORE):
    file = io.BytesIO()
    writer = SparseScoreWriter(file, min_score)
    for chunk in chunks:
        writer.push(chunk)
    writer.finish()
    return io.BytesIO(file.getvalue())


@given(score_tables(), decoder_configs([value for value in SCORE_VALUES if value >= MIN_SCORE]), split_index_lists)
def test_cache_gives_the_events_of_the_dense_scores(scores, decoder_config, split_indices):
    file = write_cache(split_scores(scores, split_indices))
    assert decode_chunks(read_sparse_scores(file), decoder_config) == decode_events(scores, decoder_config)


@given(score_tables(), decoder_configs())
def test_lower_min_score_supports_lower_thresholds(scores, decoder_config):
    assert decode_chunks(
        read_sparse_scores(write_cache([scores], decoder_config.min_cached_score)), decoder_config
    ) == decode_events(scores, decoder_config)


def test_cache_of_low_scores_is_small():
    values = np.full((1_000_000, 20), 0.01, np.float32)  # more than fits in one chunk
    values[[5, 400_000, 999_999], 3] = 0.7
    file = write_cache([make_scores(values)])
    assert len(file.getvalue()) < 200
    restored = Scores.concatenate(read_sparse_scores(file))
    assert (restored.end, np.argwhere(restored.values).tolist()) == (10_000, [[5, 3], [400_000, 3], [999_999, 3]])


def test_truncated_or_corrupted_cache_is_rejected():
    content = write_cache([make_scores([0, 0.5, 0.9]), make_scores([0.4], first_frame=3)]).getvalue()
    changed = [content[:index] + bytes([content[index] ^ 0x81]) + content[index + 1 :] for index in range(len(content))]
    for damaged in [content[:length] for length in range(len(content))] + changed:
        with pytest.raises(InputError, match="damaged or truncated"):
            list(read_sparse_scores(io.BytesIO(damaged)))
