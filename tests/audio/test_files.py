import os
import sys

import pytest

from ssed.audio import compute_fingerprint, find_audio, probe
from ssed.data.corpus import load_corpus
from ssed.errors import InputError
from ssed.labels.reviews import ReviewLog
from ssed.utils.provenance import compute_file_digest
from tests.audio.factories import generate_int16_noise, write_wav


def test_find_audio_sorts_paths_and_skips_hidden_files(tmp_path):
    expected_names = ["a/b/z.Flac", "a/c [1].WAV", "a.1.wav", "b.wav/inner.mp3", "鳥.opus"]
    for name in [
        *expected_names,
        "._a.wav",
        ".trash/a.wav",
        "$RECYCLE.BIN/a.wav",
        "a.txt",
        "wav",
        "a.wav.csv",
        "~$a.wav",
    ]:
        write_wav(tmp_path / name)
    assert list(find_audio(tmp_path)) == [tmp_path / name for name in expected_names]


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_symlinks_are_followed_without_cycles(tmp_path):
    root = write_wav(tmp_path / "top" / "a.wav").parent
    (root / "card").symlink_to(write_wav(tmp_path / "drive" / "b.wav").parent)
    (root / "again").symlink_to(root)
    (root / "up").symlink_to(tmp_path)
    (root / "gone.wav").symlink_to(tmp_path / "nowhere")
    assert list(find_audio(root)) == [root / "a.wav", root / "card" / "b.wav", root / "gone.wav"]


def test_listing_errors_are_raised_or_reported(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(find_audio(tmp_path / "gone"))
    errors = []
    assert list(find_audio(tmp_path / "gone", errors.append)) == [] and len(errors) == 1


def test_fingerprint_depends_only_on_content(tmp_path):
    samples = generate_int16_noise(300_000)
    original, copy = write_wav(tmp_path / "a.wav", samples), write_wav(tmp_path / "b.wav", samples)
    os.utime(copy, (0, 0))
    assert compute_fingerprint(original) == compute_fingerprint(copy)

    variants = [samples, samples[:-1], samples.copy(), samples.copy(), samples.copy()]
    variants[2][0] = variants[3][-1] = variants[4][100_000:150_000] = 0
    assert len({compute_fingerprint(write_wav(copy, variant)) for variant in variants}) == len(variants)


@pytest.mark.parametrize(
    ("name", "converter"),
    [("a.w4v", "Kaleidoscope"), ("a.WAC", "Kaleidoscope"), ("a.sud", "SoundTrap"), ("a.wma", "ffmpeg")],
)
@pytest.mark.parametrize("converted_name", ["a.wav", "a_000.flac"])
def test_unsupported_formats_are_reported_until_converted(tmp_path, name, converter, converted_name):
    (path := tmp_path / name).write_bytes(b"WAac" + generate_int16_noise(500).tobytes())
    assert list(find_audio(tmp_path)) == [path]
    with pytest.raises(InputError, match=f"{name}: is in the unsupported .*{converter}"):
        probe(path)
    converted_path = write_wav(tmp_path / converted_name)
    assert list(find_audio(tmp_path)) == [converted_path]


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
@pytest.mark.parametrize("read", [probe, compute_fingerprint, ReviewLog, compute_file_digest])
def test_a_named_pipe_is_never_opened(tmp_path, read):
    os.mkfifo(path := tmp_path / "x.wav")
    with pytest.raises(InputError, match="is not a regular file"):
        read(path)


def test_a_labelled_recording_in_an_unsupported_format_is_unreadable_for_training(tmp_path):
    (tmp_path / "a.w4v").write_bytes(b"WAac" + generate_int16_noise(500).tobytes())
    write_wav(tmp_path / "b.wav", generate_int16_noise(32_000))
    for stem in "ab":
        (tmp_path / f"{stem}.txt").write_text("0.5\t1.5\towl\n")
    (error,) = load_corpus(tmp_path).unreadable
    assert error.path.name == "a.w4v" and "Kaleidoscope" in error.reason
