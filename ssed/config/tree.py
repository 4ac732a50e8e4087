"""The yacs tree, built from a user's settings or from a stored config, and its conversion to dotted keys and YAML."""

from collections.abc import Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from ssed.config.defaults import CUSTOM_PREFIX, KEYS, LENGTH_ALIAS, get_recipe
from ssed.config.keys import Settings, get_model_traits
from ssed.config.loader import Overrides, read_settings, validate_settings, validate_value
from ssed.config.validation import check_consistency

# The behaviour before a key existed, where that differs from the key's `default`.
_IMPLICIT_VALUES: Settings = {"MODEL.DEPTH": 2}


def load_config(path: str | Path | None = None, overrides: Overrides = ()) -> CfgNode:
    return build_config(read_settings(path, overrides))


def build_config(settings: Settings) -> CfgNode:
    """Return a frozen tree. Raises ConfigError for contradictory settings, and for those of another model."""
    values = {name: key.default for name, key in KEYS.items()}
    values |= get_recipe(settings.get("MODEL.NAME", values["MODEL.NAME"])) | settings
    for name in KEYS.keys() & settings.keys():
        if name.startswith(CUSTOM_PREFIX):  # it may have been read before its plugin was imported
            values[name] = validate_value(name, settings[name], KEYS[name])
    config = CfgNode(_nest_settings(deepcopy(values)))
    config.INPUT.TRANSFORM.LENGTH = config.INPUT.RECORD_LENGTH
    check_consistency(config, settings)
    config.freeze()
    return config


def flatten_config(config: CfgNode) -> Settings:
    """Return every setting that applies to the config's model."""
    traits = None, *get_model_traits(config.MODEL.NAME)
    names = [name for name, key in KEYS.items() if key.trait in traits and not name.startswith(CUSTOM_PREFIX)]
    names += [CUSTOM_PREFIX + name for name in config.get("CUSTOM", ())]
    return {name: reduce(getitem, name.split("."), config) for name in names if name != LENGTH_ALIAS}


def to_yaml(settings: Settings) -> str:
    return yaml.dump(_nest_settings(settings), Dumper=_FlowListDumper, sort_keys=False, allow_unicode=True, width=116)


class _FlowListDumper(yaml.SafeDumper):
    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)


_FlowListDumper.add_representer(list, _FlowListDumper.represent_list)


def _nest_settings(settings: Settings) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        *branches, leaf = name.split(".")
        reduce(lambda node, branch: node.setdefault(branch, {}), branches, tree)[leaf] = value
    return tree


def build_stored_config(stored: Mapping[str, Any]) -> CfgNode:
    """Keys of a newer version are dropped. A missing key gets its implicit value, not that of the current recipe."""
    model_name = stored["MODEL.NAME"]
    implicit = {name: KEYS[name].default for name in get_recipe(model_name)} | _IMPLICIT_VALUES
    traits = None, *get_model_traits(model_name)
    settings = {name: value for name, value in implicit.items() if KEYS[name].trait in traits}
    settings |= {name: value for name, value in stored.items() if name in KEYS or name.startswith(CUSTOM_PREFIX)}
    return build_config(validate_settings(settings))


def load_stored_config(path: Path) -> CfgNode:
    """Load the `config.yaml` of a run directory."""
    return build_stored_config({"MODEL.NAME": KEYS["MODEL.NAME"].default} | read_settings(path))
