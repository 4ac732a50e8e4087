"""Running a network on a torch device."""

from typing import Any

import numpy as np
import safetensors.torch
import torch
from yacs.config import CfgNode

from ssed.errors import ConfigError
from ssed.inference.detector_file import WEIGHTS, DetectorFile
from ssed.models.build import build_network
from ssed.models.network import Network


class TorchBackend:
    """Half precision on a GPU."""

    def __init__(self, network: Network, device: str) -> None:
        self.network, self.device = network.to(device).eval(), device

    @torch.inference_mode()
    def run(self, inputs: Any) -> np.ndarray:
        with torch.autocast(self.device, torch.float16, enabled=self.device != "cpu"):
            return np.asarray(self.network(torch.as_tensor(inputs, device=self.device)).float().cpu())


def load_torch_backend(config: CfgNode, file: DetectorFile, device: str) -> TorchBackend:
    """Raises ConfigError if this program cannot build the network, such as that of a plugin that is not imported."""
    network = build_network(config, pretrained=False)
    try:
        network.load_state_dict(safetensors.torch.load(file[WEIGHTS]))
    except RuntimeError as error:
        raise ConfigError(f"its weights do not fit this version of {config.MODEL.NAME}") from error
    return TorchBackend(network, device)
