"""Auto-configuration: settings derived from the recordings and labels."""

from ssed.config import Settings, build_config
from ssed.data.splits import Split
from ssed.models.families import get_family
from ssed.training.auto_config.resolver import SettingsResolver
from ssed.training.auto_config.single_pass import derive_single_pass
from ssed.training.auto_config.windowed import derive_windowed


def derive_settings(split: Split, user_settings: Settings) -> tuple[Settings, list[str]]:
    """Return values for the keys that `user_settings` lacks, and log lines that explain the data-dependent ones."""
    resolver = SettingsResolver(user_settings)
    family = get_family(build_config(user_settings).MODEL.NAME)
    derive = derive_single_pass if family.is_frame_level else derive_windowed
    derive(split, resolver)
    return resolver.derived, ["", "Derived from the data:", *resolver.reasons] if resolver.reasons else []
