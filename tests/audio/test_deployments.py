import pytest

from ssed.audio import Clock, probe
from ssed.errors import InputError
from tests.audio.factories import write_wav


@pytest.mark.parametrize("missing", ["NA", '"NA"', "NaN", "nan", "#N/A", "n/a", "NULL"])
def test_missing_value_markers_are_empty_cells(tmp_path, missing):
    table = tmp_path / "sites.csv"
    table.write_text("folder,site,latitude,longitude,utc_offset\na,Nan,?,?,+02:00\nb,?,1,2,?\n".replace("?", missing))
    infos = [probe(write_wav(tmp_path / name / "20240501_040000.WAV"), Clock("UTC", table)) for name in "ab"]
    assert [(info.site, info.latitude, info.start.strftime("%z")) for info in infos] == [
        ("Nan", None, "+0200"),
        (None, 1, "+0000"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "folder,site,latitude,longitude,utc_offset\nmoths,Marsh,63.5,10.25,UTC\n2019/meter,Wood,-3.5,-60,-4\nmeter,Other,,,\n",
        "\ufeffSpring survey\r\n\r\nFolder;Site;Lat;Long;UTC offset\r\nMoths/;Marsh;63,5;10,25;0\r\n"
        "2019\\meter;Wood;-3,5;-60;-04:00\r\n./meter;Other;;;\r\n",
    ],
    ids=["clean", "spreadsheet"],
)
def test_deployments_set_site_and_offset_per_directory(tmp_path, text):
    table = tmp_path / "deployments.csv"
    table.write_bytes(text.encode())
    clock = Clock("+09:00", table)

    def probe_deployment(directory):
        info = probe(write_wav(tmp_path / directory / "20190522_060000.wav"), clock)
        return info.site, info.latitude, info.longitude, info.start.strftime("%z"), len(info.warnings)

    assert probe_deployment("moths/card1") == ("Marsh", 63.5, 10.25, "+0000", 0)
    assert probe_deployment("2019/meter") == ("Wood", -3.5, -60, "-0400", 0)
    assert probe_deployment("meter") == ("Other", None, None, "+0900", 0)
    assert probe_deployment("mammoths") == (None, None, None, "+0900", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,lat\nA,1\n", "no header with a column named 'folder'"),
        ("folder,notes\na,b\n", "has none of the columns"),
        ("folder,latitude\na,1\n", "needs both"),
        ("folder,latitude,longitude\na,1,\n", "line 2: a number is missing"),
        ("folder,latitude,longitude\na,153,-27\n", "line 2: 153, -27 is not a latitude"),
        ("folder,utc_offset\na,summer\n", "line 2: 'summer' is not an offset"),
        ("folder,site\na,A\nA/,B\n", "line 3: .* listed twice"),
        ("folder,site\n,A\n", "line 2: the directory is missing"),
    ],
)
def test_invalid_deployments_table_is_rejected(tmp_path, text, message):
    table = tmp_path / "deployments.csv"
    table.write_text(text)
    with pytest.raises(InputError, match=message):
        Clock(deployments=table)
