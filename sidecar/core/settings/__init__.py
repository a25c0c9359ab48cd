"""Settings, from the environment and a TOML file."""

from sidecar.core.errors import SettingsError
from sidecar.core.settings.loading import load_settings
from sidecar.core.settings.model import Settings

__all__ = ["Settings", "SettingsError", "load_settings"]
