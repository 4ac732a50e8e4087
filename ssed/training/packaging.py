"""From trained weights to a detector file: ONNX export, int8 quantization with a parity check, and decoder tuning."""

import logging
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ssed.audio import compute_fingerprint
from ssed.data.splits import Split
from ssed.evaluation.threshold_tuning import DEFAULT_THRESHOLD, tune_decoder
from ssed.inference.description import TrainingMetadata, build_description, get_shareable_settings
from ssed.inference.detector_file import FLOAT_GRAPH, INT8_GRAPH, WEIGHTS, write_detector
from ssed.inference.onnx_backend import OnnxBackend
from ssed.inference.scorers import Backend, Scorer, build_scorer
from ssed.inference.torch_backend import TorchBackend
from ssed.models.build import build_transformer
from ssed.onnx_export.network import export_graph
from ssed.onnx_export.quantization.parity import check_quantization_parity
from ssed.onnx_export.quantization.quantizer import add_float_rescoring, is_convolutional, quantize_graph
from ssed.postprocessing.decoder_config import DecoderConfig
from ssed.training.data_module import CropDataModule
from ssed.training.decoder_tuning import (
    log_false_alarms,
    log_validation_metrics,
    sample_event_segments,
    score_segments,
    score_validation,
)
from ssed.training.session import TrainingSession
from ssed.transforms.transformer import AudioTransformer

logger = logging.getLogger(__name__)

CALIBRATION_CROP_COUNT = 64


def package_detector(session: TrainingSession, validated: TrainingSession, split: Split, path: Path) -> None:
    """`validated` is the session that did not train on the validation audio: `session`, unless that is a refit."""
    config, network = session.config, session.network
    description = build_description(config, network.stride, network.context_frames)

    def create_scorer(backend: Backend) -> Scorer:
        return build_scorer(description, backend, torch.get_num_threads())

    logger.info("Exporting the network.")
    inputs = _compute_calibration_inputs(session.data_module, build_transformer(config))
    parts = {WEIGHTS: safetensors.torch.save(network.state_dict()), FLOAT_GRAPH: export_graph(network, inputs)}
    scorer = create_scorer(OnnxBackend(parts[FLOAT_GRAPH]))
    if config.INFERENCE.INT8 and is_convolutional(parts[FLOAT_GRAPH]):
        int8_graph = quantize_graph(parts[FLOAT_GRAPH], list(inputs), network.quantization_exclusions)
        int8_scorer = create_scorer(OnnxBackend(int8_graph))
        if reason := _check_int8_parity(scorer, int8_scorer, split, config.INFERENCE.THRESHOLD or DEFAULT_THRESHOLD):
            logger.info("The detector will run in float, which is slower: in int8, %s.", reason)
        else:
            logger.info("int8 agrees with float for every class.")
            parts[INT8_GRAPH], scorer = int8_graph, int8_scorer
    # A GPU is much faster, but thresholds for int8 must be tuned on the int8 graph.
    if validated is not session or (session.device == "cuda" and INT8_GRAPH not in parts):
        scorer = create_scorer(TorchBackend(validated.network, "cuda" if session.device == "cuda" else "cpu"))

    decoder_config = _build_decoder_config(scorer, split, session)
    if INT8_GRAPH in parts and not description.family.is_frame_level:
        thresholds = decoder_config.thresholds.values()
        parts[INT8_GRAPH] = add_float_rescoring(parts[INT8_GRAPH], parts[FLOAT_GRAPH], thresholds)
    write_detector(path, parts, _build_training_metadata(validated, split), description, decoder_config)


def package_encoder(session: TrainingSession, validated: TrainingSession, split: Split, path: Path) -> None:
    weights = safetensors.torch.save(session.network.state_dict())
    write_detector(path, {WEIGHTS: weights}, _build_training_metadata(validated, split))


def _build_training_metadata(session: TrainingSession, split: Split) -> TrainingMetadata:
    recordings = *split.train, *split.val, *split.background.train, *split.background.val
    fingerprints = {compute_fingerprint(recording.info.path) for recording in recordings}
    fingerprints.update(session.initial.training_fingerprints if session.initial else ())
    return TrainingMetadata(get_shareable_settings(session.config), session.module.history, sorted(fingerprints))


def _compute_calibration_inputs(data: CropDataModule, transformer: AudioTransformer) -> Tensor:
    """The network's inputs for the first training crops, without augmentation."""
    loader = data.build_loader(data.train_dataset, replace(data.train_sampler, epoch=0), data.train_batch_size)
    crops = islice(chain.from_iterable(inputs for inputs, _, _ in loader), CALIBRATION_CROP_COUNT)
    return torch.cat([transformer.compute_features(crop[None]) for crop in crops])


def _check_int8_parity(float_scorer: Scorer, int8_scorer: Scorer, split: Split, threshold: float) -> str | None:
    """Return why int8 is rejected, or None."""
    grid, is_frame_level = float_scorer.grid, float_scorer.description.family.is_frame_level
    segment_count, frame_count = (200, 384) if is_frame_level else (60, 3 * grid.hops_per_window)
    recordings = [*split.train, *split.val]
    segments = sample_event_segments(recordings, split.classes, frame_count * grid.hop_seconds, segment_count)
    scored = score_segments(float_scorer, segments), score_segments(int8_scorer, segments)
    return check_quantization_parity(*scored, split.classes, threshold)


def _build_decoder_config(scorer: Scorer, split: Split, session: TrainingSession) -> DecoderConfig:
    config, threshold = session.config, session.config.INFERENCE.THRESHOLD
    clip_threshold = config.MODEL.THRESHOLD if config.INPUT.CLIPS.ACTIVE else None
    scored = score_validation(scorer, split.val, split.classes, session.unlabelled_classes, clip_threshold)
    is_frame_level = scorer.description.family.is_frame_level
    background = score_validation(scorer, split.background.val, split.classes)
    tuned = tune_decoder([*scored, *background], split.classes, config.INFERENCE.DECODER, threshold, is_frame_level)
    if session.initial:
        tuned, inherited_classes = session.initial.complete_decoder_config(tuned, threshold)
        if inherited_classes:
            logger.info("Keeping the thresholds of MODEL.INIT for: %s.", ", ".join(inherited_classes))
    log_validation_metrics(scored, split.classes, tuned)
    log_false_alarms(background, tuned)
    return tuned
