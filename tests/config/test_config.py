import re

import pytest

from ssed.cli import main
from ssed.config import build_config, flatten_config, load_config, read_settings, to_yaml, validate_settings
from ssed.errors import ConfigError

CLASSIC = """\
OUTPUT_DIR: "outputs/waders"
MODEL:
    NAME: resnet34
    NUM_CLASSES: 5
INPUT:
    NAME: "kauto5cls"
    IMAGE_SIZE: [224, 224]
    TRANSFORM:
        LENGTH: 48000
        CHANCE: 0.5
        RAND_AMP_ATT: {ACTIVE: True, FACTOR: 2.5}
TRAINER:
    LR: 3e-2
    LR_STEPS: (15, 20)
"""


@pytest.fixture
def write_config(tmp_path):
    def write_text(text, encoding="utf-8"):
        path = tmp_path / "config.yaml"
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_classic_file_loads(write_config, encoding):
    config = load_config(write_config(CLASSIC.replace("\n", "\r\n"), encoding))
    assert (config.INPUT.RECORD_LENGTH, config.INPUT.TRANSFORM.LENGTH) == (48000, 48000)
    assert (config.TRAINER.LR, config.TRAINER.LR_STEPS, config.TRAINER.EPOCHS) == (0.03, [15, 20], 25)
    assert config.INPUT.TRANSFORM.RAND_AMP_ATT.FACTOR == 2.5
    assert config.INFERENCE.THRESHOLD == 0.76


@pytest.mark.parametrize("spaces", ["\xa0\xa0", "\xa0 ", " \xa0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_break_spaces_indent_like_plain_spaces(write_config, spaces, encoding):
    plain = CLASSIC + "LABELS: { COLUMN: Species }  # as in Raven\nPLUGINS:\n  - mine \nSEED: 3 "
    pasted = "\n".join(line.replace(" ", "\xa0").replace("\xa0\xa0", spaces) for line in plain.splitlines())
    assert read_settings(write_config(pasted, encoding)) == read_settings(write_config(plain))


def test_a_no_break_space_within_a_path_stays(write_config):
    settings = {"OUTPUT_DIR": "runs/N°\xa01"}
    assert read_settings(write_config(to_yaml(settings))) == settings


def test_pairs_override_the_file(write_config):
    config = load_config(
        write_config(CLASSIC), ["INPUT.RECORD_LENGTH", "8000", "TRAINER.LR_STEPS", "[1, 2]", "INPUT.NAME", "[a]"]
    )
    assert (config.INPUT.TRANSFORM.LENGTH, config.TRAINER.LR_STEPS, config.INPUT.NAME) == (8000, [1, 2], "[a]")


def test_text_values_are_not_type_inferred(write_config):
    config = load_config(write_config("LABELS:\n  TIMEZONE: +02:00\n  RENAME: {NO: 007, a.b: on}\nINPUT: {NAME: 2024}"))
    assert (config.LABELS.TIMEZONE, config.INPUT.NAME) == ("+02:00", "2024")
    assert dict(config.LABELS.RENAME) == {"NO": "007", "a.b": "on"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("TRAINER: {EPOCH: 3}", "TRAINER.EPOCH is not a setting; the nearest is TRAINER.EPOCHS"),
        ("TRAINR: {EPOCHS: 3}", "the nearest is TRAINER"),
        ("EPOCHS: 3", "the nearest is TRAINER.EPOCHS"),
        ("TRAINER: 3", "TRAINER takes no value"),
        ("TRAINER: {EPOCHS: many}", "TRAINER.EPOCHS must be an integer"),
        ("TRAINER: {EPOCHS: 2.5}", "TRAINER.EPOCHS must be an integer"),
        ("TRAINER: {LR: 0}", "TRAINER.LR must be a number above 0"),
        ("TRAINER: {LR: nan}", "TRAINER.LR must be a number"),
        ("TRAINER: {OPTIMIZER: lion}", "must be one of sgd, adam"),
        ("MODEL: {THRESHOLD: 25}", "MODEL.THRESHOLD must be a number of at least 0 and below 1"),
        ("MODEL: {CLASSES: [a, b], NUM_CLASSES: 5}", "MODEL.NUM_CLASSES is 5 but should be 2"),
        ("INPUT: {IMAGE_SIZE: [224, 100]}", "INPUT.IMAGE_SIZE is [224, 100] but should be [224, 224]"),
        ("INPUT: {RECORD_LENGTH: 100, TRANSFORM: {LENGTH: 200}}", "is 100, but INPUT.TRANSFORM.LENGTH is 200"),
        ("INPUT.TRANSFORM.SPECTROGRAM.FREQ_CROP: [300, 224]", "FREQ_CROP must keep"),
        ("MODEL: {NAME: single-pass, PRETRAINED: true}", "MODEL.PRETRAINED is for pretrained models"),
        ("MODEL: {NAME: a}\nMODEL: {THRESHOLD: 0.5}", "line 2: MODEL is written twice"),
        ("MODEL:\n\tNAME: a", "line 2: not valid YAML"),
        ("# nothing", "has no settings"),
        ("- a\n- b", "is not a config"),
        ("SEED: " + "[" * 5000, "nested deeper than the limit"),
        ("a: &a [1, 1]\nb: &b [*a, *a]\nc: [*b, *b]", "not a branch"),
        ("#" * 300_000, "larger than the limit"),
        ("SEED: !!python/object/apply:os.getpid []", "SEED must be an integer"),
    ],
    ids=lambda value: value[:30],
)
def test_error_names_the_invalid_setting(write_config, text, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load_config(write_config(text))


@pytest.mark.parametrize("name", ["single-pass", "resnet18"])
def test_saved_config_round_trips(write_config, name):
    classes = ["null", "1e3", "=1+1", "ø: [x]", "(a)"]
    settings = {"MODEL.NAME": name, "MODEL.CLASSES": classes, "LABELS.RENAME": {"no": "0"}, "INFERENCE.THRESHOLD": None}
    saved = flatten_config(build_config(validate_settings(settings)))
    assert flatten_config(build_config(read_settings(write_config(to_yaml(saved))))) == saved


def test_command_reports_an_invalid_key_in_one_line_before_training(tmp_path, capsys):
    assert main(["train", "--data", "nowhere", "--out", str(tmp_path / "run"), "TRAINER.EPOCH", "1"]) == 2
    assert capsys.readouterr().err == "error: TRAINER.EPOCH is not a setting; the nearest is TRAINER.EPOCHS\n"
    assert not (tmp_path / "run").exists()
