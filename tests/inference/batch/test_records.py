import json
from dataclasses import fields

from ssed.inference.batch.detections import Edits, TableRow
from ssed.inference.batch.records import RecordingState
from ssed.structures.events import Event

FORMAT_2_KEYS = """status error scored_key content_stamp file_stamp fingerprint excerpt audio_digest digest_channel
is_silent floor duration audio_warnings described_key context_key sample_rate channels time_expansion has_gaps start
site latitude longitude header_warnings settings_key events"""


def test_a_recording_state_has_the_keys_of_format_2():
    state = RecordingState(*range(len(fields(RecordingState))))
    stored = {key: index for index, key in enumerate(FORMAT_2_KEYS.split())}
    assert state.to_dict() == stored and RecordingState.from_dict(stored) == state


def test_edits_have_the_keys_of_format_2():
    edits = Edits({}, {7: [TableRow(Event(1, 2, "owl", 0.5, channel=2), (("note", "far"),))]}, ["note"])
    row = {"onset": 1, "offset": 2, "class": "owl", "confidence": 0.5, "channel": 2, "extra_cells": [["note", "far"]]}
    stored = {"deleted": {}, "added": {"7": [row]}, "extra_columns": ["note"]}
    assert json.loads(json.dumps(edits.to_dict())) == stored and Edits.from_dict(stored) == edits
