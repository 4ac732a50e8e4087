"""Self-contained report files. Each embeds its checksum, so that only an unedited one is ever overwritten."""

import base64
import hashlib
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.image import imsave

from ssed.audio import open_audio
from ssed.audio.spectrogram import compute_spectrogram_image
from ssed.errors import InputError
from ssed.evaluation.results import format_metric
from ssed.structures.intervals import Interval
from ssed.utils.atomic_write import write_file
from ssed.utils.output_guards import check_overwrite

CHECKSUM_PLACEHOLDER = "ssed-sha256:" + "0" * 64  # must precede any text that a user supplied
SPECTROGRAM_WIDTH, SPECTROGRAM_HEIGHT = 480, 160
_CHECKSUM = re.compile(rb"ssed-sha256:[0-9a-f]{64}")


class SpectrogramImage(NamedTuple):
    uri: str
    low_hz: float
    high_hz: float


def render_page(template: str, **context: Any) -> str:
    loader = PackageLoader(__package__)
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["metric"] = format_metric
    return environment.get_template(template).render(checksum=CHECKSUM_PLACEHOLDER, **context)


def encode_image(values: np.ndarray, maximum: float, colormap: str, image_format: str, **options: Any) -> str:
    """Return a data URI with one pixel per value, and the first row at the bottom. In a PNG, NaN is transparent."""
    imsave(image := io.BytesIO(), values, 0, maximum, colormap, image_format, "lower", pil_kwargs=options)
    return f"data:image/{image_format};base64,{base64.b64encode(image.getvalue()).decode()}"


def embed_spectrogram(path: Path, interval: Interval, band: tuple[float, float] | None) -> SpectrogramImage:
    """Show `band` up to the Nyquist frequency, or all frequencies if the recording contains none of `band`."""
    with open_audio(path) as recording:
        nyquist_hz = recording.info.sample_rate / 2
        band = (band[0], min(band[1], nyquist_hz)) if band and band[0] < nyquist_hz else (0, nyquist_hz)
        levels = compute_spectrogram_image(recording, interval, band, SPECTROGRAM_WIDTH, SPECTROGRAM_HEIGHT)
    return SpectrogramImage(encode_image(levels[::-1], 255, "gray_r", "jpeg", quality=85), *band)


def check_report_files(directory: Path, *names: str) -> None:
    """Raise InputError unless every file of `names` is absent or has a valid checksum."""
    if directory.exists() and not directory.is_dir():
        raise InputError(directory, "is not a directory")
    for name in names:
        check_overwrite(directory / name, _has_valid_checksum)


def write_report_file(path: Path, text: str) -> None:
    check_report_files(path.parent, path.name)
    write_file(path, _insert_checksum(text.encode(errors="backslashreplace")))


def _insert_checksum(content: bytes) -> bytes:
    digest = hashlib.sha256(_CHECKSUM.sub(CHECKSUM_PLACEHOLDER.encode(), content, count=1)).hexdigest()
    return _CHECKSUM.sub(f"ssed-sha256:{digest}".encode(), content, count=1)


def _has_valid_checksum(path: Path) -> bool:
    return _CHECKSUM.search(content := path.read_bytes()) is not None and _insert_checksum(content) == content
