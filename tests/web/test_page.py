"""The page in Chromium, through the mouse and the keyboard."""

import csv
import io
import json
import re
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

import ssed
from ssed.utils.provenance import is_unedited_output
from tests.web.serving import (
    choose_directory,
    create_client,
    download_labels,
    open_tab,
    press_keys,
    read_log_lines,
    run_detection,
    run_job,
    run_server,
    start_review,
)

MARKUP = "<img src=x onerror=alert(1)>"
COUNT_DARK_PIXELS = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
    .filter((value, index) => index % 4 === 3 && value > 200).length"""


def test_downloads_equal_the_output_of_infer_and_uploads_are_scored(
    page, server, input_directory, work_directory, tmp_path
):
    run_detection(page, server)
    ssed.infer(input_directory / "birds.ssed", input_directory / "survey", tmp_path / "out", "audacity,raven,csv")
    for name in ("Audacity", "Raven", "CSV"):
        files = download_labels(page, name)
        assert len(files) == 2
        assert all(text and text == (tmp_path / "out" / file).read_text() for file, text in files.items())

    (input_directory / "survey" / "broken.wav").write_text("not audio")
    content = list((input_directory / "survey/marsh/20260512_050000.wav").read_bytes()[:200_000])
    transfer = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        ["a&amp;b.wav", content],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": transfer})
    expect(page.locator("#audio-list")).to_contain_text("uploads/a&amp;b.wav")
    run_job(page, "detection")
    expect(page.locator("#summary")).to_contain_text("in 3 recordings")
    expect(page.locator("#failures")).to_contain_text("survey/broken.wav: ")
    assert (work_directory / "uploads/a&amp;b.wav").read_bytes() == bytes(content)


def test_a_run_shows_its_progress_and_can_be_cancelled(page, server, input_directory):
    for index in range(30):
        soundfile.write(input_directory / "survey" / f"quiet-{index}.flac", np.zeros(500 * 1800, np.int16), 500)
    page.goto(server.address)
    choose_directory(page, "#browse-audio", "field", "survey")
    run_job(page, "detection", "running")
    expect(page.locator("#detection p")).to_have_text(re.compile(r"\d+ of 32 recordings · \d+%"))
    page.locator("#detection .cancel").click()
    expect(page.locator("#detection p")).to_contain_text("Cancelled")
    expect(page.locator("nav").get_by_text("Explore")).to_be_disabled()


def test_exploring_zooms_plays_and_follows_a_threshold(page, server, input_directory):
    run_detection(page, server)
    open_tab(page, "Explore")
    canvas = page.locator("#spectrogram")
    expect(canvas).to_have_attribute("aria-busy", "false")
    assert canvas.evaluate(COUNT_DARK_PIXELS) > 1000
    press_keys(page, "0")
    expect(page.locator("#clock")).to_have_text("2026-05-12 05:00:00 · 40 s")
    press_keys(page, "+")
    expect(page.locator("#clock")).to_have_text("2026-05-12 05:00:10 · 20 s")
    canvas.hover()
    page.mouse.wheel(0, -300)
    expect(page.locator("#clock")).to_contain_text("8.13 s")

    with page.expect_response("**/audio?*") as response:
        press_keys(page, "Space")
    assert response.value.ok
    expect(page.locator("#play")).to_contain_text("Stop")

    detector = ssed.Detector.load(input_directory / "birds.ssed")
    counts = []
    for threshold in (0.03, 1):
        detector.decoder_config = detector.decoder_config.with_threshold({"whistle": threshold})
        events = detector.detect(input_directory / "survey/marsh/20260512_050000.wav")
        counts.append(sum(event.label == "whistle" for event in events))
        page.get_by_label("Threshold of whistle").fill(str(threshold))
        lane = page.locator(".lane", has_text="whistle")
        expect(lane.locator(".count")).to_have_text(re.compile(f"^{counts[-1]} event"))
    assert counts[0] > counts[1]


def test_keyboard_reviews_survive_a_crash_and_reach_the_downloads(
    page, server, input_directory, work_directory, tmp_path
):
    run_detection(page, server)
    before = download_labels(page, "CSV")
    start_review(page, "whistle")
    press_keys(page, "a", "r", "s", "z", "q", "q", "p", "a", "c")
    page.keyboard.type(MARKUP)
    press_keys(page, "Enter", "n", "ArrowRight", "a")
    expect(page.locator("#saved")).to_have_text("5 reviews saved")
    server.process.kill()
    server.process.wait()

    accepted, rejected, unsure, undo, widened, renamed, added = read_log_lines(work_directory)
    assert [line["verdict"] for line in (accepted, rejected, unsure)] == ["accepted", "rejected", "unsure"]
    assert undo["do"] == "undo"
    assert widened["detected"] == unsure["detected"]
    assert widened["judged"]["onset"] < widened["detected"]["onset"] < widened["detected"]["offset"]
    assert widened["judged"]["offset"] > widened["detected"]["offset"]
    assert (renamed["detected"]["class"], renamed["judged"]["class"]) == ("whistle", MARKUP)
    assert (added["detected"], added["judged"]["class"]) == (None, "whistle")
    rows = [row for text in before.values() for row in csv.DictReader(io.StringIO(text))]
    lowest = sorted(float(row["confidence"]) for row in rows if row["class"] == "whistle")[:4]
    confidences = [line["detected"]["confidence"] for line in (accepted, rejected, widened, renamed)]
    assert confidences == pytest.approx(lowest, abs=1e-4)

    with run_server(input_directory, work_directory) as restarted:
        page.goto(restarted.address)
        expect(page.locator("#saved")).to_have_text("5 reviews saved")
        after = download_labels(page, "CSV")
        text = "".join(after.values())
        assert MARKUP in text
        assert f"{added['judged']['onset']:.6f}" in text
        assert "{onset:.6f},{offset:.6f},whistle".format(**rejected["judged"]) not in text
        (tmp_path / "labels.csv").write_text(next(iter(after.values())))
        assert is_unedited_output(tmp_path / "labels.csv")

        start_review(page, "whistle")
        expect(page.locator("#classes tr[aria-current=true]")).not_to_contain_text("%")
        press_keys(page, "z", "z")
        expect(page.locator("#saved")).to_have_text("3 reviews saved")
        press_keys(page, "c")
        page.keyboard.type(MARKUP)
        expect(page.locator("#class-choices")).to_contain_text(MARKUP)
        assert page.locator("main img, dialog img").count() == 0


def test_only_the_random_sample_gives_a_precision(page, server):
    run_detection(page, server)
    start_review(page, "whistle")
    press_keys(page, "r", "r")
    cells = page.locator("#classes tr[aria-current=true] td")
    expect(cells.nth(2)).to_have_text("2")
    expect(cells.nth(5)).to_have_text("–")  # noqa: RUF001
    start_review(page, "whistle", "Random sample")
    press_keys(page, "a", "a", "s", "r", "a")
    expect(cells.nth(4)).to_have_text("3 of 4, 1 not sure")
    expect(cells.nth(5)).to_have_text("75%")
    expect(cells.nth(6)).to_have_text("30% to 95%")


def test_retraining_uses_the_reviews_and_produces_a_usable_detector(
    page, server, input_directory, work_directory, soundscapes
):
    shutil.copytree(soundscapes, input_directory / "annotated")
    run_detection(page, server)
    start_review(page, "whistle")
    press_keys(page, "a", "r", "a")
    open_tab(page, "Train")
    choose_directory(page, "#browse-data", "field", "annotated")
    page.get_by_text("Other settings").click()
    page.fill("#settings", "TRAINER.EPOCH 1")
    page.locator("#training .start").click()
    expect(page.locator("#alert")).to_contain_text("the nearest is TRAINER.EPOCHS")

    page.fill("#settings", "MODEL.WIDTH 0.25\nTRAINER.EPOCHS 2\nTRAINER.STEPS_PER_EPOCH 3\nINFERENCE.INT8 false")
    run_job(page, "training", "running")
    page.locator("#training .cancel").click()
    expect(page.locator("#training [role=status]")).to_contain_text("Cancelled")
    run_job(page, "training", timeout_seconds=600)
    expect(page.locator("#log")).to_contain_text("Reviews in training: 2 positive and 1 negative.")
    with create_client(server) as client:
        job = client.post("api/status").json()["jobs"]["training"]
    assert (job["progress"], job["message"]) == (1, "Choosing thresholds")
    split = json.loads((work_directory / "runs/my-detector/split.json").read_text())
    assert any("survey" in entry["file"] for entry in split["train"])
    assert not any("survey" in entry["file"] for entry in split["val"])

    page.get_by_text("Use this detector").click()
    run_job(page, "detection")
    expect(page.locator("#summary")).to_contain_text("my-detector/detector.ssed")


def test_the_mouse_adds_an_event_and_moves_its_edge(page, server, work_directory):
    run_detection(page, server)
    open_tab(page, "Explore")
    press_keys(page, "0")
    box = page.locator("#spectrogram").bounding_box()

    def drag_mouse(*seconds):
        for time, button in zip(seconds, (page.mouse.down, page.mouse.up), strict=True):
            page.mouse.move(box["x"] + box["width"] * time / 40, box["y"] + 150, steps=2)
            button()

    page.keyboard.down("Shift")
    drag_mouse(14, 10)
    page.keyboard.up("Shift")
    drag_mouse(14, 12)
    press_keys(page, "c", "t", "r", "Enter")
    expect(page.locator("#event-status")).to_have_text("Accepted")
    [line] = read_log_lines(work_directory)
    assert list(line["judged"].values()) == pytest.approx([10, 12, "trill", None], abs=0.05)
