"""Cross-field validation of a config."""

from typing import Any

from yacs.config import CfgNode

from ssed.config.defaults import KEYS
from ssed.config.keys import SINGLE_PASS, WAVEFORM, WINDOWED, Settings, get_model_traits
from ssed.errors import ConfigError
from ssed.structures.events import to_samples


def check_consistency(config: CfgNode, settings: Settings) -> None:
    """`settings` are those that the user set. Keys that depend on others are updated in `config`."""
    model, traits = config.MODEL, get_model_traits(config.MODEL.NAME)
    for name in filter(KEYS.__contains__, settings):
        trait = KEYS[name].trait
        is_accepted = trait in (None, *traits) or settings[name] is None
        _require(is_accepted, f"{name} is for {trait} models, and MODEL.NAME is {model.NAME}")
    if classes := model.CLASSES:
        _require(len(set(classes)) == len(classes), "MODEL.CLASSES names a class twice")
        _set_dependent_key(config, settings, "MODEL.NUM_CLASSES", len(classes), f"the classes are {', '.join(classes)}")
    _require(
        model.PRETRAINED or not model.AST.WEIGHTS, "MODEL.AST.WEIGHTS names weights, but MODEL.PRETRAINED is false"
    )
    {SINGLE_PASS: _check_single_pass, WINDOWED: _check_windowed}[traits[0]](config, settings)


def _check_single_pass(config: CfgNode, settings: Settings) -> None:
    bands = config.INPUT.TRANSFORM.BANDS
    _require(bands.COUNT % 16 == 0, f"INPUT.TRANSFORM.BANDS.COUNT must be a multiple of 16, not {bands.COUNT}")
    if bands.RANGE:
        _require(bands.RANGE[0] < bands.RANGE[1], "INPUT.TRANSFORM.BANDS.RANGE must be [lowest, highest]")
        _require(
            "INPUT.SAMPLE_FREQ" not in settings or bands.RANGE[1] <= config.INPUT.SAMPLE_FREQ / 2,
            f"INPUT.TRANSFORM.BANDS.RANGE must end by {config.INPUT.SAMPLE_FREQ / 2:g} Hz, half of INPUT.SAMPLE_FREQ",
        )


def _check_windowed(config: CfgNode, settings: Settings) -> None:
    name, steps, clips = config.MODEL.NAME, config.INPUT.TRANSFORM, config.INPUT.CLIPS
    _require(steps.SAMPLE_COORDS.ACTIVE, f"INPUT.TRANSFORM.SAMPLE_COORDS.ACTIVE must be true: {name} needs that step")
    _require(clips.ACTIVE or not clips.SECONDS, "INPUT.CLIPS.SECONDS needs INPUT.CLIPS.ACTIVE to be true")
    _require(
        not clips.ACTIVE or (steps.CROP.ACTIVE, steps.CROP.TYPE, steps.CROP.CHANCE) == (True, "random", None),
        "INPUT.TRANSFORM.CROP has no effect with INPUT.CLIPS.ACTIVE, as clips have fixed offsets",
    )
    if clips.SECONDS and "INPUT.SAMPLE_FREQ" in settings:
        samples = to_samples(clips.SECONDS, config.INPUT.SAMPLE_FREQ)
        _set_dependent_key(config, settings, "INPUT.RECORD_LENGTH", samples, "it follows from INPUT.CLIPS.SECONDS")
    length = steps.LENGTH = config.INPUT.RECORD_LENGTH
    _require(length > steps.DIFFERENTIATE.STEP, "INPUT.TRANSFORM.DIFFERENTIATE.STEP must be below INPUT.RECORD_LENGTH")
    _require(
        length >= config.INFERENCE.HOPS_PER_WINDOW**2,
        f"INPUT.RECORD_LENGTH, {length} samples, is too short for INFERENCE.HOPS_PER_WINDOW",
    )
    images = [step for step in ("SPECTROGRAM", "MEL") if steps[step].ACTIVE]
    _require(len(images) < 2, "INPUT.TRANSFORM.MEL replaces SPECTROGRAM; set that step's ACTIVE to false")
    if name == WAVEFORM or not images:
        for step in (*images, "RAND_WARP", "RAND_MASK", "RESIZE"):
            _require(not steps[step].ACTIVE, f"INPUT.TRANSFORM.{step}.ACTIVE must be false for a model of the waveform")
    if steps.SPECTROGRAM.ACTIVE:
        _check_spectrogram(config, settings)


def _check_spectrogram(config: CfgNode, settings: Settings) -> None:
    image = config.INPUT.TRANSFORM.SPECTROGRAM
    (frames, bins), (first_bin, bin_count) = image.RESOLUTION, image.FREQ_CROP
    _require(bool(image.CHANNELS), "INPUT.TRANSFORM.SPECTROGRAM.CHANNELS must name at least one channel")
    _require(
        2 <= bin_count <= bins - first_bin,
        f"INPUT.TRANSFORM.SPECTROGRAM.FREQ_CROP must keep from 2 bins up to the {bins} that RESOLUTION gives",
    )
    size = [bin_count, frames] if settings.get("INPUT.IMAGE_SIZE") == [bin_count, frames] else [frames, bin_count]
    _set_dependent_key(
        config, settings, "INPUT.IMAGE_SIZE", size, "it follows from the spectrogram's RESOLUTION and FREQ_CROP"
    )


def _set_dependent_key(config: CfgNode, settings: Settings, name: str, derived: Any, reason: str) -> None:
    if settings.get(name, derived) != derived:
        raise ConfigError(f"{name} is {settings[name]} but should be {derived}, or left out: {reason}")
    branch, leaf = name.split(".")
    config[branch][leaf] = derived


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ConfigError(message)
