"""Detection in live audio streams."""

import logging
import math
from collections.abc import Iterable, Iterator
from os import PathLike
from typing import BinaryIO

import numpy as np

from ssed.audio.stream import PcmStream
from ssed.inference.detector import Detector, Threshold
from ssed.postprocessing.decoder import EventDecoder, FrameDecoder
from ssed.structures.events import Event

logger = logging.getLogger(__name__)

STEP_SECONDS = 0.25  # between runs of the network, which recompute the entire receptive field


def listen(
    model: str | PathLike[str] | Detector,
    stream: BinaryIO,
    rate: int | None = None,
    threshold: Threshold = None,
    precision: float | None = None,
) -> Iterator[Event]:
    """Yield the events in a stream of 16-bit little-endian mono samples, or of a 16-bit WAV, which needs no `rate`.

    `threshold` and `precision` are as for `ssed.infer`.
    """
    # One real-time stream needs neither a GPU nor a second thread.
    detector = model if isinstance(model, Detector) else Detector.load(model, workers=1, device="cpu")
    audio = PcmStream(stream, rate)
    listener = Listener(detector, audio.sample_rate, threshold, precision)
    if listener.decoder_config.unvalidated:
        logger.warning("warning: not validated: %s", ", ".join(listener.decoder_config.unvalidated))
    for warning in detector.get_band_warnings(audio.sample_rate):
        logger.warning("warning: the audio %s", warning)
    delay = math.ceil(100 * (listener.delay + audio.frames_per_read / audio.sample_rate)) / 100
    logger.info("Listening at %d Hz. An event comes at most %.2f s of audio after its end.", audio.sample_rate, delay)
    return listener.events(audio.iter_blocks())


class Listener:
    """`delay` is the maximum latency from an event's end to its output, in seconds of audio, excluding the block."""

    def __init__(
        self, detector: Detector, sample_rate: int, threshold: Threshold = None, precision: float | None = None
    ) -> None:
        self._scorer, self._grid, self._rate = detector.scorer, detector.grid, sample_rate
        self.decoder_config = detector.get_decoder_config(threshold, precision)
        stride, hop_seconds = self._scorer.stride, self._grid.hop_seconds
        self._step = stride * max(int(STEP_SECONDS / (stride * hop_seconds)), 1)
        frame_decoder = FrameDecoder(self.decoder_config, self._grid)
        self.delay = (
            self._scorer.get_latency(sample_rate, self._step)
            + (frame_decoder.context_frames + int(frame_decoder.min_gap.max())) * hop_seconds
        )

    def events(self, blocks: Iterable[np.ndarray]) -> Iterator[Event]:
        """Yield the events in mono float32 blocks as soon as they are final, so not always in order of onset."""
        decoder = EventDecoder(self.decoder_config, self._grid, in_order=False)
        for scores in self._scorer.score_blocks(blocks, self._rate, self._step):
            yield from decoder.push(scores)
        yield from decoder.finish()
