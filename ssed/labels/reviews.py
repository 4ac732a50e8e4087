"""The append-only log of review decisions.

The file is JSON Lines: a header with the version, then decisions, undos and moves, as docs/formats.md specifies.
Every later ssed must open it, so a field may be added but never given another meaning.
"""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ssed.errors import InputError, check_regular_file
from ssed.labels.decisions import Review
from ssed.labels.review_state import ReviewState
from ssed.utils.atomic_write import write_atomically

FORMAT_NAME, FORMAT_VERSION = "ssed-reviews", 2
HEADER = json.dumps({"format": FORMAT_NAME, "version": FORMAT_VERSION}) + "\n"

_EMPTY_STATE = ReviewState()


class ReviewLog:
    """The decisions in a file, which need not exist yet. Every change is on disk before its method returns."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.recordings: dict[str, Path] = {}  # by fingerprint
        self.fingerprints_by_digest: dict[str, str] = {}  # keyed by a hash of the decoded audio
        self.history: list[Review] = []  # chronological, without undone decisions
        self._states: dict[str, ReviewState] = {}  # by fingerprint
        self._version = FORMAT_VERSION
        self._truncated_at: int | None = None
        if path.exists():
            check_regular_file(path)
            self._parse_log(path.read_bytes())

    def __len__(self) -> int:
        return sum(len(state.decisions) for state in self._states.copy().values())

    def get_state(self, fingerprint: str) -> ReviewState:
        return self._states.get(fingerprint, _EMPTY_STATE)

    def add_decision(self, recording: Path, decision: Review, audio_digest: str = "") -> None:
        Review.from_dict(fields := decision.to_dict())  # nothing is written that could not be read
        self._append_line({"do": "decide", "recording": os.fspath(recording), "audio_digest": audio_digest, **fields})

    def undo_decision(self, decision_id: str) -> None:
        """Undo the latest decision with this id."""
        self._find_index(decision_id)
        self._append_line({"do": "undo", "id": decision_id})

    def update_path(self, fingerprint: str, recording: Path, audio_digest: str = "") -> None:
        """Record the current path and digest of a reviewed recording, if either is new."""
        is_new_digest = audio_digest and audio_digest not in self.fingerprints_by_digest
        if fingerprint in self.recordings and (self.recordings[fingerprint] != recording or is_new_digest):
            fields = {"recording": os.fspath(recording), "fingerprint": fingerprint, "audio_digest": audio_digest}
            self._append_line({"do": "move", **fields})

    def transfer_decisions(self, source: str, target: str, recording: Path) -> None:
        """Move the decisions on the fingerprint `source` to `target`, another file with the same audio."""
        if source in self.recordings:
            fields = {"recording": os.fspath(recording), "fingerprint": target, "source": source}
            self._append_line({"do": "transfer", **fields})

    def _find_index(self, decision_id: str | None) -> int:
        for index in reversed(range(len(self.history))):
            if decision_id in (None, self.history[index].id):
                return index
        raise ValueError(f"no decision has the id {decision_id!r}")

    def _parse_log(self, content: bytes) -> None:
        lines = content.split(b"\n")
        for line_number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    (self._apply_line if line_number > 1 else self._check_header)(json.loads(line))
            except ValueError, KeyError, TypeError, RecursionError:
                if line_number == len(lines) and (line_number > 1 or HEADER.encode().startswith(line)):
                    self._truncated_at = len(content) - len(line)  # by a crash, before the write was acknowledged
                elif line_number == 1:
                    raise InputError(self.path, "is not a review log (no ssed-reviews header)") from None
                else:
                    raise InputError(self.path, f"line {line_number} is damaged; remove it") from None

    def _check_header(self, header: dict[str, Any]) -> None:
        if header["format"] != FORMAT_NAME:
            raise ValueError
        if header["version"] > FORMAT_VERSION:
            raise InputError(self.path, "was written by a newer ssed; upgrade to open it")
        self._version = header["version"]

    def _apply_line(self, line: dict[str, Any]) -> None:
        if line["do"] == "undo":
            decision = self.history.pop(self._find_index(line.get("id")))
            self._rebuild_state(decision.fingerprint)
            return
        fingerprint = line["fingerprint"]
        if line["do"] == "decide":
            self.history.append(decision := Review.from_dict(line))
            self._states[fingerprint] = ReviewState((*self.get_state(fingerprint).history, decision))
        elif line["do"] == "transfer":
            self._apply_transfer(line["source"], fingerprint)
        elif line["do"] != "move":
            raise ValueError
        self.recordings[fingerprint] = Path(line["recording"])
        if digest := line.get("audio_digest"):
            self.fingerprints_by_digest[digest] = fingerprint

    def _apply_transfer(self, source: str, target: str) -> None:
        del self.recordings[source]
        self.history = [
            review._replace(fingerprint=target) if review.fingerprint == source else review for review in self.history
        ]
        digests = [digest for digest, fingerprint in self.fingerprints_by_digest.items() if fingerprint == source]
        self.fingerprints_by_digest |= dict.fromkeys(digests, target)
        self._states.pop(source, None)
        self._rebuild_state(target)

    def _rebuild_state(self, fingerprint: str) -> None:
        history = tuple(review for review in self.history if review.fingerprint == fingerprint)
        self._states[fingerprint] = ReviewState(history)

    def _upgrade_header(self) -> None:
        """Lines of format 1 are valid in format 2, but a reader of format 1 would misread the new lines."""
        body = self.path.read_bytes()[: self._truncated_at].partition(b"\n")[2]
        with write_atomically(self.path.resolve()) as temporary_path, temporary_path.open("wb") as file:
            file.write(HEADER.encode() + body)
            file.flush()
            os.fsync(file.fileno())
        self._version, self._truncated_at = FORMAT_VERSION, None

    def _append_line(self, line: dict[str, Any]) -> None:
        if self._version < FORMAT_VERSION and line["do"] != "move":
            self._upgrade_header()
        text = json.dumps(line | {"time": datetime.now(UTC).isoformat(timespec="seconds")}) + "\n"
        with self.path.open("a+b", buffering=0) as file:
            size = self._truncated_at = file.seek(0, os.SEEK_END) if self._truncated_at is None else self._truncated_at
            file.truncate(size)
            file.seek(max(size - 1, 0))
            if not size:
                text = HEADER + text
            elif file.read(1) != b"\n":
                text = "\n" + text
            if file.write(text.encode()) < len(text):
                raise InputError(self.path, "cannot be written; is the disk full?")
            os.fsync(file.fileno())
        self._truncated_at = None
        self._apply_line(line)
