"""Initializing an AST from published weights: timm's for images, or any AST or ViT in the `transformers` format."""

import json
import math
import re
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from huggingface_hub import snapshot_download
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import interpolate

from ssed.errors import ConfigError, InputError
from ssed.models.backbones.ast import HEAD_WIDTH, TOKENS, SpectrogramTransformer
from ssed.models.backbones.timm_models import create_timm_model, report_download_errors

HEAD_PREFIXES = "pooled_norm.", "head."
FILES = "config.json", "model.safetensors"
AUDIOSET_DEVIATION = 0.5  # of the features that those weights were trained on; ssed's have 1
# From the names of `transformers` to timm's.
KEY_PATTERNS = {
    r"^(audio_spectrogram_transformer|vit)\.": "",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
}


class PublishedWeights(NamedTuple):
    tensors: dict[str, Tensor]  # by timm's names
    rows: int  # of patches


def load_pretrained(network: SpectrogramTransformer, model_name: str, source: str | None) -> None:
    """Load all but the head. Patch filters are summed over RGB; they and the position embeddings are resized."""
    published = _load_from_transformers(source) if source else _load_from_timm(model_name)
    try:
        adapted = published.tensors | _adapt_embeddings(published, network)
        state_dict = network.state_dict()
        network.load_state_dict(
            state_dict | {name: adapted[name] for name in state_dict if not name.startswith(HEAD_PREFIXES)}
        )
    except KeyError, RuntimeError:
        layers, width = len(network.blocks), network.width
        raise ConfigError(
            f"MODEL.AST.WEIGHTS {source} does not fit {model_name}, which needs {layers} layers of width {width}; "
            "change MODEL.NAME or MODEL.AST.LAYERS"
        ) from None


def _adapt_embeddings(published: PublishedWeights, network: SpectrogramTransformer) -> dict[str, Tensor]:
    tensors, (_, channels, *patch) = published.tensors, network.patches.weight.shape
    tokens = torch.cat([tensors[name] for name in ("cls_token", "distillation_token") if name in tensors], 1)
    token_positions, patch_positions = tensors["pos_embed"].tensor_split([tokens.shape[1]], 1)
    filters = tensors["patch_embed.proj.weight"].sum(1, keepdim=True)
    # Scaled to preserve the response to a constant patch.
    filters = interpolate(filters, patch, mode="area") * filters[0].numel() / math.prod(patch)
    positions = patch_positions.mT.unflatten(2, (published.rows, -1))
    return {
        "tokens": (tokens + token_positions).expand(-1, TOKENS, -1),
        "positions": interpolate(positions, network.positions.shape[2:], mode="bilinear"),
        "patches.weight": filters.expand(-1, channels, -1, -1) / channels,
        "patches.bias": tensors["patch_embed.proj.bias"],
    }


def _load_from_timm(model_name: str) -> PublishedWeights:
    vit = create_timm_model(f"vit_{model_name.removeprefix('ast-')}_patch16_224", pretrained=True)
    return PublishedWeights(tensors := dict(vit.state_dict()), math.isqrt(tensors["pos_embed"].shape[1] - 1))


def _load_from_transformers(source: str) -> PublishedWeights:
    if not (directory := Path(source)).is_dir():
        with report_download_errors(source, "check MODEL.AST.WEIGHTS, which is not a local directory"):
            directory = Path(snapshot_download(source, allow_patterns=list(FILES)))
    try:
        config = json.loads((directory / FILES[0]).read_bytes())
        stored = safetensors.torch.load_file(directory / FILES[1])
        tensors = {_to_timm_key(name): value.float() for name, value in stored.items()}
        for name in [name for name in tensors if ".query." in name]:
            parts = (tensors[name.replace("query", part)] for part in ("query", "key", "value"))
            tensors[name.replace("query", "qkv")] = torch.cat(list(parts))
        if config["hidden_size"] != HEAD_WIDTH * config["num_attention_heads"]:
            raise ValueError(f"its attention heads must be {HEAD_WIDTH} wide")
        if config["model_type"] == "vit":
            return PublishedWeights(tensors, config["image_size"] // config["patch_size"])
        tensors["patch_embed.proj.weight"] *= AUDIOSET_DEVIATION
        rows = (config["num_mel_bins"] - config["patch_size"]) // config["frequency_stride"] + 1
        return PublishedWeights(tensors, rows)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(directory, f"is not an AST or ViT with {' and '.join(FILES)} ({error})") from None


def _to_timm_key(name: str) -> str:
    for pattern, replacement in KEY_PATTERNS.items():
        name = re.sub(pattern, replacement, name)
    return name
