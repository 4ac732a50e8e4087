"""`ssed evaluate`, on real files."""

import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from matplotlib import pyplot

import ssed
from ssed.audio import compute_fingerprint, find_audio
from ssed.cli import main
from ssed.errors import ConfigError
from ssed.evaluation import evaluate

LABELS = "0.5\t1.0\towl\n2.0\t2.5\towl\n3.0\t3.4\twren\n"
PREDICTIONS = "onset,offset,class,confidence\n0.5,1.0,owl,0.9\n1.3,1.6,owl,0.4\n3.0,3.4,wren,0.8\n"


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_recording(path, labels=LABELS):
    write_file(path.with_suffix(".txt"), labels)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 32_000), 8000)


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def directory(tmp_path):
    write_recording(tmp_path / "data/one.wav")
    write_file(tmp_path / "predictions/one.csv", PREDICTIONS)
    return tmp_path


def run_evaluate(*arguments):
    return main(["evaluate", "--predictions", "predictions", "--data", "data", *arguments])


def read_report(directory):
    return json.loads((directory / "evaluation/evaluation.json").read_text(encoding="utf-8"))


def read_outcomes(directory, name="owl"):
    return list(read_report(directory)["classes"][name]["counts"]["event"].values())


class ReportPage(HTMLParser):
    def __init__(self, directory):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed((directory / "evaluation/evaluation.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for key, value in attrs if key in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_classes_are_a_list_or_a_file(directory):
    write_file(directory / "c.txt", "wren\n")
    for classes in ["wren"], "c.txt", directory / "c.txt":
        assert evaluate(None, "data", predictions="predictions", classes=classes).classes == ["wren"]


def test_label_files_are_evaluated_and_reported(directory, capsys):
    assert run_evaluate() == 0
    assert (read_report(directory)["format_version"], read_outcomes(directory)) == (1, [1, 1, 1])
    assert read_report(directory)["overall"]["event_f1"]["micro"] == {"value": pytest.approx(2 / 3), "interval": None}
    assert read_report(directory)["overall"]["false_alarms_per_hour"]["micro"]["value"] == pytest.approx(900)
    assert [(miss["onset"], miss["class"]) for miss in read_report(directory)["worst_misses"]] == [(2, "owl")]
    assert ["Event", "F1", "0.667"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    page = ReportPage(directory)
    assert [link[:11] for link in page.links] == ["data:image/"] * 2
    assert "url(" not in page.text


def test_threshold_and_classes_filter_the_detections(directory):
    write_file(directory / "classes.txt", "owl\nabsent\n")
    assert run_evaluate("--threshold", "0.5", "--classes", "classes.txt") == 0
    assert (list(read_report(directory)["classes"]), read_outcomes(directory)) == (["owl", "absent"], [1, 0, 1])
    assert read_report(directory)["classes"]["absent"]["event_ap"]["value"] is None


def test_the_same_detections_in_several_formats_count_once(directory):
    write_file(directory / "predictions/one.txt", "0.5\t1.0\towl\n1.3\t1.6\towl\n")
    write_file(directory / "predictions/all.csv", "file,onset,offset,class\none.wav,1.3,1.6,owl\none.wav,2.0,2.5,owl\n")
    assert run_evaluate("--threshold", "0.5") == 0
    assert read_outcomes(directory) == [2, 0, 0]


def test_another_tools_columns_and_names(directory):
    table = "Start (s),End (s),Scientific name,Common name,Confidence\n0.5,1.0,Strix aluco,Tawny Owl,0.9\n"
    (directory / "predictions/one.csv").unlink()
    write_file(directory / "predictions/one.BirdNET.results.csv", table)
    assert run_evaluate() == 0
    assert any("other classes are ignored" in warning for warning in read_report(directory)["warnings"])
    assert run_evaluate("--predictions-column", "Scientific name", "LABELS.RENAME", "{Strix aluco: owl}") == 0
    assert read_outcomes(directory) == [1, 0, 1]


def test_a_recording_without_predictions_has_only_misses(directory, capsys):
    write_recording(directory / "data/two.wav")
    assert run_evaluate() == 0
    assert read_outcomes(directory) == [1, 1, 3]
    assert "two.wav" in capsys.readouterr().err


@pytest.mark.parametrize("root", ["data", "data/test"])
def test_files_with_the_same_name_are_matched_by_relative_path(tmp_path, root):
    for name in "one", "site/one", "site/two":
        write_recording(tmp_path / root / f"{name}.wav")
    write_file(tmp_path / "predictions/one.txt", LABELS)
    write_file(
        tmp_path / "predictions/all.csv", "file,onset,offset,class\none.wav,0.5,1.0,owl\nsite/one.wav,2.0,2.5,owl\n"
    )
    write_file(tmp_path / "predictions/site/one.csv", PREDICTIONS)
    write_file(tmp_path / "predictions/two.txt", LABELS)  # some tools flatten the tree
    assert run_evaluate() == 0
    assert read_outcomes(tmp_path) == [6, 1, 0]


def test_the_test_subset_is_preferred_to_val(tmp_path, capsys):
    for subset, predictions in ("train", ""), ("val", LABELS), ("test", PREDICTIONS):
        write_recording(tmp_path / "data" / subset / "one.wav")
        write_file(tmp_path / "predictions" / subset / "one.txt", predictions)
    assert run_evaluate() == 0
    assert (read_report(tmp_path)["part"], read_report(tmp_path)["recordings"], read_outcomes(tmp_path)) == (
        "test",
        1,
        [1, 1, 1],
    )
    assert "the test subset" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "data/test")
    assert run_evaluate() == 0
    assert (read_report(tmp_path)["part"], read_outcomes(tmp_path)) == ("val", [2, 0, 0])


def test_an_unreadable_recording_is_skipped_with_exit_status_1(directory):
    write_file(directory / "data/broken.wav", "not audio")
    write_file(directory / "data/broken.txt", LABELS)
    assert run_evaluate() == 1
    assert read_outcomes(directory) == [1, 1, 1]
    assert "broken.wav" in ReportPage(directory).text


def test_names_are_escaped_in_html(tmp_path):
    name = "</title></svg><script>alert('ü')</script>{{ 7*7 }}"
    write_recording(tmp_path / "data/a&amp;b.wav", f"1\t2\t{name}\n")
    write_file(tmp_path / "predictions/a&amp;b.txt", f"3\t3.5\t{name}\n")
    assert run_evaluate() == 0
    page = ReportPage(tmp_path)
    assert "script" not in page.tags
    assert name in page.text
    assert "a&amp;b.wav" in page.text


@pytest.mark.parametrize("name", ["evaluation.json", "evaluation.html"])
def test_only_unedited_reports_are_overwritten(directory, name, capsys):
    assert (run_evaluate(), run_evaluate()) == (0, 0)
    path = directory / "evaluation" / name
    for content in path.read_text(encoding="utf-8") + "my note", "mine", "":
        write_file(path, content)
        assert run_evaluate() == 2
        assert path.read_text(encoding="utf-8") == content
        assert "is not an unedited output" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--predictions", "data"], "would be read as labels"),
        (["--predictions", "."], "would be read as labels"),
        (["--predictions", "nowhere"], "is not a directory"),
        (["--predictions", "empty"], "has no label file for a recording"),
        (["--out", "predictions/one.csv"], "is not a directory"),
        (["--threshold", "nan"], "must be a number"),
        (["--threshold", "hawk=0.5"], "unknown class 'hawk'; the classes are owl, wren"),
        (["--precision", "0.9"], "--precision requires a MODEL"),
        (["detector.ssed"], "either a MODEL or"),
        (["TRAINER.EPOCHS", "3"], "only LABELS settings"),
    ],
)
def test_invalid_arguments_give_an_error_message(directory, arguments, message, capsys):
    (directory / "empty").mkdir()
    assert run_evaluate(*arguments) == 2
    assert message in capsys.readouterr().err
    assert not (directory / "evaluation").exists()


def test_a_detector_and_its_label_files_give_the_same_counts(detector_file, soundscapes, tmp_path):
    assert main(["evaluate", str(detector_file), "--data", str(soundscapes)]) == 0
    assert (
        main(["infer", str(detector_file), str(soundscapes), "--out", "predictions", "--format", "audacity,raven,csv"])
        == 0
    )
    report, detector = read_report(tmp_path), ssed.Detector.load(detector_file)
    from_files = evaluate(None, soundscapes, predictions="predictions", classes=detector.classes).to_dict()
    for name, class_report in report["classes"].items():
        assert class_report["counts"]["event"] == from_files["classes"][name]["counts"]["event"]
        assert class_report["counts"]["segment"] == from_files["classes"][name]["counts"]["segment"]
        assert class_report["validated"] == (name in detector.decoder_config.validated)
    assert report["overall"]["window_auroc"]["macro"]["value"] > 0.5
    assert "Training" in ReportPage(tmp_path).text


def test_renamed_training_recordings_are_recognized(detector_file, soundscapes, tmp_path):
    detector = ssed.Detector.load(detector_file)
    write_recording(tmp_path / "data/new.wav", f"1\t2\t{detector.classes[0]}\n")
    assert not any("trained on" in warning for warning in evaluate(detector, "data").warnings)
    training_path = next(
        path for path in find_audio(soundscapes) if compute_fingerprint(path) in detector.training_fingerprints
    )
    shutil.copy(training_path, tmp_path / f"data/copy{training_path.suffix}")
    shutil.copy(training_path.with_suffix(".txt"), tmp_path / "data/copy.txt")
    (warning,) = (warning for warning in evaluate(detector, "data").warnings if "trained on" in warning)
    assert "copy" in warning
    assert "new.wav" not in warning


def test_label_files_take_thresholds_by_class(directory):
    assert run_evaluate("--threshold", "owl=0.3", "--threshold", "0.85") == 0
    assert (read_outcomes(directory), read_outcomes(directory, "wren")) == ([1, 1, 1], [0, 0, 1])
    result = evaluate(None, "data", predictions="predictions", threshold={"owl": 0.9})
    assert result.thresholds == {"owl": 0.9, "wren": None}
    assert list(result.to_dataframe().event_precision) == [1, 1]


def test_threshold_and_precision_select_the_same_detections_as_infer(detector_file, soundscapes, tmp_path):
    classes = ssed.Detector.load(detector_file).classes
    data = next(path for path in (soundscapes / "test", soundscapes / "val", soundscapes) if path.is_dir())
    options = ["--threshold", f"{classes[0]}=0.999", "--precision", "0.3"]
    assert main(["evaluate", str(detector_file), "--data", str(data), *options]) == 0
    assert main(["infer", str(detector_file), str(data), "--out", "predictions", *options]) == 0
    expected = evaluate(None, data, predictions="predictions", classes=classes).figures.counts
    report = read_report(tmp_path)["classes"]
    assert [report[name]["counts"]["event"] for name in classes] == [expected[name]["event"] for name in classes]
    thresholds = ssed.Detector.load(detector_file).decoder_config.with_precision(0.3).thresholds
    assert {name: report[name]["threshold"] for name in classes} == thresholds | {classes[0]: 0.999}
    with pytest.raises(ConfigError, match="precision"):
        evaluate(detector_file, data, threshold=0.5, precision=0.9)


def test_repr_dataframe_and_plot(directory):
    name = "_$\\undetected$"  # matplotlib treats a leading underscore and dollar signs as markup
    write_file(directory / "data/one.txt", f"{LABELS}3.5\t3.9\t{name}\n")
    result = evaluate(None, "data", predictions="predictions", classes=["owl", "absent", name])
    assert repr(result) == "Evaluation(recordings=1, classes=3, event_f1=0.400, segment_map=0.500)"
    table = result.to_dataframe()
    assert (table.events.to_dict(), table.event_f1["owl"]) == ({"owl": 2, "absent": 0, name: 1}, 0.5)
    assert table.loc["absent", ["threshold", "event_ap"]].isna().all()
    ax = result.plot()
    ax.figure.savefig("plot.png")
    pyplot.close(ax.figure)
    assert ax.lines[0].get_xydata().tolist() == [[0, 1], [0.5, 1]]
    assert [text.get_text()[:8] for text in ax.get_legend().texts] == ["AP 0.500", "AP 0.000"]
    with pytest.raises(ConfigError, match="one of event, segment, not 'window'"):
        result.plot(unit="window")
