"""One file for each kind of provider."""

from sidecar.providers.adapter import Adapter
from sidecar.providers.adapters import anthropic, gemini, generic, mistral, openai, replicate
from sidecar.providers.settings import Description, Kind

_VENDORS = {
    Kind.OPENAI: openai.ADAPTER,
    Kind.ANTHROPIC: anthropic.ADAPTER,
    Kind.GEMINI: gemini.ADAPTER,
    Kind.MISTRAL: mistral.ADAPTER,
    Kind.REPLICATE: replicate.ADAPTER,
}


def adapter_for(description: Description) -> Adapter:
    return generic.amended(_VENDORS.get(description.kind) or generic.described(description), description)
