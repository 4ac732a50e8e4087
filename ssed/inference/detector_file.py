"""The detector file: a zip archive of JSON, safetensors and ONNX, none of which can run code when it is opened."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ssed.config import load_config
from ssed.errors import ConfigError, InputError
from ssed.inference.description import InferenceDescription, TrainingMetadata, migrate_format_1
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.utils.atomic_write import write_atomically

FORMAT_VERSION = 2
CHECKSUM_KEY = "checksum"  # of the header's other keys; optional in format 1
UNDATED = zipfile.ZipInfo().date_time
DETECTOR_FILE_NAME, ENCODER_FILE_NAME = "detector.ssed", "encoder.ssed"
HEADER, WEIGHTS, FLOAT_GRAPH, INT8_GRAPH = "detector.json", "weights.safetensors", "float.onnx", "int8.onnx"
MAX_BYTES = {HEADER: 100_000_000, WEIGHTS: 2_000_000_000, FLOAT_GRAPH: 2_000_000_000, INT8_GRAPH: 2_000_000_000}


def find_detector(model: str | Path) -> Path:
    """Resolve a detector file, a run directory, or a config's `OUTPUT_DIR` to the detector file."""
    path = Path(model)
    if not path.exists():
        raise InputError(path, "no such detector file, run directory or config")
    if path.suffix.lower() in (".yaml", ".yml"):
        # The OUTPUT_DIR in a run directory's config is stale if the directory has moved.
        is_in_run_directory = path.name == "config.yaml" and path.with_name(DETECTOR_FILE_NAME).is_file()
        path = path.parent if is_in_run_directory else Path(load_config(path).OUTPUT_DIR)
    elif path.is_file():
        return path
    if not (path / DETECTOR_FILE_NAME).is_file():
        raise InputError(path, f"holds no {DETECTOR_FILE_NAME}; `ssed train` writes it when it finishes")
    return path / DETECTOR_FILE_NAME


def open_initial_checkpoint(model: str | Path) -> DetectorFile:
    """Open a detector, or the encoder of `ssed pretrain`, which is a detector file with weights only."""
    encoder = Path(model, ENCODER_FILE_NAME)
    return DetectorFile(encoder if encoder.is_file() else find_detector(model), may_be_encoder=True)


def write_detector(
    path: Path,
    parts: Mapping[str, bytes],
    training: TrainingMetadata,
    description: InferenceDescription | None = None,
    decoder_config: DecoderConfig | None = None,
) -> None:
    """An encoder has neither `description` nor `decoder_config`."""
    header = {
        "format_version": FORMAT_VERSION,
        "ssed_version": version("ssed"),
        "inference": description and description.to_dict(),
        "decoding": decoder_config and decoder_config.to_dict(),
        "training": training.to_dict(),
        "parts": {name: hashlib.sha256(content).hexdigest() for name, content in parts.items()},
    }
    header[CHECKSUM_KEY] = _compute_checksum(json.loads(json.dumps(header)))
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for name, content in {HEADER: _serialize_header(header), **parts}.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that equal detectors are equal files


def _serialize_header(header: Mapping[str, Any]) -> bytes:
    return json.dumps(header, indent=1).encode()


def _compute_checksum(header: Mapping[str, Any]) -> str:
    fields = {key: value for key, value in header.items() if key != CHECKSUM_KEY}
    return hashlib.sha256(_serialize_header(fields)).hexdigest()


class DetectorFile:
    """Parts are read on demand, so that the CPU never loads the weights, nor a GPU the graphs."""

    description: InferenceDescription  # None in an encoder
    decoder_config: DecoderConfig  # likewise

    def __init__(self, path: Path, may_be_encoder: bool = False) -> None:
        self.path = path
        content = self._read_part(HEADER)
        self.fingerprint = hashlib.sha256(content).hexdigest()[:32]  # the header has the other parts' digests
        try:
            header = json.loads(content)
            is_newer = header["format_version"] > FORMAT_VERSION
        except ValueError, RecursionError, KeyError, TypeError:
            raise InputError(path, f"is damaged: its {HEADER} cannot be read") from None
        if is_newer:
            raise InputError(path, "was written by a newer ssed; upgrade to open it")
        self.has_checksum = CHECKSUM_KEY in header
        if self._is_edited(header, content):
            hint = "restore the original file, and set thresholds with --threshold"
            raise InputError(path, f"is damaged: its {HEADER} was edited after training; {hint}")
        with self.report_damage():
            header = migrate_format_1(header) if header["format_version"] == 1 else header
            self.digests: dict[str, str] = dict(header["parts"])
            self.training = TrainingMetadata.from_dict(header["training"])
            self.description = header["inference"] and InferenceDescription.from_dict(header["inference"])
            self.decoder_config = header["decoding"] and DecoderConfig.from_dict(header["decoding"])
        if FLOAT_GRAPH not in self and not may_be_encoder:
            raise InputError(path, "is a pretrained encoder, not a detector; train one from it with MODEL.INIT")

    def __contains__(self, name: str) -> bool:
        return name in self.digests

    def __getitem__(self, name: str) -> bytes:
        content = self._read_part(name)
        if hashlib.sha256(content).hexdigest() != self.digests[name]:
            raise InputError(self.path, f"is damaged: its {name} has changed")
        return content

    @contextmanager
    def report_damage(self) -> Iterator[None]:
        """Convert the errors that invalid header values cause to InputError."""
        try:
            yield
        except (ConfigError, KeyError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
            raise InputError(self.path, f"is damaged, or from a newer ssed: {error}") from error

    def _is_edited(self, header: dict[str, Any], content: bytes) -> bool:
        if self.has_checksum or header["format_version"] > 1:
            return bool(header.get(CHECKSUM_KEY) != _compute_checksum(header))
        with zipfile.ZipFile(self.path) as archive:  # an editor dates the one entry that it saves, or reformats it
            dated_names = [entry.filename for entry in archive.infolist() if entry.date_time != UNDATED]
        return dated_names == [HEADER] or content != _serialize_header(header)

    def _read_part(self, name: str) -> bytes:
        try:
            with zipfile.ZipFile(self.path) as archive:
                if archive.getinfo(name).file_size > MAX_BYTES[name]:
                    raise InputError(self.path, f"its {name} is past the limit of {MAX_BYTES[name] // 10**6:,} MB")
                return archive.read(name)
        except zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError:
            raise InputError(self.path, "is not a detector file, or is damaged") from None
