"""Array operations on onnxscript's `GraphBuilder`, so that the scorers' NumPy code can be exported by calling it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partialmethod
from types import EllipsisType
from typing import Any

import numpy as np
import onnx
import soxr
from onnxscript import OpBuilder, ir

from ssed.errors import ConfigError

MAX_WEIGHT_COUNT = 50_000_000
RESAMPLER_HALF_WIDTH = 160  # of soxr's filter, in samples at the lower rate


@dataclass(frozen=True)
class GraphTensor:
    """Adds the operators that `ir.Value` lacks. An operand is a `GraphTensor`, a number, a list or an array."""

    op: OpBuilder
    value: ir.Value

    def apply(self, op_type: str, *operands: Any, **attributes: Any) -> GraphTensor:
        return GraphTensor(self.op, getattr(self.op, op_type)(self.value, *map(self._unwrap, operands), **attributes))

    __add__, __sub__, __mod__ = partialmethod(apply, "Add"), partialmethod(apply, "Sub"), partialmethod(apply, "Mod")
    __neg__, __abs__ = partialmethod(apply, "Neg"), partialmethod(apply, "Abs")
    __matmul__ = partialmethod(apply, "MatMul")
    __mul__ = __rmul__ = partialmethod(apply, "Mul")

    def __floordiv__(self, other: int) -> GraphTensor:
        return (self - self % other).apply("Div", other)  # Div alone rounds towards zero

    def __getitem__(self, index: GraphTensor | int | slice | tuple[EllipsisType, slice]) -> GraphTensor:
        """Index the first axis or, after `...`, the last."""
        axis, index = (-1, index[1]) if isinstance(index, tuple) else (0, index)
        if not isinstance(index, slice):
            return self.apply("Gather", index)
        return self.apply("Slice", self._to_vector(index.start or 0), self._to_vector(index.stop), [axis])

    @property
    def length(self) -> GraphTensor:
        return self.apply("Shape")[0]

    def reshape(self, *shape: int) -> GraphTensor:
        return self.apply("Reshape", list(shape))

    def pad(self, before: GraphTensor | int, after: GraphTensor | int) -> GraphTensor:
        return self.apply("Pad", self._to_vector(before, after), None, [0])

    def apply_model(self, model: onnx.ModelProto, name: str) -> GraphTensor:
        """Inline a `model` with one input and one output. `name` must be unique."""
        graph = ir.from_proto(onnx.compose.add_prefix(model, f"{name}/")).graph
        for key in list(graph.initializers):  # ONNX Runtime fuses operators only with weights of the same graph
            self.op.builder.graph.register_initializer(graph.initializers.pop(key))
        return GraphTensor(self.op, self.op.call_inline(ir.Function("", name, graph=graph, attributes=()), self.value))

    def _unwrap(self, operand: Any) -> Any:
        if isinstance(operand, np.ndarray):
            return self.op.Constant(value=ir.tensor(np.ascontiguousarray(operand)))
        return operand.value if isinstance(operand, GraphTensor) else operand

    def _to_vector(self, *items: Any) -> ir.Value:
        return self.op.Concat(*(self.op.Reshape(self._unwrap(item), [1]) for item in items), axis=0)


def stack_loop(count: GraphTensor, body: Callable[..., GraphTensor], *arguments: GraphTensor) -> GraphTensor:
    """Stack the float results of `body(iteration, *arguments)`, which must have one shape, in a Loop operator."""

    def trace_body(op: OpBuilder, iteration: ir.Value, condition: ir.Value) -> list[ir.Value]:
        op.builder.push_module("loop")  # keeps the body's names distinct from those of the outer graph
        result = body(GraphTensor(op, iteration), *(GraphTensor(op, argument.value) for argument in arguments))
        return [op.Identity(condition), result.value]

    inputs = [ir.val("iteration", ir.DataType.INT64, []), ir.val("condition", ir.DataType.BOOL, [])]
    outputs = [ir.val("next_condition", ir.DataType.BOOL), ir.val("chunk_scores", ir.DataType.FLOAT)]
    return count.apply("Loop", True, body=count.op.builder.subgraph(trace_body, inputs, outputs))


def build_dft_matrices(size: int, bins: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return the real and imaginary weights of `rfft(frames)[..., bins]`. MatMul is much faster than ONNX's DFT."""
    bin_indices = np.arange(size // 2 + 1)[bins]
    _check_weight_count(2 * size * len(bin_indices))
    angles = -2 * np.pi / size * (np.outer(np.arange(size), bin_indices) % size)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def resample_audio(audio: GraphTensor, source_rate: int, target_rate: int) -> GraphTensor:
    """Resample with a polyphase convolution whose weights are soxr's impulse responses."""
    down, up = (rate // math.gcd(source_rate, target_rate) for rate in (source_rate, target_rate))
    periods = -(-RESAMPLER_HALF_WIDTH // min(down, up))
    kernel_size = (2 * periods + 1) * down
    _check_weight_count(kernel_size * max(up, down))
    weights = np.zeros((2 * periods + 1, down, up), np.float32)
    for phase in range(down):
        impulse = np.eye(1, kernel_size, periods * down + phase, np.float32)[0]
        weights[::-1, phase] = soxr.resample(impulse, source_rate, target_rate).reshape(-1, up)
    padded = audio.pad(periods * down, (periods + 1) * down).reshape(1, 1, -1)
    phases = padded.apply("Conv", weights.reshape(kernel_size, 1, up).T, strides=[down])
    return phases.apply("Transpose").reshape(-1)[: (2 * up * audio.length + down) // (2 * down)]


def _check_weight_count(weight_count: int) -> None:
    if weight_count > MAX_WEIGHT_COUNT:
        raise ConfigError(
            f"at this sample rate the front end needs {weight_count:,} weights, and the limit is {MAX_WEIGHT_COUNT:,}; "
            "choose a --rate that is lower, or in a simpler ratio to the detector's"
        )
