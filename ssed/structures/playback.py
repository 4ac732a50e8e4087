"""Conversion between real time and playback time: the timeline on which Audacity and Raven show a file.

The two differ for time-expanded recordings, and for triggered ones, which omit their quiet intervals.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from ssed.structures.events import Event


class Gap(NamedTuple):
    """An omitted interval. The file stores a short marker instead. All fields are frame indices."""

    stored_start: int
    stored_stop: int
    real_start: int
    real_stop: int


_STORED, _REAL = 0, 2  # index of each timeline's start field in Gap


@dataclass(frozen=True)
class PlaybackMap:
    sample_rate: int  # in real time
    time_expansion: int = 1
    gaps: tuple[Gap, ...] = ()  # sorted

    @property
    def nyquist_hz(self) -> float:
        """The highest frequency in playback."""
        return self.sample_rate / self.time_expansion / 2

    def to_playback_seconds(self, real_seconds: float) -> float:
        return self._map_seconds(real_seconds, _REAL, _STORED) * self.time_expansion

    def to_real_seconds(self, playback_seconds: float) -> float:
        return self._map_seconds(playback_seconds / self.time_expansion, _STORED, _REAL)

    def to_playback(self, event: Event) -> Event:
        if not self.gaps and self.time_expansion == 1:
            return event
        onset, offset = map(self.to_playback_seconds, event[:2])
        return _scale_frequencies(event._replace(onset=onset, offset=offset), 1 / self.time_expansion)

    def to_real(self, event: Event) -> list[Event]:
        """Convert a label drawn in playback. One that spans gaps gives an event for each stored interval under it."""
        if not self.gaps and self.time_expansion == 1:
            return [event]
        event = _scale_frequencies(event, self.time_expansion)
        start, stop = (seconds / self.time_expansion * self.sample_rate for seconds in event[:2])
        first = bisect_right(self.gaps, start, key=itemgetter(_STORED + 1))
        last = bisect_left(self.gaps, stop, key=itemgetter(_STORED))
        onset, offset = map(self.to_real_seconds, event[:2])
        bounds = [onset, *(frame / self.sample_rate for gap in self.gaps[first:last] for frame in gap[_REAL:]), offset]
        intervals = [(low, high) for low, high in zip(bounds[::2], bounds[1::2], strict=True) if low < high]
        return [event._replace(onset=low, offset=high) for low, high in intervals or [(onset, offset)]]

    def _map_seconds(self, seconds: float, source: int, target: int) -> float:
        """Piecewise linear: a shift between gaps, and a marker scaled to its gap within one."""
        frame = seconds * self.sample_rate
        index = bisect_right(self.gaps, frame, key=itemgetter(source)) - 1
        if index < 0:
            return seconds
        gap = self.gaps[index]
        if frame >= gap[source + 1]:
            return seconds + (gap[target + 1] - gap[source + 1]) / self.sample_rate
        fraction = (frame - gap[source]) / (gap[source + 1] - gap[source])
        return (gap[target] + fraction * (gap[target + 1] - gap[target])) / self.sample_rate


def _scale_frequencies(event: Event, factor: float) -> Event:
    low_hz, high_hz = (None if hz is None else hz * factor for hz in (event.low_hz, event.high_hz))
    return event._replace(low_hz=low_hz, high_hz=high_hz)
