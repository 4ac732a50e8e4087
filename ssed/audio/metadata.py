"""Recorder metadata: GUANO, AudioMoth's comment, Wildlife Acoustics' wamd, BWF's bext and Vorbis comments."""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from ssed.audio.timestamps import parse_audiomoth_comment, parse_timestamp

WAMD_TIMESTAMP, WAMD_FIRST_POSITION, WAMD_TIME_EXPANSION, WAMD_LAST_POSITION = 0x05, 0x06, 0x0F, 0x14
BEXT_ORIGINATOR, BEXT_ORIGINATION_TIME = slice(256, 288), slice(320, 338)
MAX_TIME_EXPANSION = 100
_DEGREES = r"([+-]?\d{1,3}(?:\.\d*)?)"
_POSITION = re.compile(
    rf"(?:WGS[\w -]*,)?[\s,\[]*{_DEGREES}(?:[\s,]*([NS]))?(?:[\s,]+|(?=[+-])){_DEGREES}(?:[\s,]*([EW]))?"
)
_BEXT_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)(\d\d)\D(\d\d)\D(\d\d)")  # the standard allows any separator
# Editors write the time of the export into bext.
_EDITOR = re.compile(r"pro ?tools|reaper|adobe|audition|logic|cubase|nuendo|wavelab|ardour|izotope|audacity", re.I)


@dataclass
class Metadata:
    timestamps: list[datetime] = field(default_factory=list)  # in order of priority
    origination_time: datetime | None = None  # from bext; lower priority than the file name
    is_ffmpeg_output: bool = False  # ffmpeg copies its input's metadata unchanged, even into a segment
    comment: str = ""
    original_name: str = ""
    site: str | None = None
    position: tuple[float, float] | None = None  # latitude, longitude
    time_expansion: int = 1
    true_sample_rate: int | None = None


def parse_metadata(
    comment: str = "",
    software: str = "",
    timestamp: str = "",
    position: str = "",
    guano: bytes = b"",
    wamd: bytes = b"",
    bext: bytes = b"",
) -> Metadata:
    """Invalid fields are ignored, so that the audio remains usable."""
    fields = _parse_guano(guano)
    wamd_tags = dict(_parse_wamd(wamd))
    timestamp_texts = [fields.get("timestamp", ""), _decode_text(wamd_tags.get(WAMD_TIMESTAMP, b"")), timestamp]
    timestamps = [*map(parse_timestamp, timestamp_texts), parse_audiomoth_comment(comment)]
    expansion = _parse_int(fields.get("te", "")) or int.from_bytes(wamd_tags.get(WAMD_TIME_EXPANSION, b""), "little")
    wamd_positions = (_decode_text(wamd_tags.get(tag, b"")) for tag in (WAMD_FIRST_POSITION, WAMD_LAST_POSITION))
    positions = map(_parse_position, (fields.get("loc position", ""), *wamd_positions, position))
    return Metadata(
        timestamps=[timestamp for timestamp in timestamps if timestamp],
        origination_time=_parse_origination_time(bext),
        is_ffmpeg_output=software.startswith("Lav"),  # Lavf or Lavc, and a version
        comment=comment,
        original_name=fields.get("original filename", ""),
        site=fields.get("site name") or None,
        position=next(filter(None, positions), None),
        time_expansion=expansion if 1 < expansion <= MAX_TIME_EXPANSION else 1,
        true_sample_rate=_parse_int(fields.get("samplerate", "")) or None,
    )


def find_info_field(list_chunks: Iterable[bytes], field_id: bytes) -> str:
    """Return a field of the INFO list among a WAV file's LIST chunks."""
    for content in list_chunks:
        if content.startswith(b"INFO") and (start := content.find(field_id) + 8) >= 8:
            return _decode_text(content[start : start + int.from_bytes(content[start - 4 : start], "little")])
    return ""


def parse_vorbis_comments(block: bytes) -> dict[str, str]:
    """Return the comments by lowercase key."""
    tags, offset = {}, 8 + int.from_bytes(block[:4], "little")  # after the vendor string and the comment count
    while offset < len(block):
        start = offset + 4
        offset = start + int.from_bytes(block[offset:start], "little")
        key, _, value = block[start:offset].decode(errors="replace").partition("=")
        tags[key.lower()] = value.strip("\0 ")
    return tags


def _parse_origination_time(bext: bytes) -> datetime | None:
    match = _BEXT_TIME.fullmatch(_decode_text(bext[BEXT_ORIGINATION_TIME]))
    if not match or _EDITOR.search(_decode_text(bext[BEXT_ORIGINATOR])):
        return None
    return parse_timestamp(match.expand(r"\1-\2-\3T\4:\5:\6"))


def _parse_guano(content: bytes) -> dict[str, str]:
    pairs = (line.partition(":") for line in _decode_text(content).split("\n"))
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def _parse_wamd(content: bytes) -> Iterable[tuple[int, bytes]]:
    offset = 0
    while offset + 6 <= len(content):
        key, size = struct.unpack_from("<HI", content, offset)
        offset += 6 + size
        yield key, content[offset - size : offset]


def _parse_position(text: str) -> tuple[float, float] | None:
    if not (match := _POSITION.match(text)):
        return None
    latitude = -abs(float(match[1])) if match[2] == "S" else float(match[1])
    longitude = -abs(float(match[3])) if match[4] == "W" else float(match[3])
    is_set = latitude or longitude  # recorders without a fix write zeros
    return (latitude, longitude) if is_set and abs(latitude) <= 90 and abs(longitude) <= 180 else None


def _parse_int(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9})(\.0*)?", text)
    return int(match[1]) if match else 0


def _decode_text(content: bytes) -> str:
    return content.decode(errors="replace").replace("\0", "").strip()
