import pytest

from ssed.config import build_config, build_stored_config, load_stored_config, to_yaml


@pytest.mark.parametrize(("model_name", "default_depth"), [("single-pass", 1), ("lines", 2)])
def test_stored_config_without_a_key_keeps_the_behaviour_of_its_version(tmp_path, model_name, default_depth):
    settings = {"MODEL.NAME": model_name}
    (tmp_path / "config.yaml").write_text(to_yaml(settings))
    stored, new = load_stored_config(tmp_path / "config.yaml"), build_config(settings)
    assert (2, default_depth) == (stored.MODEL.DEPTH, new.MODEL.DEPTH)
    assert (stored.INPUT.TRANSFORM.RAND_LOW_PASS.ACTIVE, new.INPUT.TRANSFORM.RAND_LOW_PASS.ACTIVE) == (False, True)


def test_stored_values_are_kept_and_unknown_keys_dropped():
    config = build_stored_config({"MODEL.NAME": "single-pass", "MODEL.DEPTH": 1, "TRAINER.FUTURE_KEY": 3})
    assert config.MODEL.DEPTH == 1 and "FUTURE_KEY" not in config.TRAINER
