"""Device selection. No GPU is needed: torch's description of the GPU and of its own build is replaced."""

import pytest
import torch

from ssed.errors import ConfigError
from ssed.utils.devices import select_inference_device, select_training_device

CUDA_13_BUILD = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.fixture
def install_gpu(monkeypatch):
    def install(capability, architectures):
        monkeypatch.setattr("shutil.which", lambda name: name)
        monkeypatch.setattr(torch.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: "Test GPU")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)

    return install


@pytest.mark.parametrize("select_device", [select_training_device, select_inference_device])
@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ((6, 1), CUDA_13_BUILD, "cpu"),
        ((7, 0), CUDA_13_BUILD, "cpu"),
        ((7, 5), CUDA_13_BUILD, "cuda"),
        ((8, 9), CUDA_13_BUILD, "cuda"),
        ((12, 1), CUDA_13_BUILD, "cuda"),
        ((12, 0), "sm_80 sm_90", "cpu"),
        ((12, 0), "sm_80 sm_90 compute_90", "cuda"),
        ((10, 3), "sm_100a", "cpu"),
        ((9, 4), "gfx90a gfx942", "cuda"),
    ],
)
def test_auto_takes_only_a_supported_gpu(install_gpu, caplog, select_device, capability, architectures, expected):
    install_gpu(capability, architectures)
    assert select_device("auto") == expected
    assert ("using the CPU" in caplog.text) == (expected == "cpu")


@pytest.mark.parametrize("select_device", [select_training_device, select_inference_device])
def test_requesting_an_unsupported_gpu_is_an_error(install_gpu, select_device):
    install_gpu((7, 0), CUDA_13_BUILD)
    with pytest.raises(ConfigError, match=r"Test GPU.*sm_70.*built for sm_75"):
        select_device("cuda")
    assert select_device("cpu") == "cpu"
