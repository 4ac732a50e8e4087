"""The display spectrogram of the web page and the reports. Its cost is bounded for an interval of any length.

Its resolution follows the size of the image. The spectrograms in `ssed.transforms` are model inputs and that in
`ssed.data.duplicates` is a signature: both need fixed parameters and every frame.
"""

import math
import time

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from ssed.audio.recording import Recording

MIN_WINDOW, MAX_WINDOW = 64, 8192
MAX_FFT_SAMPLES = 1_500_000  # per image, unless one frame per column exceeds it
MAX_COLUMN_STRIDE = 32
MIN_RANGE_DB, MAX_RANGE_DB, RANGE_SAMPLE_PIXELS = 24, 60, 50_000


def compute_spectrogram_image(
    audio: Recording,
    interval: tuple[float, float],
    band: tuple[float, float],
    width: int,
    height: int,
    timeout_seconds: float = math.inf,
) -> np.ndarray:
    """Return uint8 of shape (height, width), highest frequency first. `interval` is in seconds and `band` in Hz.

    In a long interval, a column shows an excerpt of its audio. `timeout_seconds` limits the reading of excerpts.
    """
    rate = audio.info.sample_rate
    column_samples, row_hz = (interval[1] - interval[0]) * rate / width, (band[1] - band[0]) / height
    # Blur about as many pixels in time as in frequency, and resolve no more than one row.
    ideal_length = min(1.5 * math.sqrt(column_samples * rate / row_hz), rate / row_hz)
    window_length = scipy.fft.next_fast_len(int(np.clip(ideal_length, MIN_WINDOW, MAX_WINDOW)), real=True)
    fft_size = max(window_length, scipy.fft.next_fast_len(min(int(rate / row_hz / 2), MAX_WINDOW), real=True))
    hop_length = window_length // 2
    frames_per_column = max(min(math.ceil(column_samples / hop_length), MAX_FFT_SAMPLES // (width * fft_size)), 1)
    excerpt_length = window_length + (frames_per_column - 1) * hop_length
    starts = (interval[0] * rate + (np.arange(width) + 0.5) * column_samples - excerpt_length / 2).astype(np.int64)
    if column_samples <= 2 * excerpt_length:
        samples = read_padded(audio, int(starts[0]), int(starts[-1] - starts[0]) + excerpt_length)
        excerpts = sliding_window_view(samples, excerpt_length)[starts - starts[0]]
    else:
        excerpts = _read_excerpts(audio, starts, excerpt_length, timeout_seconds)
    window = np.hanning(window_length).astype(np.float32)
    frames = sliding_window_view(excerpts, window_length, axis=1)[:, ::hop_length] * window

    bins = np.minimum(np.linspace(band[1], band[0], 2 * height + 1)[1::2] / rate * fft_size, fft_size // 2 - 1e-6)
    min_bin, max_bin = int(bins[-1]), int(bins[0]) + 1
    power = np.square(np.abs(scipy.fft.rfft(frames, fft_size)[..., min_bin : max_bin + 1])).mean(axis=1).T.copy()
    lower, fraction = bins.astype(int) - min_bin, (bins % 1).astype(np.float32)[:, None]
    return _quantize_decibels(10 * np.log10(power[lower] * (1 - fraction) + power[lower + 1] * fraction + 1e-20))


def read_padded(audio: Recording, start: int, count: int) -> np.ndarray:
    """Return `count` samples, with zeros outside the recording."""
    left_padding = min(max(-start, 0), count)
    samples = audio.read(max(start, 0), count - left_padding)
    return samples if len(samples) == count else np.pad(samples, (left_padding, count - left_padding - len(samples)))


def _quantize_decibels(decibels: np.ndarray) -> np.ndarray:
    """Map the range from the noise floor to the peak onto uint8. MIN_RANGE_DB keeps pure noise faint."""
    pixels = np.random.default_rng(0).choice(decibels.ravel(), RANGE_SAMPLE_PIXELS)
    median_db, peak_db = np.quantile(pixels, [0.5, 0.9995]).tolist()
    floor_db = max(median_db - 3, peak_db - MAX_RANGE_DB)
    return ((decibels - floor_db) * (255 / max(peak_db - floor_db, MIN_RANGE_DB))).clip(0, 255).astype(np.uint8)


def _read_excerpts(audio: Recording, starts: np.ndarray, length: int, timeout_seconds: float) -> np.ndarray:
    """Read from coarse to fine. After a timeout, as when seeks are slow, an excerpt also fills the next columns."""
    excerpts, start_time = np.empty((len(starts), length), np.float32), time.monotonic()
    stride, columns = MAX_COLUMN_STRIDE, range(0, len(starts), MAX_COLUMN_STRIDE)
    while True:
        for column in columns:
            excerpts[column : column + stride] = read_padded(audio, int(starts[column]), length)
        if stride == 1 or 2 * (time.monotonic() - start_time) >= timeout_seconds:  # a pass doubles the elapsed time
            return excerpts
        stride, columns = stride // 2, range(stride // 2, len(starts), stride)
