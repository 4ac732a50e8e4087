import os
import subprocess
import sys

import pytest

from ssed.cli import main
from ssed.labels import read_labels
from ssed.structures.events import Event
from ssed.utils import provenance
from tests.audio.factories import build_guano_chunk, generate_int16_noise, write_wav
from tests.data.factories import write_recording
from tests.labels.factories import write_labels

DETECTIONS_HEADER = "file,channel,onset,offset,class,confidence,clock_time\n"


def convert(source, format_name, *arguments):
    output_directory = source.parent / "converted"
    assert main(["labels", str(source), "--format", format_name, "--out", str(output_directory), *arguments]) == 0
    return {path.name.partition(".")[0]: [e.event for e in read_labels(path)] for path in output_directory.iterdir()}


@pytest.mark.parametrize("format_name", ["csv", "audacity", "raven"])
def test_rejected_rows_are_reported_and_not_converted(tmp_path, capsys, format_name):
    source = tmp_path / "verified.csv"
    source.write_text("file,start,end,class,valid\na.wav,1,2,owl,0\na.wav,3,4,owl,1\nb.wav,1,2,fox,0\n")
    converted = convert(source, format_name)
    assert {name: [event[:3] for event in events] for name, events in converted.items()} == {
        "a": [(3, 4, "owl")],
        "b": [],
    }
    assert "2 rejected rows" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content", "expected_band"),
    [
        ("a.txt", "0\t0.1\towl\n", (0, 4000)),
        ("a.txt", "0\t0.1\towl\n\\\t500\t15000\n", (500, 4000)),
        ("all.csv", "file,start,end,class\nD:\\card\\a.wav,0,0.1,owl\n", (0, 4000)),
    ],
)
def test_raven_frequencies_stay_below_nyquist(tmp_path, name, content, expected_band):
    write_wav(tmp_path / "a.wav", generate_int16_noise(8000), 8000)
    (tmp_path / name).write_text(content)
    (event,) = convert(tmp_path / name, "raven")["a"]
    assert (event.low_hz, event.high_hz) == expected_band


@pytest.mark.parametrize("format_name", ["csv", "audacity", "raven"])
@pytest.mark.parametrize("has_audio_option", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        DETECTIONS_HEADER + "{path},,0.100000,0.200000,bat,0.9000,\n",
        "start,end,class\n2024-05-01 04:00:00.1,2024-05-01 04:00:00.2,bat\n",
        "file,onset,offset,class\n{path},1,2,bat\n",
    ],
)
def test_output_is_in_playback_time(tmp_path, format_name, has_audio_option, content):
    path = write_wav(
        tmp_path / "20240501_040000.wav", generate_int16_noise(115_200), 38_400, after=build_guano_chunk("TE: 10")
    )
    (source := tmp_path / "table.csv").write_text(content.format(path=path))
    (event,) = convert(source, format_name, *["--audio", str(tmp_path)] * has_audio_option)[path.stem]
    assert event[:2] == (1, 2)
    assert event.high_hz == (19_200 if format_name == "raven" else None)


def test_detections_of_a_missing_recording_are_converted_with_a_warning(tmp_path, capsys):
    (source := tmp_path / "detections.csv").write_text(f"{DETECTIONS_HEADER}/card/a.wav,,1,2,bat,0.9,\n")
    assert convert(source, "audacity")["a"][0][:3] == (1, 2, "bat")
    assert "1 recordings were not found" in capsys.readouterr().err


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "all.csv"
    path.write_text("file;start;end;species\nx/a.wav;1;2,5;owl\n../y/a.wav;3;4;wren\nx/b.wav;;;\n")
    return path


def test_the_command_prints_csv_and_imports_nothing_heavy(table):
    script = "import sys; from ssed.cli import main; main(); assert not {'numpy', 'pandas'} & set(sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, "labels", table], capture_output=True, text=True, check=True
    )
    assert (
        process.stdout == "file,onset,offset,class\nx/a.wav,1.000000,2.500000,owl\n../y/a.wav,3.000000,4.000000,wren\n"
    )


def test_conversion_writes_one_file_per_recording_and_never_overwrites(table, tmp_path, capsys):
    command = ["labels", str(table), "--format", "audacity"]
    assert main(command) == 2
    assert "--out" in capsys.readouterr().err
    output_directory = tmp_path / "out"
    assert main([*command, "--out", str(output_directory)]) == 0
    assert {
        path.relative_to(output_directory).as_posix(): path.read_text() for path in output_directory.rglob("*.txt")
    } == {
        "x/a.txt": "1.000000\t2.500000\towl\n",
        "y/a.txt": "3.000000\t4.000000\twren\n",
        "x/b.txt": "",
    }
    (output_directory / "x/b.txt").write_text("5\t6\tmine\n")
    assert main([*command, "--out", str(output_directory)]) == 2
    assert (output_directory / "x/b.txt").read_text() == "5\t6\tmine\n"


def test_a_pipe_gets_utf_8_whatever_the_code_page(tmp_path):
    command = [sys.executable, "-m", "ssed", "labels", write_labels(tmp_path, "audacity", [Event(1, 2, "ウグイス")])]
    process = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert process.stdout.decode().rstrip().endswith(",ウグイス")


def test_converted_detections_keep_their_provenance(tmp_path):
    source = write_labels(tmp_path, "audacity", [Event(1.234, 5.678, "converted")])
    provenance.record_output_digests([provenance.compute_file_digest(source)])
    assert main(["labels", str(source), "--format", "raven", "--out", str(tmp_path)]) == 0
    assert provenance.is_unedited_output(tmp_path / "out.Table.1.selections.txt")


def test_clock_times_become_seconds_if_the_recordings_exist(tmp_path, capsys):
    path = tmp_path / "labels.csv"
    path.write_text("start,end,class\n2024-05-01 04:00:01,2024-05-01 04:00:03,owl\n")
    assert main(["labels", str(path)]) == 0
    assert capsys.readouterr().out.endswith("\n,2024-05-01T04:00:01,2024-05-01T04:00:03,owl\n")
    write_recording(tmp_path / "20240501_040000.wav")
    assert main(["labels", str(path)]) == 0
    assert capsys.readouterr().out.endswith("\n20240501_040000.wav,1.000000,3.000000,owl\n")
