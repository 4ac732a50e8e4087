"""Identifying recordings by content: whether a file is unchanged, modified, another recording, or a duplicate."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ssed.audio import compute_fingerprint, probe
from ssed.errors import InputError
from ssed.inference.batch.records import RecordingState

EXCERPT_BYTES = 128
MIN_DISTINCT_BYTES = 8  # an excerpt with fewer is silence or padding, which any file may contain
MAX_EXCERPT_SHIFT = 1 << 17  # bytes by which a metadata edit may move the audio
DIGEST_RATE_HZ = 200  # hashing every sample would slow detection


class AudioDigest:
    """A hash of samples at a fixed interval, which is independent of the container and its metadata."""

    def __init__(self, sample_rate: int) -> None:
        self._stride, self._hash = max(1, sample_rate // DIGEST_RATE_HZ), hashlib.sha256(sample_rate.to_bytes(4))
        self.is_silent = True

    def update_from(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            samples = block[:: self._stride]
            self._hash.update(len(block).to_bytes(4) + samples.tobytes())
            self.is_silent = self.is_silent and bool((samples == samples[0]).all())
            yield block

    def hexdigest(self) -> str:
        return self._hash.hexdigest()[:32]


def get_file_signatures(path: str) -> tuple[list[int], list[int]]:
    """Return a state's `content_signature` and `file_signature`."""
    status = Path(path).stat()
    return [status.st_size, status.st_mtime_ns], [status.st_ino, status.st_ctime_ns]


def read_excerpt(path: str, size: int) -> str:
    """Return the bytes at offset `size // 2` in hexadecimal, or "" if they could not identify the file."""
    data = _read_bytes(path, size // 2, EXCERPT_BYTES)
    return data.hex() if len(set(data)) >= MIN_DISTINCT_BYTES else ""


def is_unchanged(path: str, state: RecordingState) -> bool:
    """Always reads the file: on FAT, the cards of recorders on one schedule have equal names, sizes and signatures."""
    try:
        content_signature, file_signature = get_file_signatures(path)
        if content_signature != state.content_signature:
            return False
        if state.excerpt and read_excerpt(path, content_signature[0]) != state.excerpt:
            return False
        is_same_file = bool(state.excerpt) and file_signature == state.file_signature
        return is_same_file or compute_fingerprint(path) == state.fingerprint
    except InputError, OSError:  # scoring reports the error
        return False


def is_other_recording(path: str, state: RecordingState) -> bool:
    """Whether a changed file contains other audio, as opposed to the same audio extended, retagged or unreadable."""
    try:
        probe(path)
        if not state.duration or compute_fingerprint(path) == state.fingerprint:
            return False
        offset = max(0, state.content_signature[0] // 2 - MAX_EXCERPT_SHIFT)
        window = _read_bytes(path, offset, 2 * MAX_EXCERPT_SHIFT + EXCERPT_BYTES)
        return not (state.excerpt and bytes.fromhex(state.excerpt) in window)
    except InputError, OSError:
        return False


def find_duplicates(
    states: Mapping[int, RecordingState], paths: Mapping[int, str], settings_keys: list[str]
) -> dict[int, int]:
    """Map the id of each duplicate to the id of the primary recording, which is counted instead.

    Duplicates have the same audio and no conflicting start time. `settings_keys` is in order of last use.
    """
    scored = {entry_id: state for entry_id, state in states.items() if state.status == "done"}
    hashed = {state.fingerprint: state for state in scored.values() if state.audio_digest}
    groups = defaultdict(list)
    for entry_id, state in scored.items():
        groups[_get_content_key(state, hashed.get(state.fingerprint, state))].append(entry_id)

    def get_rank(entry_id: int) -> tuple[int, ...]:
        state, path = states[entry_id], Path(paths[entry_id])
        recency = settings_keys.index(state.settings_key)
        # A copy outside the directories of the deployments table has one more warning, and no site.
        is_present = os.path.lexists(path)
        is_link = is_present and path.resolve() != path
        return not state.start, -recency, len(state.header_warnings), not is_present, is_link

    duplicates = {}
    for group in (group for group in groups.values() if len(group) > 1):
        primaries: dict[str, int] = {}
        for entry_id in sorted(group, key=lambda entry_id: (get_rank(entry_id), entry_id)):
            start = states[entry_id].start[:19]  # without the UTC offset, which depends on the run's settings
            primary = primaries.setdefault(start or next(iter(primaries), ""), entry_id)
            if primary != entry_id:
                duplicates[entry_id] = primary
    return duplicates


def _get_content_key(state: RecordingState, reference: RecordingState) -> tuple[object, ...]:
    """`reference` has the same fingerprint, and supplies the digest if `state` has none that is comparable."""
    if state.audio_digest and state.digest_channel == reference.digest_channel:
        reference = state
    if reference.is_silent:  # failed recorders write equal silence, so only a link is a duplicate
        return state.fingerprint, *state.content_signature, *state.file_signature
    return (reference.audio_digest,) if reference.audio_digest else (state.fingerprint, state.event_count)


def _read_bytes(path: str, offset: int, count: int) -> bytes:
    with Path(path).open("rb", buffering=0) as file:
        file.seek(offset)
        return file.read(count)
