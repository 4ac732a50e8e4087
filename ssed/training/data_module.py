"""From a split to batches: annotated segments, a crop sampler, a dataset with its targets, and the data loaders."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Sampler
from yacs.config import CfgNode

from ssed.data.annotated import count_events
from ssed.data.datasets import (
    AnnotatedSegment,
    CropDataset,
    CropIndex,
    FilterbankDataset,
    WaveformDataset,
    find_annotated_segments,
)
from ssed.data.samplers import BackgroundSampler, BalancedCropSampler, ClipSampler, CropSampler, list_strided_crops
from ssed.data.splits import Split
from ssed.errors import ConfigError, InputError
from ssed.models.families import build_front_end, get_family
from ssed.models.network import Network
from ssed.training.distributed import DistributedContext
from ssed.transforms.build import get_step_probability
from ssed.transforms.targets import TargetTransform
from ssed.utils.threads import count_available_cores

SECONDS_PER_CROP = 5  # by default, an epoch has one crop per 5 s of audio, as in the classic recipe
MIN_CLIP_EPOCH_STEPS = 32  # early stopping would react to the noise of shorter epochs
MAX_AUXILIARY_CLASSES = 200
MAX_VALIDATION_SCORES, MAX_VALIDATION_CROPS = 200_000, 5000  # per class and epoch


@dataclass
class EpochSeededSampler(Sampler[CropIndex]):
    """Crops depend only on the seed, the epoch and the rank, so a resumed run equals an uninterrupted one."""

    crop_sampler: CropSampler
    crop_count: int
    seed: int
    rank: int
    epoch: int = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.crop_count

    def __iter__(self) -> Iterator[CropIndex]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        return (self.crop_sampler.sample_index(rng) for _ in range(self.crop_count))


class PartialTargetTransform(TargetTransform):
    """Masks the classes at `unlabelled_indices`, except in class-specific intervals such as rejected detections."""

    unlabelled_indices: list[int]

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, np.ndarray]:
        events, intervals, *position = args
        events, intervals = list(events), list(intervals)
        targets, mask = super().__call__(events, intervals, *position, **kwargs)
        if indices := self.unlabelled_indices:
            class_intervals = [interval for interval in intervals if interval.label is not None]
            mask[:, indices] = super().__call__(events, class_intervals, *position, **kwargs)[1][:, indices]
        return targets, mask


@dataclass(eq=False)
class CropDataModule(LightningDataModule):
    classes: list[str]  # of the targets: the detector's, then the auxiliary ones
    train_dataset: CropDataset
    train_sampler: EpochSeededSampler
    train_batch_size: int
    val_dataset: CropDataset
    val_indices: list[CropIndex]
    val_batch_size: int
    worker_count: int
    pin_memory: bool

    def __post_init__(self) -> None:
        super().__init__()
        self.steps_per_epoch = len(self.train_sampler) // self.train_batch_size

    def train_dataloader(self) -> DataLoader:
        if self.trainer:  # on resuming, workers prefetch before Lightning calls `set_epoch`
            self.train_sampler.set_epoch(self.trainer.global_step // self.steps_per_epoch)
        return self.build_loader(self.train_dataset, self.train_sampler, self.train_batch_size)

    def val_dataloader(self) -> DataLoader:
        return self.build_loader(self.val_dataset, self.val_indices, self.val_batch_size)

    def build_loader(self, dataset: CropDataset, sampler: Iterable[CropIndex], batch_size: int) -> DataLoader:
        worker_count = 0 if dataset.is_cached else self.worker_count  # every worker would fill a separate cache
        return DataLoader(
            dataset,  # type: ignore[arg-type]  # any map-style object is accepted
            batch_size,
            sampler=sampler,
            num_workers=worker_count,
            pin_memory=self.pin_memory,
            persistent_workers=worker_count > 0,
            generator=torch.Generator(),  # otherwise starting an epoch advances the augmentations' global generator
        )


def build_data_module(
    config: CfgNode,
    split: Split,
    network: Network,
    device: str,
    context: DistributedContext,
    unlabelled_classes: Sequence[str] = (),
) -> CropDataModule:
    family, front_end = get_family(config.MODEL.NAME), build_front_end(config)
    is_frame_level, grid = family.is_frame_level, front_end.grid
    crop_length, classes = config.INPUT.RECORD_LENGTH, list(split.classes)
    if is_frame_level:
        classes += _find_auxiliary_classes(split)
        if crop_length < (min_length := network.min_input_frames * grid.hop):
            raise ConfigError(
                f"INPUT.RECORD_LENGTH must be at least {min_length} samples ({network.min_input_frames} frames), "
                f"not {crop_length}"
            )
        crop_length -= crop_length % (network.stride * grid.hop)
    targets = PartialTargetTransform(classes, grid, config.MODEL.THRESHOLD, separate=is_frame_level)
    targets.unlabelled_indices = [classes.index(name) for name in unlabelled_classes]
    core_count = count_available_cores() // context.local_world_size
    # On a CPU the network uses every core, so workers compete with it.
    worker_count = min(config.DATA_LOADER.NUM_WORKERS, core_count // 4 if device == "cpu" else max(core_count - 1, 0))

    def build_dataset(segments: Sequence[AnnotatedSegment], repeat: bool) -> CropDataset:
        arguments = segments, crop_length, targets, device == "cpu" or not worker_count
        if family.dataset == "filterbank":
            return FilterbankDataset(*arguments, front_end, repeat)
        return WaveformDataset(*arguments)

    train_segments, val_segments, background_segments = (
        find_annotated_segments(recordings, grid.sample_rate, grid.hop if is_frame_level else 1)
        for recordings in (split.train, split.val, split.background.train)
    )
    train, val = build_dataset(train_segments, repeat=True), build_dataset(val_segments, repeat=False)
    if not train.segments:
        message = f"no annotated training interval is at least one hop long ({grid.hop_seconds:.3g} s)"
        raise InputError(split.directory, message)
    batch_size, remainder = divmod(config.TRAINER.BATCH_SIZE, context.world_size)
    if remainder or batch_size < 2:
        raise ConfigError(
            f"TRAINER.BATCH_SIZE must be a multiple of the process count ({context.world_size}) "
            f"and at least twice that, not {config.TRAINER.BATCH_SIZE}"
        )
    crop_sampler, epoch_crop_count, val_stride = _build_crop_sampler(config, train, split.classes, is_frame_level)
    if background_segments:
        crop_sampler = BackgroundSampler(crop_sampler, background_segments, len(train_segments), crop_length)
        train = build_dataset([*train_segments, *background_segments], repeat=True)
    steps_per_epoch = config.TRAINER.STEPS_PER_EPOCH or -(-epoch_crop_count // config.TRAINER.BATCH_SIZE)
    sampler = EpochSeededSampler(crop_sampler, steps_per_epoch * batch_size, config.SEED, context.rank)
    max_val_count = min(MAX_VALIDATION_SCORES // val.window_count, MAX_VALIDATION_CROPS) + 1
    val_indices = list_strided_crops(val.segments, crop_length, val_stride, max_val_count)
    pin_memory = config.DATA_LOADER.PIN_MEMORY and device == "cuda"
    return CropDataModule(
        classes, train, sampler, batch_size, val, val_indices, config.TEST.BATCH_SIZE, worker_count, pin_memory
    )


def _build_crop_sampler(
    config: CfgNode, dataset: CropDataset, classes: Sequence[str], is_frame_level: bool
) -> tuple[CropSampler, int, int]:
    """Return the sampler, the default number of crops per epoch, and the stride of validation crops."""
    segments, length, crop = dataset.segments, dataset.length, config.INPUT.TRANSFORM.CROP
    if config.INPUT.CLIPS.ACTIVE:
        stride = max(round(length * (1 - config.INPUT.CLIPS.OVERLAP)), 1)
        clips = ClipSampler(segments, length, stride, dataset.targets, config.INPUT.BALANCE)
        return clips, max(len(clips), MIN_CLIP_EPOCH_STEPS * config.TRAINER.BATCH_SIZE), stride
    is_random = crop.ACTIVE and crop.TYPE == "random"
    random_probability = 1.0 if is_frame_level else get_step_probability(config, "CROP") * is_random
    sampler = BalancedCropSampler(
        segments, length, classes, config.INPUT.BALANCE, random_probability, fixed_offset_fraction=0.5 * crop.ACTIVE
    )
    crop_count = sum(max(len(segment) // (SECONDS_PER_CROP * segment.sample_rate), 1) for segment in segments)
    return sampler, crop_count, length if is_frame_level else length // 2


def _find_auxiliary_classes(split: Split) -> list[str]:
    """Labelled classes that are learned as auxiliary targets, but not detected."""
    counts = count_events(split.train)
    return [name for name, _ in counts.most_common() if name not in split.classes][:MAX_AUXILIARY_CLASSES]
