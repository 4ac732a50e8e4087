"""A work directory that `ssed serve` 0.3.0 wrote, with the responses that it returned in expected.json."""

import io
import json
import os
import shutil
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.web.serving import create_client, run_server, wait_for_job

STORED = Path(__file__).parents[1] / "stored"
ORIGINAL_ROOT = b"/tmp/ssed-stored/web"
RENAMED_API_KEYS = {
    "detections": "detection_count",
    "reviewed": "reviewed_count",
    "accepted": "accepted_count",
    "confirmed": "true_positives",
    "judged": "sample_size",
    "unsure": "unsure_count",
}


@pytest.fixture
def root(tmp_path):
    """The archive's contents, with the paths and modification times that they would have on the user's disk."""
    with tarfile.open(STORED / "web-0.3.0.tar.xz") as archive:
        archive.extractall(tmp_path)
    shutil.copy(STORED / "format-1.ssed", tmp_path / "work/runs/my-detector/detector.ssed")
    shutil.copy(STORED / "synthetic.flac", tmp_path / "field/marsh/20260512_050000.flac")
    for path in (tmp_path / "work/reviews.jsonl", tmp_path / "work/.survey.json"):
        path.write_bytes(path.read_bytes().replace(ORIGINAL_ROOT, bytes(tmp_path)))
    [database_path] = tmp_path.rglob("ledger.sqlite")
    with closing(sqlite3.connect(database_path)) as database, database:
        for row_id, path, record in database.execute("SELECT id, path, record FROM recordings").fetchall():
            path = path.replace(ORIGINAL_ROOT, bytes(tmp_path))
            os.utime(path, ns=(json.loads(record)["content_stamp"][1],) * 2)
            database.execute("UPDATE recordings SET path = ? WHERE id = ?", (path, row_id))
    return tmp_path


def get_results(client):
    status = wait_for_job(client, "detection")
    job = status["jobs"]["detection"]
    assert (job["state"], job["error"], job["failures"]) == ("done", "", [])
    url = f"api/sessions/{status['session_key']}"
    with zipfile.ZipFile(io.BytesIO(client.get(f"{url}/download/audacity?reviewed=true").content)) as archive:
        download = {name: archive.read(name).decode() for name in archive.namelist()}
    return {
        "classes": client.post(f"{url}/classes").json(),
        "review_count": status["review_count"],
        "download": download,
    }


def test_a_work_directory_of_0_3_0_opens_with_its_results_thresholds_and_reviews(root):
    expected = json.loads(
        (root / "expected.json").read_text(),
        object_hook=lambda fields: {RENAMED_API_KEYS.get(key, key): value for key, value in fields.items()},
    )
    with run_server(root / "field", root / "work") as server, create_client(server) as client:
        assert get_results(client) == expected
        [detector] = client.post("api/setup").json()["detectors"]
        assert detector["name"] == "work/runs/my-detector/detector.ssed"
        client.post("api/detection", json=json.loads((root / "work/.survey.json").read_text())).raise_for_status()
        assert get_results(client) == expected
