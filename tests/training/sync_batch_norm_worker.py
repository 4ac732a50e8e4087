"""Run by torchrun: compares one process on a whole batch with DDP processes on its shards."""

import copy

import torch
import torch.distributed as dist
from timm.layers import BatchNormAct2d
from torch import nn

from ssed.training.distributed import SyncBatchNormMode

dist.init_process_group("gloo")
torch.manual_seed(0)
reference = nn.Sequential(
    nn.BatchNorm2d(3, affine=False),
    nn.Conv2d(3, 4, 3, bias=False),
    BatchNormAct2d(4),
    nn.Flatten(2),
    nn.BatchNorm1d(4),
)
network = copy.deepcopy(reference)
inputs = torch.randn(8, 3, 6, 6) + torch.arange(8.0)[:, None, None, None] - 30  # the shards have different statistics
targets = torch.randn(8, 4, 16)
expected = reference(inputs)
(expected - targets).square().mean().backward()

shard = slice(4 * dist.get_rank(), 4 * dist.get_rank() + 4)
distributed_network = nn.parallel.DistributedDataParallel(network)
with SyncBatchNormMode():
    outputs = distributed_network(inputs[shard])
(outputs - targets[shard]).square().mean().backward()

tolerance = {"atol": 1e-3, "rtol": 1e-3}
torch.testing.assert_close(outputs, expected[shard], **tolerance)
torch.testing.assert_close(network.state_dict(), reference.state_dict(), **tolerance)
for weight, expected_weight in zip(network.parameters(), reference.parameters(), strict=True):
    torch.testing.assert_close(weight.grad, expected_weight.grad, **tolerance)
dist.destroy_process_group()
