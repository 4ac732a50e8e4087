"""Decoding recordings in blocks or crops, and resolving their start times and sites."""

from ssed.audio.files import AUDIO_SUFFIXES, compute_fingerprint, find_audio
from ssed.audio.recording import AudioInfo, Recording, open_audio, probe
from ssed.audio.start_time import Clock

__all__ = [
    "AUDIO_SUFFIXES",
    "AudioInfo",
    "Clock",
    "Recording",
    "compute_fingerprint",
    "find_audio",
    "open_audio",
    "probe",
]
