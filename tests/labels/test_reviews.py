"""The review log: its versions, truncated writes and damaged files."""

import pytest

from ssed.errors import InputError
from ssed.labels.decisions import Review
from ssed.labels.reviews import ReviewLog
from ssed.structures.events import Event

# Written by the first release. Every later release must read this exact text.
VERSION_1 = """\
{"format": "ssed-reviews", "version": 1}
{"do": "decide", "recording": "/a.wav", "id": "1", "fingerprint": "f", "verdict": "accepted", "judged": {"onset": 1.0,\
 "offset": 2.5, "class": "owl", "confidence": null}, "detected": {"onset": 1.0, "offset": 2.0, "class": "dove",\
 "confidence": 0.5}, "detector": "d", "sample": "s@0.3", "time": "2027-01-04T16:00:00+00:00"}
{"do": "decide", "recording": "/a.wav", "id": "1", "fingerprint": "f", "verdict": "unsure", "judged": {"onset": 1.0,\
 "offset": 2.0, "class": "dove", "confidence": 0.5}, "detected": {"onset": 1.0, "offset": 2.0, "class": "dove",\
 "confidence": 0.5}, "detector": "d", "sample": null, "time": "2027-01-04T16:00:01+00:00"}
{"do": "undo", "time": "2027-01-04T16:00:02+00:00"}
{"do": "move", "recording": "/b.wav", "fingerprint": "f", "time": "2027-01-04T16:00:03+00:00"}
"""
EFFECTIVE_REVIEW = Review("1", "f", "accepted", Event(1, 2.5, "owl"), Event(1, 2, "dove", 0.5), "d", "s@0.3")


def test_the_first_version_still_opens(tmp_path):
    (tmp_path / "reviews").write_text(VERSION_1)
    reviews = ReviewLog(tmp_path / "reviews")
    assert reviews.get_state("f").decisions == [EFFECTIVE_REVIEW]
    assert reviews.recordings["f"].name == "b.wav"


def test_a_file_of_format_1_is_upgraded_by_its_first_new_decision(tmp_path):
    path = tmp_path / "reviews"
    path.write_text(VERSION_1 + '{"do": "dec')
    added = Review("2", "f", "accepted", Event(5, 6, "owl"), distinct_from=(Event(5, 7, "owl", 0.5),))
    ReviewLog(path).add_decision(tmp_path / "b.wav", added)
    assert path.read_text().startswith(VERSION_1.replace('"version": 1', '"version": 2'))
    assert ReviewLog(path).history == [EFFECTIVE_REVIEW, added]
    ReviewLog(path).undo_decision("1")
    assert ReviewLog(path).history == [added]


def test_a_crash_at_any_byte_loses_only_the_line_being_written(tmp_path):
    path, audio = tmp_path / "reviews", tmp_path / "a.wav"
    ReviewLog(path).add_decision(audio, EFFECTIVE_REVIEW)
    content = path.read_bytes()
    for size in range(0, len(content) + 1, 7):
        path.write_bytes(content[:size])
        ReviewLog(path).add_decision(audio, EFFECTIVE_REVIEW._replace(id="2"))
        assert [review.id for review in ReviewLog(path).history] == ["1", "2"][size < len(content) - 1 :]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 3', "newer ssed"), ("unsure", "maybe", "line 3 is damaged"), ("ssed-", "", "is not")],
)
def test_a_newer_damaged_or_foreign_file_is_rejected(tmp_path, old, new, message):
    (tmp_path / "reviews").write_text(VERSION_1.replace(old, new))
    with pytest.raises(InputError, match=message):
        ReviewLog(tmp_path / "reviews")
