import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from ssed.demo.soundscape import write_soundscape
from tests.web.serving import run_server

expect.set_options(timeout=30_000)
LOCAL_URL_PREFIXES = "http://127.0.0.1:", "blob:http://127.0.0.1:"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no `chromium` on PATH to open the page in")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser):
    """Fails the test on an error that is not a message for the user, or on a request to another address."""
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 700}) as context:
        context.on("weberror", lambda event: event.error.name == "Error" or errors.append(event.error.stack))
        context.on("request", lambda request: request.url.startswith(LOCAL_URL_PREFIXES) or errors.append(request.url))
        yield context.new_page()
    assert not errors


@pytest.fixture
def input_directory(tmp_path, detector_file):
    """A detector, and unlabelled recordings from two sites."""
    directory = tmp_path / "field"
    for seed, site in enumerate(("marsh", "ridge"), 100):
        write_soundscape(path := directory / "survey" / site / "20260512_050000.wav", 40, seed)
        path.with_suffix(".txt").unlink()
    shutil.copy(detector_file, directory / "birds.ssed")
    return directory


@pytest.fixture
def work_directory(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def server(input_directory, work_directory):
    with run_server(input_directory, work_directory) as server:
        yield server
