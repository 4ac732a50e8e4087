"""Device selection."""

import logging
import re
import shutil

from ssed.errors import ConfigError

logger = logging.getLogger(__name__)


def select_training_device(requested_device: str) -> str:
    """`auto` is CUDA if the installed torch supports the first GPU, else Apple's MPS, else the CPU."""
    import torch

    available = [name for name in ("cuda", "mps") if getattr(torch, name).is_available()] + ["cpu"]
    if requested_device in ("auto", "cuda") and "cuda" in available and not is_gpu_supported(0):
        major, minor = torch.cuda.get_device_capability(0)
        message = (
            f"GPU 0 ({torch.cuda.get_device_name(0)}) has architecture sm_{major}{minor}, but torch "
            f"{torch.__version__} is built for {', '.join(torch.cuda.get_arch_list())}; install a build for that GPU"
        )
        if requested_device == "cuda":
            raise ConfigError(f"{message}, or use the device cpu")
        logger.warning("warning: using the CPU: %s", message)
        available.remove("cuda")
    if requested_device not in ("auto", *available):
        raise ConfigError(f"the device {requested_device} is not available here; use {' or '.join(available)}")
    return available[0] if requested_device == "auto" else requested_device


def is_gpu_supported(device_index: int) -> bool:
    """Binary kernels (sm_) run on later minor versions of their architecture, and PTX (compute_) on all later ones."""
    import torch

    capability = torch.cuda.get_device_capability(device_index)
    targets = re.findall(r"(sm|compute)_(\d+)(\d)(a?)", " ".join(torch.cuda.get_arch_list()))
    for code, major, minor, is_specific in targets:
        target = int(major), int(minor)
        is_forward_compatible = not is_specific and (code == "compute" or capability[0] == target[0])
        if capability == target or (capability > target and is_forward_compatible):
            return True
    return not targets  # ROCm builds list no CUDA targets


def select_inference_device(requested_device: str) -> str:
    """Never MPS, which cannot be called from several threads."""
    if requested_device not in ("auto", "cuda", "cpu"):
        raise ConfigError(f"the device must be auto, cuda or cpu, not {requested_device!r}")
    # Importing torch takes two seconds and 500 MB, so do it only where there may be a GPU.
    if requested_device == "cpu" or (requested_device == "auto" and not shutil.which("nvidia-smi")):
        return "cpu"
    return "cuda" if select_training_device(requested_device) == "cuda" else "cpu"


def lacks_vnni() -> bool:
    """Whether this is an x86 processor on which int8 is barely faster than float."""
    import torch

    capabilities = torch.cpu.get_capabilities()
    return capabilities["architecture"] == "x86_64" and not (capabilities["avx512_vnni"] or capabilities["avx_vnni"])
