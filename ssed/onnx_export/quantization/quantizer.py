"""Static per-channel int8 quantization, and float rescoring for windowed networks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from ssed.inference.onnx_backend import open_session  # disables ONNX Runtime's telemetry before the import below
from ssed.utils.log_suppression import suppress_logging

# isort: split
from onnxruntime import quantization

QUANTIZED_OPERATORS = ["Conv", "Relu", "Add", "MaxPool"]
ACTIVATION_STEPS = 255
WEIGHT_STEPS = 64  # per sign, in 7 bits
RANGE_FRACTIONS = np.linspace(1, 0.1, 37)[:, None]  # the candidate clipping ranges, relative to the observed range
RESCORING_FRACTION = 1 / 8  # of the lowest threshold; a deep network's int8 logits have errors of up to 2 or 3


def is_convolutional(graph: bytes) -> bool:
    """Only convolutions are quantized, so a Transformer would not get faster."""
    counts = Counter(node.op_type for node in onnx.load_from_string(graph).graph.node)
    return counts["Conv"] > counts["MatMul"] + counts["Gemm"]


def quantize_graph(graph: bytes, examples: Iterable[Any], excluded_prefixes: tuple[str, ...]) -> bytes:
    """Calibrate on unbatched `examples`. Layers whose weight names start with `excluded_prefixes` stay in float."""
    inputs = [np.ascontiguousarray(example[None]) for example in examples]
    with TemporaryDirectory() as directory, suppress_logging():
        path = Path(directory, "graph.onnx")
        path.write_bytes(graph)
        quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
        model = onnx.load(path)
        excluded = _find_stem_nodes(model.graph)
        excluded += [node.name for node in model.graph.node if any(x.startswith(excluded_prefixes) for x in node.input)]
        nodes = [node for node in model.graph.node if node.op_type in QUANTIZED_OPERATORS and node.name not in excluded]
        ranges = calibrate_ranges(model, _list_activations(model.graph, nodes), inputs)
        round_kernels(model, {node.input[1] for node in nodes if node.op_type == "Conv"})
        onnx.save(model, path)
        quantization.quantize_static(
            path,
            path,
            _CalibrationReader(inputs[:1]),  # required, although all ranges are overridden
            op_types_to_quantize=QUANTIZED_OPERATORS,
            nodes_to_exclude=excluded,
            per_channel=True,
            reduce_range=True,  # without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights can saturate
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"TensorQuantOverrides": {name: [bounds] for name, bounds in ranges.items()}},
        )
        model = onnx.load(path)
    # ONNX Runtime would move quantization before a float MaxPool, which is slower. A one-input Sum prevents that.
    for index, node in reversed(list(enumerate(model.graph.node))):
        if node.op_type == "MaxPool" and node.name in excluded:
            model.graph.node.insert(index + 1, helper.make_node("Sum", [f"{node.output[0]}/float"], node.output[:1]))
            node.output[0] += "/float"
    return bytes(model.SerializeToString())


def calibrate_ranges(model: onnx.ModelProto, names: Sequence[str], inputs: Iterable[np.ndarray]) -> dict[str, Any]:
    """Return, by tensor name, the `rmin` and `rmax` that minimize the squared error of rounding plus clipping."""
    probe = onnx.load_from_string(model.SerializeToString())
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, ranges = open_session(probe.SerializeToString()), {}
    histograms: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros(2**16, np.int64))  # of the top 16 bits
    for example in inputs if names else ():
        for name, values in zip(names, session.run(names, {"inputs": example}), strict=True):
            histograms[name] += np.bincount(values.view(np.uint32).ravel() >> 16, minlength=2**16)
    for name, counts in histograms.items():
        values = (np.flatnonzero(counts).astype(np.uint32) << 16).view(np.float32)
        lows, highs = RANGE_FRACTIONS * values.min(initial=0), RANGE_FRACTIONS * values.max(initial=0)
        rounding_error = (values != 0) * ((highs - lows) / ACTIVATION_STEPS) ** 2 / 12
        best = (((values - values.clip(lows, highs)) ** 2 + rounding_error) @ counts[counts > 0]).argmin()
        ranges[name] = {"rmin": np.float32(lows[best, 0]), "rmax": np.float32(highs[best, 0])}
    return ranges


def round_kernels(model: onnx.ModelProto, weight_names: Collection[str]) -> None:
    """Round convolution weights to 7 bits by the largest remainder method, which preserves the sum of a kernel.

    Adjacent activations are correlated, so the error of that sum dominates the output error.
    """
    for tensor in (tensor for tensor in model.graph.initializer if tensor.name in weight_names):
        kernels = numpy_helper.to_array(tensor).reshape(*tensor.dims[:2], -1)
        scale = np.maximum(abs(kernels).max((1, 2), keepdims=True), 1e-30) / WEIGHT_STEPS
        steps, remainders = np.divmod(kernels / scale, 1)
        steps += (-remainders).argsort(kind="stable").argsort() < remainders.sum(2, keepdims=True).round()
        tensor.CopyFrom(numpy_helper.from_array((steps * scale).reshape(tensor.dims).astype(np.float32), tensor.name))


def add_float_rescoring(int8_graph: bytes, float_graph: bytes, thresholds: Collection[float]) -> bytes:
    """Return a graph that reruns a window in float unless all its int8 scores are far below `thresholds`."""
    model = onnx.load_from_string(int8_graph)
    float_branch = compose.add_prefix_graph(onnx.load_from_string(float_graph).graph, "float/")
    float_branch.node.insert(0, helper.make_node("Identity", ["inputs"], [float_branch.input.pop().name]))
    gate = onnx.parser.parse_graph(f"""
        gate (float[] int8_scores) => (float[] scores) {{
            limit = Constant <value_float = {RESCORING_FRACTION * min(thresholds):f}> ()
            max_score = ReduceMax <keepdims = 0> (int8_scores)
            is_active = Greater (max_score, limit)
            scores = If (is_active) <else_branch = keep () => (float[] kept) {{ kept = Identity (int8_scores) }}>
        }}""")
    gate, output = compose.add_prefix_graph(gate, "gate/"), model.graph.output[0]
    gate.node[-1].attribute.append(helper.make_attribute("then_branch", float_branch))
    model.graph.node.extend([helper.make_node("Identity", [output.name], [gate.input[0].name]), *gate.node])
    output.name = gate.output[0].name
    return bytes(model.SerializeToString())


def _find_stem_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the names of the first layer's nodes. A spectrogram's dynamic range is too large for int8."""
    names_by_output = {node.output[0]: node.name for node in graph.node if "inputs" in node.input}
    for node in graph.node:
        if node.op_type in ("Relu", "MaxPool") and node.input[0] in names_by_output:
            names_by_output[node.output[0]] = node.name
    return list(names_by_output.values())


def _list_activations(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> list[str]:
    names = {tensor.name for tensor in graph.value_info if tensor.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
    names -= {tensor.name for tensor in (*graph.initializer, *graph.output)}
    return sorted(names.intersection(name for node in nodes for name in (*node.input, *node.output)))


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, inputs: Iterable[np.ndarray]) -> None:
        self._feeds = ({"inputs": example} for example in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)
