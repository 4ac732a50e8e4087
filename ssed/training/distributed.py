"""Data-parallel training under `torchrun` or SLURM's `srun`: the process layout, and synchronized batch norm."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
import torch.distributed as dist
from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from torch import Tensor
from torch.distributed.functional_collectives import all_reduce
from torch.nn.functional import batch_norm
from torch.overrides import TorchFunctionMode

from ssed.errors import ConfigError


@dataclass(frozen=True)
class DistributedContext:
    environment: ClusterEnvironment
    rank: int = 0
    world_size: int = 1
    local_world_size: int = 1

    @property
    def is_global_zero(self) -> bool:
        """Only this process writes to the run directory."""
        return self.rank == 0

    @staticmethod
    def detect() -> DistributedContext:
        if TorchElasticEnvironment.detect():
            elastic = TorchElasticEnvironment()
            return DistributedContext(
                elastic, elastic.global_rank(), elastic.world_size(), int(os.environ["LOCAL_WORLD_SIZE"])
            )
        # A batch script sees its job's task count too, but only `srun` starts that many processes.
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            slurm = _SlurmStepEnvironment()
            return DistributedContext(slurm, slurm.global_rank(), slurm.world_size(), slurm.count_tasks_per_node())
        return DistributedContext(LightningEnvironment())

    def check_devices(self, device: str) -> None:
        if device != "cpu" and (device_count := getattr(torch, device).device_count()) < self.local_world_size:
            raise ConfigError(
                f"{self.local_world_size} processes run per node, but the number of visible {device} devices is "
                f"{device_count}; start one process per GPU, with all GPUs of its node visible "
                "(--gres gpu:N, not --gpus-per-task), or set TRAINER.DEVICE to cpu"
            )


class _SlurmStepEnvironment(SLURMEnvironment):
    """Reads the layout of the job step. Lightning reads that of the job, and requires `--ntasks-per-node`."""

    def __init__(self) -> None:
        self.auto_requeue, self.requeue_signal = False, signal.SIGUSR1
        if nodes := os.environ.get("SLURM_STEP_NODELIST"):
            os.environ.setdefault("MASTER_ADDR", self.resolve_root_node_address(nodes))

    def world_size(self) -> int:
        return int(os.environ["SLURM_STEP_NUM_TASKS"])

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """Both come from `count_tasks_per_node`, which validates them."""

    def count_tasks_per_node(self) -> int:
        node_count = int(os.environ.get("SLURM_STEP_NUM_NODES", 1))
        task_count, remainder = divmod(self.world_size(), node_count)
        layout = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")  # such as "2(x3)" or "3,1"
        if remainder or len({group.partition("(")[0] for group in layout.split(",")}) > 1:
            raise ConfigError(
                f"srun distributed {self.world_size()} tasks unevenly over {node_count} nodes; "
                "training needs the same number per node, so set --nodes and --ntasks-per-node"
            )
        return task_count


class SyncBatchNormMode(TorchFunctionMode):
    """Synchronizes every call of `batch_norm` in training mode. All processes must have inputs of the same shape.

    `nn.SyncBatchNorm` does not run on a CPU, and converting timm's `BatchNormAct2d` to it drops the activation.
    """

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is batch_norm and kwargs["training"]:
            return _sync_batch_norm(*args, **kwargs)
        return function(*args, **(kwargs or {}))


def _sync_batch_norm(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    process_count, features = dist.get_world_size(), inputs.float().movedim(1, -1)
    variance, mean = torch.var_mean(features.flatten(0, -2), 0, correction=0)
    # In float64, because the variance is then a difference of two large terms.
    moments = torch.stack([mean.double(), variance.double() + mean.double().square()])
    mean, mean_square = all_reduce(moments, "sum", cast(dist.ProcessGroup, dist.group.WORLD)) / process_count
    mean, variance = mean.float(), (mean_square - mean.square()).float()
    if running_mean is not None and running_var is not None:
        sample_count = process_count * inputs.numel() / inputs.shape[1]
        running_mean.lerp_(mean.detach(), momentum)
        running_var.lerp_(variance.detach() * sample_count / (sample_count - 1), momentum)
    scale = (variance + eps).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    return torch.addcmul(shift, features, scale).movedim(-1, 1).to(inputs.dtype)
