import subprocess
import sys
from pathlib import Path

import pytest

from ssed.errors import SsedError
from ssed.experiments.grid import expand_grid, read_configs, write_configs
from ssed.experiments.planning import build_run_config


@pytest.fixture
def write_grid(tmp_path):
    def write_text(text):
        (tmp_path / "grid.yaml").write_text(text)
        return tmp_path / "grid.yaml"

    return write_text


def test_a_grid_is_every_combination_over_its_base(write_grid, tmp_path):
    (tmp_path / "base.yaml").write_text("MODEL: {NAME: single-pass, WIDTH: 2}\nSEED: 7\nOUTPUT_DIR: elsewhere")
    configs = expand_grid(
        write_grid("base: base.yaml\nset: {SEED: 3}\nvary: {MODEL.THRESHOLD: [.1, .5], trainer.lr: [1, 2]}")
    )
    assert list(configs) == [f"threshold-{threshold}_lr-{rate}" for threshold in (0.1, 0.5) for rate in (1.0, 2.0)]
    assert configs["threshold-0.5_lr-1.0"] == {
        "MODEL.NAME": "single-pass",
        "MODEL.WIDTH": 2,
        "SEED": 3,
        "MODEL.THRESHOLD": 0.5,
        "TRAINER.LR": 1,
        "OUTPUT_DIR": "outputs/grid/threshold-0.5_lr-1.0",
    }


@pytest.mark.parametrize(
    ("range_text", "values"),
    [
        ("{from: 0.1, to: 0.3, step: 0.1}", [0.1, 0.2, 0.3]),
        ("{from: 1, to: 2, step: 0.4}", [1, 1.4, 1.8]),
        ("{from: 1, to: 2, count: 4}", [1, 1.33333, 1.66667, 2]),
        ("{from: 1e-5, to: 1e-2, count: 4, scale: log}", [1e-5, 1e-4, 1e-3, 1e-2]),
    ],
)
def test_ranges_have_no_rounding_errors(write_grid, range_text, values):
    assert [
        settings["TRAINER.LR"] for settings in expand_grid(write_grid(f"vary:\n  TRAINER.LR: {range_text}")).values()
    ] == values


def test_names_are_safe_and_distinct(write_grid):
    text = "vary:\n  MODEL.CLASSES: [[A], [a]]\n  INPUT.NAME: [../up, b]\n  MODEL.NAME: [single-pass]"
    assert list(expand_grid(write_grid(text)))[1:3] == [
        "classes-1_input.name-b_model.name-single-pass",
        "classes-2_input.name-up_model.name-single-pass",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`vary` needs"),
        ("MODEL: {NAME: resnet34}", "name it as a grid's `base`"),
        ("base: absent\nvary: {SEED: [1]}", "no such config"),
        ("vary: {MODEL.TRESHOLD: [0.1]}", "the nearest is MODEL.THRESHOLD"),
        ("vary: {MODEL.THRESHOLD: [0.1, 2]}", "must be a number"),
        ("vary: {SEED: 1}", "needs a list"),
        ("vary: {SEED: []}", "needs a list"),
        ("vary: {MODEL: {THRESHOLD: [0.1]}}", "write keys with dots"),
        ("vary: {MODEL: [{WIDTH: 1}]}", "write keys with dots"),
        ("vary: {SEED: [1, 1.0]}", "a value twice"),
        ("set: {SEED: 1}\nvary: {SEED: [2]}", "set twice"),
        ("vary: {OUTPUT_DIR: [a, b]}", "cannot vary"),
        ("vary: {SEED: {from: 5, to: 1, step: 1}}", "`to` must be a number above 5"),
        ("vary: {SEED: {from: 0, to: 1, step: 0}}", "`step` must be"),
        ("vary: {SEED: {from: 0, to: 1e300, step: 1}}", "limit"),
        ("vary: {SEED: {from: 1, to: 200, step: 1}, TRAINER.EPOCHS: {from: 1, to: 200, step: 1}}", "40,000 runs"),
        ("vary: {INPUT.TRANSFORM.BANDS.COUNT: [16, 20]}", "count-20: .* multiple of 16"),
    ],
)
def test_invalid_grid_is_rejected_before_anything_is_written(write_grid, tmp_path, text, message):
    with pytest.raises(SsedError, match=message):
        write_configs(write_grid(text), tmp_path / "configs")
    assert not (tmp_path / "configs").exists()


@pytest.mark.parametrize(
    ("name", "runs"),
    {
        "window-by-threshold": 100,
        "noise-intensity": 40,
        "backbones": 10,
        "cross-validation": 5,
        "label-amount": 15,
    }.items(),
)
def test_bundled_grids(name, runs):
    assert len([build_run_config(*run) for run in expand_grid(Path(name)).items()]) == runs


def test_the_script_writes_what_a_sweep_reads_and_replaces_nothing(write_grid, tmp_path):
    path, directory = write_grid("vary: {SEED: [2, 10], INFERENCE.THRESHOLD: [0.5, null]}"), tmp_path / "configs"
    subprocess.run([sys.executable, Path(__file__).parents[2] / "scripts/make_grid.py", path, directory], check=True)
    assert read_configs(directory) == expand_grid(path)
    edited = write_configs(path, directory)[0]
    edited.write_text("SEED: 5")
    with pytest.raises(SsedError, match="not a config of this grid"):
        write_configs(path, directory)
    assert edited.read_text() == "SEED: 5"
