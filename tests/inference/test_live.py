import io
import signal
import struct
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from threading import Barrier

import numpy as np
import pytest
import soundfile
import soxr

import ssed
from ssed.cli import main
from ssed.demo.soundscape import SAMPLE_RATE, make_soundscape
from ssed.errors import SsedError
from ssed.inference.live import Listener, listen
from ssed.utils.threads import ChunkPool
from ssed.utils.window_slide import WindowSlide


@pytest.fixture(scope="module")
def samples():
    return (make_soundscape(30, seed=11)[0] * 32767).astype("<i2")


@pytest.fixture(scope="module")
def detector(detector_file):
    return ssed.Detector.load(detector_file, device="cpu")


def make_wav_header(size, rate=SAMPLE_RATE, channels=1, bits=16, extra_chunks=b""):
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels * bits // 8, channels * bits // 8, bits)
    return b"RIFF\xff\xff\xff\xffWAVEfmt " + layout + extra_chunks + b"data" + struct.pack("<I", size)


@contextmanager
def start_listen_command(*arguments):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    arguments = [sys.executable, "-m", "ssed", "listen", *map(str, arguments)]
    with subprocess.Popen(arguments, **pipes) as process, ThreadPoolExecutor(1) as reader:
        try:
            yield process, lambda: reader.submit(process.stdout.readline).result(timeout=120)
        finally:
            process.kill()


def write_unevenly(pipe, data):
    sizes, position = cycle([1, 4097, 333, 2, 20_001]), 0
    while position < len(data):
        position += pipe.write(data[position : position + next(sizes)])
        pipe.flush()


@pytest.mark.parametrize("options", ["", "--threshold trill=1 --threshold 0.1", "--precision 0.5 --threshold trill=1"])
def test_a_pipe_gives_the_lines_of_infer_and_the_first_before_it_ends(detector_file, samples, tmp_path, options):
    soundfile.write(tmp_path / "a.wav", samples, SAMPLE_RATE)
    arguments = (
        "infer",
        detector_file,
        tmp_path / "a.wav",
        "--out",
        tmp_path / "out",
        "--device",
        "cpu",
        *options.split(),
    )
    assert main(list(map(str, arguments))) == 0
    expected = (tmp_path / "out/a.txt").read_text().splitlines()
    assert any("trill" in line for line in expected) == (not options)
    with start_listen_command(detector_file, "--rate", SAMPLE_RATE, *options.split()) as (process, read_line):
        write_unevenly(process.stdin, samples.tobytes())
        first = read_line()
        process.stdin.close()
        assert sorted((first + process.stdout.read()).decode().splitlines()) == sorted(expected)
        assert process.wait() == 0 and b"at most" in process.stderr.read() and len(expected) > 5


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process there")
def test_ctrl_c_gives_the_events_of_the_last_seconds(detector, samples):
    stop_time = next(event.offset for event in detector.detect(samples, SAMPLE_RATE) if event.offset > 20) + 1.5
    with start_listen_command(detector.path) as (process, read_line):
        write_unevenly(process.stdin, make_wav_header(2**31) + samples[: round(stop_time * SAMPLE_RATE)].tobytes())
        read_line()
        write_unevenly(process.stdin, bytes(2**16))  # what a pipe holds, so all that came before has been read
        process.send_signal(signal.SIGINT)
        assert max(float(line.split(b"\t")[1]) for line in iter(read_line, b"")) > stop_time - 1.6
        assert process.wait() == 0


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_events_are_those_of_detect_and_come_within_the_stated_delay(either_file, samples, rate):
    detector, audio = ssed.Detector.load(either_file, device="cpu"), soxr.resample(samples / 32768, SAMPLE_RATE, rate)
    listener, stream_time, block = Listener(detector, rate), 0, rate // 100

    def iter_blocks():
        nonlocal stream_time
        for start in range(0, len(audio), block):
            stream_time = start / rate
            yield audio[start : start + block].astype(np.float32)

    delays = {event: stream_time - event.offset for event in listener.events(iter_blocks())}
    assert [event[:3] for event in sorted(delays)] == [event[:3] for event in sorted(detector.detect(audio, rate))]
    assert listener.delay - 0.1 < max(delays.values()) <= listener.delay


WRAPPINGS = {
    "arecord": lambda data: make_wav_header(2**31) + data,
    "ffmpeg": lambda data: make_wav_header(2**32 - 1, extra_chunks=b"LIST\5\0\0\0INFOx\0") + data,
    "no length": lambda data: make_wav_header(0) + data,
    "too short a length": lambda data: make_wav_header(1001) + data,
    "a file with metadata": lambda data: make_wav_header(len(data)) + data + b"guan\0\x40\0\0" + b"\x7f" * 0x4000,
    "a second header": lambda data: make_wav_header(5000) + data[:5000] + make_wav_header(2**31) + data[5000:],
    "stereo": lambda data: make_wav_header(2**31, channels=2) + np.frombuffer(data, "<i2").repeat(2).tobytes(),
    "inverted stereo": lambda data: (
        make_wav_header(2**31, channels=2) + np.outer(np.frombuffer(data, "<i2"), [1, -1]).astype("<i2").tobytes()
    ),
    "half a sample more": lambda data: data + b"x",
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_only_the_samples_of_a_stream_are_scored(detector, samples, wrapping):
    expected = detector.detect(samples := samples[: 6 * SAMPLE_RATE], SAMPLE_RATE)
    events = listen(detector, io.BytesIO(WRAPPINGS[wrapping](samples.tobytes())), SAMPLE_RATE)
    assert [event[:3] for event in sorted(events)] == [event[:3] for event in sorted(expected)] != []


@pytest.mark.parametrize(
    ("data", "rate", "message"),
    [
        (bytes(100), None, "give --rate"),
        (bytes(100), 0, "the rate must be"),
        (make_wav_header(0, 8000, bits=8), None, "8-bit samples.*S16_LE"),
        (make_wav_header(0, 8000), 48_000, "states 8000 Hz"),
        (make_wav_header(0)[:30], None, "incomplete"),
        (make_wav_header(0, extra_chunks=b"JUNK\0\0\0\x7f"), None, "past the limit"),
        (b"fLaC" + bytes(100), 48_000, "ffmpeg"),
    ],
)
def test_unsupported_stream_is_rejected(detector, data, rate, message):
    with pytest.raises(SsedError, match=message):
        listen(detector, io.BytesIO(data), rate)


def test_an_inverted_channel_gives_the_events_of_the_mono_recording(detector, samples, tmp_path):
    stereo = np.stack([samples, -samples], axis=1)
    soundfile.write(tmp_path / "stereo.wav", stereo, SAMPLE_RATE)
    expected = [event[:3] for event in detector.detect(samples, SAMPLE_RATE)]
    assert len(expected) > 5
    assert [event[:3] for event in detector.detect(stereo, SAMPLE_RATE)] == expected
    assert [event[:3] for event in detector.detect(tmp_path / "stereo.wav")] == expected


def test_no_audio_gives_no_events(detector):
    assert list(listen(detector, io.BytesIO(), SAMPLE_RATE)) == []


def test_memory_does_not_grow(detector, samples):
    audio, memory_usage = (samples / np.float32(32768)).reshape(30, -1), []

    def iter_blocks():
        for _ in range(4):
            yield from map(np.copy, audio)
            memory_usage.append(tracemalloc.get_traced_memory()[0])

    tracemalloc.start()
    try:
        assert sum(1 for _ in Listener(detector, SAMPLE_RATE).events(iter_blocks())) > 40
    finally:
        tracemalloc.stop()
    assert memory_usage[-1] - memory_usage[1] < 100_000


def test_streams_share_the_pools_look_ahead():
    pool, barrier = ChunkPool(8), Barrier(8)

    def count_max_in_flight(_):
        read_count = yielded_count = max_in_flight = 0

        def iter_blocks():
            nonlocal read_count, max_in_flight
            barrier.wait()
            for read_count in range(30):
                max_in_flight = max(max_in_flight, read_count - yielded_count)
                yield np.zeros(1)
            barrier.wait()

        for _ in pool.map(
            lambda _: np.sort(np.random.rand(50_000)), WindowSlide(1, lambda *bounds: bounds, int)(iter_blocks())
        ):
            yielded_count += 1
        return max_in_flight

    with ThreadPoolExecutor(8) as streams:
        assert max(streams.map(count_max_in_flight, range(8))) <= 2
