"""Reviews in Chromium: across detectors, tabs and file moves, and with unsaved edits."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from ssed.audio import compute_fingerprint
from ssed.demo.soundscape import CALLS, SAMPLE_RATE, make_soundscape
from ssed.inference.detector_file import DetectorFile, write_detector
from ssed.labels.decisions import Review
from ssed.labels.reviews import ReviewLog
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import Event
from tests.audio.factories import build_guano_chunk, build_triggered_samples, write_wav
from tests.web.serving import (
    choose_directory,
    download_labels,
    open_tab,
    press_keys,
    read_log_lines,
    run_detection,
    run_job,
    run_server,
    start_review,
)

DURATION, ONSETS = 8, (1, 2.2, 6)


def make_whistles(onsets=ONSETS, seed=0):
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 0.003, DURATION * SAMPLE_RATE)
    for onset in onsets:
        call, start = CALLS["whistle"](rng), int(onset * SAMPLE_RATE)
        samples[start : start + len(call)] += 0.06 * call
    return (samples * 2**15).astype(np.int16)


@pytest.fixture
def input_directory(tmp_path):
    """One recording with three whistles. The second detector joins the first two."""
    directory = tmp_path / "field"
    write_wav(directory / "survey/a.wav", make_whistles(), SAMPLE_RATE)
    stored = DetectorFile(shutil.copy(Path(__file__).parents[1] / "stored/format-1.ssed", directory / "birds.ssed"))
    decoding = stored.decoder_config.to_dict() | {"method": "hysteresis"}
    for entry in decoding["classes"]:
        entry["rule"]["min_gap"] = 1.5
    parts, decoder_config = {name: stored[name] for name in stored.digests}, DecoderConfig.from_dict(decoding)
    write_detector(directory / "joining.ssed", parts, stored.training, stored.description, decoder_config)
    return directory


def download_whistles(page):
    """Return (onset, offset) of the whistles in each file of the reviewed download."""
    open_tab(page, "Detect")
    tables = {name: csv.DictReader(io.StringIO(text)) for name, text in download_labels(page, "CSV").items()}
    return {
        name: [(float(row["onset"]), float(row["offset"])) for row in rows if row["class"] == "whistle"]
        for name, rows in tables.items()
    }


def explore_whistles(page):
    open_tab(page, "Explore")
    with page.expect_response("**/view"):
        page.locator(".lane .title", has_text="whistle").click()
    expect(page.locator(".lane", has_text="caw").locator(".count")).to_be_empty()


def open_second_tab(page, server):
    second = page.context.new_page()
    second.goto(server.address)
    return second


def get_class_cells(page):
    return page.locator("#classes tr[aria-current=true] td")


@pytest.mark.parametrize("key", ["a", "r"])
def test_reviews_of_two_calls_apply_to_the_detection_that_joins_them(page, server, key):
    run_detection(page, server)
    calls = download_whistles(page)["a.csv"]
    explore_whistles(page)
    press_keys(page, "ArrowRight", key, "ArrowRight", key)
    open_tab(page, "Detect")
    page.select_option("#detector", label="field/joining.ssed")
    run_job(page, "detection")
    expect(page.locator("#summary")).to_contain_text("joining.ssed")
    *reviewed, unreviewed = download_whistles(page)["a.csv"]
    assert reviewed == (calls[:2] if key == "a" else [])
    assert unreviewed == pytest.approx(calls[2], abs=0.15)
    start_review(page, "whistle")
    expect(get_class_cells(page).nth(1)).to_have_text("2")
    expect(get_class_cells(page).nth(2)).to_have_text("1")
    press_keys(page, "r")
    expect(page.locator("#event-class")).to_have_text("None left")

    page.get_by_text("Random sample").click()
    expect(page.locator("#event-class")).to_have_text("whistle")
    expect(page.locator("#event")).to_have_attribute("aria-busy", "false")
    press_keys(page, "r", "r")
    assert download_whistles(page) == {"a.csv": []}


def test_two_tabs_leave_one_decision_on_a_detection_and_undo_independently(page, server):
    run_detection(page, server)
    second = open_second_tab(page, server)
    for tab in (page, second):
        start_review(tab, "whistle", "Random sample")
    press_keys(page, "a", "a", "a")
    press_keys(second, "r")
    expect(get_class_cells(second).nth(4)).to_have_text("2 of 3")
    expect(second.locator("#saved")).to_have_text("3 reviews saved")

    page.reload()
    open_tab(page, "Review")
    expect(page.locator("#event-class")).to_have_text("None left")
    press_keys(page, "z", "z")
    expect(get_class_cells(page).nth(4)).to_have_text("0 of 1")
    press_keys(second, "z")
    expect(second.locator("#event-status")).to_have_text("Accepted")
    press_keys(second, "z")
    expect(second.locator("#alert")).to_contain_text("nothing to undo")
    expect(get_class_cells(second).nth(4)).to_have_text("1 of 1")


def test_undo_shows_the_added_event_that_it_removes_and_can_restore_it(page, server, input_directory):
    write_wav(input_directory / "survey/b.wav", make_whistles(seed=1), SAMPLE_RATE)
    run_detection(page, server)
    explore_whistles(page)
    press_keys(page, "n", "s")
    expect(page.locator("#event-status")).to_have_text("Not sure")
    page.select_option("#recording", "b")
    press_keys(page, "z")
    expect(page.locator("#recording")).to_have_value("a")
    expect(page.locator("#event-status")).to_contain_text("Removed")
    press_keys(page, "a", "s")
    expect(page.locator("#event-status")).to_have_text("Not sure")
    assert len(download_whistles(page)["a.csv"]) == 4


def test_an_event_added_over_a_detection_leaves_it(page, server):
    run_detection(page, server)
    calls = download_whistles(page)["a.csv"]
    explore_whistles(page)
    box = page.locator("#spectrogram").bounding_box()
    page.keyboard.down("Shift")
    for seconds, button in zip(calls[0], (page.mouse.down, page.mouse.up), strict=True):
        page.mouse.move(box["x"] + box["width"] * (seconds + 0.05) / DURATION, box["y"] + 150, steps=2)
        button()
    page.keyboard.up("Shift")
    press_keys(page, "a")
    events = download_whistles(page)["a.csv"]
    assert (len(events), set(calls) <= set(events)) == (4, True)
    start_review(page, "whistle")
    press_keys(page, "a", "a", "a")
    expect(get_class_cells(page).nth(3)).to_have_text("4")
    assert download_whistles(page)["a.csv"] == events


def test_accidental_clicks_and_keys_neither_decide_nor_discard(page, server, work_directory):
    run_detection(page, server)
    start_review(page, "whistle")
    page.locator(".accept").hover()
    for click_count in (1, 2):  # a double click that is slower than the server
        page.mouse.down(click_count=click_count)
        page.mouse.up(click_count=click_count)
        expect(page.locator("#event")).to_have_attribute("aria-busy", "false")
    assert len(read_log_lines(work_directory)) == 1
    page.locator(".lane:visible canvas").click(position={"x": 3, "y": 10})
    expect(page.locator("#event-class")).to_have_text("whistle")

    press_keys(page, "p")
    edited = page.locator("#event-details").inner_text()
    for navigate in (
        lambda: press_keys(page, "ArrowRight"),
        lambda: press_keys(page, "n"),
        lambda: open_tab(page, "Explore"),
        page.get_by_text("Random sample").click,
        page.locator("#classes").get_by_text("caw").click,
    ):
        navigate()
        expect(page.locator("#alert")).to_be_visible()
        expect(page.locator("#alert")).to_contain_text("unsaved changes")
        assert page.locator("#event-details").inner_text() == edited
    expect(page.locator("[value=uncertain]")).to_be_checked()
    with page.expect_event("dialog") as dialog:
        page.close(run_before_unload=True)
    dialog.value.dismiss()
    press_keys(page, "a")
    assert (
        read_log_lines(work_directory)[1]["judged"]["offset"] > read_log_lines(work_directory)[1]["detected"]["offset"]
    )


def test_reviews_follow_renamed_audio_and_never_reach_other_audio_at_its_path(
    page, server, input_directory, work_directory
):
    survey = input_directory / "survey"
    write_wav(survey / "b.wav", make_whistles(seed=1), SAMPLE_RATE)
    run_detection(page, server)
    before = download_whistles(page)
    explore_whistles(page)
    press_keys(page, "ArrowRight", "r", "ArrowRight")
    (survey / "a.wav").rename(survey / "c.wav")
    write_wav(survey / "a.wav", make_whistles(seed=2), SAMPLE_RATE)  # a second card, with the same names and sizes
    press_keys(page, "r")
    expect(page.locator("#alert")).to_contain_text("has changed since detection")
    assert len([line for line in read_log_lines(work_directory) if line["do"] == "decide"]) == 1

    open_tab(page, "Detect")
    run_job(page, "detection")
    expect(page.locator("#summary")).to_contain_text("in 3 recordings")
    after = download_whistles(page)
    assert (len(after["a.csv"]), after["b.csv"], after["c.csv"]) == (3, before["b.csv"], before["a.csv"][1:])
    assert read_log_lines(work_directory)[-1]["recording"] == str(survey / "c.wav")


def test_reviews_follow_a_lossless_conversion(page, server, input_directory, work_directory):
    run_detection(page, server)
    explore_whistles(page)
    press_keys(page, "ArrowRight", "r")
    [expected] = download_whistles(page).values()
    converted = input_directory / "survey/a.flac"
    soundfile.write(converted, make_whistles(), SAMPLE_RATE)
    (input_directory / "survey/a.wav").unlink()
    assert list(download_whistles(page).values()) == [expected]
    with page.expect_response("**/info"):
        run_job(page, "detection")
    assert (list(download_whistles(page).values()), len(expected)) == ([expected], 2)
    assert ReviewLog(work_directory / "reviews.jsonl").recordings == {compute_fingerprint(converted): converted}


def test_reviews_of_a_duplicate_apply_to_the_copy_that_is_counted(page, input_directory, work_directory):
    work_directory.mkdir()
    soundfile.write(input_directory / "survey/a.flac", make_whistles(), SAMPLE_RATE)
    for name, event in (("a.wav", Event(0.9, 1.8, "whistle")), ("a.flac", Event(5.9, 6.8, "whistle"))):
        decision = Review(name, compute_fingerprint(input_directory / "survey" / name), "rejected", event, event)
        ReviewLog(work_directory / "reviews.jsonl").add_decision(input_directory / "survey" / name, decision)
    with run_server(input_directory, work_directory) as server:
        run_detection(page, server)
        [[(onset, _)]] = download_whistles(page).values()
    assert onset == pytest.approx(ONSETS[1], abs=0.15)


def test_a_tab_cannot_decide_by_an_index_that_a_rename_has_changed(page, server, input_directory, work_directory):
    write_wav(input_directory / "survey/b.wav", make_whistles(seed=1), SAMPLE_RATE)
    run_detection(page, server)
    start_review(page, "whistle")
    second = open_second_tab(page, server)
    (input_directory / "survey/a.wav").rename(input_directory / "survey/c.wav")
    expect(second.locator("#summary")).to_contain_text("in 2 recordings")
    with second.expect_response("**/info"):
        run_job(second, "detection")
    press_keys(page, "r")
    expect(page.locator("#alert")).to_contain_text("reload the page")
    assert not (work_directory / "reviews.jsonl").exists()


def test_downloads_follow_playback_and_reviews_keep_real_time(page, server, input_directory, work_directory):
    samples = make_whistles()
    triggered_samples = build_triggered_samples(samples[:234], 5000, samples[234:])[0]
    (input_directory / "survey/a.wav").unlink()
    write_wav(input_directory / "survey/20240903_202615T.WAV", triggered_samples, SAMPLE_RATE)
    write_wav(input_directory / "survey/expanded.wav", samples, SAMPLE_RATE // 10, before=build_guano_chunk("TE: 10"))
    write_wav(input_directory / "survey/narrow.wav", samples[::2], SAMPLE_RATE // 2)
    run_detection(page, server)
    explore_whistles(page)
    press_keys(page, "ArrowRight", "ArrowRight", "a")
    assert read_log_lines(work_directory)[0]["judged"]["onset"] > 5000 * 256 / SAMPLE_RATE
    events = download_whistles(page)
    assert [onset for onset, _ in events["20240903_202615T.csv"]][-3:] == pytest.approx(ONSETS, abs=0.15)
    assert [onset / 10 for onset, _ in events["expanded.csv"]] == pytest.approx(ONSETS, abs=0.15)
    tables = download_labels(page, "Raven")
    for name, expected_hz in (("expanded", 930), ("narrow", SAMPLE_RATE / 4)):
        rows = csv.DictReader(io.StringIO(tables[f"{name}.Table.1.selections.txt"]), delimiter="\t")
        assert {float(row["High Freq (Hz)"]) for row in rows} == {expected_hz}


def test_training_asks_before_it_takes_directories_as_classes(page, server, input_directory, work_directory):
    for seed in range(4):
        path = input_directory / "sites" / ("marsh", "wood")[seed % 2] / f"2026051{seed}_050000.wav"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, make_soundscape(4, seed)[0], SAMPLE_RATE)
    page.goto(server.address)
    open_tab(page, "Train")
    choose_directory(page, "#browse-data", "field", "sites")
    run_job(page, "training", "failed")
    expect(page.locator("#training [role=status]")).to_contain_text("marsh, wood")
    expect(page.locator("#directory-classes")).to_be_empty()
    assert not (work_directory / "runs/my-detector/detector.ssed").exists()
    expect(page.locator("#confirm-classes")).to_be_in_viewport()
    page.locator("#confirm-classes").click()
    expect(page.locator("#directory-classes")).to_contain_text("marsh, wood", timeout=120_000)
    expect(page.locator("#class-question")).to_be_hidden()
    expect(page.locator("#training")).to_have_attribute("data-state", "running")
