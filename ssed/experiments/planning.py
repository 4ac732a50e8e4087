"""Turning configs into runs, with all validation that is possible before the first run starts."""

import logging
import sys
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from pathlib import Path

from yacs.config import CfgNode

from ssed.audio import compute_fingerprint
from ssed.config import KeyFlag, Settings, build_config, has_flag
from ssed.config.effects import find_ineffective_keys, may_be_ineffective
from ssed.data.build import build_split, get_split_settings
from ssed.data.splits import Split
from ssed.errors import ConfigError, InputError
from ssed.experiments.runs import Run, find_varied_keys
from ssed.inference.detector_file import find_detector
from ssed.models.families import get_family
from ssed.training.settings import adapt_split, describe_validation, resolve_settings

logger = logging.getLogger(__name__)

SWEEP_DEFAULTS: Settings = {"TRAINER.REFIT": False}  # refitting would train on the audio that runs are ranked on


def plan_runs(configs: Mapping[str, Settings], overrides: Settings, out: Path, keep_directories: bool) -> list[Run]:
    """`overrides` apply to every config. Runs are below `out`, unless `keep_directories` and they set OUTPUT_DIR."""
    for key in overrides.keys() - {"OUTPUT_DIR"}:
        if len({repr(settings[key]) for settings in configs.values() if key in settings}) > 1:
            raise ConfigError(f"the runs differ in {key}, so the command cannot set it for all")
    configs = {name: SWEEP_DEFAULTS | settings | overrides for name, settings in configs.items()}
    directories = _assign_directories(configs, out, keep_directories)
    config_trees = {name: build_run_config(name, settings) for name, settings in configs.items()}

    runs, split_cache, run_splits = [], {}, {}
    for name, config in config_trees.items():
        if (split_key := (get_split_settings(config), config.MODEL.INIT)) not in split_cache:
            split = build_split(config)
            split_cache[split_key] = split.fingerprint, get_evaluation_split(split, config)
        data_fingerprint, run_splits[name] = split_cache[split_key]
        settings = configs[name] | {"OUTPUT_DIR": str(directories[name])}
        fingerprints = data_fingerprint, run_splits[name].held_out_fingerprint
        runs.append(Run(name, settings, Path.cwd(), *fingerprints, _fingerprint_dependencies(config)))
        runs[-1].directory.check_output_directory(overwrite=True)
    _check_runs_differ(configs, run_splits)
    return runs


def _check_runs_differ(configs: Mapping[str, Settings], splits: Mapping[str, Split]) -> None:
    """Raise `ConfigError` if two runs differ only in keys that have no effect on their results."""
    varied_keys = set(find_varied_keys(configs.values())) - {"OUTPUT_DIR"}
    if not any(map(may_be_ineffective, varied_keys)):
        return
    from ssed.training.auto_config import derive_settings  # torch takes seconds to import

    derived_cache: dict[Hashable, Settings] = {}
    first_runs: dict[str, str] = {}
    for name, user_settings in configs.items():
        split, settings = splits[name], resolve_settings(user_settings)
        if get_family(model_name := settings.get("MODEL.NAME", "")).is_frame_level:  # its recipe is derived
            cache_key = id(split), model_name, frozenset(settings), settings.get("MODEL.STEADY_SOUNDS")
            if cache_key not in derived_cache:
                derived_cache[cache_key] = derive_settings(split, settings)[0]
            settings |= derived_cache[cache_key]
        reasons = find_ineffective_keys(build_config(settings), describe_validation(split))
        reasons |= {key: "it does not change the results" for key in varied_keys if has_flag(key, KeyFlag.RUNTIME)}
        values = [user_settings.get(key) for key in sorted(varied_keys) if key not in reasons]
        other_name = first_runs.setdefault(repr([sorted(varied_keys & reasons.keys()), values]), name)
        for key in sorted(varied_keys):
            if user_settings.get(key) != configs[other_name].get(key):
                raise ConfigError(
                    f"the runs {other_name} and {name} would be identical: {key} has no effect, as {reasons[key]}. "
                    "Do not vary it; to vary it in some runs only, sweep over a directory of configs"
                )


def build_run_config(name: str, settings: Settings) -> CfgNode:
    """Return the config that training would start from. Errors name the run."""
    try:
        return build_config(resolve_settings(settings))
    except ConfigError as error:
        raise ConfigError(f"{name}: {error}") from None


def _fingerprint_dependencies(config: CfgNode) -> dict[str, str]:
    """Fingerprint the files that `config` refers to. Its plugins must have been imported."""
    files = {name: name if name.endswith(".py") else sys.modules[name].__file__ for name in config.PLUGINS}
    if config.MODEL.INIT:
        files["the detector of MODEL.INIT"] = find_detector(config.MODEL.INIT)
    return {name: compute_fingerprint(file) for name, file in files.items() if file}


def _assign_directories(configs: Mapping[str, Settings], out: Path, keep_directories: bool) -> dict[str, Path]:
    """Configs with the same OUTPUT_DIR get a subdirectory each."""
    names = [name for name in configs if keep_directories and "OUTPUT_DIR" in configs[name]]
    requested = {name: Path(configs[name]["OUTPUT_DIR"]) for name in names}
    counts = Counter(map(_normalize_path, [out, *requested.values()]))
    directories = {name: out / name for name in configs}
    directories |= {
        name: path / name if counts[_normalize_path(path)] > 1 else path for name, path in requested.items()
    }
    [(directory, run_count)] = Counter(map(_normalize_path, directories.values())).most_common(1)
    if run_count > 1:
        raise InputError(directory, "would be the directory of two runs; change an OUTPUT_DIR, or give --out")
    return directories


def _normalize_path(directory: Path) -> str:
    return str(directory.resolve()).casefold()


def get_evaluation_split(split: Split, config: CfgNode) -> Split:
    """Return the split that training uses, without the test recordings that are copies of its other recordings."""
    split = adapt_split(split, config)
    seen_fingerprints = {compute_fingerprint(recording.info.path) for recording in (*split.train, *split.val)}
    test = [recording for recording in split.test if compute_fingerprint(recording.info.path) not in seen_fingerprints]
    if copy_count := len(split.test) - len(test):
        logger.warning("Test recordings excluded, as training or validation has a copy: %d.", copy_count)
    return replace(split, test=test)
