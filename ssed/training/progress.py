"""Structured progress events. This module imports no torch, so a parent process can decode them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

type Phase = Literal["training", "refit", "packaging"]
type ProgressHandler = Callable[[TrainingProgress], None]


@dataclass(frozen=True)
class TrainingProgress:
    """`epoch` and `step` count the completed epochs and steps of `phase`. Early stopping may end it below its totals.

    The phases are `training`, then `refit` if `has_refit`, then `packaging`, whose counts are 0.
    """

    phase: Phase
    has_refit: bool
    epoch: int = 0
    total_epochs: int = 0
    step: int = 0
    total_steps: int = 0

    @property
    def fraction(self) -> float:
        """The completed fraction of the steps of all phases."""
        if self.phase == "packaging":
            return 1.0
        return ((self.phase == "refit") + self.step / self.total_steps) / (1 + self.has_refit)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
