"""Downmixing to mono without phase cancellation.

The mix is the mean of the channels. In a block where they cancel, it is one channel alone: inverting a channel would
cancel any in-phase sound of that block. Blocks lie on a fixed grid, so the result does not depend on read boundaries.
"""

import numpy as np

MIX_BLOCK_FRAMES = 8192
CROSSFADE_FRAMES = 256
ANALYSIS_STRIDE = 23  # prime, so that round frequencies do not alias to DC
MIN_SUM_POWER_RATIO = 0.5  # power of the channels' sum over the sum of their powers; 1 if they are uncorrelated
MIN_CHANNEL_POWER_RATIO = 0.1  # relative to the mean channel power; excludes dead channels
_MEAN = -1  # the selection that is not a channel index
_CROSSFADE = np.linspace(0, 1, CROSSFADE_FRAMES, dtype=np.float32)


class ChannelMixer:
    """Mixes consecutive chunks of one stream. All but the last must be a multiple of MIX_BLOCK_FRAMES long."""

    def __init__(self) -> None:
        self._selection: int | None = None  # of the previous block

    def mix_chunk(self, samples: np.ndarray, mono: np.ndarray) -> None:
        """Write the mix of `samples`, floats or full-range integers of shape (frames, channels), to float32 `mono`."""
        _average_channels(samples, mono)
        if samples.shape[1] == 1:
            return
        for block_index, selection in enumerate(self._select_chunk_channels(samples)):
            previous, self._selection = self._selection, selection
            if selection == _MEAN and previous in (None, _MEAN):
                continue
            block = slice(block_index * MIX_BLOCK_FRAMES, (block_index + 1) * MIX_BLOCK_FRAMES)
            mono[block] = _render_selection(samples[block], selection)
            if previous is not None and previous != selection:
                outgoing = _render_selection(samples[block][:CROSSFADE_FRAMES], previous)
                incoming = mono[block][:CROSSFADE_FRAMES]
                incoming[:] = outgoing + (incoming - outgoing) * _CROSSFADE[: len(incoming)]

    def _select_chunk_channels(self, samples: np.ndarray) -> list[int]:
        block_count, tail_frames = divmod(len(samples), MIX_BLOCK_FRAMES)
        blocks, tail = np.split(samples, [len(samples) - tail_frames])
        blocks = blocks.reshape(block_count, MIX_BLOCK_FRAMES, samples.shape[1])
        selections = _select_channels(blocks[:, ::ANALYSIS_STRIDE])
        if tail_frames >= CROSSFADE_FRAMES:
            selections += _select_channels(tail[None, :: max(1, ANALYSIS_STRIDE * tail_frames // MIX_BLOCK_FRAMES)])
        elif tail_frames:  # too short for an estimate
            selections += selections[-1:] or [_MEAN if self._selection is None else self._selection]
        return selections


def _select_channels(blocks: np.ndarray) -> list[int]:
    """Return per block of (blocks, frames, channels) _MEAN, or the first live channel if the channels cancel."""
    # The first difference keeps DC offset, hum and wind from dominating the estimate.
    differences = np.diff(blocks.transpose(2, 0, 1).astype(np.float32, order="C"))
    summed = differences.sum(axis=0)
    powers = np.vecdot(differences, differences)
    is_cancelled = np.vecdot(summed, summed) < MIN_SUM_POWER_RATIO * powers.sum(axis=0)
    first_live_channel = (powers >= MIN_CHANNEL_POWER_RATIO * powers.mean(axis=0)).argmax(axis=0)
    selections: list[int] = np.where(is_cancelled, first_live_channel, _MEAN).tolist()
    return selections


def _render_selection(samples: np.ndarray, selection: int) -> np.ndarray:
    mono = np.empty(len(samples), np.float32)
    _average_channels(samples if selection == _MEAN else samples[:, selection : selection + 1], mono)
    return mono


def _average_channels(samples: np.ndarray, mono: np.ndarray) -> None:
    """`np.mean` is slow over a short last axis."""
    channel_count = samples.shape[1]
    full_scale = 1 if samples.dtype.kind == "f" else 2 ** (8 * samples.itemsize - 1)
    if channel_count == 1:
        mono[:] = samples[:, 0]
    else:
        floats = samples.astype(np.float32, copy=False)
        np.add(floats[:, 0], floats[:, 1], out=mono)
        for channel in range(2, channel_count):
            mono += floats[:, channel]
    if full_scale * channel_count != 1:
        mono *= np.float32(1 / (full_scale * channel_count))
