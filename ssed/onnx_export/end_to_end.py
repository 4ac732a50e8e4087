"""`ssed export`: one ONNX graph from waveform to scores. It loops over chunks, which bounds its memory."""

import json
import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnxscript import GraphBuilder, ir

from ssed.audio.recording import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from ssed.errors import ConfigError
from ssed.inference.description import InferenceDescription
from ssed.inference.detector import Detector, get_cpu_graph
from ssed.inference.detector_file import DetectorFile
from ssed.onnx_export.operators import GraphTensor, build_dft_matrices, resample_audio, stack_loop
from ssed.utils.atomic_write import write_file
from ssed.utils.output_guards import check_overwrite

logger = logging.getLogger(__name__)

PRODUCER = "ssed export"
FORMAT_VERSION = 1  # of the metadata, which ssed never reads back
FRAMES_PER_CHUNK = 2048


def export(model: str | PathLike[str], out: str | PathLike[str], rate: int | None = None) -> Path:
    """Write an ONNX model from `audio`, mono float32 at `rate` Hz (by default the detector's), to `scores`."""
    if rate is not None and not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
        raise ConfigError(f"cannot export for {rate} Hz; the limits are {MIN_SAMPLE_RATE} and {MAX_SAMPLE_RATE:,} Hz")
    check_overwrite(out := Path(out), _is_exported_model)
    detector = Detector.load(model, workers=1, device="cpu")
    for warning in detector.get_band_warnings(rate := rate or detector.grid.sample_rate):
        logger.warning("warning: audio at this rate %s", warning)
    network = onnx.load_from_string(get_cpu_graph(DetectorFile(detector.path)))
    graph = _build_graph(detector.description, network, rate)
    metadata = _serialize_metadata(detector, rate)
    exported = ir.Model(graph, ir_version=network.ir_version, producer_name=PRODUCER, metadata_props=metadata)
    write_file(out, ir.to_proto(exported).SerializeToString())
    logger.info("Wrote %s, for mono audio at %d Hz.", out, rate)
    return out


def _serialize_metadata(detector: Detector, sample_rate: int) -> dict[str, str]:
    config, grid, description = detector.decoder_config, detector.grid, detector.description
    context_frames = description.context_frames + grid.hops_per_window - 1 + description.smoothing
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": detector.classes,
        "thresholds": list(config.thresholds.values()),
        "unvalidated_classes": config.unvalidated,
        "sample_rate": sample_rate,
        "hop_seconds": grid.hop_seconds,
        "context_seconds": context_frames * grid.hop_seconds,
        "decoding": config.to_dict(),
        "detector_fingerprint": detector.fingerprint,
    }
    return {key: json.dumps(value, ensure_ascii=False, default=float) for key, value in metadata.items()}


def _is_exported_model(path: Path) -> bool:
    try:
        is_parsable = path.stat().st_size <= onnx.checker.MAXIMUM_PROTOBUF
        return is_parsable and onnx.load_from_string(path.read_bytes()).producer_name == PRODUCER
    except DecodeError:
        return False


def _build_graph(description: InferenceDescription, network: onnx.ModelProto, sample_rate: int) -> ir.Graph:
    opset = next(opset.version for opset in network.opset_import if not opset.domain)
    builder = GraphBuilder(ir.Graph([], [], nodes=[], name="detector", opset_imports={"": opset}))
    audio = GraphTensor(builder.op, builder.input("audio", ir.DataType.FLOAT, ["samples"]))
    grid, smoothing = description.front_end.grid, description.smoothing
    frame_count = grid.count_frames(audio.length, sample_rate)
    loop_frame_count = frame_count.apply("Max", 1)  # the result of a Loop without iterations has no shape
    scores = _SCORER_GRAPHS[description.family.scorer](description, network, sample_rate, audio, loop_frame_count)
    if before := grid.hops_per_window - 1 + smoothing:
        scores = _compute_moving_mean(scores, loop_frame_count, before, smoothing)
    output = scores[:frame_count].value
    output.dtype, output.shape = ir.DataType.FLOAT, ir.Shape(["hops", len(description.classes)])
    builder.add_output(output, "scores")
    return builder.graph


def _score_single_pass(
    description: InferenceDescription, network: onnx.ModelProto, rate: int, audio: GraphTensor, frame_count: GraphTensor
) -> GraphTensor:
    front_end, stride, context = description.front_end, description.stride, description.context_frames
    filterbank = front_end.build_filterbank(rate)
    fft_size, chunk_size = len(filterbank.window), FRAMES_PER_CHUNK + -FRAMES_PER_CHUNK % stride
    matrices, max_start = build_dft_matrices(fft_size, filterbank.bins), (audio.length - fft_size).apply("Max", 0)

    def compute_magnitudes(frames: GraphTensor) -> GraphTensor:
        real, imaginary = (frames @ matrix for matrix in matrices)
        return (real * real + imaginary * imaginary).apply("Sqrt")

    def score_chunk(iteration: GraphTensor, audio: GraphTensor) -> GraphTensor:
        first = iteration * chunk_size
        start, stop = (first - context).apply("Max", 0), (first + chunk_size + context).apply("Min", frame_count)
        starts = front_end.get_frame_starts(start.apply("Range", stop, 1), rate).apply("Clip", 0, max_start)
        frames = audio[starts.reshape(-1, 1) + np.arange(fft_size)]
        power = replace(filterbank, bins=slice(len(filterbank.weights))).compute_frame_power(frames, compute_magnitudes)
        scores = power.pad(0, -stop % stride).apply("Unsqueeze", [0]).apply_model(network, "network")[0]
        return scores.pad(0, chunk_size)[first - start : first - start + chunk_size]

    chunks = stack_loop(-(-frame_count // chunk_size), score_chunk, audio.pad(0, fft_size))
    return chunks.reshape(-1, len(description.classes))[:frame_count]


def _score_sliding_window(
    description: InferenceDescription, network: onnx.ModelProto, rate: int, audio: GraphTensor, frame_count: GraphTensor
) -> GraphTensor:
    from ssed.onnx_export.network import export_features  # imports torch

    grid = description.front_end.grid
    features = export_features(description.front_end, audio.op.builder.graph.opset_imports[""])
    audio = audio if rate == grid.sample_rate else resample_audio(audio, rate, grid.sample_rate)

    def score_window(iteration: GraphTensor, audio: GraphTensor) -> GraphTensor:
        window = audio[iteration * grid.hop : iteration * grid.hop + grid.window].reshape(1, grid.window)
        is_nonsilent = abs(window).apply("ReduceMax").apply("Sign")  # digital silence scores 0
        return window.apply_model(features, "features").apply_model(network, "network")[0] * is_nonsilent

    window_count = (frame_count - grid.hops_per_window + 1).apply("Max", 1)
    return stack_loop(window_count, score_window, audio.pad(0, grid.window)).reshape(-1, len(description.classes))


_SCORER_GRAPHS = {"single-pass": _score_single_pass, "sliding-window": _score_sliding_window}  # by `ModelFamily.scorer`


def _compute_moving_mean(windows: GraphTensor, frame_count: GraphTensor, before: int, after: int) -> GraphTensor:
    frames = GraphTensor(windows.op, windows.op.Range(0, frame_count.value, 1))
    start, stop = (frames - before).apply("Max", 0), (frames + after + 1).apply("Min", windows.length)
    totals = windows.apply("Cast", to=ir.DataType.DOUBLE).pad(1, 0).apply("CumSum", 0)
    counts = (stop - start).reshape(-1, 1).apply("Cast", to=ir.DataType.DOUBLE)
    return (totals[stop] - totals[start]).apply("Div", counts).apply("Cast", to=ir.DataType.FLOAT)
