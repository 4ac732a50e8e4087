import pytest

from ssed.config import load_config, read_settings
from ssed.config.effects import find_ineffective_keys, may_be_ineffective
from ssed.config.loader import RECIPES

T = "INPUT.TRANSFORM"
GAUSS = {f"{T}.RAND_GAUSS.ACTIVE": True}
LINES = {"MODEL.NAME": "lines"}
FIXED_CHANCES = LINES | {f"{T}.RAND_SHIFT.CHANCE": 0.5}
RESNET_LINES = LINES | {"MODEL.LINES.BACKBONE": "resnet18"}


@pytest.mark.parametrize(
    ("key", "ineffective_with", "effective_with"),
    [
        ("TRAINER.LR_STEPS", {"TRAINER.SCHEDULER": "linear"}, {}),
        ("TRAINER.LR_STEPS", {"TRAINER.GAMMA": 1}, {}),
        ("TRAINER.GAMMA", {"TRAINER.EPOCHS": 15}, {"TRAINER.EPOCHS": 16}),
        ("TRAINER.KEEP", {"TRAINER.EVAL_STEP": 25}, {"TRAINER.EVAL_STEP": 24}),
        ("TRAINER.PATIENCE", {"TRAINER.PATIENCE": 24}, {"TRAINER.PATIENCE": 23}),
        ("INPUT.SPLIT_SEED", {"INPUT.VAL_FRACTION": 0}, {"INPUT.VAL_FRACTION": 0, "INPUT.FOLDS": 3}),
        ("INPUT.CLIPS.OVERLAP", {}, {"INPUT.CLIPS.ACTIVE": True}),
        (f"{T}.RAND_GAUSS.INTENSITY", {}, GAUSS),
        (f"{T}.RAND_GAUSS.INTENSITY", GAUSS | {f"{T}.CHANCE": 0}, GAUSS | {f"{T}.CHANCE": 0.1}),
        (f"{T}.MEL.BANDS", {}, {f"{T}.MEL.ACTIVE": True, f"{T}.SPECTROGRAM.ACTIVE": False}),
        (f"{T}.CROP.CHANCE", {f"{T}.CROP.TYPE": "center"}, {}),
        (f"{T}.CHANCE", {f"{T}.CROP.CHANCE": 0.5}, {}),
        (f"{T}.CHANCE", {"INPUT.CLIPS.ACTIVE": True}, {"INPUT.CLIPS.ACTIVE": True} | GAUSS),
        (f"{T}.CHANCE", FIXED_CHANCES, FIXED_CHANCES | {f"{T}.EXTRA": ["mine"]}),
        ("MODEL.PRETRAINED", {"MODEL.INIT": "run"}, {}),
        ("MODEL.PRETRAINED", LINES, RESNET_LINES),
        ("MODEL.DEPTH", RESNET_LINES, LINES),
        ("INFERENCE.INT8", {"MODEL.NAME": "ast-tiny"}, {}),
    ],
)
def test_other_keys_make_a_key_ineffective(key, ineffective_with, effective_with):
    assert key in find_ineffective_keys(load_config(None, ineffective_with), "split") and may_be_ineffective(key)
    assert key not in find_ineffective_keys(load_config(None, effective_with), "split")


@pytest.mark.parametrize(
    ("key", "validation"), [("TRAINER.REFIT", "none"), ("TRAINER.KEEP", "none"), ("INPUT.VAL_FRACTION", "directory")]
)
def test_the_source_of_validation_makes_a_key_ineffective(key, validation):
    assert key in find_ineffective_keys(load_config(), validation) and may_be_ineffective(key)
    assert key not in find_ineffective_keys(load_config(), "split")


@pytest.mark.parametrize("recipe", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_bundled_recipes_set_no_ineffective_key(recipe):
    assert find_ineffective_keys(load_config(recipe), "split").keys().isdisjoint(read_settings(recipe))
