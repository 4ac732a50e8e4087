"""Non-maximum suppression (NMS) of intervals, and their rasterization to frame scores.

Both use tensor operations and a fixed number of rounds. So they run on any device and in ONNX, and their receptive
field is finite, which makes scores independent of chunk boundaries.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

NMS_ROUNDS = 5  # a round keeps the local maxima, and drops the intervals that overlap one kept in an earlier round
KEPT = 1e30


def suppress_and_rasterize(strengths: Tensor, cores: RangeMaxTable, intervals: RangeMaxTable) -> Tensor:
    """Map positive (clips, intervals, classes) to (clips, frames, classes), with 0 where no interval is kept.

    The weaker of two adjacent intervals loses a frame, so that they stay separate events at any threshold.
    """
    state = strengths
    for _ in range(NMS_ROUNDS):
        max_overlapping = cores.query_max(cores.rasterize_values(state))
        state = torch.where((state == max_overlapping) & (state > 0), KEPT, state * (max_overlapping < KEPT))
    frames = intervals.rasterize_values(strengths * (state == KEPT))
    return frames * (frames >= torch.maximum(_shift_right(frames, 1), _shift_left(frames, 1)))


class RangeMaxTable:
    """A sparse table over `frame_count` frames: an interval is the union of two blocks whose length is a power of 2.

    The cost is therefore the same for intervals of any length up to `max_length`.
    """

    def __init__(self, intervals: Tensor, frame_count: int, max_length: int) -> None:
        start = intervals[..., :1].clamp(0, frame_count - 1)
        stop = torch.maximum(intervals[..., 1:].clamp(max=frame_count), start + 1)
        self.frame_count, self.sizes = frame_count, [2**power for power in range(max_length.bit_length())]
        sizes = torch.tensor(self.sizes, device=intervals.device)
        row = (stop - start >= sizes[1:]).sum(2, keepdim=True)
        self.blocks = row * frame_count + start, row * frame_count + stop - sizes[row]  # flat indices

    def rasterize_values(self, values: Tensor) -> Tensor:
        """Return, per frame, the maximum value of the intervals that cover it."""
        table = values.new_zeros(len(values), len(self.sizes) * self.frame_count, values.shape[2])
        for block in self.blocks:
            table = table.scatter_reduce(1, block.expand_as(values), values, "amax")
        *rows, frames = table.unflatten(1, (len(self.sizes), -1)).unbind(1)
        for size, row in reversed(list(zip(self.sizes, rows, strict=False))):
            frames = torch.maximum(row, torch.maximum(frames, _shift_right(frames, size)))
        return frames

    def query_max(self, frames: Tensor) -> Tensor:
        """Return, per interval, the maximum value of the frames that it covers."""
        rows = [frames]
        for size in self.sizes[:-1]:
            rows.append(torch.maximum(rows[-1], _shift_left(rows[-1], size)))
        table = torch.cat(rows, 1)
        return torch.maximum(*(table.gather(1, block.expand(-1, -1, table.shape[2])) for block in self.blocks))


def _shift_right(values: Tensor, frame_count: int) -> Tensor:
    return pad(values, (0, 0, frame_count, 0))[:, :-frame_count]


def _shift_left(values: Tensor, frame_count: int) -> Tensor:
    return pad(values, (0, 0, 0, frame_count))[:, frame_count:]
