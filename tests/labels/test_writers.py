import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from ssed.labels import read_labels
from ssed.labels.writers import FORMATS
from ssed.structures.events import Event
from tests.labels.factories import write_labels

microseconds = st.integers(0, 10**11).map(lambda count: count / 10**6)
names = st.one_of(
    st.text(st.characters(categories=["L", "N", "P", "S"], exclude_characters="\ufffd"), max_size=8),
    st.text("=+-@'\",;\\# a1.", max_size=6),
    st.sampled_from(["NA", "class", "Total", "nocall", "POS", "1.5", "great tit"]),
).map(lambda name: unicodedata.normalize("NFC", name).strip())
events = st.builds(
    lambda times, name, confidence, band: Event(*sorted(times), name, confidence, *band),
    st.tuples(microseconds, microseconds),
    names,
    st.none() | st.integers(0, 10**4).map(lambda count: count / 10**4),
    st.sampled_from([(None, None), (0.0, 8000.5), (250.5, 250.5)]),
)


@pytest.mark.parametrize("format_name", FORMATS)
@given(st.lists(events, max_size=5), st.sampled_from([None, Path("site 1", "a [2].wav"), Path("=b.wav")]))
@example([Event(1, 2, "POS")], None)
def test_events_round_trip(tmp_path_factory, format_name, events, recording):
    entries = read_labels(write_labels(tmp_path_factory.getbasetemp(), format_name, events, recording))
    assert [entry.event[:3] for entry in entries] == [event[:3] for event in events]
    for entry, event in zip(entries, events, strict=True):
        if format_name != "audacity":
            assert entry.event.confidence == event.confidence
            assert Path(entry.path or entry.file) == (recording or Path())
        if format_name != "csv" and event.low_hz is not None:
            assert entry.event[4:6] == event[4:6]


@pytest.mark.parametrize("format_name", FORMATS)
def test_control_characters_in_a_class_are_replaced(tmp_path, format_name):
    (entry,) = read_labels(write_labels(tmp_path, format_name, [Event(1, 2, "a\tb\n3\t4\tc")]))
    assert entry.event.label == "a b 3 4 c"


@pytest.mark.parametrize("format_name", ["csv", "raven"])
def test_formulas_are_escaped(tmp_path, format_name):
    assert "'=1+1" in write_labels(tmp_path, format_name, [Event(1, 2, "=1+1")]).read_text()
