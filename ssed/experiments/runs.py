"""One run of a sweep, and the files that a sweep adds to its run directory."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self

from ssed.config import KeyFlag, Settings, flatten_config, has_flag, load_stored_config, read_settings, to_yaml
from ssed.config.tree import build_config
from ssed.errors import InputError
from ssed.inference.detector_file import DetectorFile
from ssed.training.run_directory import RunDirectory, RunRecord
from ssed.utils.atomic_write import write_file
from ssed.utils.output_guards import lock_directory

SETTINGS_FILE, DEPENDENCIES_FILE, METRICS_FILE, LOG_FILE = "asked.yaml", "named.json", "figures.json", "sweep.log"
BACKUP_DIRECTORY = "earlier"
FORMAT_VERSION = 2  # in both JSON files. It also covers SETTINGS_FILE, which must remain a valid config.
LOCK_TIMEOUT_SECONDS = 30  # enough for the orphaned process of a dead worker to exit


class RunMetrics(NamedTuple):
    detector_fingerprint: str
    held_out_fingerprint: str
    values: dict[str, float | None]

    def to_dict(self) -> dict[str, Any]:
        return {"detector": self.detector_fingerprint, "held_out": self.held_out_fingerprint, "figures": self.values}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["detector"], stored["held_out"], stored["figures"])


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings  # as the user wrote them
    working_directory: Path  # the base of relative paths in `settings`
    data_fingerprint: str
    held_out_fingerprint: str
    dependency_fingerprints: dict[str, str]  # of plugin files and the MODEL.INIT detector

    @property
    def directory(self) -> RunDirectory:
        return RunDirectory(self.working_directory / self.settings["OUTPUT_DIR"])

    def find_changes(self) -> list[str]:
        """Return the keys and inputs that differ from those of the run in `directory`, finished or not."""
        directory, path = self.directory, self.directory.path
        if not (directory.record.exists() and directory.config.exists()):
            return []
        try:
            record = RunRecord.from_dict(json.loads(directory.record.read_bytes()))
        except (ValueError, KeyError) as error:
            raise InputError(directory.record, f"cannot be read: {error}") from None
        if record.data_fingerprint != self.data_fingerprint:
            return ["the data"]
        stored = flatten_config(load_stored_config(directory.config))
        requested = read_settings(path / SETTINGS_FILE) if (path / SETTINGS_FILE).exists() else {}
        stored |= {key: None for key, value in requested.items() if value is None}  # the stored value was derived
        expected = self.settings
        if "MODEL.DEPTH" in stored and not expected.get("MODEL.INIT"):  # older runs have another default depth
            expected = {"MODEL.DEPTH": build_config({"MODEL.NAME": stored["MODEL.NAME"]}).MODEL.DEPTH} | expected
        keys = [key for key in expected if stored.get(key) != expected[key]] + list(requested.keys() - self.settings)
        previous = self.dependency_fingerprints | _read_json(path / DEPENDENCIES_FILE)["fingerprints"]
        edited = [name for name, fingerprint in self.dependency_fingerprints.items() if previous[name] != fingerprint]
        return [key for key in keys if not has_flag(key, KeyFlag.KEEPS_RESULTS)] + edited

    def read_metrics(self) -> dict[str, float | None] | None:
        """Return None unless the run is trained, evaluated and up to date."""
        detector_path, metrics_path = self.directory.detector, self.directory.path / METRICS_FILE
        if not (detector_path.exists() and metrics_path.exists()) or self.find_changes():
            return None
        metrics = RunMetrics.from_dict(_read_json(metrics_path))
        is_current = metrics[:2] == (DetectorFile(detector_path).fingerprint, self.held_out_fingerprint)
        return metrics.values if is_current else None

    def prepare_directory(self) -> None:
        """Move a stored run that differs to a backup directory, and write the settings and fingerprints."""
        directory, path = self.directory, self.directory.path
        with lock_directory(path, "train", timeout=LOCK_TIMEOUT_SECONDS):
            if self.find_changes():
                backups = (path / BACKUP_DIRECTORY / str(index) for index in count(1))
                (backup := next(backup for backup in backups if not backup.exists())).mkdir(parents=True)
                sweep_files = [path / name for name in (METRICS_FILE, LOG_FILE, SETTINGS_FILE, DEPENDENCIES_FILE)]
                for file in filter(Path.exists, (*directory.files, *sweep_files, directory.record)):
                    file.rename(backup / file.name)
            write_file(path / SETTINGS_FILE, to_yaml(self.settings).encode())
            write_json(path / DEPENDENCIES_FILE, {"fingerprints": self.dependency_fingerprints})


def find_varied_keys(configs: Collection[Settings], default: object = None) -> list[str]:
    keys = dict.fromkeys(key for settings in configs for key in settings)
    return [key for key in keys if len({repr(settings.get(key, default)) for settings in configs}) > 1]


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_file(path, (json.dumps({"version": FORMAT_VERSION, **content}, indent=1) + "\n").encode())


def _read_json(path: Path) -> dict[str, Any]:
    stored: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    if not isinstance(version := stored.get("version"), int):  # version 1, whose DEPENDENCIES_FILE is a flat mapping
        return {"fingerprints": stored} if path.name == DEPENDENCIES_FILE else stored
    if version > FORMAT_VERSION:
        raise InputError(path, f"has format version {version}, which needs a newer ssed")
    return stored
