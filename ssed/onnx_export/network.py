"""Export of torch modules to ONNX: a network, and a windowed model's front end."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ssed.models.network import Network
from ssed.onnx_export.operators import build_dft_matrices
from ssed.transforms.front_ends import WindowFrontEnd
from ssed.utils.log_suppression import suppress_logging


def export_graph(network: Network, example: Tensor) -> bytes:
    """Export for batch size 1, which is fastest on a CPU. A frame-level network's time axis is dynamic."""
    shapes = ({1: network.stride * torch.export.Dim("pooled_frames", min=2)},) if network.has_dynamic_length else None
    program = _export_module(network, example[:1], input_names=["inputs"], dynamic_shapes=shapes)
    return bytes(_strip_metadata(program.model_proto).SerializeToString())


def export_features(front_end: WindowFrontEnd, opset: int) -> onnx.ModelProto:
    """Export the transform from one window of samples to the network's input."""
    module, example = _Features(*front_end.build_steps()), torch.zeros(1, front_end.grid.window)
    # The full optimizer would round the epsilon that keeps a logarithm finite to zero.
    program = _export_module(module, example, opset_version=opset, optimize=False)
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    return _strip_metadata(program.model_proto)


def _export_module(module: nn.Module, example: Tensor, **options: Any) -> Any:
    with suppress_logging():
        return torch.onnx.export(module.eval(), (example,), verbose=False, **options)


def _strip_metadata(model: onnx.ModelProto) -> onnx.ModelProto:
    for message in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output):
        message.ClearField("metadata_props")  # stack traces, which contain local paths
    return model


class _Features(nn.Sequential):
    def forward(self, audio: Tensor) -> Any:
        with _DeferredFramingMode():
            return super().forward(audio)


class _DeferredFramingMode(TorchFunctionMode):
    """Defers `unfold` and `rfft` until their results are indexed, so that only those frames and bins are computed.

    ONNX has no views, so `unfold` would copy one frame per sample.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.unfold:
            audio, _, size, step = args
            return _DeferredTensor(lambda starts: audio[:, starts[:, None] * step + torch.arange(size)])
        if func is torch.fft.rfft:
            return _DeferredTensor(lambda bins: _compute_dft(args[0], bins))
        return func(*args, **(kwargs or {}))


@dataclass
class _DeferredTensor:
    compute: Callable[[Any], Any]  # takes the index of the last axis

    def __getitem__(self, index: tuple[Any, Any]) -> Any:
        return self.compute(index[1])


def _compute_dft(frames: Tensor, bins: slice) -> SimpleNamespace:
    real, imaginary = (frames @ torch.from_numpy(matrix) for matrix in build_dft_matrices(frames.shape[-1], bins))
    return SimpleNamespace(real=real, imag=imaginary)
