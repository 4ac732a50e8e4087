"""Reading the settings that a user wrote, in a YAML file or as `KEY VALUE` pairs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from ssed.config.defaults import CUSTOM_PREFIX, KEYS, LENGTH_ALIAS
from ssed.config.keys import Key, Settings
from ssed.config.validators import parse_literal, suggest_alternatives, validate_text
from ssed.errors import ConfigError

MAX_BYTES = 200_000
MAX_NESTING = 20
RECIPES = next(path for path in (directory / "configs" for directory in Path(__file__).parents[1:3]) if path.is_dir())
# Text pasted from a web page or a PDF is indented with no-break spaces. Those between words of a value are kept.
_LAYOUT_SPACE = re.compile(r"(?<![^\s:,\[{-])\xa0|\xa0(?=[\s#\]}\0])")

_UNDECLARED_KEY = Key(None, parse_literal)

Overrides = Mapping[str, Any] | Sequence[str]


def read_settings(path: str | Path | None = None, overrides: Overrides = ()) -> Settings:
    """Return the validated values of the keys that the user set. `path` may also name a bundled recipe."""
    settings: Settings = {}
    if path is not None:
        path = find_config(path)
        try:
            if not (settings := validate_settings(read_yaml(path))):
                raise ConfigError("has no settings; leave the config out to have them derived from the data")
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
    return settings | validate_settings(overrides if isinstance(overrides, Mapping) else _parse_pairs(overrides))


def find_config(path: str | Path, directory: Path = RECIPES, description: str = "config file") -> Path:
    """Return `path` if it is a file, or else the bundled file of that name in `directory`."""
    bundled = {recipe.stem: recipe for recipe in sorted(directory.glob("*.yaml"))}
    if Path(path).is_file():
        return Path(path)
    if str(path) in bundled:
        return bundled[str(path)]
    raise ConfigError(f"{path}: no such {description}; the bundled ones are {', '.join(bundled)}")


def validate_settings(tree: Mapping[str, Any]) -> Settings:
    """Return validated values by dotted key, from nested or dotted keys."""
    settings: Settings = {}
    for name, value in _iter_leaves(tree, ""):
        if name in settings:
            raise ConfigError(f"{name} is set twice")
        settings[name] = validate_value(name, value, _UNDECLARED_KEY if name.startswith(CUSTOM_PREFIX) else KEYS[name])
    if (length := settings.pop(LENGTH_ALIAS, None)) and settings.setdefault("INPUT.RECORD_LENGTH", length) != length:
        raise ConfigError(f"INPUT.RECORD_LENGTH is {settings['INPUT.RECORD_LENGTH']}, but {LENGTH_ALIAS} is {length}")
    return settings


def validate_value(name: str, value: Any, key: Key) -> Any:
    try:
        return None if key.is_nullable and value in (None, "", "null", "Null", "NULL", "~") else key.validator(value)
    except ValueError as error:
        raise ConfigError(f"{name} must be {error}, not {str(value)[:60]!r}") from None


def check_custom_keys(settings: Settings) -> None:
    """Call it after importing the plugins. Until then, any key under CUSTOM is accepted."""
    if name := min(settings.keys() - KEYS.keys(), default=None):
        raise ConfigError(f"no module in PLUGINS declares the setting {name}; {suggest_alternatives(name, KEYS)}")


def _iter_leaves(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for part, value in tree.items():
        name = prefix + str(part).strip().upper()
        child_keys = [key for key in KEYS if key.startswith(f"{name}.")]
        if name == "CUSTOM" and isinstance(value, Mapping):
            yield from _iter_leaves(value, CUSTOM_PREFIX)
        elif name.startswith(CUSTOM_PREFIX) and name.count(".") == 1:
            yield name, value
        elif name in KEYS:
            yield name, _parse_python_tuple(value) if KEYS[name].validator is not validate_text else value
        elif not child_keys:
            branches = {key.rpartition(".")[0] for key in KEYS}
            suffix_matches = [key for key in KEYS if key.endswith(f".{name}")]
            hint = suggest_alternatives(name, suffix_matches or {*KEYS, *branches} - {""})
            raise ConfigError(f"{name[:100]} is not a setting; {hint}")
        elif isinstance(value, Mapping):
            yield from _iter_leaves(value, f"{name}.")
        elif value not in (None, ""):
            raise ConfigError(f"{name} takes no value; set a key under it, such as {child_keys[0]}")


def _parse_python_tuple(value: Any) -> Any:
    """yacs files often write a list as `(15, 20, 23)`."""
    return _parse_yaml(f"[{value[1:-1]}]") if isinstance(value, str) and value[:1] + value[-1:] == "()" else value


def _parse_pairs(arguments: Sequence[str]) -> Settings:
    if len(arguments) % 2:
        raise ConfigError(f"settings come as KEY VALUE pairs, and {arguments[-1]!r} has no value")
    text_keys = {name for name, key in KEYS.items() if key.validator is validate_text}
    return {
        name: _parse_yaml(value) if name.upper() not in text_keys and value.startswith(("[", "{")) else value
        for name, value in zip(arguments[::2], arguments[1::2], strict=True)
    }


def read_yaml(path: Path) -> Mapping[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"is larger than the limit of {MAX_BYTES // 1000} kB for a config")
    tree = _parse_yaml(path.read_bytes()) or {}
    if not isinstance(tree, dict):
        raise ConfigError("is not a config, which has a `KEY: value` on each line")
    return tree


def _parse_yaml(source: str | bytes) -> Any:
    try:
        return yaml.load(source, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ConfigError(f"{line}not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ConfigError("is not UTF-8 text; save it as UTF-8") from None


class _TextLoader(yaml.BaseLoader):
    """Leaves every scalar as text: YAML's type inference makes +02:00 a number and the class NO false."""

    depth = 0

    def __init__(self, source: str | bytes) -> None:
        super().__init__(source)  # decodes the entire source
        self.buffer = _LAYOUT_SPACE.sub(" ", self.buffer)

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise ConfigError(f"is nested deeper than the limit of {MAX_NESTING} levels")
        is_alias = self.check_event(yaml.AliasEvent)
        node: Any = super().compose_node(parent, index)
        self.depth -= 1
        if is_alias and not _is_flat(node):  # nested aliases expand exponentially
            raise ConfigError("an alias may repeat a value or a list of values, but not a branch")
        return node

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise ConfigError(f"line {key.start_mark.line + 1}: {key.value} is written twice; join the two")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _is_flat(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) or all(isinstance(item, yaml.ScalarNode) for item in node.value)
