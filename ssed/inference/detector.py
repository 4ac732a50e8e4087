"""A trained detector, ready to run."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from yacs.config import CfgNode

from ssed.audio import open_audio
from ssed.audio.mixing import ChannelMixer
from ssed.errors import ConfigError, SsedError, get_first_line
from ssed.inference.detector_file import FLOAT_GRAPH, INT8_GRAPH, DetectorFile, find_detector
from ssed.inference.onnx_backend import OnnxBackend
from ssed.inference.scorers import Backend, build_scorer
from ssed.postprocessing.decoder import EventDecoder
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.structures.events import EventList
from ssed.structures.scores import Scores
from ssed.utils.devices import lacks_vnni, select_inference_device
from ssed.utils.threads import count_available_cores

logger = logging.getLogger(__name__)

Audio = str | PathLike[str] | np.ndarray
Threshold = float | Mapping[Any, float] | None  # for all classes or by class; the key None stands for all others
BLOCK_FRAMES = 2**19
MIN_BAND_COVERED = 0.95  # a detector's band may end a little above half of a near-equal sample rate


class Detector:
    def __init__(self, file: DetectorFile, workers: int | None, device: str) -> None:
        self.path, self.fingerprint, self.training = file.path, file.fingerprint, file.training
        self.description, self.decoder_config = file.description, file.decoder_config
        self.family, self.classes = self.description.family, self.description.classes
        if self.family.is_frame_level:
            self.decoder_config = self.decoder_config.with_fixed_boundaries()
        self.band: tuple[float, float] = self.description.front_end.frequency_range
        self.training_fingerprints, self.history = set(file.training.fingerprints), file.training.history
        self.workers = workers or min(self.description.max_workers or count_available_cores(), count_available_cores())
        self.scorer = build_scorer(self.description, _load_backend(file, device), self.workers)
        self.grid = self.scorer.grid
        self._checked_rates: set[int] = set()
        if not file.has_checksum:
            self._check_network()

    @classmethod
    def load(cls, model: str | PathLike[str], workers: int | None = None, device: str = "auto") -> Detector:
        """Open a detector file, a run directory's detector, or that of a config's `OUTPUT_DIR`."""
        if workers is not None and workers < 1:
            raise ConfigError(f"the number of workers must be at least 1, not {workers}")
        file, device = DetectorFile(find_detector(Path(model))), select_inference_device(device)
        with file.report_damage():
            return cls(file, workers, device)

    def __repr__(self) -> str:
        names = ", ".join(self.classes[:5]) + ", ..." * (len(self.classes) > 5)
        model = f"{self.training.settings['MODEL.NAME']}, {self.band[0]:.0f}-{self.band[1]:.0f} Hz"
        return f"<Detector {model}, {len(self.classes)} classes ({names}), on {self.scorer.backend.device}>"

    @property
    def config(self) -> CfgNode:
        """The training config. It is metadata, which the scorer and the decoder do not read."""
        return self.training.config

    def detect(
        self,
        audio: Audio,
        sample_rate: int | None = None,
        channel: int | None = None,
        threshold: Threshold = None,
        precision: float | None = None,
    ) -> EventList:
        """Return the events in a file or an array, in time order.

        An array is (samples,) or (samples, channels), and needs its `sample_rate`. Channels are mixed unless `channel`
        selects one, counting from 1. `threshold` and `precision` are as for `ssed.infer`.
        """
        decoder_config = self.get_decoder_config(threshold, precision)
        decoder = EventDecoder(decoder_config, self.grid)
        stream = self.stream_scores(audio, sample_rate, channel, self.get_min_required_score(decoder_config))
        return EventList([*(event for scores in stream for event in decoder.push(scores)), *decoder.finish()])

    def scores(self, audio: Audio, sample_rate: int | None = None, channel: int | None = None) -> Scores:
        """Return the scores of all frames, in memory."""
        scores = Scores.concatenate(self.stream_scores(audio, sample_rate, channel))
        return replace(scores, classes=tuple(self.classes))

    def stream_scores(
        self, audio: Audio, sample_rate: int | None = None, channel: int | None = None, min_score: float = 0
    ) -> Iterator[Scores]:
        """Yield the scores in chunks, and log the audio's warnings. Scores below `min_score` may be too low."""
        if isinstance(audio, str | PathLike):
            with open_audio(audio) as recording:
                rate = recording.info.sample_rate
                self._log_band_warnings(audio, rate)
                yield from self.score_blocks(recording.blocks(self.get_block_frames(rate), channel), rate, min_score)
                for warning in recording.warnings:
                    logger.warning("warning: %s: %s", audio, warning)
        elif not sample_rate or sample_rate < 0 or sample_rate % 1:
            raise SsedError("an array needs its sample_rate, an integer in Hz")
        else:
            self._log_band_warnings("the array", sample_rate)
            yield from self.score_blocks(_iter_array_blocks(np.asarray(audio), channel), int(sample_rate), min_score)

    def score_blocks(self, blocks: Iterable[np.ndarray], sample_rate: int, min_score: float = 0) -> Iterator[Scores]:
        """Scores for mono float32 blocks of any lengths, which the caller must not modify afterwards."""
        return self.scorer.score_blocks(blocks, sample_rate, min_score=min_score)

    def get_min_required_score(self, decoder_config: DecoderConfig) -> float:
        """Return the lowest score that must be exact: the lowest threshold if that allows pruning, else the cache's."""
        min_threshold = float(decoder_config.levels.min())
        return min_threshold if self.scorer.can_prune(min_threshold) else decoder_config.min_cached_score

    def get_decoder_config(self, threshold: Threshold = None, precision: float | None = None) -> DecoderConfig:
        """`precision` applies to the classes that `threshold` does not name."""
        decoder_config, threshold = self.decoder_config, {} if threshold is None else threshold
        if isinstance(threshold, Mapping) and None in threshold:
            threshold = dict.fromkeys(self.classes, threshold[None]) | dict(threshold)
            del threshold[None]
        if precision is not None:
            if not isinstance(threshold, Mapping) or threshold.keys() == set(self.classes):
                raise ConfigError("a threshold for every class leaves the precision nothing to set; give one of them")
            decoder_config = decoder_config.with_precision(precision)
        return decoder_config.with_threshold(threshold)

    def get_band_warnings(self, sample_rate: int) -> list[str]:
        """Return a message, to follow the audio's name, if `sample_rate` does not cover the frequency range."""
        low, high = self.band
        if sample_rate / 2 >= low + MIN_BAND_COVERED * (high - low):
            return []
        coverage = f"the detector covers {low:.0f} to {high:.0f} Hz, so it may miss events or confuse classes"
        return [f"holds nothing above {sample_rate / 2:.0f} Hz, and {coverage}"]

    def get_block_frames(self, sample_rate: int) -> int:
        """Return an efficient length for the blocks of `score_blocks`."""
        return min(BLOCK_FRAMES, 120 * sample_rate)

    def _check_network(self) -> None:
        """Raise ConfigError if a description without a checksum contradicts the network."""
        silence = np.zeros(self.grid.window, np.float32)
        try:
            scores = Scores.concatenate(self.score_blocks([silence], self.grid.sample_rate))
        except Exception as error:  # the errors of ONNX Runtime share no other base class
            raise ConfigError(f"its settings do not fit its network ({get_first_line(error)})") from error
        if scores.values.shape[1] != len(self.classes):
            raise ConfigError(f"it lists {len(self.classes)} classes, but its network has {scores.values.shape[1]}")

    def _log_band_warnings(self, name: object, sample_rate: int) -> None:
        if sample_rate not in self._checked_rates:
            self._checked_rates.add(sample_rate)
            for warning in self.get_band_warnings(sample_rate):
                logger.warning("warning: %s: %s", name, warning)


def _load_backend(file: DetectorFile, device: str) -> Backend:
    if device != "cpu":
        from ssed.inference.torch_backend import load_torch_backend

        try:
            return load_torch_backend(file.training.config, file, device)
        except ConfigError as error:  # the graph needs no model code
            logger.warning("%s runs on the CPU, as no plugin has registered its network: %s", file.path, error)
    return OnnxBackend(get_cpu_graph(file))


def get_cpu_graph(file: DetectorFile) -> bytes:
    """A windowed int8 graph rescores some windows in float, so it is faster only with VNNI."""
    uses_int8 = INT8_GRAPH in file and (file.description.family.is_frame_level or not lacks_vnni())
    return file[INT8_GRAPH if uses_int8 else FLOAT_GRAPH]


def _iter_array_blocks(samples: np.ndarray, channel: int | None) -> Iterator[np.ndarray]:
    samples = samples[:, None] if samples.ndim == 1 else samples
    if samples.ndim != 2 or 0 < len(samples) < samples.shape[1] or samples.dtype.kind not in "if":
        raise SsedError(f"audio must be (samples,) or (samples, channels) of signed numbers, not {samples.shape}")
    if channel is not None:
        if not 1 <= channel <= samples.shape[1]:
            raise SsedError(f"the array has no channel {channel}; it has {samples.shape[1]}, counted from 1")
        samples = samples[:, channel - 1 : channel]
    mixer = ChannelMixer()
    for start in range(0, len(samples), BLOCK_FRAMES):
        chunk = samples[start : start + BLOCK_FRAMES]
        mixer.mix_chunk(chunk, block := np.empty(len(chunk), np.float32))
        if not np.isfinite(block).all():
            raise SsedError("the array has samples that are NaN or infinite")
        yield block
