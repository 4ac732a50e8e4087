"""The decoder's parameters and validation results. Detector files and output directories store and version them."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ssed.errors import ConfigError

logger = logging.getLogger(__name__)

METHODS = ("threshold", "hysteresis", "boxes")
MIN_SCORE = 0.02  # lower scores affect no event, unless a threshold is lower still
THRESHOLD_GRID = (MIN_SCORE, 0.035, 0.05, 0.075, *(step / 20 for step in range(2, 20)), 0.975, 0.99)
MAX_STEP_FILTER_SECONDS = 10.0
TIER_FRACTIONS = 1, 0.5, 0.25, 0  # of `segmentation_threshold`; the products are clamped to MIN_SCORE
_FIELDS_BY_STORED_KEY = {
    "threshold": "threshold",
    "edge": "low_threshold",
    "min_gap": "min_gap",
    "min_length": "min_length",
    "step": "step_filter_seconds",
    "depth": "split_ratio",
    "segmentation_threshold": "segmentation_threshold",
}


class ClassDecoderConfig(NamedTuple):
    """The decoder parameters of one class. Lengths are in seconds."""

    threshold: float  # the minimum confidence of an event
    low_threshold: float = 1.0  # hysteresis: an event extends over scores down to min(low_threshold, threshold)
    min_gap: float = 0.0  # hysteresis: shorter gaps are closed
    min_length: float = 0.0  # hysteresis and boxes: shorter events are dropped
    step_filter_seconds: float = 0.0  # boxes: the half-length of the step filter; at least one frame is used
    split_ratio: float = 0.5  # boxes: a score below this fraction of the score one step away splits an event
    segmentation_threshold: float = 0.0  # sets the event boundaries; 0 means that `threshold` sets them

    def to_dict(self) -> dict[str, float]:
        return {key: float(getattr(self, name)) for key, name in _FIELDS_BY_STORED_KEY.items()}

    @staticmethod
    def from_dict(stored: Mapping[str, float]) -> ClassDecoderConfig:
        return ClassDecoderConfig(**{_FIELDS_BY_STORED_KEY[key]: value for key, value in stored.items()})


class Tier(NamedTuple):
    """One decoding pass over a class."""

    level: float  # the minimum score of a frame in an event
    min_confidence: float
    max_peak: float  # exclusive: an event that reaches it belongs to a higher tier


class PrecisionRecallCurve(NamedTuple):
    """The expected event precision and recall at the thresholds of `THRESHOLD_GRID`."""

    precision: tuple[float, ...]
    recall: tuple[float, ...]


@dataclass(frozen=True)
class DecoderConfig:
    method: str
    class_configs: Mapping[str, ClassDecoderConfig]  # in the order of the score columns
    validated: frozenset[str] = frozenset()  # the classes with enough validation events, and a true positive
    curves: Mapping[str, PrecisionRecallCurve] = field(default_factory=dict)  # for all classes, or empty

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ConfigError(f"the decoder {self.method!r} is unknown; choose from {', '.join(METHODS)}")
        if not self.class_configs or not all(isinstance(name, str) for name in self.class_configs):
            raise ConfigError("the decoder needs at least one class, and class names must be strings")
        for name, config in self.class_configs.items():
            if not _is_in_range([config.threshold], 1) or np.float32(config.threshold) == 0:
                raise ConfigError(f"a threshold must be above 0 and at most 1, but {name!r} has {config.threshold!r}")
            if not (
                _is_in_range([config.low_threshold, config.split_ratio, config.segmentation_threshold], 1)
                and _is_in_range([config.min_gap, config.min_length], 86_400)
                and _is_in_range([config.step_filter_seconds], MAX_STEP_FILTER_SECONDS)
            ):
                raise ConfigError(f"the decoder parameters of {name!r} are out of range: {config}")
        is_valid = all(len(row) == len(THRESHOLD_GRID) and _is_in_range(row, 1) for row in chain(*self.curves.values()))
        if self.curves and not (is_valid and self.curves.keys() == self.class_configs.keys()):
            raise ConfigError(f"every class needs a curve of {len(THRESHOLD_GRID)} precisions and recalls from 0 to 1")

    @staticmethod
    def from_threshold(classes: Iterable[str], threshold: float) -> DecoderConfig:
        return DecoderConfig("threshold", dict.fromkeys(classes, ClassDecoderConfig(threshold)))

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_configs)

    @property
    def thresholds(self) -> dict[str, float]:
        return {name: config.threshold for name, config in self.class_configs.items()}

    @property
    def unvalidated(self) -> tuple[str, ...]:
        return tuple(name for name in self.class_configs if name not in self.validated)

    @cached_property
    def min_cached_score(self) -> float:
        """Scores below this value can be dropped without changing any event."""
        return min(MIN_SCORE, float(self.levels.min()))

    @cached_property
    def levels(self) -> np.ndarray:
        """The minimum score of a frame in an event, by class."""
        return np.array([self.list_tiers(config)[-1].level for config in self.class_configs.values()])

    @cached_property
    def parameter_arrays(self) -> dict[str, np.ndarray]:
        """The fields of `ClassDecoderConfig`, as arrays by class."""
        columns = np.array(list(self.class_configs.values()), dtype=float).T
        return dict(zip(ClassDecoderConfig._fields, columns, strict=True))

    def list_tiers(self, config: ClassDecoderConfig) -> list[Tier]:
        """Return the passes that decode a class, from the highest level to the one that `config.threshold` needs.

        Tier levels do not depend on the threshold, and a tier adds only events that overlap none of a higher tier.
        A lower threshold therefore keeps every event of a higher one, with the same boundaries.
        """
        max_levels = {"threshold": 1, "hysteresis": max(config.low_threshold, MIN_SCORE), "boxes": MIN_SCORE}
        if not (top := config.segmentation_threshold):
            return [Tier(min(config.threshold, max_levels[self.method]), config.threshold, math.inf)]
        top = min(top, MIN_SCORE) if self.method == "boxes" else top  # boxes already span all scores above MIN_SCORE
        bounds = sorted({max(top * fraction, min(top, MIN_SCORE)) for fraction in TIER_FRACTIONS}, reverse=True)
        while bounds[-1] > config.threshold:
            bounds.append(bounds[-1] / 10)
        return [
            Tier(min(bound, max_levels[self.method]), max(bound, config.threshold), max_peak)
            for max_peak, bound in pairwise([math.inf, *bounds])
            if max_peak > config.threshold
        ]

    def with_threshold(self, threshold: float | Mapping[str, float]) -> DecoderConfig:
        """Return a copy with one threshold for all classes, or with new thresholds for the classes in a mapping."""
        thresholds = threshold if isinstance(threshold, Mapping) else dict.fromkeys(self.class_configs, threshold)
        configs = dict(self.class_configs)
        for name, value in thresholds.items():
            if name not in configs:
                raise ConfigError(f"the detector has no class {name!r}; it has {', '.join(configs)}")
            configs[name] = configs[name]._replace(threshold=value)
        return replace(self, class_configs=configs)

    def with_fixed_boundaries(self) -> DecoderConfig:
        """Return a copy whose events keep their current boundaries at any other threshold."""
        configs = {
            name: config._replace(segmentation_threshold=config.segmentation_threshold or config.threshold)
            for name, config in self.class_configs.items()
        }
        return replace(self, class_configs=configs)

    def with_precision(self, precision: float) -> DecoderConfig:
        """Return a copy with the thresholds that maximize validation recall at `precision` or higher."""
        if not _is_in_range([precision], 1) or precision == 0:
            raise ConfigError(f"a precision must be above 0 and at most 1, not {precision!r}")
        if not self.curves:
            raise ConfigError("this detector has no validation results to take a precision from; give a threshold")
        thresholds, limited_classes = {}, []
        for name, curve in self.curves.items():
            target = min(precision, max(curve.precision))
            points = zip(curve.recall, curve.precision, THRESHOLD_GRID, strict=True)
            _, _, thresholds[name] = max(point for point in points if point[1] >= target)
            if target < precision:
                limited_classes.append(f"{name} ({target:.2f})")
        if limited_classes:
            logger.warning("Precision %g is unreachable; using the best for: %s", precision, ", ".join(limited_classes))
        return self.with_threshold(thresholds)

    def to_dict(self) -> dict[str, Any]:
        entries = [
            {
                "name": name,
                "rule": config.to_dict(),
                "validated": name in self.validated,
                "curve": [list(row) for row in self.curves[name]] if self.curves else None,
            }
            for name, config in self.class_configs.items()
        ]
        return {"method": self.method, "classes": entries}

    @staticmethod
    def from_dict(stored: Mapping[str, Any]) -> DecoderConfig:
        try:
            entries = {entry["name"]: entry for entry in stored["classes"]}
            if len(entries) < len(stored["classes"]):
                raise ConfigError("the decoder parameters contain a duplicate class name")
            configs = {name: ClassDecoderConfig.from_dict(entry["rule"]) for name, entry in entries.items()}
            validated = frozenset(name for name, entry in entries.items() if entry["validated"])
            rows = {name: map(tuple, entry["curve"]) for name, entry in entries.items() if entry["curve"]}
            curves = {name: PrecisionRecallCurve(*class_rows) for name, class_rows in rows.items()}
            return DecoderConfig(stored["method"], configs, validated, curves)
        except (AttributeError, KeyError, TypeError) as error:
            raise ConfigError(f"the decoder parameters are malformed ({error})") from error


def _is_in_range(values: Iterable[Any], max_value: float) -> bool:
    return all(isinstance(value, float | int | np.floating) and 0 <= float(value) <= max_value for value in values)
