import torch

from ssed.config import flatten_config, load_config
from ssed.inference.description import TrainingMetadata, build_description
from ssed.inference.detector_file import FLOAT_GRAPH, write_detector
from ssed.onnx_export.network import export_graph
from ssed.postprocessing.decoder_config import DecoderConfig

WINDOWED = {
    "MODEL.NAME": "resnet18",
    "MODEL.CLASSES": ["high", "low"],
    "INPUT.RECORD_LENGTH": 8000,
    "INPUT.TRANSFORM.DIFFERENTIATE.ACTIVE": True,
    "INPUT.TRANSFORM.SPECTROGRAM.RESOLUTION": [32, 128],
    "INPUT.TRANSFORM.SPECTROGRAM.FREQ_CROP": [4, 64],
    "INFERENCE.SMOOTHING": 1,
}


class LinearClassifier(torch.nn.Module):
    """Replaces a trained image network: its scores depend on every pixel, and sometimes exceed 0.5."""

    has_dynamic_length = False

    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Buffer(torch.randn(3 * 64 * 32, 2, generator=torch.Generator().manual_seed(0)) / 50)

    def forward(self, images):
        return (images.flatten(1) @ self.weights).sigmoid()[:, None]


def write_windowed_detector(path):
    config = load_config(overrides=WINDOWED)
    parts = {FLOAT_GRAPH: export_graph(LinearClassifier(), torch.zeros(1, 3, 64, 32))}
    description, decoder_config = build_description(config, 1, 0), DecoderConfig.from_threshold(["high", "low"], 0.5)
    write_detector(path, parts, TrainingMetadata(flatten_config(config)), description, decoder_config)
    return path
