"""timm's image classifiers, by name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm
from torch import nn

from ssed.config.keys import BUILTIN_MODELS
from ssed.config.validators import suggest_alternatives
from ssed.errors import ConfigError, SsedError, get_first_line


def build_timm_classifier(
    name: str, channels: int, size: tuple[int, int], class_count: int, pretrained: bool
) -> nn.Module:
    options = {"img_size": size} if has_fixed_input_size(name) else {}
    return create_timm_model(name, pretrained, in_chans=channels, num_classes=class_count, **options)


def has_fixed_input_size(name: str) -> bool:
    preset = timm.get_pretrained_cfg(resolve_timm_name(name))
    return bool(preset and preset.fixed_input_size)


def create_timm_model(name: str, pretrained: bool, **options: Any) -> nn.Module:
    name = resolve_timm_name(name)
    if pretrained:
        with report_download_errors(name, "set MODEL.PRETRAINED to false to start from random ones"):
            return timm.create_model(name, True, **options)
    try:
        return timm.create_model(name, False, **options)
    except Exception as error:  # timm raises many exception types
        raise ConfigError(f"the model {name} cannot take this spectrogram: {get_first_line(error)}") from error


@contextmanager
def report_download_errors(weights: str, alternative: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises many exception types
        raise SsedError(
            f"could not get the pretrained weights of {weights} ({get_first_line(error)}); "
            f"connect to the network, or {alternative}"
        ) from error


def resolve_timm_name(name: str) -> str:
    """timm has ImageNet weights for the larger EfficientNets only as ports from TensorFlow."""
    if size := re.fullmatch(r"efficientnet-b([0-8])", name):
        return f"{'tf_' if int(size[1]) > 4 else ''}efficientnet_b{size[1]}"
    if not timm.is_model(name):
        valid_names = [*BUILTIN_MODELS, *(f"efficientnet-b{size}" for size in range(9)), *timm.list_models()]
        raise ConfigError(f"{name!r} is not a model; {suggest_alternatives(name, valid_names)}")
    if "." in name and name not in (weights := timm.list_pretrained()):
        raise ConfigError(f"{name!r} names no weights; {suggest_alternatives(name, weights)}")
    return name
