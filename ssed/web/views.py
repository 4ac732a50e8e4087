"""The response bodies of a review session: JSON data, spectrogram images and playback audio."""

import io
import math
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr

from ssed.audio import open_audio
from ssed.audio.spectrogram import compute_spectrogram_image, read_padded
from ssed.errors import SsedError
from ssed.review.sampling import estimate_precisions
from ssed.review.session import ReviewItem, ReviewSession
from ssed.web.schemas import AudioRequest, SpectrogramRequest, ViewRequest

MAX_EVENTS = 200  # of one class in a view; more are too narrow to distinguish, and are sent as pixel columns
READ_TIMEOUT_SECONDS = 0.12  # after which a long spectrogram gets no further columns
PLAYBACK_RATE, MAX_PLAYBACK_SECONDS = 48_000, 120
MAX_GAIN, TARGET_PEAK, FADE_SAMPLES = 100, 0.5, 240
EVENT_FIELDS = "onset", "offset", "label", "confidence"

Json = dict[str, Any]


def describe_session(session: ReviewSession) -> Json:
    defaults = session.detector.decoder_config
    return {
        "key": session.key,
        "frequency_range": session.detector.band,
        "hop_seconds": session.detector.grid.hop_seconds,
        "min_threshold": defaults.min_cached_score,
        "classes": [
            {
                "label": label,
                "threshold": threshold,
                "default_threshold": defaults.thresholds[label],
                "validated": label in defaults.validated,
            }
            for label, threshold in session.decoder_config.thresholds.items()
        ],
        "recordings": [
            {
                "name": name,
                "duration": record.duration,
                "sample_rate": record.sample_rate,
                "start": record.start,
                "warnings": record.warnings,
            }
            for _, name, record, *_ in session.recordings
        ],
    }


def describe_item(item: ReviewItem) -> Json:
    return {
        "recording_index": item.recording_index,
        **dict(zip(EVENT_FIELDS[:3], item.event, strict=False)),
        "detected_event": item.detected_event and dict(zip(EVENT_FIELDS, item.detected_event, strict=False)),
        "decision_id": item.decision_id,
        "status": item.status,
        "sample": item.sample,
    }


def describe_view(session: ReviewSession, request: ViewRequest) -> Json:
    """Return the scores and detections of `request.labels`, and the reviewed events of all classes, in the view."""
    index, start, end, width = request.recording_index, request.start, request.end, request.width
    recording, lanes, onsets = session.get_recording(index), [], [np.empty(0)]
    items = [item for item in session.get_reviewed_items(index) if item.event.onset < end and item.event.offset > start]
    for label in request.labels:
        _, detections, remainder, _ = session.get_unreviewed(index, label)
        visible_indices, ticks = remainder.find_overlapping(start, end), []
        if len(visible_indices) > MAX_EVENTS:
            ticks = np.unique((remainder.onset[visible_indices] - start) / (end - start) * width // 1).tolist()
        else:
            items += [ReviewItem.from_detection(index, event) for event in map(remainder.get_event, visible_indices)]
        curve = (100 * recording.score_index.pool_scores(label, start, end, width)).round().astype(int).tolist()
        lanes.append({"label": label, "detection_count": len(detections.onset), "curve": curve, "ticks": ticks})
        onsets.append(detections.onset)
    overview = np.histogram(np.concatenate(onsets), width // 4 + 1, (0, recording.record.duration))[0].tolist()
    described_items = list(map(describe_item, sorted(items, key=lambda item: item.event[:3])))
    return {"start": start, "end": end, "lanes": lanes, "items": described_items, "overview": overview}


def describe_classes(session: ReviewSession) -> list[Json]:
    """Return the counts and precision estimates of each class, over all recordings."""
    indices, estimates = session.recording_indices, estimate_precisions(session)
    accepted_counts = Counter(event.label for index in indices for event in session.get_review_state(index).positives)
    return [
        {
            "label": label,
            "threshold": threshold,
            "detection_count": sum(len(session.get_detections(index, label).onset) for index in indices),
            "reviewed_count": sum(session.get_unreviewed(index, label).reviewed_count for index in indices),
            "accepted_count": accepted_counts[label],
            "precisions": [estimate._asdict() for estimate in estimates.get(label, ())],
        }
        for label, threshold in session.decoder_config.thresholds.items()
    ]


def render_spectrogram(path: Path, request: SpectrogramRequest) -> bytes:
    """Return one byte for each pixel, in row-major order from the highest frequency."""
    ranges = (request.start, request.end), (request.min_hz, request.max_hz)
    with open_audio(path) as audio:
        return compute_spectrogram_image(audio, *ranges, request.width, request.height, READ_TIMEOUT_SECONDS).tobytes()


def render_audio(path: Path, request: AudioRequest) -> bytes:
    """Return a peak-normalized 16-bit WAV file. `request.speed` resamples, so it changes the pitch too."""
    if (duration := request.end - request.start) / request.speed > MAX_PLAYBACK_SECONDS:
        raise SsedError(f"at most {MAX_PLAYBACK_SECONDS} s are played at a time")
    with open_audio(path) as audio:
        sample_rate = audio.info.sample_rate
        samples = read_padded(audio, int(request.start * sample_rate), math.ceil(duration * sample_rate))
    samples = soxr.resample(samples - samples.mean(), sample_rate * request.speed, PLAYBACK_RATE)
    indices = np.arange(len(samples))
    fade = np.minimum(np.minimum(indices, indices[::-1]) / FADE_SAMPLES, 1)
    gain = TARGET_PEAK / max(np.abs(samples).max(initial=0), TARGET_PEAK / MAX_GAIN)
    soundfile.write(file := io.BytesIO(), samples * fade * gain, PLAYBACK_RATE, "PCM_16", format="WAV")
    return file.getvalue()
