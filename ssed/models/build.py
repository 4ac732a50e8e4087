"""Builders of the network and the AudioTransformer that a config describes."""

from collections.abc import Callable

import torch
from torch import nn
from yacs.config import CfgNode

from ssed.config.keys import AST_MODELS, LINES, SINGLE_PASS, WAVEFORM
from ssed.errors import ConfigError
from ssed.models.backbones.waveform import WaveformNetwork
from ssed.models.families import build_front_end, get_family
from ssed.models.layers import scale_channels
from ssed.models.line_detector.backbones import SmallBackbone, TimmBackbone
from ssed.models.line_detector.losses import AnchorMatcher
from ssed.models.line_detector.network import LineDetector
from ssed.models.network import FrameClassifier, Network, WindowClassifier
from ssed.models.single_pass import SinglePassNetwork
from ssed.transforms.build import TRANSFORMER_BUILDERS, get_plugin_options
from ssed.transforms.transformer import AudioTransformer

# For plugins to add to. Builders also get the keys CUSTOM.<their name>_<keyword> as keyword arguments.
# By MODEL.NAME. A builder gets the image's channels, its (bins, frames) and the number of classes.
BACKBONES: dict[str, Callable[..., nn.Module]] = {WAVEFORM: WaveformNetwork}
# By MODEL.NETWORK. A builder gets the numbers of bands and of classes.
FRAME_NETWORKS: dict[str, Callable[..., nn.Module]] = {}
ClassAxes = dict[str, list[int]]  # by state-dict key


def build_network(config: CfgNode, pretrained: bool) -> Network:
    """Weights are downloaded only if both `pretrained` and MODEL.PRETRAINED are true."""
    build = {SINGLE_PASS: _build_single_pass, LINES: _build_line_detector}.get(config.MODEL.NAME, _build_windowed)
    return build(config, pretrained and config.MODEL.PRETRAINED)


def build_transformer(config: CfgNode) -> AudioTransformer:
    return TRANSFORMER_BUILDERS[get_family(config.MODEL.NAME).dataset](config)


def find_class_axes(network: Network, config: CfgNode) -> ClassAxes:
    """The tensors of the classifier heads, with their axes of size k * class_count. Index i is class i % class_count.

    They are those whose shape depends on the number of classes, which holds for any architecture and for plugins.
    """
    probe_config = config.clone()
    probe_config.MODEL.CLASSES.append("")
    with torch.random.fork_rng(devices=[]):
        probe = build_network(probe_config, pretrained=False).state_dict()
    return {
        name: [axis for axis, size in enumerate(tensor.shape) if size != probe[name].shape[axis]]
        for name, tensor in network.state_dict().items()
        if tensor.shape != probe[name].shape
    }


def check_model_name(name: str) -> None:
    """Raise ConfigError unless a plugin or timm has the model."""
    if name not in BACKBONES:
        from ssed.models.backbones.timm_models import resolve_timm_name

        resolve_timm_name(name)


def _build_single_pass(config: CfgNode, pretrained: bool) -> Network:
    model, bands, class_count = config.MODEL, config.INPUT.TRANSFORM.BANDS.COUNT, len(config.MODEL.CLASSES)
    if not (name := model.NETWORK):
        return SinglePassNetwork(bands, class_count, model.WIDTH, model.DEPTH, model.STEADY_SOUNDS)
    if name not in FRAME_NETWORKS:
        raise ConfigError(f"MODEL.NETWORK names {name!r}, which no module in PLUGINS registered")
    module = FRAME_NETWORKS[name](bands, class_count, **get_plugin_options(config, name))
    context_frames, stride = getattr(module, "context_frames", None), getattr(module, "stride", 1)
    if not (isinstance(context_frames, int) and isinstance(stride, int) and stride > 0):
        raise ConfigError(f"MODEL.NETWORK {name} must have an integer context_frames, and a positive integer stride")
    network = FrameClassifier(module, context_frames, stride)
    _check_frame_network(network.eval(), f"MODEL.NETWORK {name}", bands, class_count)
    return network.train()


@torch.no_grad()
def _check_frame_network(network: FrameClassifier, name: str, bands: int, class_count: int) -> None:
    """An understated receptive field or stride would make scores depend on chunk boundaries."""
    context, stride = network.context_frames, network.stride
    power = torch.rand(2, 4 * context + 8 * stride, bands, generator=torch.Generator().manual_seed(0)) ** 8
    logits, expected_shape = network.compute_logits(power), (2, power.shape[1], class_count)
    if logits.shape != expected_shape:
        raise ConfigError(f"{name} must give logits of shape {expected_shape}, not {tuple(logits.shape)}")
    cropped = network.compute_logits(power[:, stride : -context - stride])[:, context:-context]
    if not torch.allclose(cropped, logits[:, stride + context : -2 * context - stride], rtol=1e-4, atol=1e-4):
        raise ConfigError(f"{name} gives other logits for a cropped input; raise its context_frames, or set its stride")


def _build_line_detector(config: CfgNode, pretrained: bool) -> Network:
    model, lines, bands = config.MODEL, config.MODEL.LINES, config.INPUT.TRANSFORM.BANDS.COUNT
    backbone = (
        SmallBackbone(bands, model.WIDTH, model.DEPTH, model.STEADY_SOUNDS)
        if lines.BACKBONE == "small"
        else TimmBackbone(lines.BACKBONE, pretrained, model.STEADY_SOUNDS)
    )
    matcher, features = AnchorMatcher(lines.RULE, lines.MATCH, lines.NEGATIVES), scale_channels(96, model.WIDTH)
    return LineDetector(backbone, bands, len(model.CLASSES), features, lines.BIFPN, matcher, lines.CORE)


def _build_windowed(config: CfgNode, pretrained: bool) -> Network:
    name, nodes, class_count = config.MODEL.NAME, config.INPUT.TRANSFORM, len(config.MODEL.CLASSES)
    channels, size = build_front_end(config).image_shape
    if name in BACKBONES:
        return WindowClassifier(BACKBONES[name](channels, size, class_count, **get_plugin_options(config, name)))
    from ssed.models.backbones.ast import SpectrogramTransformer  # timm takes seconds to import
    from ssed.models.backbones.ast_weights import load_pretrained
    from ssed.models.backbones.timm_models import build_timm_classifier, has_fixed_input_size

    if not (nodes.SPECTROGRAM.ACTIVE or nodes.MEL.ACTIVE):
        raise ConfigError(f"INPUT.TRANSFORM.SPECTROGRAM.ACTIVE or MEL.ACTIVE must be true: {name} needs an image")
    if nodes.RESIZE.ACTIVE and (name in AST_MODELS or has_fixed_input_size(name)):
        raise ConfigError(f"INPUT.TRANSFORM.RESIZE.ACTIVE must be false: {name} takes images of one size")
    if name not in AST_MODELS:
        return WindowClassifier(build_timm_classifier(name, channels, size, class_count, pretrained))
    ast = config.MODEL.AST
    backbone = SpectrogramTransformer(name, channels, size, ast.PATCH, ast.STRIDE, ast.LAYERS, class_count)
    if pretrained:
        load_pretrained(backbone, name, ast.WEIGHTS)
    return WindowClassifier(backbone)
