import numpy as np
import pytest
import soundfile
import torch
from torch.utils.data import DataLoader

from ssed.data.corpus import load_corpus
from ssed.data.datasets import CropIndex, FilterbankDataset, WaveformDataset, find_annotated_segments
from ssed.data.samplers import BalancedCropSampler, list_strided_crops
from ssed.structures.scores import FrameGrid
from ssed.transforms.filterbank import FilterbankConfig
from ssed.transforms.targets import TargetTransform

RATE, HOP = 8000, 80


def build_dataset(directory, seconds, events, length, rate=RATE, extra="", repeat=False, cache=False):
    """The recording is a loud tone during recording event, and silent elsewhere."""
    time = np.arange(round(seconds * rate)) / rate
    loud = np.any([(time >= onset) & (time < offset) for onset, offset, _ in events], axis=0)
    soundfile.write(directory / "a.wav", np.stack([0.5 * loud * np.sin(2 * np.pi * 1000 * time)] * 2, 1), rate)
    (directory / "a.txt").write_text(
        "".join(f"{onset}\t{offset}\t{label}\n" for onset, offset, label in events) + extra
    )
    targets = TargetTransform(["a", "b"], FrameGrid(RATE, HOP, HOP), 0.5)
    segments = find_annotated_segments(load_corpus(directory).recordings, RATE)
    return FilterbankDataset(segments, length, targets, cache, FilterbankConfig(RATE, HOP, HOP, 500, 3000, 16), repeat)


def get_relative_power(power):
    return power.sum(1) / power.sum(1).max()


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("rate", [8000, 22_050, 96_000])
@pytest.mark.parametrize("length", [RATE, 30 * RATE])
def test_targets_align_with_the_audio_at_any_rate(tmp_path, rate, cache, length):
    events = [(0, 0.2, "a"), (3.333, 3.9, "a"), (4, 7.77, "b"), (19.5, 20, "a")]
    dataset, rng = build_dataset(tmp_path, 20, events, length, rate, repeat=True, cache=cache), np.random.default_rng(0)
    sampler = BalancedCropSampler(dataset.segments, dataset.length, ["a", "b"], balance=1)
    for _ in range(15):
        power, targets, mask = dataset[sampler.sample_index(rng)]
        is_unambiguous = abs(get_relative_power(power) - 0.5) > 0.3
        assert len(power) == length // HOP and mask.all()
        assert (targets.any(1) == (get_relative_power(power) > 0.5))[is_unambiguous].all()


def test_threaded_batch_equals_single_crops(tmp_path, request):
    dataset = build_dataset(tmp_path, 20, [(1, 4, "a"), (9, 15, "b")], RATE)
    indices, threads = [CropIndex(0, start * RATE) for start in range(16)], torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(3)
    [batch] = DataLoader(dataset, len(indices), sampler=indices)
    for batched, single in zip(batch, zip(*map(dataset.__getitem__, indices), strict=True), strict=True):
        np.testing.assert_allclose(batched, single, rtol=1e-5)


def test_audio_outside_an_annotated_interval_is_zeroed_and_masked(tmp_path):
    dataset = build_dataset(tmp_path, 10, [(1, 4, "a"), (5, 9, "a")], 2 * RATE, extra="4\t4\tBEGIN\n5.5\t5.5\tEND\n")
    power, targets, mask = dataset[CropIndex(0, 4 * RATE)]
    assert (
        np.flatnonzero(get_relative_power(power) > 0.5).tolist()
        == np.flatnonzero(targets[:, 0]).tolist()
        == [*range(100, 150)]
    )
    assert mask[:150].all() and not mask[150:].any()


def test_balance_gives_a_rare_class_as_many_crops_as_a_common_one(tmp_path):
    events = [*((onset, onset + 0.1, "a") for onset in range(100)), (150, 150.1, "b")]
    dataset, rng = build_dataset(tmp_path, 200, events, RATE, cache=True), np.random.default_rng(0)
    balanced, uniform = (
        np.mean([dataset[sampler.sample_index(rng)][1].any(0) for _ in range(300)], axis=0)
        for sampler in (
            BalancedCropSampler(dataset.segments, dataset.length, ["a", "b"], balance) for balance in (1, 0)
        )
    )
    np.testing.assert_allclose(balanced, 0.5, atol=0.1)
    assert uniform[1] < 0.03


def test_strided_crops_cover_a_segment_evenly(tmp_path):
    segments = build_dataset(tmp_path, 5.2, [(1, 2, "a")], RATE).segments
    assert [index.start / RATE for index in list_strided_crops(segments, 2 * RATE, RATE, 100)] == [0, 1, 2, 3, 4]
    assert len(list_strided_crops(segments, 2 * RATE, RATE, 3)) == 3
    assert list_strided_crops(segments, 9 * RATE, RATE, 100) == [CropIndex(0, 0)]


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize("rate", [8000, 44_100])
def test_waveform_is_resampled_to_the_configured_rate(tmp_path, rate, cache):
    segments = build_dataset(tmp_path, 3, [(1.5, 2, "a")], RATE, rate).segments
    for seconds, start, loud, positive in [
        (1, 1.25, (0.25, 0.75), True),
        (1, 1.8, (0, 0.2), False),
        (4, 2, (1.5, 2), False),
    ]:
        targets = TargetTransform(["a"], FrameGrid(RATE, seconds * RATE, RATE), 0.25)
        audio, target, mask = WaveformDataset(segments, seconds * RATE, targets, cache)[
            CropIndex(0, round(start * RATE))
        ]
        assert (len(audio), target.item(), mask.item()) == (seconds * RATE, positive, True)
        np.testing.assert_allclose(np.flatnonzero(abs(audio) > 0.25)[[0, -1]] / RATE, loud, atol=0.001)
