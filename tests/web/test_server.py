"""The server's authentication, path checks, uploads and startup errors."""

import socket
from urllib.parse import urlsplit

import pytest

from ssed.errors import InputError
from ssed.review import open_work_directory
from tests.web.serving import create_client, run_server, wait_for_job


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    for name in ("served/linked", "served/plain", "private"):
        (root / name).mkdir(parents=True)
    (root / "private/secret.wav").touch()
    (root / "served/linked/away").symlink_to(root / "private")
    return root


@pytest.fixture(scope="module")
def client(root):
    with (
        run_server(root / "served", root / "work", "--upload-limit", "0.000001") as server,
        create_client(server) as client,
    ):
        yield client


def test_it_listens_on_the_loopback_address_and_needs_the_token(client):
    address = urlsplit(str(client.base_url))
    assert address.hostname == "127.0.0.1"
    assert "<title>ssed</title>" in client.get("").text
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]
    for path in ("/", "/main.js", "/api/status", address.path[:-2] + "/", "/é/"):
        assert client.get(f"http://{address.netloc}{path}").status_code == 403


@pytest.mark.parametrize("header", [{"Host": "birds.example"}, {"Origin": "http://birds.example"}, {"Origin": "null"}])
def test_other_hosts_and_origins_are_refused(client, header):
    assert client.post("api/status").status_code == 200
    assert client.post("api/status", headers=header).status_code == 403


@pytest.mark.parametrize("directory", ["private", "served/../private", "served/linked/away", "."])
def test_nothing_outside_the_served_directories_is_listed(client, root, directory):
    assert (
        "is outside the folders" in client.post("api/browse", json={"directory": str(root / directory)}).json()["error"]
    )


@pytest.mark.parametrize(
    ("data", "name", "settings", "message"),
    [
        ("private", "new", "", "is outside the folders"),
        ("served/linked", "new", "", "is a link to something that is outside"),
        ("served/plain", "../new", "", "give the detector a name"),
        ("served/plain", "new", "OUTPUT_DIR elsewhere", "is set by the page"),
        ("served/plain", "new", "PLUGINS [mine]", "use ssed train"),
        ("served/plain", "new", "MODEL.INIT {root}/private", "is outside the folders"),
        ("served/plain", "new", "LABELS.DEPLOYMENTS {root}/private/sites.csv", "is outside the folders"),
        ("served/plain", "new", "INPUT.BACKGROUND [{root}/private]", "is outside the folders"),
    ],
)
def test_training_stays_within_the_served_directories(client, root, data, name, settings, message):
    body = {"data_directory": str(root / data), "name": name, "settings": settings.format(root=root)}
    assert message in client.post("api/training", json=body).json()["error"]


def test_an_unfinished_run_with_other_data_asks_for_another_name(soundscapes, tmp_path):
    (run_directory := tmp_path / "runs/old").mkdir(parents=True)
    (run_directory / "ssed-run.json").write_text('{"data_fingerprint": "other", "versions": {}, "derived": []}')
    (run_directory / "config.yaml").write_text("TRAINER: {EPOCHS: 1}")
    (run_directory / "last.ckpt").touch()
    with run_server(soundscapes, tmp_path) as server, create_client(server) as client:
        client.post("api/training", json={"data_directory": str(soundscapes), "name": "old"}).raise_for_status()
        job = wait_for_job(client, "training")["jobs"]["training"]
    assert job["error"] == "an unfinished run has this name and differs in the data; choose another name"


def test_uploads_keep_their_names_and_replace_nothing(client, root):
    def upload_file(name, content):
        return client.put("api/uploads", params={"name": name}, content=content).json()

    names = [upload_file("../../a.wav", content)["name"] for content in (b"one", b"two", b"one")]
    assert names == ["work/uploads/a.wav", "work/uploads/2/a.wav", "work/uploads/a.wav"]
    assert "neither a recording nor a detector" in upload_file("notes.html", b"x")["error"]
    assert "past the limit" in upload_file("stated.wav", bytes(1001))["error"]
    assert "past the limit" in upload_file("streamed.wav", iter([bytes(600), bytes(600)]))["error"]
    assert sorted(file.read_bytes() for file in (root / "work/uploads").rglob("*") if file.is_file()) == [
        b"one",
        b"two",
    ]


def test_one_work_directory_has_one_server(client, root):
    with pytest.raises(InputError, match="locked by another `ssed serve`"), open_work_directory(root / "work"):
        pass


def test_a_port_in_use_is_one_line_of_error(root, capfd):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with run_server(root, root / "other", "--port", str(listener.getsockname()[1])) as server:
            assert server.process.wait() == 2
        assert "choose another with --port" in capfd.readouterr().err
