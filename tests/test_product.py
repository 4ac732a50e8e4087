import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

import ssed
from scripts.write_reference import PAGE, build_reference
from ssed.cli import main
from ssed.config import load_config
from ssed.data.corpus import load_corpus
from ssed.data.splits import load_split
from ssed.structures.events import EventList
from ssed.structures.scores import Scores

ROOT = Path(__file__).parents[1]


def test_the_demo_finds_the_calls_in_a_fresh_recording(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert float(re.search(r"Event F1 +([\d.]+)", printed)[1]) > 0.9
    recording, labels = (Path(re.search(rf"{name}: +(.*)", printed)[1]) for name in ("Recording", "Labels"))
    assert labels.parts[0] == "demo-2" and "\twhistle\n" in labels.read_text()
    with soundfile.SoundFile(recording) as audio:
        assert "Synthetic" in audio.comment
    assert main(["demo", "--out", "demo-2"]) == 2


def test_help_loads_nothing_heavy():
    script = "import sys, ssed.cli\ntry: ssed.cli.main(['--help'])\nfinally: print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "ssed.cli.train" in modules and {"numpy", "torch"}.isdisjoint(modules)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere torch has another OpenMP")
def test_idle_threads_soon_give_up_their_core(monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT")
    monkeypatch.setenv("OMP_DISPLAY_ENV", "verbose")
    done = subprocess.run([sys.executable, "-c", "import ssed, torch"], capture_output=True, text=True, check=True)
    assert "GOMP_SPINCOUNT = '1000'" in done.stderr


@pytest.mark.parametrize("recipe", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_recipes_load_by_name(recipe):
    assert load_config(recipe.stem) == load_config(recipe)


@pytest.mark.parametrize("name", ssed.__all__)
def test_the_package_offers_each_function_that_it_names(name):
    assert getattr(ssed, name).__name__ == name
    assert inspect.signature(getattr(ssed, name)).parameters


def test_help_works_on_functions_with_lazily_imported_types():
    for function in (load_corpus, load_split, EventList.plot, Scores.to_dataframe):
        assert inspect.signature(function).parameters


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == build_reference(), "run python -m scripts.write_reference"


def test_the_version_and_the_public_names_are_discoverable(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"ssed {ssed.__version__}\n"
    assert re.fullmatch(r"\d+\.\d+\.\d+", ssed.__version__)
    assert {"Detector", "train", "__version__"} <= set(dir(ssed)) and "os" not in dir(ssed)
