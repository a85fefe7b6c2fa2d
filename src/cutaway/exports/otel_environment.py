"""OpenTelemetry's environment variables. `record` reads them before the program starts."""

import os
from urllib.parse import unquote

from cutaway.model.errors import CutawayError
from cutaway.model.text import storable


def value_of(variable: str) -> str:
    """An empty variable counts as unset."""
    return os.environ.get(variable, "").strip()


def pairs_in(variable: str) -> dict[str, str]:
    """Of `key=value,key=value`, with % escapes. They may be secrets, so no message quotes them."""
    pairs = {}
    for number, item in enumerate(value_of(variable).split(","), 1):
        key, sign, value = (part.strip() for part in item.partition("="))
        if key and sign:
            pairs[unquote(key)] = unquote(value, errors="surrogateescape")
        elif key or sign:
            raise CutawayError(
                f"item {number} of {variable} is not KEY=VALUE; write a comma in a value as %2C"
            )
    return pairs


def resource_attributes() -> dict[str, str]:
    attributes = pairs_in("OTEL_RESOURCE_ATTRIBUTES")
    if service := value_of("OTEL_SERVICE_NAME"):
        attributes["service.name"] = service
    return {storable(key): storable(value) for key, value in attributes.items() if value}
