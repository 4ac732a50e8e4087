"""The Audio Spectrogram Transformer (AST), whose patches may overlap or be non-square, and SSAST's pretraining loss."""

from collections.abc import Sequence

import torch
from timm.layers import LayerNorm
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, unfold

from ssed.errors import ConfigError
from ssed.models.migrations import migrate_state_dict

WIDTHS = {"ast-tiny": 192, "ast-small": 384, "ast-base": 768}
HEAD_WIDTH = 64
RECONSTRUCTION_WEIGHT = 10
TOKENS = 2  # the AudioSet weights have a distillation token after the class token, and classify by their mean


class SpectrogramTransformer(nn.Module):
    """From (clips, channels, bands, frames) to logits. `size`, `patch` and `stride` are in bands and frames."""

    def __init__(
        self,
        name: str,
        channels: int,
        size: Sequence[int],
        patch: Sequence[int],
        stride: Sequence[int],
        layers: int,
        class_count: int,
    ) -> None:
        super().__init__()
        self.width = width = WIDTHS[name]
        grid = [(length - kernel) // step + 1 for length, kernel, step in zip(size, patch, stride, strict=True)]
        if min(grid) < 1:
            raise ConfigError(f"MODEL.AST.PATCH {patch} does not fit in {size[0]} bands by {size[1]} frames")
        self.patches = nn.Conv2d(channels, width, (patch[0], patch[1]), (stride[0], stride[1]))
        self.positions = nn.Parameter(0.02 * torch.randn(1, width, *grid))
        self.tokens = nn.Parameter(0.02 * torch.randn(1, TOKENS, width))
        self.blocks = nn.Sequential(
            *(Block(width, width // HEAD_WIDTH, qkv_bias=True, norm_layer=LayerNorm) for _ in range(layers))
        )
        self.norm = LayerNorm(width)
        self.pooled_norm = LayerNorm(width).requires_grad_(bool(class_count))
        self.head = nn.Linear(width, class_count) if class_count else None  # pretraining has separate heads

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.pooled_norm(self.encode(self.patches(images))[:, :TOKENS].mean(1))
        return pooled if self.head is None else self.head(pooled)

    def encode(self, patches: Tensor) -> Tensor:
        """From (clips, width, rows, columns) to (clips, tokens and then patches, width)."""
        embedded = (patches + self.positions).flatten(2).transpose(1, 2)
        return self.norm(self.blocks(torch.cat([self.tokens.expand(len(patches), -1, -1), embedded], 1)))


class MaskedPatchLoss(nn.Module):
    def __init__(self, network: SpectrogramTransformer, masked_fraction: float) -> None:
        super().__init__()
        layer, width = network.patches, network.width
        if layer.stride != layer.kernel_size:
            raise ConfigError("MODEL.AST.STRIDE must equal MODEL.AST.PATCH, or patches overlap the masked ones")
        self.masked_count = max(round(masked_fraction * network.positions[0, 0].numel()), 1)
        self.mask_token = nn.Parameter(0.02 * torch.randn(1, width, 1))
        self.contrastive_head, self.reconstruction_head = (
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, layer.weight[0].numel()))
            for _ in range(2)
        )
        self.register_load_state_dict_pre_hook(migrate_state_dict)

    def forward(self, network: SpectrogramTransformer, images: Tensor) -> dict[str, Tensor]:
        """Return the InfoNCE loss, the mean squared error, and their weighted sum."""
        patches = network.patches(images)
        # Validation masks the same patches in every epoch.
        generator = None if self.training else torch.Generator().manual_seed(0)
        order = torch.rand(len(images), patches[0, 0].numel(), generator=generator).argsort().to(images.device)
        is_masked = order < self.masked_count
        masked_patches = torch.where(is_masked[:, None], self.mask_token, patches.flatten(2)).reshape(patches.shape)

        def select_masked(per_patch: Tensor) -> Tensor:
            return per_patch[is_masked].unflatten(0, (len(images), self.masked_count))

        encoded = select_masked(network.encode(masked_patches)[:, TOKENS:])
        targets = select_masked(unfold(images, network.patches.kernel_size, stride=network.patches.stride).mT)
        similarity = (targets @ self.contrastive_head(encoded).mT).float()  # (clips, candidates, masked positions)
        labels = torch.arange(self.masked_count, device=images.device).expand(len(images), -1)
        contrastive = cross_entropy(similarity, labels)
        reconstruction = mse_loss(self.reconstruction_head(encoded).float(), targets)
        loss = contrastive + RECONSTRUCTION_WEIGHT * reconstruction
        return {"loss": loss, "contrastive": contrastive, "reconstruction": reconstruction}
