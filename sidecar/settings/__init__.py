"""Settings, from the environment and a TOML file."""

from sidecar.settings.loading import SettingsError, load_settings
from sidecar.settings.model import Settings

__all__ = ["Settings", "SettingsError", "load_settings"]
