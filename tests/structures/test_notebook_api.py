import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from ssed.structures.events import Event, EventList
from ssed.structures.scores import FrameGrid, Scores

EVENTS = EventList([Event(0.5, 1, "owl", 0.9), Event(2, 2.25, "$\\wren$"), Event(3, 4, "owl", 0.4, channel=2)])


@pytest.fixture
def axes():
    return Figure().subplots()


def test_events_become_a_dataframe_with_the_same_dtypes_when_empty():
    table = EVENTS.to_dataframe()
    assert table[["onset", "offset", "class"]].to_numpy().tolist() == [list(event[:3]) for event in EVENTS]
    assert table.channel.tolist() == [pd.NA, pd.NA, 2]
    assert EventList().to_dataframe().dtypes.equals(table.dtypes)


def test_reprs_do_not_grow_with_the_data():
    assert repr(EventList(EVENTS[:1] * 5000)) == "<EventList of 5,000 events: owl 5,000>"
    assert len(repr(EventList(Event(0, 1, str(index)) for index in range(500)))) < 80
    scores = Scores(np.zeros((10_000, 2)), FrameGrid(100, 1, 1), 0, 100)
    assert repr(scores) == "<Scores of 2 classes in 10,000 frames, to 100.0 s>"


def test_events_are_plotted_by_class_with_names_as_plain_text(axes):
    EVENTS.plot(axes).figure.draw_without_rendering()
    assert [label.get_text() for label in axes.get_yticklabels()] == ["$\\wren$", "owl"]
    assert [tuple(bar.get_extents().intervalx) for bar in axes.collections[1].get_paths()] == [(0.5, 1), (3, 4)]


def test_scores_become_a_dataframe_indexed_by_time():
    table = Scores(np.eye(2), FrameGrid(10, 5, 5), 2, 1.75, ("onset", "owl")).to_dataframe()
    assert table.index.tolist() == [(1, 1.5), (1.5, 1.75)]
    assert table.to_dict("list") == {"onset": [1, 0], "owl": [0, 1]}


def test_one_frame_stays_visible_in_the_plot_of_a_long_recording(axes):
    values = np.zeros((1_000_003, 2), np.float32)
    values[777_777, 1] = 0.75
    image = Scores(values, FrameGrid(100, 1, 1), 0, 10_000.03).plot(axes).collections[0].get_array()
    assert image.shape[1] <= 800 and image.max(axis=1).tolist() == [0, 0.75]
