"""The contents of detector.json: what inference needs, and metadata about the training."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from yacs.config import CfgNode

from ssed.config import KeyFlag, Settings, build_stored_config, flatten_config, has_flag
from ssed.models.families import FAMILIES, ModelFamily, get_family
from ssed.postprocessing.decoder_config import DecoderConfig


@dataclass(frozen=True)
class InferenceDescription:
    """Everything but the network that turns audio into frame scores, and the defaults of `ssed infer`."""

    family: ModelFamily
    front_end: Any  # of the family's `front_end_type`
    classes: list[str]
    stride: int
    context_frames: int
    smoothing: int
    batch_size: int
    max_workers: int | None
    output_format: str
    output_directory: str

    def to_dict(self) -> dict[str, Any]:
        return {
            "family": self.family.name,
            "front_end": self.front_end.to_dict(),
            "classes": self.classes,
            "stride": self.stride,
            "context_frames": self.context_frames,
            "smoothing": self.smoothing,
            "batch_size": self.batch_size,
            "max_workers": self.max_workers,
            "output_format": self.output_format,
            "output_directory": self.output_directory,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        family = FAMILIES[stored["family"]]
        network = stored["classes"], stored["stride"], stored["context_frames"], stored["smoothing"]
        defaults = stored["batch_size"], stored["max_workers"], stored["output_format"], stored["output_directory"]
        return cls(family, family.front_end_type.from_dict(stored["front_end"]), *network, *defaults)


def build_description(config: CfgNode, stride: int, context_frames: int) -> InferenceDescription:
    family, keys = get_family(config.MODEL.NAME), config.INFERENCE
    network = list(config.MODEL.CLASSES), stride, context_frames, keys.SMOOTHING
    defaults = keys.BATCH_SIZE, keys.NUM_WORKERS, keys.OUTPUT_FORMAT, keys.OUTPUT_DIR
    return InferenceDescription(family, family.build_front_end(config), *network, *defaults)


@dataclass(frozen=True)
class TrainingMetadata:
    settings: Settings  # as stored, so they may include keys of another version of ssed
    history: list[dict[str, Any]] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)  # of the training and validation recordings

    @cached_property
    def config(self) -> CfgNode:
        return build_stored_config(self.settings)

    def to_dict(self) -> dict[str, Any]:
        return {"config": self.settings, "history": self.history, "fingerprints": self.fingerprints}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(stored["config"], stored["history"], stored["fingerprints"])


def get_shareable_settings(config: CfgNode) -> Settings:
    return {name: value for name, value in flatten_config(config).items() if not has_flag(name, KeyFlag.LOCAL)}


def migrate_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the header in format 2. Format 1 has no inference description, which is built from its config."""
    training = TrainingMetadata(stored["config"], stored["history"], stored["training_fingerprints"])
    header = {"training": training.to_dict(), "parts": stored["parts"]}
    if "decoding" not in stored:  # a pretrained encoder
        return header | {"inference": None, "decoding": None}
    description = build_description(training.config, stored["stride"], stored["reach"])
    if "checksum" not in stored:
        _check_format_1(description, training.config.MODEL.NAME, DecoderConfig.from_dict(stored["decoding"]))
    return header | {"inference": description.to_dict(), "decoding": stored["decoding"]}


def _check_format_1(description: InferenceDescription, model_name: str, decoder_config: DecoderConfig) -> None:
    """Raise ValueError if a header without a checksum contradicts itself."""
    if list(decoder_config.classes) != description.classes:
        raise ValueError("MODEL.CLASSES differs from the classes of its decoding settings")
    stride, context = description.stride, description.context_frames
    is_valid = type(stride) is type(context) is int and stride > 0 and context >= 0 and context % stride == 0
    expected = (8, 360) if model_name == "single-pass" else (stride, context)  # in every release without a checksum
    if not is_valid or bool(context) != description.family.is_frame_level or (stride, context) != expected:
        raise ValueError(f"stride={stride!r} and reach={context!r} do not fit the model {model_name!r}")
