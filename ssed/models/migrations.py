"""The state-dict keys of detector format 1 and of the checkpoints of version 0.3.0."""

from collections.abc import MutableMapping
from typing import Any

from torch import nn

RENAMED_ATTRIBUTES = {
    "fine": "stem",
    "coarse": "stages",
    "pitch": "frequency_embedding",
    "across": "projection",
    "background": "noise_floor",
    "along": "temporal_blocks",
    "present": "segment_head",
    "nearby": "context_head",
    "timing": "frame_head",
    "timing_sound": "stem_projection",
    "timing_class": "segment_projection",
    "others": "auxiliary_heads",
    "line_heads": "regression_heads",
    "further": "extra_stages",
    "shares": "fusion_logits",
    "level": "input_norm",
    "pick": "contrastive_head",
    "draw": "reconstruction_head",
    "token": "mask_token",
}


def migrate_state_dict(module: nn.Module, state_dict: MutableMapping[str, Any], prefix: str = "", *_: Any) -> None:
    """Rename, in place, the old keys of `module`. It has the signature of a `load_state_dict` pre-hook."""
    expected_keys = module.state_dict(prefix=prefix).keys()
    for key in [key for key in state_dict if key.startswith(prefix) and key not in expected_keys]:
        new_key = prefix + ".".join(RENAMED_ATTRIBUTES.get(name, name) for name in key.removeprefix(prefix).split("."))
        if new_key in expected_keys:
            state_dict[new_key] = state_dict.pop(key)
