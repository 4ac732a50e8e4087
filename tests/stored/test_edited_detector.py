"""An edit of detector.json is reported as damage to the detector, when it is loaded."""

import json
import zipfile
from pathlib import Path

import pytest

from ssed import Detector
from ssed.errors import InputError
from ssed.inference.detector_file import FLOAT_GRAPH, DetectorFile, write_detector

WITHOUT_CHECKSUM = Path(__file__).with_name("format-1.ssed")


def write_edited(source, target, edit, indent=1, dated_names=()):
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w") as archive:
        description = json.loads(original.read("detector.json"))
        edit(description)
        for name in original.namelist():
            content = json.dumps(description, indent=indent) if name == "detector.json" else original.read(name)
            archive.writestr(name if name in dated_names else zipfile.ZipInfo(name), content)
    return target


def set_hop(description):
    description["config"]["INPUT.TRANSFORM.BANDS.HOP"] += 1


def remove_last_class(description):
    description["config"]["MODEL.CLASSES"].pop()
    description["config"]["MODEL.NUM_CLASSES"] -= 1
    description["decoding"]["classes"].pop()


def test_the_checksum_detects_a_plausible_edit(tmp_path):
    stored = DetectorFile(WITHOUT_CHECKSUM)
    write_detector(
        path := tmp_path / "new.ssed",
        {FLOAT_GRAPH: stored[FLOAT_GRAPH]},
        stored.training,
        stored.description,
        stored.decoder_config,
    )
    assert Detector.load(write_edited(path, tmp_path / "reformatted.ssed", len, indent=4), device="cpu").classes
    with pytest.raises(InputError, match=r"edited\.ssed: .*detector\.json was edited"):
        Detector.load(
            write_edited(path, tmp_path / "edited.ssed", lambda stored: stored["inference"].update(smoothing=1)),
            device="cpu",
        )


@pytest.mark.parametrize("options", [{"indent": 2}, {"dated_names": ["detector.json"]}])
def test_without_a_checksum_the_traces_of_an_editor_are_detected(tmp_path, options):
    with pytest.raises(InputError, match=r"detector\.json was edited"):
        Detector.load(write_edited(WITHOUT_CHECKSUM, tmp_path / "a.ssed", set_hop, **options), device="cpu")


def test_a_repacked_detector_opens(tmp_path):
    names = ["detector.json", "weights.safetensors", "float.onnx"]
    assert Detector.load(write_edited(WITHOUT_CHECKSUM, tmp_path / "a.ssed", len, dated_names=names)).classes


@pytest.mark.parametrize(
    "edit",
    [
        *(lambda stored, value=value: stored.update(stride=value) for value in (0, -8, 1, 4, 8.0, "8", None)),
        *(lambda stored, value=value: stored.update(reach=value) for value in (0, -360, 8, 361)),
        lambda stored: stored["config"]["MODEL.CLASSES"].reverse(),
        lambda stored: stored["config"].update({"INPUT.TRANSFORM.BANDS.COUNT": 64}),
        lambda stored: stored["config"].update({"INPUT.TRANSFORM.BANDS.HOP": 0}),
        lambda stored: stored["config"].update({"INPUT.TRANSFORM.BANDS.HOP": None}),
        lambda stored: stored["config"].update({"INPUT.TRANSFORM.BANDS.RANGE": [9300, 820]}),
        lambda stored: stored["decoding"]["classes"][0]["rule"].update(threshold=-1),
        lambda stored: stored.update(config=[]),
        lambda stored: stored["parts"].update({"int8.onnx": ""}),
        remove_last_class,
    ],
)
def test_without_a_checksum_inconsistent_values_are_detected(tmp_path, edit):
    with pytest.raises(InputError, match=r"a\.ssed: .*is damaged"):
        Detector.load(write_edited(WITHOUT_CHECKSUM, tmp_path / "a.ssed", edit), device="cpu")
