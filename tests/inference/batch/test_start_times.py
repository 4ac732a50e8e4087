"""A rerun gives the start times of a fresh run, also where they depend on files that were added later."""

import shutil
import subprocess

import pytest

from tests.inference.batch.fake_detector import read_files, read_rows, write_recording


def get_starts(output_directory):
    return [row["start"] for row in read_rows(output_directory / "manifest.csv")]


@pytest.mark.parametrize("has_deployments", [False, True])
def test_an_earlier_daily_directory_changes_the_utc_offset(
    run_infer, audio_directory, output_directory, tmp_path, has_deployments
):
    (deployments := tmp_path / "sites.csv").write_text("folder,site,utc_offset\naudio,Fen,Europe/Oslo\n")
    options = {"deployments": deployments} if has_deployments else {"timezone": "Europe/Oslo"}
    write_recording(audio_directory / "20240401/20240401_050000.wav")
    run_infer(**options)
    assert get_starts(output_directory) == ["2024-04-01 05:00:00.000+02:00"]
    write_recording(audio_directory / "20240330/20240330_050000.wav")

    summary = run_infer(**options)

    assert (summary.scored, summary.decoded) == (1, 1)
    assert get_starts(output_directory)[1] == "2024-04-01 05:00:00.000+01:00"
    run_infer(out=tmp_path / "fresh", **options)
    assert read_files(output_directory) == read_files(tmp_path / "fresh")


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_segments_that_arrive_later_change_the_offsets(run_infer, audio_directory, output_directory, tmp_path):
    source = write_recording(tmp_path / "source.wav", *((n, n + 0.5, 0.75) for n in range(1, 100, 7)), seconds=100)
    pattern = audio_directory / "20240501_050000_part%d.wav"
    options = ["-nostdin", "-v", "error", "-i", source, "-f", "segment", "-segment_time", "30"]
    subprocess.run(["ffmpeg", *options, pattern], check=True)
    first_segment = min(audio_directory.iterdir()).rename(tmp_path / "20240501_050000_part0.wav")
    run_infer()
    assert get_starts(output_directory) == [""] * 3
    first_segment.rename(audio_directory / first_segment.name)

    summary = run_infer()

    assert (summary.scored, summary.decoded) == (1, 3)
    assert len(set(filter(None, get_starts(output_directory)))) == 4
    run_infer(out=tmp_path / "fresh")
    assert read_files(output_directory) == read_files(tmp_path / "fresh")


def test_an_unrelated_file_causes_one_header_read_and_no_decoding(run_infer, audio_directory, monkeypatch):
    write_recording(audio_directory / "20240501_050000.wav")
    run_infer(timezone="Europe/Oslo")
    write_recording(audio_directory / "20240502_050000.wav")

    summary = run_infer(timezone="Europe/Oslo")

    assert (summary.scored, summary.decoded, summary.unchanged) == (1, 0, 1)
    monkeypatch.setattr("ssed.inference.batch.planning.probe", None)
    assert run_infer(timezone="Europe/Oslo").unchanged == 2
