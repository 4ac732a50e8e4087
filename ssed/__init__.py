"""Sound event detection: train on annotated recordings, detect in days of audio."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ssed.data.prepare import prepare as prepare
    from ssed.evaluation import evaluate as evaluate
    from ssed.experiments.sweep import sweep as sweep
    from ssed.inference.batch import infer as infer
    from ssed.inference.detector import Detector as Detector
    from ssed.inference.live import listen as listen
    from ssed.onnx_export import export as export
    from ssed.reports import report_activity as report_activity
    from ssed.reports import report_evaluation as report_evaluation
    from ssed.training.api import pretrain as pretrain
    from ssed.training.api import train as train

# OpenMP's default spin-wait stalls training when another process shares the cores. torch reads this once, on import.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

_MODULES = {
    "Detector": "inference.detector",
    "evaluate": "evaluation",
    "export": "onnx_export",
    "infer": "inference.batch",
    "listen": "inference.live",
    "prepare": "data.prepare",
    "pretrain": "training.api",
    "report_activity": "reports",
    "report_evaluation": "reports",
    "sweep": "experiments.sweep",
    "train": "training.api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    """Import lazily, since torch alone takes seconds."""
    if name == "__version__":
        return import_module("importlib.metadata").version("ssed")
    if name not in _MODULES:
        raise AttributeError(f"module 'ssed' has no attribute {name!r}")
    return getattr(import_module(f"ssed.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
