"""The yacs tree: its keys, loading and validation."""

from ssed.config.defaults import KEYS, get_recipe, has_flag
from ssed.config.keys import SINGLE_PASS, Key, KeyFlag, Settings
from ssed.config.loader import Overrides, read_settings, validate_settings
from ssed.config.tree import build_config, build_stored_config, flatten_config, load_config, load_stored_config, to_yaml

__all__ = [
    "KEYS",
    "SINGLE_PASS",
    "Key",
    "KeyFlag",
    "Overrides",
    "Settings",
    "build_config",
    "build_stored_config",
    "flatten_config",
    "get_recipe",
    "has_flag",
    "load_config",
    "load_stored_config",
    "read_settings",
    "to_yaml",
    "validate_settings",
]
