"""The commands in the docs. Those of the README and the guides are run; those of the other pages are parsed."""

import csv
import inspect
import re
import shlex
import subprocess
import sys
from annotationlib import Format
from functools import partial
from importlib import import_module
from pathlib import Path

import httpx
import pandas as pd
import pytest
import soundfile
from matplotlib import pyplot

import ssed
from ssed.cli import COMMANDS, main
from ssed.config import load_config, read_settings
from ssed.config.defaults import KEYS
from ssed.demo.soundscape import SAMPLE_RATE, make_soundscape
from ssed.experiments import sweep as sweep_module
from ssed.experiments.grid import expand_grid
from ssed.labels import read_labels

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The sentence before a block may name a file for it, as in "Save this as `owls.yaml`:".
BLOCK = re.compile(r"(?:`(?P<name>\w+\.\w+)`[^`\n]*\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```", re.M | re.S)
FEW_STEPS = "TRAINER.EPOCHS 1 TRAINER.STEPS_PER_EPOCH 2 TRAINER.BATCH_SIZE 4 TRAINER.REFIT false INFERENCE.INT8 false"
TINY_CLASSIFIER = "MODEL.NAME test_resnet MODEL.PRETRAINED false"


def write_recording(path, seed, seconds=20):
    """A recording as an AudioMoth writes it, and its true events."""
    audio, events = make_soundscape(seconds, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
        file.comment = f"Recorded at 04:00:00 {seed % 10:02}/05/2024 (UTC) by AudioMoth 0000000000000000 at medium gain"
        file.write(audio)
    return events


def write_annotated_recordings(directory, seeds):
    for seed in seeds:
        recording = directory / f"202405{seed % 10:02}_040000.WAV"
        rows = ["Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tAnnotation"]
        for number, event in enumerate(write_recording(recording, seed), 1):
            rows.append(f"{number}\tSpectrogram 1\t1\t{event.onset}\t{event.offset}\t{event.label}")
        recording.with_suffix(".Table.1.selections.txt").write_text("\n".join(rows), encoding="utf-8")


@pytest.fixture
def run_page(tmp_path, monkeypatch, detector_file):
    """`run_page(page)` runs the commands of a page, in `tmp_path`, with each training cut to a few steps."""
    monkeypatch.chdir(tmp_path)
    plan_runs = sweep_module.plan_runs
    monkeypatch.setattr(sweep_module, "plan_runs", lambda *args, **options: plan_runs(*args, **options)[:1])

    def run_command(arguments):
        if arguments[0] in ("make", "pip") or arguments == [
            "ssed",
            "demo",
        ]:  # CI installs, and the demo has its own test
            return
        assert arguments.pop(0) == "ssed"
        if arguments[0] == "serve":
            check_served_page(arguments)
            return
        if arguments[0] in ("train", "sweep"):
            # From a trained detector, a few steps leave one that finds calls for the later commands.
            model = TINY_CLASSIFIER.split() if arguments[1].endswith(".yaml") else ["MODEL.INIT", str(detector_file)]
            arguments += [*FEW_STEPS.split(), *model]
        assert main(arguments) == 0, arguments

    def run_page(page):
        for block in BLOCK.finditer((ROOT / page).read_text("utf-8")):
            if block["language"] == "sh":
                for line in block["text"].splitlines():
                    run_command(shlex.split(line, comments=True))
            elif block["language"] == "python":
                exec(block["text"], {})
            elif block["language"]:
                Path(block["name"]).write_text(block["text"], encoding="utf-8")
            else:
                assert "ssed " not in block["text"], "commands go in an sh block"

    return run_page


def check_served_page(arguments):
    """Serve the page, which must offer the detector that the earlier commands made."""
    command = [sys.executable, "-m", "ssed", *arguments, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            setup = httpx.post(f"{server.stdout.readline().strip()}api/setup", trust_env=False, timeout=60).json()
            assert [Path(entry["path"]).parent.name for entry in setup["detectors"]] == ["owls"]
        finally:
            server.terminate()


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture
def survey(tmp_path):
    """The directories that the README and the biologists' guide name. Returns the number of calls in `recordings`."""
    write_annotated_recordings(tmp_path / "annotated", range(11, 15))
    write_annotated_recordings(tmp_path / "held-out", [15])
    sites = {"marsh": 16, "wood": 17}
    return sum(
        len(write_recording(tmp_path / "recordings" / site / f"202405{seed % 10:02}_040000.WAV", seed))
        for site, seed in sites.items()
    )


def test_the_readme_leads_to_detections_and_reports(run_page, survey):
    run_page("README.md")
    assert len(read_rows("found/detections.csv")) == pytest.approx(survey, rel=0.5)
    assert Path("report/activity.html").exists() and Path("evaluation/evaluation.html").exists()


def test_the_biologists_guide_leads_to_activity_by_local_hour(run_page, survey):
    run_page("docs/biologists.md")
    assert Path("found/marsh/20240506_040000.Table.1.selections.txt").exists()
    active_rows = [row for row in read_rows("report/by_hour.csv") if row["site"] and row["events"]]
    assert {(row["site"], row["hour"]) for row in active_rows} == {("Marsh", "6"), ("Old wood", "6")}
    assert sum(float(row["events"]) for row in active_rows) == pytest.approx(survey, rel=0.5)
    assert any(row["sunrise"] for row in read_rows("report/by_date.csv"))


def test_the_researchers_guide_leads_to_a_ranked_sweep(run_page, capsys):
    write_annotated_recordings(Path("datasets/owls/train"), range(11, 15))
    write_annotated_recordings(Path("datasets/owls/test"), [15])
    write_recording(Path("night.wav"), 16)
    run_page("docs/researchers.md")
    assert len(expand_grid(Path("thresholds.yaml"))) == 9
    (best,) = read_rows("outputs/thresholds/results.csv")
    assert best["rank"] == "1" and float(best["test_segment_map"]) > 0
    assert Path("outputs/thresholds/results.png").exists()
    assert re.search(r"^[\d.]+ [\d.]+ whistle [\d.]+$", capsys.readouterr().out, re.M)


def test_the_python_api_example_gives_tables_and_plots(run_page, survey, monkeypatch, detector_file, capsys):
    rows = [
        (path.name.replace(".Table.1.selections.txt", ".WAV"), *entry.event[:3])
        for path in Path("annotated").glob("*.txt")
        for entry in read_labels(path)
    ]
    pd.DataFrame(rows, columns=["file", "onset", "offset", "class"]).to_csv("labels.csv", index=False)
    write_recording(Path("night.wav"), 16)
    monkeypatch.setattr(
        ssed,
        "train",
        partial(ssed.train, overrides=[*FEW_STEPS.split(), "MODEL.INIT", str(detector_file)]),
        raising=False,
    )
    run_page("docs/api.md")
    assert re.search(r"<EventList of \d+ events.*whistle +\d.*event_recall", capsys.readouterr().out, re.S)
    assert len(pyplot.get_fignums()) >= 3
    pyplot.close("all")


@pytest.mark.parametrize("name", sorted(set(ssed.__all__) - {"Detector"}))
def test_the_python_api_page_lists_every_parameter(name):
    listed = re.search(rf"\[`{name}`\]\(.*?\)`\((.*?)\)`", (ROOT / "docs/api.md").read_text("utf-8"))[1]
    assert re.findall(r"\w+", listed) == list(
        inspect.signature(getattr(ssed, name), annotation_format=Format.STRING).parameters
    )


def iter_commands(page):
    """The arguments after `ssed` or `train.py` on each line of a page's shell blocks, up to any pipe or redirection."""
    blocks = (block for block in BLOCK.finditer(page.read_text("utf-8")) if block["language"] in ("", "sh", "console"))
    for block in blocks:
        for match in re.finditer(r"(?:^| )(?:ssed |(train|infer)\.py )([^|>\n]*)", block["text"], re.M):
            yield shlex.split(f"{match[1] or ''} {match[2]}", comments=True)


def is_user_path(name):
    return name.endswith((".yaml", "/"))


@pytest.mark.parametrize("arguments", [arguments for page in PAGES for arguments in iter_commands(page)], ids=" ".join)
def test_commands_parse_and_name_real_keys_and_recipes(arguments, monkeypatch):
    parsed = {}
    monkeypatch.setattr(import_module(f"ssed.cli.{arguments[0]}"), "run", lambda args: parsed.update(vars(args)) or 0)
    assert main(arguments) == 0
    pairs = parsed.get("words") or parsed.get("settings") or []
    first, pairs = (pairs[0], pairs[1:]) if len(pairs) % 2 else (None, pairs)
    if arguments[0] == "evaluate" and first:  # with --predictions there is no MODEL
        first, pairs = None, [parsed["model"], first, *pairs]
    read_settings(None if first is None or is_user_path(first) else first, pairs)
    if arguments[0] == "sweep" and not is_user_path(arguments[1]):
        assert expand_grid(parsed["configs"])


def test_configs_and_grids_in_the_docs_load(tmp_path):
    blocks = [block for page in PAGES for block in BLOCK.finditer(page.read_text("utf-8"))]
    for block in (configs := [block for block in blocks if block["language"] == "yaml"]):
        (path := tmp_path / (block["name"] or "unnamed.yaml")).write_text(block["text"], encoding="utf-8")
        assert expand_grid(path) if "vary:" in block["text"] else load_config(path)
    assert configs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_commands_options_and_keys_in_running_text_exist(page, capsys):
    spans = re.findall(r"`([^`\n]+)`", BLOCK.sub("", page.read_text("utf-8")))
    for command, rest in (match.groups() for span in spans if (match := re.match(r"ssed ([a-z]+)(.*)", span))):
        assert command in COMMANDS
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    branches = "|".join({key.partition(".")[0] for key in KEYS})
    named = re.findall(rf"\b(?:{branches})(?:\.[A-Z_0-9]+)+", " ".join(spans).replace(".KEY VALUE", ""))
    assert not [name for name in named if not any(f"{key}.".startswith(f"{name}.") for key in KEYS)]


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of a page."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_and_their_anchors_exist():
    broken_links = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {path}#{anchor}")
    assert not broken_links
