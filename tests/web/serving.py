"""A real `ssed serve` process, and user actions on its page."""

import json
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from typing import NamedTuple

import httpx
from playwright.sync_api import expect


class Server(NamedTuple):
    process: subprocess.Popen
    address: str


@contextmanager
def run_server(input_directory, work_directory, *options):
    command = [
        sys.executable,
        "-m",
        "ssed",
        "serve",
        input_directory,
        "--out",
        work_directory,
        "--no-browser",
        *options,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process, process.stdout.readline().strip())
        finally:
            process.terminate()


def create_client(server):
    return httpx.Client(base_url=server.address, trust_env=False, timeout=60)


def wait_for_job(client, job_type):
    """Return the server's status once the job has ended."""
    while (status := client.post("api/status").json())["jobs"][job_type]["state"] == "running":
        time.sleep(0.1)
    return status


def read_log_lines(work_directory):
    return [json.loads(line) for line in (work_directory / "reviews.jsonl").read_text().splitlines()[1:]]


def open_tab(page, name):
    page.locator("nav").get_by_text(name).click()


def choose_directory(page, button, *names):
    page.locator(button).click()
    for name in names:
        page.locator("#path-entries").get_by_text(name, exact=True).click()
        expect(page.locator("#path-current")).to_contain_text(name)
    page.get_by_text("Use this folder").click()


def run_job(page, job_type, expected_state="done", timeout_seconds=120):
    with page.expect_response(f"**/api/{job_type}"):
        page.locator(f"#{job_type} .start").click()
    expect(page.locator(f"#{job_type}")).to_have_attribute("data-state", expected_state, timeout=1000 * timeout_seconds)


def run_detection(page, server):
    page.goto(server.address)
    choose_directory(page, "#browse-audio", "field", "survey")
    run_job(page, "detection")


def download_labels(page, name):
    with page.expect_download() as download:
        page.get_by_role("link", name=name).click()
    with zipfile.ZipFile(download.value.path()) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def start_review(page, label, order="Least certain first"):
    open_tab(page, "Review")
    for choice in (page.locator("#classes").get_by_text(label), page.get_by_text(order)):
        choice.click()
        expect(page.locator("#event")).not_to_have_attribute("aria-busy", "true")
    expect(page.locator("#event-class")).to_have_text(label)


def press_keys(page, *keys):
    """Wait until the page is idle after every key."""
    for key in keys:
        page.keyboard.press(key)
        expect(page.locator("#event")).not_to_have_attribute("aria-busy", "true")
