"""How far a label file agrees with a detector on the CPU. It prints the event F1, and the number of labels."""

import sys
from pathlib import Path

from ssed import Detector
from ssed.audio import probe
from ssed.data.annotated import AnnotatedRecording
from ssed.evaluation.metrics.validation import compute_event_f1
from ssed.labels import read_labels
from ssed.structures.events import AnnotatedInterval
from ssed.structures.scores import Scores


def compute_agreement(detector: Detector, scores: Scores, recording: Path, labels: Path) -> tuple[float, int]:
    info, events = probe(recording), tuple(entry.event for entry in read_labels(labels) if entry.event)
    labelled = AnnotatedRecording(info, events, (AnnotatedInterval(0, info.duration),))
    return compute_event_f1([(labelled, scores)], detector.decoder_config), len(events)


def main(model: Path, recording: Path, labels: Path) -> None:
    detector = Detector.load(model, device="cpu")
    print(*compute_agreement(detector, detector.scores(recording), recording, labels))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
