"""Hard negative mining in background audio."""

from itertools import batched
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer

from ssed.data.datasets import CropIndex
from ssed.data.samplers import BackgroundSampler
from ssed.training.data_module import CropDataModule

MAX_CANDIDATE_COUNT = 512
CANDIDATES_PER_CROP = 1 / 3  # a forward pass costs a third of a step, so mining adds at most a ninth to an epoch


class HardNegativeMining(Callback):
    """After every epoch, scores random background crops, so that the next epoch samples the false positives."""

    def __init__(self, data: CropDataModule, sampler: BackgroundSampler, seed: int) -> None:
        self.data, self.sampler, self.seed = data, sampler, seed

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.current_epoch + 1 == trainer.max_epochs:
            return
        data, rng = self.data, np.random.default_rng([self.seed, trainer.current_epoch])
        count = min(MAX_CANDIDATE_COUNT, 1 + int(CANDIDATES_PER_CROP * len(data.train_sampler)))
        candidates = [self.sampler.sample_background(rng) for _ in range(count)]
        modes = {layer: layer.training for layer in module.modules()}  # fine-tuning freezes some layers
        module.eval()
        scores = []
        with torch.no_grad():
            for indices in batched(candidates, data.train_batch_size, strict=False):
                crops = data.train_dataset.__getitems__(indices)
                inputs = torch.from_numpy(np.stack([crop[0] for crop in crops])).to(module.device)
                scores += module.network(module.transformer.compute_features(inputs)).amax((1, 2)).tolist()
        for layer, is_training in modes.items():
            layer.training = is_training
        self.sampler.set_hard_negatives(candidates, scores)

    def state_dict(self) -> dict[str, Any]:
        return {"crops": [list(index) for index in self.sampler.hard_negatives], "scores": self.sampler.scores}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sampler.set_hard_negatives([CropIndex(*index) for index in state_dict["crops"]], state_dict["scores"])
