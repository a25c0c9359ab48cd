"""An agent's card."""

from sidecar import __version__
from sidecar.work.a2a.protocol import VERSION, Json

_MODES = ["text/plain", "application/json"]


def card_of(name: str, description: str, url: str) -> Json:
    return {
        "name": name,
        "description": description,
        "version": __version__,
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
        "capabilities": {"streaming": True, "pushNotifications": False, "extendedAgentCard": False},
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
        "defaultInputModes": _MODES,
        "defaultOutputModes": _MODES,
        "skills": [{"id": name, "name": name, "description": description, "tags": [name]}],
    }
