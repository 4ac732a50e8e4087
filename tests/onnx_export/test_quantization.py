import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

from ssed.inference.onnx_backend import OnnxBackend
from ssed.models.network import WindowClassifier
from ssed.onnx_export.network import export_graph
from ssed.onnx_export.quantization.quantizer import (
    add_float_rescoring,
    calibrate_ranges,
    is_convolutional,
    quantize_graph,
    round_kernels,
)


class ResidualNetwork(nn.Module):
    """A residual stream whose channels differ 30-fold, a grouped convolution, and an activation other than ReLU."""

    def __init__(self):
        super().__init__()
        self.stem, self.inner, self.outer = (nn.Conv2d(inputs, 8, 3, padding=1) for inputs in (3, 8, 8))
        self.grouped, self.last, self.head = nn.Conv2d(8, 16, 3, groups=4), nn.Conv2d(16, 8, 1), nn.Linear(8, 2)
        gains = torch.logspace(0, 1.5, 8)
        for layer in (self.stem, self.outer):
            layer.weight.data *= gains[:, None, None, None]
        self.inner.weight.data /= gains[:, None, None]
        self.grouped.weight.data /= gains.reshape(4, 2).repeat_interleave(4, 0)[..., None, None]

    def forward(self, images):
        stream = nn.functional.max_pool2d(self.stem(images).relu(), 2)
        stream = (stream + self.outer(self.inner(stream).relu())).relu()
        return self.head(self.last(self.grouped(stream).tanh()).mean((2, 3)))


@pytest.fixture(scope="module")
def images():
    generator = torch.Generator().manual_seed(0)
    return torch.randn(64, 3, 16, 16, generator=generator) + 2 * torch.randn(64, 3, 1, 1, generator=generator)


@pytest.fixture(scope="module")
def inputs(images):
    return list(images[:, None].numpy())


@pytest.fixture(scope="module")
def graph(images):
    torch.manual_seed(0)
    with torch.no_grad():  # scores spread from 0 to 1, and most are low
        logits = (backbone := ResidualNetwork())(images)
        backbone.head.bias.sub_(logits.mean(0)).mul_(3 / logits.std(0)).sub_(4)
        backbone.head.weight.mul_(3 / logits.std(0)[:, None])
    return export_graph(WindowClassifier(backbone), images)


def compute_scores(graph, inputs):
    return np.concatenate(list(map(OnnxBackend(graph).run, inputs)))[:, 0]


def test_rounded_kernels_keep_their_sums(graph):
    model, name = onnx.load_from_string(graph), "backbone.outer.weight"
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    before = onnx.numpy_helper.to_array(tensor)
    round_kernels(model, {name})
    step = abs(before).max((1, 2, 3), keepdims=True) / 64
    steps = onnx.numpy_helper.to_array(tensor) / step
    np.testing.assert_allclose(steps, steps.round(), atol=1e-4)
    assert abs(steps - before / step).max() < 1
    assert abs((steps - before / step).sum((2, 3))).max() < 0.501


def test_calibration_clips_an_outlier(graph):
    model, noise = onnx.load_from_string(graph), np.random.default_rng(0).random((2000, 1, 3, 16, 16), np.float32)
    name = model.graph.node[0].output[0]
    baseline = calibrate_ranges(model, [name], noise)[name]
    noise[0, 0, :, 8, 8] = 30
    peak = abs(ReferenceEvaluator(model).run([name], {"inputs": noise[0]})[0]).max()
    bounds = calibrate_ranges(model, [name], noise)[name]
    assert baseline["rmax"] < bounds["rmax"]
    assert max(-bounds["rmin"], bounds["rmax"]) < 0.8 * peak


@pytest.mark.parametrize(("thresholds", "rescoring_limit"), [([0.76], 0.095), ([0.4, 0.95], 0.05)])
def test_windows_above_the_rescoring_limit_get_float_scores(graph, images, inputs, thresholds, rescoring_limit):
    assert is_convolutional(graph)
    int8_graph = quantize_graph(graph, list(images), ())
    float_scores, int8_scores = compute_scores(graph, inputs), compute_scores(int8_graph, inputs)
    assert 1e-4 < abs(float_scores - int8_scores).max() < 0.1
    is_rescored = int8_scores.max(1, keepdims=True) > rescoring_limit
    assert 0 < is_rescored.mean() < 1
    assert (int8_scores.max(1) > 0.9).any()
    rescored = compute_scores(add_float_rescoring(int8_graph, graph, thresholds), inputs)
    np.testing.assert_allclose(rescored, np.where(is_rescored, float_scores, int8_scores), rtol=1e-5, atol=1e-7)
