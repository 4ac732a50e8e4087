import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import soundfile
import soxr

from ssed import Detector
from ssed.demo.soundscape import CALLS, SAMPLE_RATE, make_soundscape
from ssed.errors import InputError, SsedError
from ssed.inference.detector import BLOCK_FRAMES
from ssed.inference.detector_file import FLOAT_GRAPH, INT8_GRAPH, DetectorFile
from ssed.inference.onnx_backend import OnnxBackend
from ssed.inference.scorers import build_scorer
from ssed.postprocessing.decoder import decode_events
from ssed.structures.scores import Scores


@pytest.fixture(scope="module")
def detector(detector_file):
    return Detector.load(detector_file, device="cpu")


@pytest.fixture(scope="module")
def soundscape():
    return make_soundscape(60, seed=100)


def make_whistles(seconds, onsets):
    """Quiet noise, with a whistle at each onset; a negative backend ends with the audio."""
    rng = np.random.default_rng(0)
    audio, intervals = rng.normal(0, 0.003, round(seconds * SAMPLE_RATE)).astype(np.float32), []
    for onset in onsets:
        call = 0.05 * CALLS["whistle"](rng)
        start = round(onset * SAMPLE_RATE) if onset >= 0 else len(audio) - len(call)
        audio[start : start + len(call)] += call
        intervals.append((start / SAMPLE_RATE, (start + len(call)) / SAMPLE_RATE))
    return audio, intervals


def get_whistle_times(events):
    return [event[:2] for event in events if event.label == "whistle"]


def assert_times_match(times, expected):
    """A whistle fades in, so its detected onset varies more with the seed than its offset."""
    assert len(times) == len(expected) and (abs(np.subtract(times, expected)) < [0.2, 0.12]).all()


def make_scorer(detector, backend, workers=1):
    return build_scorer(detector.description, backend, workers)


def test_calls_are_detected_in_time_order(detector, soundscape):
    audio, ground_truth = soundscape
    actual = detector.detect(audio, SAMPLE_RATE)
    hits = [any(f.label == t.label and abs(f.onset - t.onset) < 0.1 for f in actual) for t in ground_truth]
    assert np.mean(hits) > 0.7 and len(actual) < 1.25 * len(ground_truth)
    # How many of the faintest chips are detected depends on the seed.
    assert np.mean([hit for hit, event in zip(hits, ground_truth, strict=True) if event.label != "chip"]) > 0.8
    assert [event.onset for event in actual] == sorted(event.onset for event in actual)


@pytest.mark.parametrize("graph", [FLOAT_GRAPH, INT8_GRAPH])
@pytest.mark.parametrize(("block", "chunk", "workers"), [(1000, 64, 1), (77_777, 520, 3), (10**6, 2048, 2)])
def test_scores_do_not_depend_on_blocks_or_workers(detector, soundscape, graph, block, chunk, workers):
    audio, backend = soundscape[0], OnnxBackend(DetectorFile(detector.path)[graph])
    reference, chunked = make_scorer(detector, backend), make_scorer(detector, backend, workers)
    chunked.frames_per_chunk = chunk
    blocks = np.split(audio, range(block, len(audio), block))
    expected, actual = (
        Scores.concatenate(reference.score_blocks([audio], SAMPLE_RATE)),
        Scores.concatenate(chunked.score_blocks(blocks, SAMPLE_RATE)),
    )
    assert actual.end == expected.end == 60
    # In int8, a rounding error occasionally moves a value to the next level.
    assert np.quantile(abs(actual.values - expected.values), 1 if graph == FLOAT_GRAPH else 0.99) < 1e-5


def test_events_at_the_ends_and_across_a_chunk_edge_have_their_times(detector):
    edge = detector.scorer.frames_per_chunk * detector.grid.hop_seconds
    audio, intervals = make_whistles(edge + 20.0123, [0, BLOCK_FRAMES / SAMPLE_RATE - 0.2, edge - 0.2, -1])
    actual = get_whistle_times(detector.detect(audio, SAMPLE_RATE))
    assert_times_match(actual, sorted(intervals))
    assert actual[-1][1] <= len(audio) / SAMPLE_RATE


def test_an_event_in_hour_23_has_its_time(detector, tmp_path):
    rate, path = 8000, tmp_path / "day.wav"
    audio, intervals = make_whistles(20, [10])
    with soundfile.SoundFile(path, "w", rate, 1, "PCM_16") as file:
        file.write(soxr.resample(audio, SAMPLE_RATE, rate))
    header, samples = path.read_bytes()[:44], path.read_bytes()[44:]
    with path.open("wb") as file:  # sparse, and with a size of zero in the header
        file.write(header[:40] + bytes(4))
        file.seek(44 + 2 * rate * (23 * 3600 + 1800))
        file.write(samples)
    actual = detector.detect(path)
    assert_times_match(get_whistle_times(actual), np.add(intervals, 23 * 3600 + 1800))
    assert actual[0].onset > 23 * 3600 + 1799


@pytest.mark.parametrize("samples", [0, 1, 100, 5000])
def test_very_short_audio_works(detector, samples):
    scores = detector.scores(np.random.default_rng(0).normal(0, 0.003, samples), SAMPLE_RATE)
    assert scores.values.shape == (detector.grid.count_frames(samples, SAMPLE_RATE), 5)
    assert np.isfinite(scores.values).all() and scores.end == samples / SAMPLE_RATE


def test_digital_silence_scores_zero_and_does_not_affect_adjacent_events(detector):
    assert not detector.scores(np.zeros(10 * SAMPLE_RATE), SAMPLE_RATE).values.any()
    audio, intervals = make_whistles(20, [10.3])
    audio[5 * SAMPLE_RATE : 10 * SAMPLE_RATE] = 0
    assert_times_match([event[:2] for event in detector.detect(audio, SAMPLE_RATE)], intervals)


@pytest.mark.parametrize(("rate", "gain"), [(44_100, 1), (48_000, 0.01), (250_000, 5)])
def test_scores_are_nearly_invariant_to_sample_rate_and_gain(detector, soundscape, rate, gain):
    expected = detector.scores(soundscape[0], SAMPLE_RATE).values
    actual = detector.scores(gain * soxr.resample(soundscape[0], SAMPLE_RATE, rate), rate).values
    assert abs(actual - expected)[np.maximum(actual, expected) > 0.1].mean() < 0.04


def test_torch_gives_the_scores_of_the_float_graph(detector, soundscape):
    """The path that GPUs take, on the CPU."""
    from ssed.inference.torch_backend import load_torch_backend

    file = DetectorFile(detector.path)
    backends = OnnxBackend(file[FLOAT_GRAPH]), load_torch_backend(detector.config, file, "cpu")
    graph, torch = (
        Scores.concatenate(make_scorer(detector, backend).score_blocks([soundscape[0]], SAMPLE_RATE))
        for backend in backends
    )
    np.testing.assert_allclose(torch.values, graph.values, atol=2e-3)


def test_detect_takes_a_threshold_and_a_precision(detector, soundscape):
    audio, scores = soundscape[0], detector.scores(soundscape[0], SAMPLE_RATE)
    for options in ({"threshold": 0.02}, {"threshold": {"trill": 1}}, {"precision": 0.5}):
        expected = decode_events(scores, detector.get_decoder_config(**options))
        assert list(detector.detect(audio, SAMPLE_RATE, **options)) == expected
    labels = {event.label for event in detector.detect(audio, SAMPLE_RATE, threshold={"trill": 1})}
    assert "trill" not in labels and "whistle" in labels


def test_repr_names_the_model_and_classes(detector):
    assert re.fullmatch(r"<Detector single-pass, \d+-\d+ Hz, 5 classes \(caw, .*, whistle\), on cpu>", repr(detector))


def test_single_pass_detection_on_the_cpu_imports_no_torch(detector, soundscapes):
    code = "import sys, ssed; ssed.Detector.load(sys.argv[1], device='cpu').detect(sys.argv[2]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, detector.path, soundscapes / "synthetic-0.wav"])
    assert b"onnxruntime" in output.split() and b"torch" not in output.split()


def test_arrays_are_read_as_files_are(detector, soundscape, tmp_path):
    stereo = (np.stack([soundscape[0], soundscape[0][::-1]], 1) * 32767).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", stereo, SAMPLE_RATE)
    for channel in (None, 1):
        assert (
            detector.detect(stereo, SAMPLE_RATE, channel) == detector.detect(tmp_path / "a.wav", channel=channel) != []
        )
    for audio, rate, message in [(stereo, None, "sample_rate"), (stereo.T, 8000, "channels"), ([np.nan], 8000, "NaN")]:
        with pytest.raises(SsedError, match=message):
            detector.detect(audio, rate)


def test_run_directory_and_its_config_resolve_to_the_detector(detector):
    for model in (detector.path.parent, detector.path.with_name("config.yaml")):
        assert Detector.load(model).fingerprint == detector.fingerprint


def test_the_file_names_no_local_path(detector, soundscapes):
    content = detector.path.read_bytes()
    assert not [
        path for path in (soundscapes.parent.name, "site-packages", "single_pass.py") if path.encode() in content
    ]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("detector.json", lambda old: json.dumps(json.loads(old) | {"format_version": 99}), "a newer ssed"),
        ("detector.json", lambda old: old.replace(b'"stride"', b'"x"'), "is damaged"),
        ("detector.json", lambda old: b"[" * 100_000, "cannot be read"),
        ("detector.json", lambda old: bytes(100_000_001), "past the limit"),
        ("int8.onnx", lambda old: old[:-1], "has changed"),
    ],
)
def test_damaged_detector_file_is_named_in_the_error(detector, tmp_path, name, change, message):
    with zipfile.ZipFile(detector.path) as original, zipfile.ZipFile(tmp_path / "damaged.ssed", "w") as damaged:
        for part in original.namelist():
            damaged.writestr(part, change(original.read(part)) if part == name else original.read(part))
    with pytest.raises(InputError, match=f"damaged.ssed: .*{message}"):
        Detector.load(tmp_path / "damaged.ssed", device="cpu")


def test_other_files_are_not_detectors(soundscapes):
    with pytest.raises(InputError, match="is not a detector file"):
        Detector.load(soundscapes / "synthetic-0.wav")
    with pytest.raises(InputError, match="holds no detector"):
        Detector.load(soundscapes)


def test_a_dc_offset_makes_no_click_at_the_ends(detector):
    audio, _ = make_whistles(5, [2])
    plain, offset = (detector.scores(audio + shift, SAMPLE_RATE).values for shift in (0, 0.3))
    assert abs(offset - plain).max() < 0.1


@pytest.mark.parametrize("rate", [4000, 8000, 11_025])
def test_missing_bands_cause_no_false_positives(detector, rate):
    assert detector.get_band_warnings(rate)
    assert not detector.detect(np.random.default_rng(0).normal(0, 0.01, 60 * rate), rate)
