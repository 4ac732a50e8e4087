"""The declaration of a config key, and the traits of each MODEL.NAME.

A key may apply to one trait only, or have another default under it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any

from ssed.config.validators import Validator

SINGLE_PASS, LINES, WINDOWED, AST, PRETRAINED = "single-pass", "lines", "windowed", "AST", "pretrained"
DEFAULT_MODEL = "default"
AST_MODELS = "ast-tiny", "ast-small", "ast-base"
WAVEFORM = "waveform"
BUILTIN_MODELS = SINGLE_PASS, LINES, *AST_MODELS, WAVEFORM

# The model's input type comes first, and later traits are more specific.
_TRAITS: dict[str, tuple[str, ...]] = {
    SINGLE_PASS: (SINGLE_PASS, DEFAULT_MODEL),
    LINES: (SINGLE_PASS, PRETRAINED, LINES),
    **dict.fromkeys(AST_MODELS, (WINDOWED, PRETRAINED, AST)),
}
Settings = dict[str, Any]  # by dotted key


def get_model_traits(model_name: str) -> tuple[str, ...]:
    return _TRAITS.get(model_name, (WINDOWED, PRETRAINED))


class KeyFlag(Flag):
    NONE = 0
    LOCAL = auto()  # names a file or code on this computer, so it is not stored in a detector
    RESUMABLE = auto()  # may change before a run resumes: the weights depend on it at most through the data fingerprint
    KEEPS_RESULTS = auto()  # a change does not outdate a finished run of a sweep
    RUNTIME = auto()  # affects how a run executes or its detector is used, but never its weights or metrics
    FIXED = auto()  # the weights of MODEL.INIT are valid only with the same value
    INHERITED = auto()  # taken from MODEL.INIT unless the user sets it
    OPTIMIZATION = auto()  # the same, but only for a windowed model without a config
    SPLIT = auto()  # affects which labels are read, or how the recordings are split
    DERIVED = auto()  # a single-pass model derives it from the data unless the user sets it


@dataclass(frozen=True)
class Key:
    default: Any  # None means "derived from the data" or "off"
    validator: Validator
    description: str = ""
    trait: str | None = None  # of the models that accept the key; None for all
    flags: KeyFlag = KeyFlag.NONE
    trait_defaults: Mapping[str, Any] = field(default_factory=dict)  # these replace `default`

    @property
    def is_nullable(self) -> bool:
        return None in (self.default, *self.trait_defaults.values())
