"""Model families: what training, inference and export must know about a model. Importing this loads no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from yacs.config import CfgNode

from ssed.config import Settings, get_recipe
from ssed.config.keys import LINES, SINGLE_PASS, WINDOWED, get_model_traits
from ssed.transforms.filterbank import FilterbankConfig
from ssed.transforms.front_ends import FrontEnd, WindowFrontEnd, build_filterbank_config, build_window_front_end


@dataclass(frozen=True)
class ModelFamily:
    """Datasets and scorers belong to higher layers, so they are named here and looked up there."""

    name: str
    front_end_type: type[FrontEnd]
    build_front_end: Callable[[CfgNode], Any]
    dataset: Literal["filterbank", "waveform"]  # what a training crop holds, which also selects the augmentations
    scorer: Literal["single-pass", "sliding-window"]
    is_frame_level: bool  # the network scores every frame of an input of any length, not one window as a whole

    @property
    def recipe(self) -> Settings:
        """The defaults in which the family differs from the classic recipe."""
        return get_recipe(self.name)


FAMILIES = {
    family.name: family
    for family in (
        ModelFamily(SINGLE_PASS, FilterbankConfig, build_filterbank_config, "filterbank", "single-pass", True),
        ModelFamily(LINES, FilterbankConfig, build_filterbank_config, "filterbank", "single-pass", True),
        ModelFamily(WINDOWED, WindowFrontEnd, build_window_front_end, "waveform", "sliding-window", False),
    )
}


def get_family(model_name: str) -> ModelFamily:
    return next(FAMILIES[trait] for trait in reversed(get_model_traits(model_name)) if trait in FAMILIES)


def build_front_end(config: CfgNode) -> Any:
    """Return an instance of the family's `front_end_type`."""
    return get_family(config.MODEL.NAME).build_front_end(config)
