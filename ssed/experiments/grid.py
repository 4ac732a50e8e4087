"""The configs of a sweep, from a directory or from a grid: a base config, and values for any of its keys."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any

from ssed.config import Settings, read_settings, to_yaml, validate_settings
from ssed.config.loader import RECIPES, find_config, read_yaml
from ssed.config.validators import choice_validator, float_validator, int_validator
from ssed.errors import ConfigError, InputError
from ssed.experiments.planning import build_run_config

MAX_RUNS = 10_000
MAX_NAME_LENGTH = 120
DEFAULT_OUTPUT_ROOT = Path("outputs")
_RANGE_SYNTAX = "a range is {from: A, to: B, step: S}, {from: A, to: B, count: N} or the latter with `scale: log`"


def read_configs(source: Path) -> dict[str, Settings]:
    """Return configs by run name. `source` is a directory of configs, a grid file, or the name of a bundled grid."""
    if not source.is_dir():
        return expand_grid(source)
    configs: dict[str, Settings] = {}
    for path in sorted(source.iterdir(), key=lambda path: re.sub(r"\d+", lambda match: match[0].zfill(20), path.name)):
        if path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith("."):
            if path.stem.casefold() in map(str.casefold, configs):
                raise InputError(path, "has the name of another config, so their runs would use the same directory")
            configs[path.stem] = read_settings(path)
    if not configs:
        raise InputError(source, "contains no .yaml configs")
    return configs


def expand_grid(grid: Path) -> dict[str, Settings]:
    """Return a config for every combination of the grid's values, by run name."""
    path = find_config(grid, RECIPES / "grids", "grid or directory of configs")
    try:
        return _expand_fields(read_yaml(path), path)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def write_configs(grid: Path, directory: Path) -> list[Path]:
    """Expand `grid` into `directory`. Raise InputError if it has other configs, since a sweep would run them too."""
    texts = {}
    for name, settings in expand_grid(grid).items():
        build_run_config(name, settings)
        texts[directory / f"{name}.yaml"] = to_yaml(settings)
    for path in sorted(directory.glob("*.y*ml")):
        if path not in texts or path.read_bytes().splitlines() != texts[path].encode().splitlines():
            raise InputError(path, "is not a config of this grid; move it, or choose another directory")
    directory.mkdir(parents=True, exist_ok=True)
    for path, text in texts.items():
        path.write_text(text, encoding="utf-8")
    return list(texts)


def _abbreviate_key(key: str, keys: list[str]) -> str:
    """Return the shortest suffix of `key` that is unique among `keys`."""
    parts = key.split(".")
    suffixes = (".".join(parts[start:]) for start in reversed(range(len(parts))))
    return next((suffix for suffix in suffixes if sum(f".{other}".endswith(f".{suffix}") for other in keys) == 1), key)


def _expand_fields(grid: Mapping[str, Any], path: Path) -> dict[str, Settings]:
    if unknown := [field for field in grid if field not in ("base", "set", "vary")]:
        hint = "to sweep over a config, name it as a grid's `base`, or give a directory of configs"
        raise ConfigError(f"a grid has `base`, `set` and `vary`, not {unknown[0][:60]!r}; {hint}")
    base, fixed, varied = grid.get("base", "default"), grid.get("set") or {}, grid.get("vary")
    if not (isinstance(base, str) and isinstance(fixed, dict) and isinstance(varied, dict) and varied):
        raise ConfigError("`vary` needs a `KEY: [values]` on each line, `set` a `KEY: value`, and `base` one config")
    fixed = validate_settings(fixed)
    common = read_settings(path.parent / base if (path.parent / base).is_file() else base)
    common |= {"OUTPUT_DIR": (DEFAULT_OUTPUT_ROOT / path.stem).as_posix()} | fixed

    axes: dict[str, list[Any]] = {}
    for raw_key, raw_values in varied.items():
        key, values = _parse_axis(raw_key, raw_values)
        if key in axes or key in fixed:
            raise ConfigError(f"{key} is set twice")
        axes[key] = values
    if (count := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise ConfigError(f"has {count:,} runs, more than the limit of {MAX_RUNS:,}")

    configs: dict[str, Settings] = {}
    for combination in product(*(_name_values(key, axes) for key in axes)):
        name = "_".join(slug for slug, _ in combination)
        name = name if len(name) <= MAX_NAME_LENGTH else f"run-{len(configs) + 1}"
        settings = common | {key: value for key, (_, value) in zip(axes, combination, strict=True)}
        configs[name] = settings | {"OUTPUT_DIR": Path(common["OUTPUT_DIR"], name).as_posix()}
    return configs


def _parse_axis(raw_key: str, raw_values: Any) -> tuple[str, list[Any]]:
    """Return the canonical key and its validated values."""
    if isinstance(raw_values, dict):
        raw_values = _expand_range(raw_key, raw_values)
    if not isinstance(raw_values, list) or not raw_values or any(_is_branch(raw_key, value) for value in raw_values):
        raise ConfigError(f"{raw_key} needs a list of values in square brackets, or a range; write keys with dots")
    keys, values = zip(*(validate_settings({raw_key: value}).popitem() for value in raw_values), strict=True)
    if keys[0] == "OUTPUT_DIR":
        raise ConfigError("OUTPUT_DIR cannot vary: each run gets a subdirectory of it")
    if len(set(map(repr, values))) < len(values):
        raise ConfigError(f"{raw_key} has a value twice")
    return keys[0], list(values)


def _is_branch(raw_key: str, value: Any) -> bool:
    """Return whether the key names a branch of the tree, such as MODEL."""
    keys = list(validate_settings({raw_key: value}))
    return not keys or keys[0].startswith(f"{raw_key.strip().upper()}.")


def _expand_range(key: str, fields: Mapping[str, Any]) -> list[str]:
    """Both ends are included. Decimal arithmetic avoids rounding errors, as in 0.1 + 0.2."""
    if fields.keys() - {"scale"} != {"from", "to", "count"} and fields.keys() != {"from", "to", "step"}:
        raise ConfigError(f"{key}: {_RANGE_SYNTAX}; write keys with dots")

    def parse_field(name: str, validator: Any) -> Any:
        try:
            return validator(fields.get(name, "linear"))
        except ValueError as error:
            raise ConfigError(f"{key}: `{name}` must be {error}") from None

    is_log = parse_field("scale", choice_validator("linear", "log")) == "log"
    first = Decimal(repr(parse_field("from", float_validator(0, above=is_log))))
    last = Decimal(repr(parse_field("to", float_validator(float(first), above=True))))
    if "step" in fields:
        step = Decimal(repr(parse_field("step", float_validator(above=True))))
        if (steps := (last - first) / step) >= MAX_RUNS:
            raise ConfigError(f"{key} has more values than the limit of {MAX_RUNS:,}")
        return [str(first + step * index) for index in range(int(steps) + 1)]
    steps = Decimal(parse_field("count", int_validator(2, MAX_RUNS)) - 1)
    fractions = [index / steps for index in range(int(steps) + 1)]
    values = [first * (last / first) ** ratio if is_log else first + (last - first) * ratio for ratio in fractions]
    return [f"{value:.12g}" if value == round(value, 4) else f"{value:.6g}" for value in values]


def _name_values(key: str, axes: Mapping[str, list[Any]]) -> list[tuple[str, Any]]:
    """Pair each value with its part of the run name: its slug if the slugs are short and unique, else its index."""
    slugs = [re.sub(r"[^a-z0-9.+-]+", "-", str(value).lower()).strip(".-") for value in axes[key]]
    if len(set(slugs)) < len(slugs) or not all(0 < len(slug) <= 40 for slug in slugs):
        slugs = [str(index) for index in range(1, len(slugs) + 1)]
    prefix = _abbreviate_key(key, list(axes)).lower()
    return [(f"{prefix}-{slug}", value) for slug, value in zip(slugs, axes[key], strict=True)]
