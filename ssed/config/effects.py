"""Keys that have no effect under the values of other keys."""

from collections.abc import Callable, Iterator
from typing import Literal

from yacs.config import CfgNode

from ssed.config.defaults import KEYS, RUNTIME, has_flag
from ssed.config.keys import AST_MODELS, LINES, WAVEFORM
from ssed.config.tree import flatten_config

ValidationKind = Literal["split", "directory", "none"]  # split off from training, a `val` directory, or no validation

_TRANSFORM = "INPUT.TRANSFORM"
_STEPS = [key.removesuffix(".ACTIVE") for key in KEYS if key.endswith(".ACTIVE")]
_EPOCH_SELECTION = "TRAINER.KEEP", "TRAINER.PATIENCE", "TRAINER.EVAL_STEP"


def _count_validations(config: CfgNode) -> int:
    return -(-int(config.TRAINER.EPOCHS) // int(config.TRAINER.EVAL_STEP))


# Keys, the condition under which they have no effect, and that condition in words.
_RULES: list[tuple[tuple[str, ...], Callable[[CfgNode, ValidationKind], object], str]] = [
    (
        ("TRAINER.LR_STEPS", "TRAINER.GAMMA"),
        lambda config, _: config.TRAINER.SCHEDULER != "multistep",
        "TRAINER.SCHEDULER is not multistep",
    ),
    (
        ("TRAINER.LR_STEPS", "TRAINER.GAMMA"),
        lambda config, _: all(epoch >= config.TRAINER.EPOCHS for epoch in config.TRAINER.LR_STEPS),
        "no epoch of TRAINER.LR_STEPS is below TRAINER.EPOCHS",
    ),
    (("TRAINER.LR_STEPS",), lambda config, _: config.TRAINER.GAMMA == 1, "TRAINER.GAMMA is 1"),
    (
        (*_EPOCH_SELECTION, "TEST.BATCH_SIZE"),
        lambda _, validation: validation == "none",
        "there is no validation audio",
    ),
    (
        ("TRAINER.KEEP", "TRAINER.PATIENCE"),
        lambda config, _: _count_validations(config) == 1,
        "only the last epoch is validated",
    ),
    (
        ("TRAINER.PATIENCE",),
        lambda config, _: (config.TRAINER.PATIENCE or 0) >= _count_validations(config) - 1 > 0,
        "TRAINER.EPOCHS ends the training first",
    ),
    (
        ("INPUT.VAL_FRACTION",),
        lambda config, validation: validation == "directory" and not config.INPUT.FOLDS,
        "the data has a val directory",
    ),
    (
        ("INPUT.SPLIT_SEED",),
        lambda config, validation: (
            (validation == "directory" or not config.INPUT.VAL_FRACTION)
            and not config.INPUT.FOLDS
            and config.INPUT.LABEL_FRACTION == 1
            and not config.INPUT.BACKGROUND
        ),
        "no audio is split off at random",
    ),
    (("MODEL.PRETRAINED", "MODEL.AST.WEIGHTS"), lambda config, _: config.MODEL.INIT, "MODEL.INIT gives the weights"),
    (
        ("MODEL.PRETRAINED",),
        lambda config, _: config.MODEL.NAME in (WAVEFORM, LINES) and config.MODEL.LINES.BACKBONE == "small",
        "this network has no published weights",
    ),
    (("MODEL.DEPTH",), lambda config, _: config.MODEL.LINES.BACKBONE != "small", "MODEL.LINES.BACKBONE is not small"),
    (("MODEL.DEPTH", "MODEL.WIDTH"), lambda config, _: config.MODEL.NETWORK, "MODEL.NETWORK names a plugin's network"),
    (("INFERENCE.INT8",), lambda config, _: config.MODEL.NAME in AST_MODELS, "transformers are not quantized"),
    (
        (f"{_TRANSFORM}.CROP.CHANCE",),
        lambda config, _: config.INPUT.TRANSFORM.CROP.TYPE != "random",
        f"{_TRANSFORM}.CROP.TYPE is not random",
    ),
]


def find_ineffective_keys(config: CfgNode, validation: ValidationKind, pretraining: bool = False) -> dict[str, str]:
    """Return the reason by key. `config` must hold the derived settings too."""
    reasons = dict(_find_ineffective_step_keys(config))
    for keys, condition, reason in reversed(_RULES):  # the first rule of a key has precedence
        if condition(config, validation):
            reasons |= dict.fromkeys(keys, reason)
    if validation == "none":
        reasons["TRAINER.REFIT"] = "there is no validation audio"
    if not pretraining:
        reasons["MODEL.AST.MASKED"] = "only ssed pretrain masks patches"
    return reasons


def may_be_ineffective(key: str) -> bool:
    """Whether `key` is a runtime key, or some config makes it ineffective."""
    prefixes = f"{_TRANSFORM}.", "INPUT.CLIPS.", "TRAINER.REFIT", "MODEL.AST.MASKED"
    return has_flag(key, RUNTIME) or key.startswith(prefixes) or any(key in keys for keys, _, _ in _RULES)


def _find_ineffective_step_keys(config: CfgNode) -> Iterator[tuple[str, str]]:
    settings, transform = flatten_config(config), config.INPUT.TRANSFORM
    uses_shared_probability = bool(transform.EXTRA)
    for step in _STEPS:
        keys = [key for key in settings if key.startswith(f"{step}.") and key != f"{step}.ACTIVE"]
        if not settings.get(f"{step}.ACTIVE"):
            yield from ((key, f"{step}.ACTIVE is false") for key in keys)
        elif (probability_key := f"{step}.CHANCE") in settings:
            is_crop, probability = step.endswith(".CROP"), settings[probability_key]
            if probability is None and not (is_crop and (config.INPUT.CLIPS.ACTIVE or transform.CROP.TYPE != "random")):
                uses_shared_probability, probability = True, transform.CHANCE
            if probability == 0:
                yield from ((key, f"the CHANCE of {step} is 0") for key in keys if key != probability_key)
    if not uses_shared_probability:
        yield f"{_TRANSFORM}.CHANCE", "every active augmentation sets its CHANCE"
