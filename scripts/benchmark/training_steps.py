"""Trains for some steps. It prints the seconds until the first, and the network's fraction of those after a warm-up.

The network's time is forward, backward and the optimizer; the rest is reading, features and augmentation.
"""

import sys
import tempfile
import time
from contextlib import suppress
from typing import Any
from unittest.mock import patch

STARTED = time.perf_counter()


def main(recipe: str, data: str, warm_up: int, steps: int) -> None:
    import ssed
    from ssed.training.lightning_modules import DetectionModule

    starts: list[float] = []
    ends: list[float] = []

    def on_end(*_: Any) -> None:
        ends.append(time.perf_counter())
        if len(ends) > warm_up + steps:
            raise KeyboardInterrupt

    hooks: dict[str, Any] = {
        "on_train_batch_start": lambda *_: starts.append(time.perf_counter()),
        "on_train_batch_end": on_end,
    }
    with tempfile.TemporaryDirectory() as run, patch.multiple(DetectionModule, **hooks), suppress(KeyboardInterrupt):
        ssed.train(recipe, data, out=run, overrides={"TRAINER.STEPS_PER_EPOCH": 10_000})
    in_network = sum(ends[warm_up + 1 :]) - sum(starts[warm_up + 1 :])
    print(starts[0] - STARTED, in_network / (ends[-1] - ends[warm_up]))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
