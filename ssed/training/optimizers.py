"""Optimizers and learning rate schedules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR
from yacs.config import CfgNode

WARMUP_FRACTION = 0.08
MUON_LR_FACTOR = 5  # relative to AdamW's
MIN_MUON_CHANNELS = 16


@dataclass(frozen=True)
class OptimizerConfig:
    name: str
    lr: float
    momentum: float
    weight_decay: float
    schedule: str
    milestones: Sequence[int]  # in epochs
    gamma: float
    epoch_count: int
    steps_per_epoch: int

    def build_optimizer(self, model: nn.Module, use_bfloat16: bool) -> Optimizer:
        betas = self.momentum, 0.999
        if self.name == "sgd":
            return SGD(model.parameters(), self.lr, self.momentum, weight_decay=self.weight_decay)
        if self.name == "muon":
            return Muon(model, self.lr, betas, self.weight_decay, torch.bfloat16 if use_bfloat16 else torch.float32)
        optimizer_class = AdamW if self.name == "adamw" else Adam
        return optimizer_class(model.parameters(), self.lr, betas, weight_decay=self.weight_decay)

    def build_scheduler(self, optimizer: Optimizer) -> LambdaLR:
        """The scheduler advances after every step."""
        return LambdaLR(optimizer, lambda step: self.compute_lr_factor(step))  # a bound method would be checkpointed

    def compute_lr_factor(self, step: int) -> float:
        if self.schedule == "multistep":
            return self.gamma ** sum(step >= epoch * self.steps_per_epoch for epoch in self.milestones)
        total_steps = self.steps_per_epoch * self.epoch_count
        return min((step + 1) / (WARMUP_FRACTION * total_steps), (1 - step / total_steps) / (1 - WARMUP_FRACTION), 1.0)


def build_optimizer_config(node: CfgNode, steps_per_epoch: int) -> OptimizerConfig:
    """`node` is the config's `TRAINER`."""
    optimizer = node.OPTIMIZER, node.LR, node.MOMENTUM, node.WEIGHT_DECAY
    return OptimizerConfig(*optimizer, node.SCHEDULER, node.LR_STEPS, node.GAMMA, node.EPOCHS, steps_per_epoch)


class Muon(AdamW):
    """Orthogonalized Nesterov momentum for the hidden convolutions, and AdamW for the other parameters.

    It converges in far fewer steps than AdamW alone. `torch.optim.Muon` does not support convolutions.
    """

    def __init__(
        self, model: nn.Module, lr: float, betas: tuple[float, float], weight_decay: float, dtype: torch.dtype
    ) -> None:
        # A convolution without a bias feeds a normalization layer, so its weights are scale-invariant.
        convolutions = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.bias is None)
        hidden = [layer.weight for layer in convolutions if min(layer.weight.shape[:2]) >= MIN_MUON_CHANNELS]
        others = [parameter for parameter in model.parameters() if not any(parameter is weight for weight in hidden)]
        groups: list[dict[str, Any]] = [{"params": others}, {"params": hidden, "lr": lr * MUON_LR_FACTOR}]
        super().__init__(groups, lr, betas, weight_decay=weight_decay, foreach=True)
        self.dtype = dtype

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        group = self.param_groups[1]
        with torch.no_grad():
            for weight in group["params"]:
                if weight.grad is not None:
                    state = self.state[weight] or {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
                    self.state[weight] = state
                    state["momentum"].lerp_(weight.grad, 1 - group["betas"][0])
                    nesterov = weight.grad.lerp(state["momentum"], group["betas"][0])
                    update = _orthogonalize_matrix(nesterov.flatten(1), self.dtype).reshape(weight.shape)
                    weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
                    weight.grad = None  # so that AdamW skips it
        super().step()
        return loss


def _orthogonalize_matrix(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz iterations, which bring every singular value near 1."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T, dtype).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(dtype)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
