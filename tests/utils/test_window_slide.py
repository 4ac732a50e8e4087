import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ssed.postprocessing.moving_mean import compute_moving_mean
from ssed.utils.window_slide import WindowSlide

split_indices = st.lists(st.integers(0, 120), max_size=6).map(sorted)


@given(st.integers(0, 120), split_indices, st.integers(1, 9), st.integers(1, 5), st.integers(0, 12), st.integers(0, 12))
def test_chunks_cover_every_output_once_for_any_block_sizes(length, split_indices, size, hop, before, after):
    stream = np.arange(1, length + 1)
    padded = np.pad(stream, (before, after + hop))
    slide = WindowSlide(size, lambda first, stop: (first * hop - before, stop * hop + after), lambda n: -(-n // hop))
    chunks = list(slide(np.split(stream, split_indices)))
    assert [chunk.first for chunk in chunks] == list(range(0, -(-length // hop), size))
    assert [chunk.is_last for chunk in chunks] == [chunk is chunks[-1] for chunk in chunks]
    for chunk in chunks:
        start, stop = slide.get_input_range(chunk.first, chunk.stop)
        assert chunk.read(start, stop).tolist() == padded[start + before : stop + before].tolist()


def test_memory_is_bounded_for_a_long_stream():
    slide = WindowSlide(10, lambda first, stop: (first - 5, stop + 5), int)
    assert max(len(chunk.blocks) for chunk in slide(np.ones(7) for _ in range(1000))) <= 5


@given(st.integers(1, 120), split_indices, st.integers(1, 6), st.integers(0, 4), st.integers(1, 30))
def test_the_moving_mean_agrees_with_a_naive_one(frame_count, split_indices, hops_per_window, smoothing, chunk):
    windows = np.random.default_rng(frame_count).random((max(frame_count - hops_per_window + 1, 1), 2), np.float32)
    covering = [
        [score for start, score in enumerate(windows) if start - smoothing <= hop < start + hops_per_window + smoothing]
        for hop in range(frame_count)
    ]
    actual = compute_moving_mean(
        np.split(windows, split_indices), hops_per_window, smoothing, lambda: frame_count, chunk
    )
    np.testing.assert_allclose(
        np.concatenate(list(actual)), [np.mean(scores, axis=0) for scores in covering], atol=1e-6
    )
