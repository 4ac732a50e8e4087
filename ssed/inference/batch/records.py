"""The settings of a run, and the stored state of a recording."""

import hashlib
import json
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

from ssed.audio import AudioInfo, Clock
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.utils.provenance import compute_file_digest

Channel = int | Literal["mix", "each"]
SCORES_FORMAT = "scores"  # an output format in addition to the label formats


def compute_key(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=float).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class InferenceSettings:
    formats: frozenset[str]
    channel: Channel
    decoder_config: DecoderConfig
    min_score: float  # scores from this value up must be exact, and are cached
    clock: Clock
    detector_fingerprint: str

    def to_dict(self) -> dict[str, Any]:
        """Return an entry of settings.json. `key` hashes it, so a change here invalidates stored outputs."""
        return {
            "detector_fingerprint": self.detector_fingerprint,
            "channel": self.channel,
            "timezone": self.clock.timezone,
            "deployments": self._deployments,
            "decoder": self.decoder_config.method,
            "classes": {name: config.to_dict() for name, config in self.decoder_config.class_configs.items()},
            "unvalidated_classes": self.decoder_config.unvalidated,
        }

    @cached_property
    def key(self) -> str:
        return compute_key(self.to_dict())

    @cached_property
    def _deployments(self) -> dict[str, str] | None:
        path = self.clock.deployments
        return {"path": str(path.resolve()), "digest": compute_file_digest(path).hex()} if path else None

    def compute_scores_key(self, state: RecordingState) -> str:
        return compute_key(self.detector_fingerprint, self.channel, state.content_signature, state.fingerprint)

    def compute_header_key(self, path: str) -> str:
        return compute_key(path, self.clock.timezone, self._deployments)

    def select_channels(self, channel_count: int) -> list[int | None]:
        """Return the channels to score. None is the mix."""
        if self.channel == "each":
            return list(range(1, channel_count + 1))
        return [None if self.channel == "mix" else self.channel]


def _store_as(key: str, default: object) -> Any:
    return field(default=default, metadata={"key": key})


@dataclass
class RecordingState:
    """Each group of fields starts with the hashes of its inputs. A field's metadata has its fixed JSON key."""

    status: Literal["waiting", "done", "failed"] = _store_as("status", "waiting")
    error: str = _store_as("error", "")  # of the last attempt; with "done", the other fields are from an earlier one

    scores_key: str = _store_as("scored_key", "")
    content_signature: list[int] = field(default_factory=list, metadata={"key": "content_stamp"})  # size, mtime
    file_signature: list[int] = field(default_factory=list, metadata={"key": "file_stamp"})  # inode, ctime
    fingerprint: str = _store_as("fingerprint", "")
    excerpt: str = _store_as("excerpt", "")  # see `read_excerpt`
    audio_digest: str = _store_as("audio_digest", "")  # see `AudioDigest`; empty if scored in format 1
    digest_channel: int | None = _store_as("digest_channel", None)
    is_silent: bool = _store_as("is_silent", False)
    min_score: float = _store_as("floor", 0.0)  # of the cached sparse scores
    duration: float = _store_as("duration", 0.0)
    audio_warnings: list[str] = field(default_factory=list, metadata={"key": "audio_warnings"})

    header_key: str = _store_as("described_key", "")
    context_key: str = _store_as("context_key", "")  # see `JobPlanner`
    sample_rate: int = _store_as("sample_rate", 0)
    channel_count: int = _store_as("channels", 0)
    time_expansion: int = _store_as("time_expansion", 1)
    has_gaps: bool | None = _store_as("has_gaps", None)  # None until the header is read in format 2
    start: str = _store_as("start", "")
    site: str | None = _store_as("site", None)
    latitude: float | None = _store_as("latitude", None)
    longitude: float | None = _store_as("longitude", None)
    header_warnings: list[str] = field(default_factory=list, metadata={"key": "header_warnings"})

    settings_key: str = _store_as("settings_key", "")
    event_count: int = _store_as("events", 0)

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, name) for key, name in _FIELDS_BY_KEY.items()}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> RecordingState:
        return RecordingState(**{_FIELDS_BY_KEY[key]: value for key, value in stored.items()})

    @property
    def warnings(self) -> list[str]:
        return self.header_warnings + self.audio_warnings

    def set_header(self, info: AudioInfo) -> None:
        self.sample_rate, self.channel_count = info.sample_rate, info.channels
        self.time_expansion, self.has_gaps = info.time_expansion, bool(info.gaps)
        self.site, self.latitude, self.longitude = info.site, info.latitude, info.longitude
        self.start, self.header_warnings = info.start.isoformat() if info.start else "", list(info.warnings)

    def get_cache_key(self, output_format: str) -> str:
        """Return the key that an up-to-date output in this format has."""
        return self.scores_key + ("" if output_format == SCORES_FORMAT else self.header_key + self.settings_key)


_FIELDS_BY_KEY = {item.metadata["key"]: item.name for item in fields(RecordingState)}
