import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from ssed.errors import ConfigError
from ssed.postprocessing.decoder_config import THRESHOLD_GRID, DecoderConfig, PrecisionRecallCurve
from tests.postprocessing.factories import decoder_configs

RECALLS = tuple(1 - threshold for threshold in THRESHOLD_GRID)
TUNED = replace(
    DecoderConfig.from_threshold(["good", "poor"], 0.5),
    validated=frozenset(["good"]),
    curves={
        "good": PrecisionRecallCurve(THRESHOLD_GRID, RECALLS),
        "poor": PrecisionRecallCurve(tuple(min(threshold, 0.4) for threshold in THRESHOLD_GRID), RECALLS),
    },
)


@given(decoder_configs())
def test_json_round_trip(config):
    for original in config, TUNED:
        restored = DecoderConfig.from_dict(json.loads(json.dumps(original.to_dict())))
        assert (restored, restored.classes) == (original, original.classes)


@pytest.mark.parametrize(
    "change",
    [{"rule": {}}, {"rule": {"threshold": "0.5"}}, {"rule": {"threshold": 0.5, "step": 1e9}}, {"rule": None},
     {"name": "poor"}, {"name": 3}, {"curve": [[0.5], [0.5]]}, {"curve": None}, {"curve": 7}],
)  # fmt: skip
def test_malformed_parameters_raise(change):
    stored = TUNED.to_dict()
    stored["classes"][0] |= change
    with pytest.raises(ConfigError):
        DecoderConfig.from_dict(stored)


def test_with_threshold_accepts_a_scalar_or_a_mapping():
    assert TUNED.with_threshold(0.7).thresholds == {"good": 0.7, "poor": 0.7}
    assert TUNED.with_threshold({"poor": 0.7}).thresholds == {"good": 0.5, "poor": 0.7}
    assert TUNED.with_threshold(0.7).unvalidated == ("poor",)
    assert json.dumps(TUNED.with_threshold(np.float32(0.5)).to_dict()) == json.dumps(TUNED.to_dict())
    with pytest.raises(ConfigError, match="no class 'owl'; it has good, poor"):
        TUNED.with_threshold({"owl": 0.7})


@pytest.mark.parametrize("value", [0, -0.1, 76, float("nan")])
def test_out_of_range_thresholds_and_precisions_raise(value):
    for change in TUNED.with_threshold, TUNED.with_precision:
        with pytest.raises(ConfigError, match="above 0 and at most 1"):
            change(value)


def test_with_precision_maximizes_recall_and_warns_of_unattainable_targets(caplog):
    assert TUNED.with_precision(0.78).thresholds == {"good": 0.8, "poor": 0.4}
    assert "poor (0.40)" in caplog.text
    assert "good" not in caplog.text


def test_with_precision_requires_validation_curves():
    with pytest.raises(ConfigError, match="give a threshold"):
        DecoderConfig.from_threshold("a", 0.5).with_precision(0.9)
