import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssed.errors import InputError
from ssed.labels import read_labels


def format_textgrid(tiers, is_short=False):
    """`tiers` maps names to intervals (start, end, text) or points (time, text)."""
    lines = ["xmin = 0", "xmax = 100", "tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for tier_index, (name, items) in enumerate(tiers.items(), 1):
        tier_class, kind, fields = "IntervalTier", "intervals", ("xmin", "xmax")
        if items and len(items[0]) == 2:
            tier_class, kind, fields = "TextTier", "points", ("number",)
        lines += [f"item [{tier_index}]:", f'class = "{tier_class}"', f'name = "{name}"', "xmin = 0", "xmax = 100"]
        lines.append(f"{kind}: size = {len(items)}")
        for index, (*times, text) in enumerate(items, 1):
            lines += [f"{kind} [{index}]:", *(f"{key} = {time}" for key, time in zip(fields, times, strict=True))]
            lines.append('text = "' + text.replace('"', '""') + '"')
    if is_short:
        lines = [re.sub(r"^.*?[=?] ", "", line) for line in lines if not line.endswith(":")]
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + " \n".join(lines) + "\n"


def list_events(entries):
    return [entry.event[:3] for entry in entries]


times = st.floats(0, 100)
texts = st.text('aø鳥"!=[]1 \n', max_size=6)
intervals = st.tuples(times, times, texts).map(lambda item: (*sorted(item[:2]), item[2]))


@given(
    st.lists(intervals, max_size=4),
    st.lists(st.tuples(times, texts), max_size=3),
    st.booleans(),
    st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]),
)
def test_both_formats_round_trip_in_all_encodings(tmp_path_factory, intervals, points, is_short, encoding):
    intervals = [*intervals, (1, 2, "song")]
    path = tmp_path_factory.getbasetemp() / "a.TextGrid"
    text = format_textgrid({"calls": intervals, "clicks": points}, is_short)
    path.write_text("\ufeff" * (encoding != "utf-8") + text, encoding, newline="\r\n")
    expected = [item for item in intervals if item[2].strip()] + [(time, time, text) for time, text in points]
    assert sorted(list_events(read_labels(path))) == sorted((*item[:2], " ".join(item[2].split())) for item in expected)


def test_tiers_can_be_selected_and_comments_are_skipped(read_content):
    content = format_textgrid({"bout": [(1, 4, "song")], "Syllable": [(1, 2, "a")], "notes": [(3, "wind")]})
    assert list_events(read_content(content)) == [(1, 2, "a"), (1, 4, "song")]
    assert list_events(read_content(content, "syllable")) == [(1, 2, "a")]
    with pytest.raises(InputError, match="no tier 'species'; it has 'bout'"):
        read_content(content, "species")


def test_tiers_of_presence_marks_are_classes(read_content):
    content = format_textgrid({"owl": [(1, 2, "x")], "fox": [(3, 4, "x")]})
    assert list_events(read_content(content)) == [(1, 2, "owl"), (3, 4, "fox")]


def test_detected_silences_are_gaps(read_content):
    content = format_textgrid({"silences": [(0, 1, "silent"), (1, 2, "sounding")]})
    assert list_events(read_content(content)) == [(1, 2, "sounding")]


def test_every_truncation_is_rejected(read_content):
    content = format_textgrid({"calls": [(1, 2, "song")], "clicks": [(3, "tick")]}).rstrip()
    for length in range(1, len(content)):
        with pytest.raises(InputError):
            read_content(content[:length], name="a.TextGrid")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ooBinaryFile\x08TextGrid\0\0", "Save as text file"),
        (format_textgrid({"calls": [(1, 2, "rød")]}).encode("latin-1"), "neither UTF-8 nor UTF-16"),
        (format_textgrid({"calls": [(2, 1, "a")]}), "ends before it starts"),
        (format_textgrid({"calls": [(1, 2, "a")]}) + '2\n3\n"b"\n', "more tiers or items"),
    ],
)
def test_unreadable_grids_are_rejected(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content, name="a.TextGrid")
