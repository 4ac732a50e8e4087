"""The files of a run directory, and the checks before a run writes to it or resumes."""

import json
import logging
import platform
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from ssed.config import KeyFlag, Settings, flatten_config, has_flag, load_stored_config, read_settings, to_yaml
from ssed.data.splits import Split
from ssed.errors import InputError, RunMismatchError
from ssed.inference.detector_file import DETECTOR_FILE_NAME, ENCODER_FILE_NAME
from ssed.utils.atomic_write import write_atomically
from ssed.utils.output_guards import lock_directory

RUN_FORMAT = 2  # increment with CHECKPOINT_FORMAT
LIBRARIES = ("ssed", "torch", "lightning", "timm", "onnxruntime", "numpy")


@dataclass(frozen=True)
class RunRecord:
    """The contents of `ssed-run.json`. Format 1 has no `format` key, and may lack `derived`."""

    data_fingerprint: str
    derived_keys: list[str] | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": RUN_FORMAT,
            "data_fingerprint": self.data_fingerprint,
            "versions": {"python": platform.python_version(), **{name: version(name) for name in LIBRARIES}},
            "derived": self.derived_keys,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        if stored.get("format", 1) > RUN_FORMAT:
            raise ValueError(f"it has format {stored['format']}, which requires a newer ssed")
        return cls(stored["data_fingerprint"], stored.get("derived"))


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.detector, self.encoder = path / DETECTOR_FILE_NAME, path / ENCODER_FILE_NAME
        self.config, self.split, self.metrics = path / "config.yaml", path / "split.json", path / "metrics.csv"
        self.log, self.record = path / "train.log", path / "ssed-run.json"
        self.checkpoints = self.checkpoint, self.refit_checkpoint = path / "last.ckpt", path / "refit.ckpt"
        self.files = self.detector, self.encoder, *self.checkpoints, self.metrics, self.log, self.config, self.split

    def check_output_directory(self, overwrite: bool) -> None:
        # Unlike `check_overwrite`, this decides for all files at once, by the record.
        if not self.record.exists() and (existing := next(filter(Path.exists, self.files), None)):
            raise InputError(
                existing,
                f"already exists, but {self.path} has no {self.record.name}; choose another directory with --out",
            )
        if (self.detector.exists() or self.encoder.exists()) and not overwrite:
            raise InputError(self.path, "holds a finished run; choose another directory with --out, or add --overwrite")

    def read_unfinished_record(self) -> RunRecord | None:
        try:
            return RunRecord.from_dict(json.loads(self.record.read_bytes())) if self.checkpoint.exists() else None
        except (ValueError, KeyError) as error:
            raise InputError(self.record, f"cannot be resumed: {error}; add --overwrite to start again") from None

    def restore_automatic_settings(
        self, settings: Settings, automatic_keys: Collection[str], user_keys: Collection[str]
    ) -> Settings:
        """Return the unfinished run's values that differ from `settings`, unless the user set any, then or now.

        `automatic_keys` were derived or inherited. Keys that are newer than the run count as automatic too.
        """
        differences = self._find_differences(settings)
        explicit_keys = read_settings(self.config).keys() - automatic_keys
        if "MODEL.CLASSES" in automatic_keys:
            explicit_keys.discard("MODEL.NUM_CLASSES")
        return differences if differences.keys().isdisjoint({*explicit_keys, *user_keys}) else {}

    @contextmanager
    def open(self, settings: Settings, record: RunRecord, split: Split, overwrite: bool) -> Iterator[None]:
        """Lock the directory, write the run's description, and copy ssed's log messages to `train.log`."""
        with lock_directory(self.path, "train"):
            self.check_output_directory(overwrite)
            if overwrite:
                for file in self.files:
                    file.unlink(missing_ok=True)
            elif unfinished := self.read_unfinished_record():
                self._check_resumable(settings, unfinished.data_fingerprint == record.data_fingerprint)
            for path, text in (self.record, json.dumps(record.to_dict(), indent=1)), (self.config, to_yaml(settings)):
                with write_atomically(path) as temporary_path:
                    temporary_path.write_text(text, encoding="utf-8")
            split.save(self.split)
            with _log_to_file(self.log):
                yield

    def remove_checkpoints(self) -> None:
        for checkpoint in self.checkpoints:
            checkpoint.unlink(missing_ok=True)

    def _find_differences(self, settings: Settings) -> Settings:
        """Return the stored values of the keys that differ from `settings` and affect the weights."""
        stored = flatten_config(load_stored_config(self.config))
        keys = (key for key in settings if not has_flag(key, KeyFlag.RESUMABLE))
        return {key: stored.get(key) for key in keys if stored.get(key) != settings[key]}

    def _check_resumable(self, settings: Settings, has_same_data: bool) -> None:
        if differences := list(self._find_differences(settings)) if has_same_data else ["the data"]:
            error = RunMismatchError(
                self.path,
                f"holds an unfinished run that differs in {', '.join(differences[:5])}; "
                "choose another directory with --out, or add --overwrite to start again",
            )
            error.differences = differences
            raise error


@contextmanager
def _log_to_file(path: Path) -> Iterator[None]:
    logger, handler = logging.getLogger("ssed"), logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    level = logger.level
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
