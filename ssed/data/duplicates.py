"""Grouping recordings that contain the same audio: copies, and overlapping clips cut from one recording."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.fft

from ssed.audio import AudioInfo, compute_fingerprint, open_audio
from ssed.data.annotated import SUBSETS, AnnotatedRecording
from ssed.errors import InputError

PROBE_FRAMES = 256
DIGEST_CHUNK_COUNT = 16  # of one second
MAX_OVERLAP_SECONDS = 30
SAMPLED_PAIR_COUNT = 100  # if none of these pairs overlap, the other pairs are not compared
MIN_OVERLAP_CORRELATION = 0.999
# A signature is the phase of 64 bins, from 32 to 1,040 Hz, in each of three frames. Unrelated audio has a similarity
# of 0 with a standard deviation under 0.09.
SIGNATURE_SECONDS, SIGNATURE_POSITIONS, SIGNATURE_BINS = 0.25, (0.1, 0.5, 0.9), np.arange(8, 264, 4)
MIN_SIGNATURE_SIMILARITY = 0.7
SIGNATURES_PER_BLOCK = 512


class GroupMember(NamedTuple):
    recording: AnnotatedRecording
    start: float  # seconds on the group's timeline


type DuplicateGroup = list[GroupMember]


def group_duplicates(recordings: Sequence[AnnotatedRecording], near_copies: bool = True) -> list[DuplicateGroup]:
    """Partition `recordings`. Without `near_copies`, only identical samples count as the same audio."""
    copies = _group_exact_copies(recordings)
    copies = sorted(
        _merge_near_copies(copies) if near_copies else copies, key=lambda group: _get_sort_key(group[0].info)
    )
    pairs = [(first[0].info, second[0].info) for first, second in pairwise(copies)]
    sampled_pairs = pairs[:: 1 + len(pairs) // SAMPLED_PAIR_COUNT | 1]  # an odd step, in case clips come in pairs
    has_overlaps = any(_find_overlap(*pair, near_copies) for pair in sampled_pairs)
    groups: list[DuplicateGroup] = []
    for index, members in enumerate(copies):
        start = 0.0
        if has_overlaps and index and (overlap := _find_overlap(*pairs[index - 1], near_copies)):
            previous = groups[-1][-1]
            start = previous.start + previous.recording.info.duration - overlap
        else:
            groups.append([])
        groups[-1] += [GroupMember(recording, start) for recording in members]
    return groups


def _group_exact_copies(recordings: Sequence[AnnotatedRecording]) -> list[list[AnnotatedRecording]]:
    """Compare decoded samples, so that tags and lossless conversion have no effect. Cheap comparisons come first."""
    groups = [list(recordings)] if recordings else []
    for key in (lambda info: (info.sample_rate, info.frames), _read_middle):
        groups = [part for group in groups for part in (_group_by(group, key) if len(group) > 1 else [group])]
    return [part for group in groups for part in ([group] if _is_same_file(group) else _group_by(group, _hash_samples))]


def _merge_near_copies(groups: list[list[AnnotatedRecording]]) -> list[list[AnnotatedRecording]]:
    """Merge groups of equal duration that differ only by gain, sample rate or lossy encoding."""
    by_duration = defaultdict(list)
    merged: list[list[AnnotatedRecording]] = []
    for group in groups:
        by_duration[round(group[0].info.duration, 2)].append(group)
    for candidates in by_duration.values():
        if len(candidates) > 1:
            signatures = np.array([_compute_signature(group[0].info) for group in candidates])
            for start in range(0, len(candidates), SIGNATURES_PER_BLOCK):
                stop = start + SIGNATURES_PER_BLOCK
                is_match = np.tril(signatures[start:stop] @ signatures[:stop].T > MIN_SIGNATURE_SIMILARITY, start - 1)
                for row in np.flatnonzero(is_match.any(1)):
                    original = candidates[is_match[row].argmax()]
                    original += candidates[start + row]
                    candidates[start + row] = original
        merged += {id(group): group for group in candidates}.values()
    return merged


def _compute_signature(info: AudioInfo) -> np.ndarray:
    """Return a unit vector, or zeros for silence. Magnitudes are dropped, so a shared hum or tone has little weight."""
    size = round(SIGNATURE_SECONDS * info.sample_rate)
    last_start = round(info.duration, 2) - SIGNATURE_SECONDS - 0.01
    # Multiples of 0.1 s are integer sample counts at every usual rate.
    starts = [round(int(10 * position * last_start) * info.sample_rate / 10) for position in SIGNATURE_POSITIONS]
    samples = _read_samples(info, starts, size) if last_start > 0 else np.zeros(0)
    phases = np.zeros((len(starts), len(SIGNATURE_BINS)), np.complex64)
    if len(samples) == len(starts) * size > 0:
        bins = SIGNATURE_BINS[size // 2 > SIGNATURE_BINS]
        spectra = scipy.fft.rfft(samples.reshape(-1, size) * np.hanning(size))[:, bins]
        phases[:, : len(bins)] = spectra / (abs(spectra) + 1e-12)
    signature = phases.view(np.float32).ravel()
    return np.asarray(signature / max(float(np.linalg.norm(signature)), 1.0), np.float32)


def _is_same_file(group: Sequence[AnnotatedRecording]) -> bool:
    """Byte-identical files need no decoding, unless they may be digital silence."""
    if len(group) == 1:
        return True
    return any(_read_middle(group[0].info)) and len({compute_fingerprint(item.info.path) for item in group}) == 1


def _group_by(
    recordings: Iterable[AnnotatedRecording], key: Callable[[AudioInfo], Hashable]
) -> Iterable[list[AnnotatedRecording]]:
    groups = defaultdict(list)
    for recording in recordings:
        groups[key(recording.info)].append(recording)
    return groups.values()


def _read_middle(info: AudioInfo) -> bytes:
    return _read_samples(info, [info.frames // 2], PROBE_FRAMES).tobytes()


def _hash_samples(info: AudioInfo) -> bytes:
    starts = range(0, info.frames, max(info.sample_rate, info.frames // DIGEST_CHUNK_COUNT))
    samples = _read_samples(info, starts, info.sample_rate)
    # Digital silence cannot leak information between subsets, so silent files are not duplicates.
    return hashlib.sha256(samples.tobytes()).digest() if samples.any() else bytes(info.path)


def _find_overlap(first: AudioInfo, second: AudioInfo, ignore_gain: bool) -> float:
    """Return the duration of the suffix of `first` that is a prefix of `second`, or 0."""
    if first.sample_rate != second.sample_rate or first.frames < PROBE_FRAMES:
        return 0.0
    tail = _read_samples(first, [first.frames - PROBE_FRAMES], PROBE_FRAMES)
    if len(np.unique(tail)) < 4:
        return 0.0
    head = _read_samples(second, [0], min(first.frames, MAX_OVERLAP_SECONDS * second.sample_rate))
    starts = np.arange(max(0, len(head) - len(tail) + 1))
    tail_steps, is_rising = np.diff(tail), np.diff(head) > 0
    for position in np.argsort(-np.abs(tail_steps))[:32]:  # no gain changes the sign of a large step
        starts = starts[is_rising[starts + position] == (tail_steps[position] > 0)]
    is_same = _is_scaled_copy if ignore_gain else np.array_equal
    matches = [start for start in starts[-1000:] if is_same(head[start : start + len(tail)], tail)]
    for frames in (int(start) + len(tail) for start in matches[-3:]):
        if is_same(head[:frames], _read_samples(first, [first.frames - frames], frames)):
            return frames / first.sample_rate
    return 0.0


def _is_scaled_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare the differences between samples, in which a shared hum or DC offset has little weight."""
    if len(first) != len(second):
        return False
    first, second = np.diff(first.astype(float)), np.diff(second.astype(float))
    return bool(first @ second > MIN_OVERLAP_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))


def _read_samples(info: AudioInfo, starts: Iterable[int], frames: int) -> np.ndarray:
    try:
        with open_audio(info.path) as recording:
            return np.concatenate([recording.read(start, frames) for start in starts])
    except InputError:  # the code that needs the audio reports the damage
        return np.zeros(0, np.float32)


def _get_sort_key(info: AudioInfo) -> list[str]:
    """Sort paths in natural order, ignoring the train, val and test directories."""
    parts = [part for part in info.path.parts if part.lower() not in SUBSETS]
    return [re.sub(r"\d+", lambda match: match[0].zfill(20), part) for part in parts]
