"""Start times of files that the real ffmpeg cut or converted."""

import shutil
import subprocess
from datetime import datetime, timedelta

import numpy as np
import pytest

from ssed.audio import Clock, probe
from tests.audio.factories import assert_crops_match, build_comment_chunk, generate_int16_noise, read_all, write_wav

pytestmark = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")

SAMPLE_RATE = 16_000
SAMPLES = generate_int16_noise(20 * SAMPLE_RATE)
START = datetime.fromisoformat("2021-05-01T23:32:00+01:00")
SEGMENT_OPTIONS = "-f segment -segment_time 3"


def write_audiomoth(directory, name="20210501_233200.WAV", serial="24E144055E080032"):
    text = f"Recorded at 23:32:00 01/05/2021 (UTC+1) by AudioMoth {serial} at medium gain while battery was 4.2V."
    return write_wav(directory / name, SAMPLES, before=build_comment_chunk(text))


def run_ffmpeg(source, options, output):
    output.parent.mkdir(exist_ok=True)
    subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", source, *options.split(), output], check=True)
    return output


def find_true_start(path):
    first_samples = (read_all(path)[0][:32] * 2**15).astype(np.int16)
    return START + timedelta(seconds=SAMPLES.tobytes().index(first_samples.tobytes()) / 2 / SAMPLE_RATE)


def assert_start_is_unknown(path):
    info = probe(path)
    assert info.start is None and "counts as unknown" in info.warnings[0]


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("out%03d.wav", "-c copy"),
        ("cuts/%d.wav", ""),
        ("cuts/out%03d.wav", "-bitexact"),
        ("20210501_233200_%03d.wav", "-c copy"),
        ("cuts/20210501_233200-part%d.flac", ""),
        ("cuts/seg%d_20210501_233200.wav", ""),
    ],
)
def test_numbered_segments_get_offset_start_times(tmp_path, pattern, options):
    original = write_audiomoth(tmp_path)
    run_ffmpeg(original, f"{SEGMENT_OPTIONS} {options}", tmp_path / pattern)
    for path in [original, *(tmp_path / (pattern % index) for index in range(7))]:
        assert (probe(path).start, probe(path).warnings) == (find_true_start(path), ())


@pytest.mark.parametrize("pattern", ["S4A_20210501_233200_%03d.wav", "20210501_233200_REC_%02d.wav"])
def test_segments_that_inherit_only_a_name_get_offset_start_times(tmp_path, pattern):
    run_ffmpeg(write_wav(tmp_path / "original.wav", SAMPLES), SEGMENT_OPTIONS, tmp_path / pattern)
    for path in (tmp_path / (pattern % index) for index in range(7)):
        assert probe(path, Clock("+01:00")).start == find_true_start(path)


@pytest.mark.parametrize("options", ["", "-c copy"])
def test_flac_segments_are_sample_exact(tmp_path, options):
    original = run_ffmpeg(write_audiomoth(tmp_path), "", tmp_path / "whole.flac")
    run_ffmpeg(original, f"{SEGMENT_OPTIONS} {options}", tmp_path / "cuts/%d.flac")
    paths = sorted((tmp_path / "cuts").iterdir())
    segments = [read_all(path)[0] for path in paths]
    np.testing.assert_array_equal(np.concatenate(segments) * 2**15, SAMPLES)
    for path, samples in zip(paths, segments, strict=True):
        assert_crops_match(path, samples)
    paths[0].unlink()
    assert (probe(paths[3]).start, probe(paths[3]).warnings) == (find_true_start(paths[3]), ())


def test_segments_after_a_missing_one_have_no_start(tmp_path):
    run_ffmpeg(write_audiomoth(tmp_path), SEGMENT_OPTIONS, tmp_path / "cuts/%d.wav")
    (tmp_path / "cuts/4.wav").unlink()
    assert probe(tmp_path / "cuts/3.wav").start == find_true_start(tmp_path / "cuts/3.wav")
    assert_start_is_unknown(tmp_path / "cuts/5.wav")


@pytest.mark.parametrize(
    "clips",
    [
        {"clip.wav": (5, 2)},
        {"cuts/20210501_233200_004.wav": (5, 2)},
        {"20210501_233200_owl.wav": (5, 2)},
        {"cuts/clip0.wav": (1, 2), "cuts/clip1.wav": (8, 2), "cuts/clip2.wav": (15, 2)},
        {"cuts/clip0.wav": (1, 4), "cuts/clip1.wav": (8, 2)},
        {"cuts/20210501_233200_a.flac": (1, 2), "cuts/20210501_233200_b.flac": (8, 2)},
        {"cuts/20240101_120000.wav": (5, 2)},
    ],
    ids=" ".join,
)
def test_clips_at_unknown_offsets_have_no_start(tmp_path, clips):
    original = write_audiomoth(tmp_path)
    paths = [
        run_ffmpeg(original, f"-ss {onset} -t {duration}", tmp_path / name) for name, (onset, duration) in clips.items()
    ]
    for path in paths:
        assert_start_is_unknown(path)
    assert probe(original).start == START


def test_a_clip_that_is_named_by_its_start_keeps_it(tmp_path):
    original = write_audiomoth(tmp_path)
    for seconds in (0, 10):
        path = run_ffmpeg(original, f"-ss {seconds} -t 5", tmp_path / f"cut_20210501_2332{seconds:02}.wav")
        assert (probe(path).start, probe(path).warnings) == (START + timedelta(seconds=seconds), ())


@pytest.mark.parametrize(
    "names",
    [
        ["flac/20210501_233200.flac"],
        ["flac/20210501_233200.flac", "flac/20210501_233200_16k.wav"],
        ["renamed.flac"],
        ["split/20210501_233200_ch0.wav", "split/20210501_233200_ch1.wav"],
    ],
    ids=" ".join,
)
def test_a_conversion_of_the_entire_recording_keeps_its_start(tmp_path, names):
    original = write_audiomoth(tmp_path)
    for path in [run_ffmpeg(original, "", tmp_path / name) for name in names]:
        assert (probe(path).start, probe(path).warnings) == (START, ())


def test_simultaneous_recorders_and_copies_are_not_segments(tmp_path):
    paths = [write_audiomoth(tmp_path, f"marsh{index}.wav", serial=f"{index:016}") for index in range(2)]
    paths += [write_audiomoth(tmp_path, f"copy{index}.wav") for index in (1, 2)]
    paths += [write_wav(tmp_path / f"20210501_233200_{index:02}.wav", SAMPLES[index:]) for index in (1, 2)]
    paths += [run_ffmpeg(paths[-index], "", tmp_path / f"20210501_233200_site{index}.flac") for index in (1, 2)]
    assert {probe(path, Clock("+01:00")).start for path in paths} == {START}
