"""Praat TextGrids in the long and the short text format, which differ only in the text between their values."""

import codecs
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ssed.errors import InputError
from ssed.labels.entries import Entry, LabelFile
from ssed.labels.times import MAX_SECONDS
from ssed.structures.events import Event
from ssed.utils.tables import quote_text

_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|![^\n]*|([^\s="]+)')
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_COMMENT_TIER = re.compile(r"(note|comment|remark)s?", re.IGNORECASE)
_PRESENCE_MARKS = {"x", "X", "1", "+", "*"}


def open_textgrid(path: Path, column: str | None) -> LabelFile | None:
    """`column` selects a tier by name."""
    with path.open("rb") as file:
        prefix = file.read(100)
    encoding = "utf-16" if prefix.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)) else "utf-8-sig"
    is_text_format = re.match(r'\s*File type = "ooTextFile', prefix.decode(encoding, "replace"))
    if not is_text_format:
        if path.suffix.lower() != ".textgrid" or not prefix:
            return None
        raise InputError(path, "is not a TextGrid in text format; in Praat, use 'Save as text file'")
    try:
        tiers = _parse_tiers(_iter_values(path.read_text(encoding)))
    except UnicodeError:
        raise InputError(path, "is neither UTF-8 nor UTF-16; in Praat, save it again as UTF-8") from None
    except ValueError as error:
        raise InputError(path, f"is not a valid TextGrid: {error}") from None
    return LabelFile([Entry("", event) for event in _select_events(path, tiers, column)], identifies_recordings=False)


def _select_events(path: Path, tiers: list[tuple[str, list[Event]]], column: str | None) -> list[Event]:
    texts = {event.label for _, events in tiers for event in events}
    if len(tiers) > 1 and len(texts) == 1 and texts <= _PRESENCE_MARKS:  # one tier per class
        tiers = [(name, [event._replace(label=name) for event in events]) for name, events in tiers]
    if column and len(tiers) > 1:
        names = ", ".join(quote_text(name) for name, _ in tiers[:30])
        if not (tiers := [tier for tier in tiers if tier[0].casefold() == column.casefold()]):
            raise InputError(path, f"has no tier {quote_text(column)}; it has {names}")
    tiers = [tier for tier in tiers if not _COMMENT_TIER.fullmatch(tier[0])] or tiers
    # Praat's silence detection names its gaps.
    events = [event for name, events in tiers for event in events if (name, event.label) != ("silences", "silent")]
    return sorted(events, key=lambda event: event[:2])


def _iter_values(text: str) -> Iterator[str | float]:
    for token in _TOKEN.finditer(text):
        if token[1] is not None:
            yield " ".join(unicodedata.normalize("NFC", token[1].replace('""', '"')).split())
        elif token[2] and _NUMBER.fullmatch(token[2]):
            yield float(token[2])
        elif token[2] == "<absent>":  # replaces the tier count in a grid without tiers
            yield 0.0


def _parse_tiers(values: Iterator[str | float]) -> list[tuple[str, list[Event]]]:
    def read_text() -> str:
        if not isinstance(value := next(values, None), str):
            raise ValueError(f"expected quoted text, got {'the end of the file' if value is None else value}")
        return value

    def read_number() -> float:
        if not isinstance(value := next(values, None), float) or abs(value) > MAX_SECONDS:
            actual = "the end of the file" if value is None else quote_text(str(value))
            raise ValueError(f"expected a number, got {actual}")
        return value

    _, object_class = read_text(), read_text()
    if object_class != "TextGrid":
        raise ValueError(f"its object class is {quote_text(object_class)}")
    _, _, tier_count = read_number(), read_number(), read_number()
    tiers = []
    for _ in range(int(tier_count)):
        tier_class, name, _, _, item_count = read_text(), read_text(), read_number(), read_number(), read_number()
        if tier_class not in ("IntervalTier", "TextTier"):
            raise ValueError(f"tier {quote_text(name)} has the unknown class {quote_text(tier_class)}")
        events = []
        for _ in range(int(item_count)):
            onset = read_number()
            event = Event(onset, read_number() if tier_class == "IntervalTier" else onset, read_text())
            if event.offset < onset:
                raise ValueError(f"the interval at {onset:g} s in tier {quote_text(name)} ends before it starts")
            if event.label or tier_class == "TextTier":  # an empty interval is a gap
                events.append(event)
        tiers.append((name, events))
    if next(values, None) is not None:
        raise ValueError("it has more tiers or items than its size fields state")
    return tiers
