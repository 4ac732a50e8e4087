"""Builds the network, the data module, the Lightning module and the callbacks of one fit from a config."""

from typing import Literal

import torch
from lightning import Callback
from torch import Tensor
from yacs.config import CfgNode

from ssed.config.keys import BUILTIN_MODELS
from ssed.config.validators import suggest_alternatives
from ssed.data.samplers import BackgroundSampler
from ssed.data.splits import Split
from ssed.errors import ConfigError, get_first_line
from ssed.models.build import BACKBONES, build_network, build_transformer, find_class_axes
from ssed.models.families import build_front_end
from ssed.models.network import Network
from ssed.onnx_export.network import export_graph
from ssed.training.callbacks import BestWeights, ResumableEarlyStopping, ZeroPaddingGradients
from ssed.training.data_module import build_data_module
from ssed.training.distributed import DistributedContext
from ssed.training.fine_tuning import Distillation, FineTuningCallback, InitialCheckpoint
from ssed.training.hard_negatives import HardNegativeMining
from ssed.training.lightning_modules import BaseModule, DetectionModule, PretrainingModule
from ssed.training.optimizers import build_optimizer_config

type Precision = Literal["bf16-mixed", "16-mixed", "32-true"]


class TrainingSession:
    """One network and one split, which has no classes in pretraining.

    The constructor raises any config error and downloads any weights before the run directory is written to.
    """

    def __init__(
        self, config: CfgNode, split: Split, initial: InitialCheckpoint | None, device: str, context: DistributedContext
    ) -> None:
        self.config, self.initial, self.device, self.context = config, initial, device, context
        self.precision = select_precision(config.TRAINER.PRECISION, device)
        self.validation_interval = config.TRAINER.EVAL_STEP
        self.callbacks: list[Callback] = []
        if (device, self.precision) == ("cpu", "bf16-mixed"):
            self.callbacks.append(ZeroPaddingGradients())
        if config.TRAINER.PATIENCE:
            self.callbacks.append(ResumableEarlyStopping(config.TRAINER.PATIENCE))
        self.best_weights = BestWeights(config.TRAINER.KEEP)

        torch.manual_seed(config.SEED)
        self.network = build_network(config, pretrained=initial is None)
        self.unlabelled_classes = initial.find_unlabelled_classes(split) if initial else []
        distillation = self._prepare_fine_tuning(initial, split.classes) if initial else None
        self.data_module = build_data_module(config, split, self.network, device, context, self.unlabelled_classes)
        if isinstance(sampler := self.data_module.train_sampler.crop_sampler, BackgroundSampler):
            self.callbacks.append(HardNegativeMining(self.data_module, sampler, config.SEED))
        optimizer_config = build_optimizer_config(config.TRAINER, self.data_module.steps_per_epoch)
        arguments = self.network, build_transformer(config), optimizer_config, config.SEED
        self.module: BaseModule
        if split.classes:
            class_weights = _build_class_weights(dict(config.TRAINER.CLASS_WEIGHTS), self.data_module.classes)
            self.module = DetectionModule(*arguments, class_weights=class_weights, distillation=distillation)
        else:
            self.module = PretrainingModule(*arguments, masked_fraction=config.MODEL.AST.MASKED)

    def _prepare_fine_tuning(self, initial: InitialCheckpoint, classes: list[str]) -> Distillation | None:
        class_axes = find_class_axes(self.network, self.config)
        initial.load_into(self.network, classes, class_axes)
        if initial.uses_recipe(self.config.MODEL.NAME, classes):
            is_new_class = [name not in initial.classes for name in classes]
            self.callbacks.append(FineTuningCallback(class_axes, is_new_class, self.config.TRAINER.LR))
        class_indices = [classes.index(name) for name in self.unlabelled_classes]
        return Distillation(self.network, class_axes, class_indices, len(classes)) if class_indices else None


def select_precision(requested: str, device: str) -> Precision:
    if device == "cpu":
        has_bfloat16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
        return "bf16-mixed" if requested == "mixed" or (requested == "auto" and has_bfloat16) else "32-true"
    if requested == "full":
        return "32-true"
    return "bf16-mixed" if device == "cuda" and torch.cuda.is_bf16_supported(False) else "16-mixed"


def check_plugin_network(config: CfgNode, network: Network) -> None:
    """Check the output shape and the ONNX export before training. An error in the plugin keeps its traceback."""
    if config.MODEL.NETWORK:  # its builder has checked the shape
        name = f"MODEL.NETWORK {config.MODEL.NETWORK}"
        inputs = torch.ones(2, 8 * network.min_input_frames, build_front_end(config).count)
    elif config.MODEL.NAME in BACKBONES.keys() - BUILTIN_MODELS:
        (channels, size), expected = build_front_end(config).image_shape, (2, len(config.MODEL.CLASSES))
        name, inputs = f"MODEL.NAME {config.MODEL.NAME}", torch.ones(2, channels, *size)
        with torch.no_grad():
            shape = tuple(network.eval()(inputs)[:, 0].shape)
        if shape != expected:
            raise ConfigError(f"{name} must give logits of shape {expected} for 2 clips, not {shape}")
    else:
        return
    try:
        export_graph(network, inputs)
    except torch.onnx.OnnxExporterError as error:
        message = get_first_line(error.__cause__ or error)
        raise ConfigError(f"{name} cannot be exported by torch.onnx.export: {message}") from error
    network.train()


def _build_class_weights(weights: dict[str, float], classes: list[str]) -> Tensor:
    if unknown := min(weights.keys() - set(classes), default=None):
        raise ConfigError(
            f"TRAINER.CLASS_WEIGHTS has {unknown!r}, which is not a class; {suggest_alternatives(unknown, classes)}"
        )
    return torch.tensor([weights.get(name, 1.0) for name in classes])
