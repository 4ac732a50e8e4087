"""Builders of the AudioTransformer, by what a training crop holds."""

from collections.abc import Callable
from typing import Any

from torch import nn
from yacs.config import CfgNode

from ssed.errors import ConfigError
from ssed.transforms import augmentations
from ssed.transforms.front_ends import build_window_front_end
from ssed.transforms.transformer import AudioTransformer, RandomStep

# By their node under INPUT.TRANSFORM, in execution order. A builder gets the step's probability and its node.
StepBuilders = dict[str, Callable[[float, CfgNode], nn.Module]]
WAVEFORM_STEPS: StepBuilders = {
    "RAND_FLIP": lambda p, _: augmentations.PolarityInversion(p),
    "RAND_GAUSS": lambda p, node: augmentations.GaussianNoise(p, node.INTENSITY, node.RAND),
    "RAND_AMP_ATT": lambda p, node: augmentations.Gain(p, node.FACTOR),
    "RAND_CONTRAST": lambda p, node: augmentations.Contrast(p, node.ENHANCE),
}
IMAGE_STEPS: StepBuilders = {
    "RAND_WARP": lambda p, node: augmentations.TimeWarp(p, node.SHARE),
    "RAND_MASK": lambda p, node: augmentations.TimeFrequencyMask(p, node.TIME, node.FREQUENCY),
    "RESIZE": lambda _, node: augmentations.ProgressiveResize(node.START),
}
FILTERBANK_STEPS: StepBuilders = {
    "RAND_AMP_ATT": lambda p, node: augmentations.Gain(p, node.FACTOR**2),
    "RAND_SHIFT": lambda p, node: augmentations.FrequencyShift(p, node.BANDS),
    "RAND_MIX": lambda p, node: augmentations.SpectrogramMixup(p, node.CLIPS, node.DECIBELS, node.MATCH),
    "RAND_LOW_PASS": lambda p, _: augmentations.LowPass(p),
}
# For plugins to add to. A builder gets INPUT.TRANSFORM.CHANCE, and as keywords the keys CUSTOM.<its name>_<keyword>.
EXTRA_STEPS: dict[str, Callable[..., RandomStep]] = {}


def build_filterbank_transformer(config: CfgNode) -> AudioTransformer:
    """The dataset has applied the front end, so that it can cache the result."""
    return AudioTransformer(*_build_active_steps(config, FILTERBANK_STEPS), *_build_extra_steps(config))


def build_waveform_transformer(config: CfgNode) -> AudioTransformer:
    *filters, to_image = build_window_front_end(config).build_steps()
    waveform_steps, image_steps = (_build_active_steps(config, steps) for steps in (WAVEFORM_STEPS, IMAGE_STEPS))
    return AudioTransformer(*filters, *waveform_steps, to_image, *image_steps, *_build_extra_steps(config))


TRANSFORMER_BUILDERS = {"filterbank": build_filterbank_transformer, "waveform": build_waveform_transformer}


def get_step_probability(config: CfgNode, step: str) -> float:
    probability = config.INPUT.TRANSFORM[step].get("CHANCE")
    return float(config.INPUT.TRANSFORM.CHANCE if probability is None else probability)


def _build_active_steps(config: CfgNode, builders: StepBuilders) -> list[nn.Module]:
    nodes = config.INPUT.TRANSFORM
    return [
        build(get_step_probability(config, name), nodes[name]) for name, build in builders.items() if nodes[name].ACTIVE
    ]


def _build_extra_steps(config: CfgNode) -> list[nn.Module]:
    nodes = config.INPUT.TRANSFORM
    if unknown := min(set(nodes.EXTRA) - EXTRA_STEPS.keys(), default=None):
        raise ConfigError(f"INPUT.TRANSFORM.EXTRA names {unknown!r}, which no module in PLUGINS registered")
    return [EXTRA_STEPS[name](nodes.CHANCE, **get_plugin_options(config, name)) for name in nodes.EXTRA]


def get_plugin_options(config: CfgNode, name: str) -> dict[str, Any]:
    """Return the keys CUSTOM.<name>_<option>, by lower-case option."""
    prefix, custom = f"{name.upper().replace('-', '_')}_", config.get("CUSTOM", {})
    return {key.removeprefix(prefix).lower(): value for key, value in custom.items() if key.startswith(prefix)}
