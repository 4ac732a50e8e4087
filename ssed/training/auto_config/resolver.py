"""Resolves the settings that the user did not set, and analyses the sample rates of a split."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from statistics import median_low
from typing import Any

from ssed.config import Settings
from ssed.data.splits import Split
from ssed.structures.intervals import sum_durations

RATE_TOLERANCE = 1.1  # 44.1 and 48 kHz count as equivalent


class SettingsResolver:
    def __init__(self, user_settings: Settings) -> None:
        self.user_settings = user_settings
        self.derived: Settings = {}
        self.reasons: list[str] = []

    def resolve(self, key: str, value: Any, reason: str) -> Any:
        """Return the user's value for `key`, or else record `value` with its `reason` and return it."""
        if self.user_settings.get(key) is not None:
            return self.user_settings[key]
        self.derived[key] = value
        self.reasons.append(f"  {key} {str(value).lower()}: {reason}")
        return value

    def apply_defaults(self, recipe: Settings) -> None:
        """Apply data-independent settings, which are not logged."""
        self.derived |= {key: value for key, value in recipe.items() if key not in self.user_settings}


def find_dominant_rate(split: Split) -> int:
    """The sample rate with the longest annotated training duration."""
    seconds: Counter[int] = Counter()
    for recording in split.train:
        seconds[recording.info.sample_rate] += math.ceil(sum_durations(recording.annotated_intervals))
    return seconds.most_common(1)[0][0]


def find_covering_rate(split: Split, classes: Collection[str], base_rate: int) -> int:
    """Return `base_rate`, or the median rate of one of the `classes`' recordings if that is clearly higher."""
    rates = defaultdict(list)
    for recording in split.train:
        for label in {event.label for event in recording.events}.intersection(classes):
            rates[label].append(recording.info.sample_rate)
    highest = max(map(median_low, rates.values()), default=0)
    return highest if highest > base_rate * RATE_TOLERANCE else base_rate
