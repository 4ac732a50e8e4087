import csv
import json
from pathlib import Path

import pytest

from ssed.cli import main
from tests.audio.factories import generate_int16_noise, read_all, write_wav

FORMATS_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "formats"


def test_table_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_wav(Path("S_20190522_060000.wav"), generate_int16_noise(24_000))
    write_wav(Path("b.wav"), generate_int16_noise(800), 8_000)
    assert main(["info", ".", "--timezone", "-05:00"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "path                   duration  sample_rate  channels  start",
        "S_20190522_060000.wav     1.500        16000         1  2019-05-22T06:00:00-05:00",
        "b.wav                     0.100         8000         1  unknown",
    ]


def test_deployments_are_shown(tmp_path, capsys):
    table = tmp_path / "sites.csv"
    table.write_text("folder,site,latitude,longitude,utc_offset\nnorth,Marsh,63.5,10.25,+1\n")
    assert main(["info", str(write_wav(tmp_path / "north" / "20190522_060000.wav")), "--deployments", str(table)]) == 0
    assert capsys.readouterr().out.split()[-4:] == ["2019-05-22T06:00:00+01:00", "Marsh", "63.5", "10.25"]


def test_invalid_files_are_reported_and_valid_files_listed(tmp_path, capsys):
    valid, empty, missing = write_wav(tmp_path / "good.wav", size=0), tmp_path / "empty.wav", tmp_path / "missing.wav"
    empty.touch()
    assert main(["info", "--json", str(empty), str(missing), str(valid)]) == 1
    output = capsys.readouterr()
    (record,) = json.loads(output.out)
    assert (record["path"], record["duration"], record["start"]) == (str(valid), 100 / 16_000, None)
    assert [line.split(": ")[:2] for line in output.err.splitlines()] == [
        ["error", str(empty)],
        ["error", str(missing)],
        ["warning", str(valid)],
    ]


def test_directory_without_recordings_exits_with_status_2(tmp_path, capsys):
    assert main(["info", str(tmp_path)]) == 2
    assert capsys.readouterr().err == f"error: {tmp_path}: holds no recordings\n"


@pytest.mark.skipif(not FORMATS_DIRECTORY.is_dir(), reason="needs the real recordings")
def test_real_recordings(capsys):
    with (FORMATS_DIRECTORY / "expected.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith("audio/")]
    assert main(["info", "--json", *(str(FORMATS_DIRECTORY / row["file"]) for row in rows)]) == 0
    for row, record in zip(rows, json.loads(capsys.readouterr().out), strict=True):
        assert record["duration"] == pytest.approx(float(row["duration_s"]), abs=1e-6)
        assert (record["sample_rate"], record["channels"]) == (int(row["rate"]), int(row["channels"]))
        assert record["start"] == (row["start_time"] or None)
        samples, warnings = read_all(record["path"])
        assert len(samples) == record["frames"] == int(row["frames"])
        assert len(warnings) == (row["frames"] == "0")
