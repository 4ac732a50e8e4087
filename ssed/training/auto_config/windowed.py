"""A windowed model's clip length, mel frame length and feature normalization, derived from the recordings."""

import math

import scipy.fft
import torch
from yacs.config import CfgNode

from ssed.config import build_config
from ssed.data.datasets import find_annotated_segments
from ssed.data.samplers import list_strided_crops
from ssed.data.splits import Split
from ssed.errors import InputError
from ssed.models.build import build_transformer
from ssed.structures.events import to_samples
from ssed.training.auto_config.resolver import SettingsResolver, find_covering_rate, find_dominant_rate
from ssed.transforms.spectrogram import MIN_MEL_POWER

MEL = "INPUT.TRANSFORM.MEL"
MAX_SAMPLE_RATE = 128_000
CLIP_SECONDS, FRAME_SECONDS = 10.0, 0.025
NORMALIZATION_CLIP_COUNT = 200


def derive_windowed(split: Split, resolver: SettingsResolver) -> None:
    user_config, resolve = build_config(resolver.user_settings), resolver.resolve
    rate, mel = user_config.INPUT.SAMPLE_FREQ, user_config.INPUT.TRANSFORM.MEL
    events = [event for recording in split.train for event in recording.events if event.label in split.classes]
    if events and user_config.MODEL.THRESHOLD and all(event.onset == event.offset for event in events):
        raise InputError(
            split.directory,
            f"all its labels are points in time, which cannot cover MODEL.THRESHOLD="
            f"{user_config.MODEL.THRESHOLD:g} of a window; set MODEL.THRESHOLD to 0, or use the single-pass model",
        )
    if user_config.INPUT.CLIPS.ACTIVE:
        native_rate = find_covering_rate(split, split.classes, find_dominant_rate(split))
        reason = "that of every class's recordings, up to 128 kHz"
        rate = resolve("INPUT.SAMPLE_FREQ", min(native_rate, MAX_SAMPLE_RATE), reason)
        if lower_rate_paths := [recording.info.path for recording in split.train if recording.info.sample_rate < rate]:
            resolver.reasons.append(
                f"  Recordings at a lower rate: {len(lower_rate_paths):,}, such as {lower_rate_paths[0]}. "
                "A network may learn to separate classes by their empty upper bands; "
                "to prevent that, set INPUT.SAMPLE_FREQ to their rate."
            )
        if "INPUT.RECORD_LENGTH" not in resolver.user_settings:
            max_duration = float(f"{max(recording.info.duration for recording in split.train):.3g}")
            resolve("INPUT.CLIPS.SECONDS", min(CLIP_SECONDS, max_duration), "10, or the longest recording if shorter")
    if mel.ACTIVE:
        frame = int(scipy.fft.next_fast_len(max(to_samples(FRAME_SECONDS, rate), 2 * mel.BANDS), real=True))
        frame = resolve(f"{MEL}.WINDOW", frame, f"{1000 * frame / rate:.3g} ms, about 25 or one FFT bin per band")
        resolve(f"{MEL}.HOP", frame * 2 // 5, "frames overlap by three fifths")
    if mel.ACTIVE and None in (mel.MEAN, mel.DEVIATION):
        unnormalized = resolver.user_settings | resolver.derived | {f"{MEL}.MEAN": 0.0, f"{MEL}.DEVIATION": 1.0}
        mean, deviation = _compute_feature_statistics(split, build_config(unnormalized))
        resolve(f"{MEL}.MEAN", round(mean, 1), "decibels, over the training audio")
        resolve(f"{MEL}.DEVIATION", max(round(deviation, 1), 1.0), "decibels, over the training audio")


def _compute_feature_statistics(split: Split, config: CfgNode) -> tuple[float, float]:
    """The mean and standard deviation of the features, over evenly spaced clips of the training subset."""
    length, transformer = config.INPUT.RECORD_LENGTH, build_transformer(config)
    segments = find_annotated_segments(split.train, config.INPUT.SAMPLE_FREQ)
    moments = torch.zeros(3, dtype=torch.float64)
    for index, start in list_strided_crops(segments, length, length, NORMALIZATION_CLIP_COUNT):
        audio = segments[index].read(start, min(start + length, segments[index].stop))
        features = transformer.compute_features(torch.tensor(audio)[None]).double()
        features = features[features > 10 * math.log10(2 * MIN_MEL_POWER)]  # padding would dominate the statistics
        moments += torch.stack([features.pow(power).sum() for power in range(3)])
    _, mean, square = (moments / moments[0].clamp(min=1)).tolist()
    return mean, max(square - mean**2, 0) ** 0.5
