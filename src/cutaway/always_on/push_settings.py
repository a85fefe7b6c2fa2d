"""Where --push sends, and how. `record` checks this before the program starts, so it is light.

The address and the headers may hold secrets, so no message quotes them."""

import base64
import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qsl, quote, unquote, unquote_to_bytes, urlsplit

from cutaway.exports.otel_environment import pairs_in, resource_attributes, value_of
from cutaway.model.errors import CutawayError

if TYPE_CHECKING:
    from ssl import SSLContext

FROM_ENVIRONMENT = "env"
"""In place of a URL."""

_COMMON, _OWN = "OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_PROFILES_"
_USUAL_PATH = "/v1development/profiles"
_PORTS = {"http": 80, "https": 443}
_USUAL_MILLISECONDS = 10_000
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_ABOUT_THE_BODY = re.compile(r"content-(type|length|encoding)|(transfer|accept)-encoding")
_KEPT_IN_URL = "/?%:@!$&'()*+,;="


@dataclass(frozen=True)
class PushSettings:
    title: str
    """For messages: the address without its user, path and query."""
    host: str
    port: int
    tls: "SSLContext | None"
    timeout: float | None
    """Seconds for one request and its answer."""
    is_gzipped: bool
    target: str = field(repr=False)
    """The path and the query."""
    headers: dict[str, bytes] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)
    """A receiver's answer may repeat them."""


def push_settings(url: str) -> PushSettings:
    """Refuses what could never work. It contacts nobody."""
    _choice("PROTOCOL", "http/protobuf")
    resource_attributes()
    address = _address_from_environment() if url == FROM_ENVIRONMENT else _given_address(url)
    headers = _headers()
    if address.username is not None:
        login = unquote_to_bytes(os.fsencode(f"{address.username}:{address.password or ''}"))
        headers["authorization"] = f"Basic {base64.b64encode(login).decode()}"
    secrets = {unquote(address.password or address.username or "")}
    secrets |= {value for _, value in parse_qsl(address.query)}
    secrets |= {word for value in headers.values() for word in value.split()}
    target = f"{address.path}?{address.query}" if address.query else address.path
    return PushSettings(
        title=f"{address.scheme}://{address.netloc.rpartition('@')[2]}",
        host=address.hostname or "",
        port=address.port or _PORTS[address.scheme],
        tls=_tls() if address.scheme == "https" else None,
        timeout=_timeout(),
        is_gzipped=_choice("COMPRESSION", "gzip", "none") == "gzip",
        target=quote(os.fsencode(target), _KEPT_IN_URL),
        headers={name: value.encode(errors="surrogateescape") for name, value in headers.items()},
        secrets=frozenset(secrets - {""}),
    )


def _variable(setting: str) -> str:
    """The one for profiles, if it is set; otherwise the one for every signal."""
    return _OWN + setting if value_of(_OWN + setting) else _COMMON + setting


def _choice(setting: str, *supported: str) -> str:
    """The first is the default."""
    value = value_of(_variable(setting)).lower() or supported[0]
    if value not in supported:
        raise CutawayError(
            f"--push does not support {_variable(setting)}={value}; "
            f"set {_OWN}{setting} to {' or '.join(supported)}"
        )
    return value


def _given_address(url: str) -> SplitResult:
    address = _parsed(url, f"--push takes `{FROM_ENVIRONMENT}` or")
    return address._replace(path=_USUAL_PATH) if address.path in ("", "/") else address


def _address_from_environment() -> SplitResult:
    variable = _variable("ENDPOINT")
    if not value_of(variable):
        raise CutawayError(f"--push {FROM_ENVIRONMENT} needs {_COMMON}ENDPOINT or {_OWN}ENDPOINT")
    address = _parsed(value_of(variable), f"{variable} must be")
    if variable.startswith(_OWN):
        return address._replace(path=address.path or "/")
    return address._replace(path=address.path.removesuffix("/") + _USUAL_PATH)


def _parsed(url: str, demand: str) -> SplitResult:
    try:
        address = urlsplit(url)
        host = (address.hostname or "").encode("idna")
        is_sound = address.scheme in _PORTS and address.port != 0
        is_sound &= bool(re.fullmatch(rb"[\w.:%-]+", host))
        # After a bare / in a password, the user's name would pass for the host's.
        is_sound &= "@" not in address.path + address.query + address.fragment
    except ValueError:
        is_sound = False
    if not is_sound:
        raise CutawayError(
            f"{demand} a URL such as http://collector:4318, with % escapes in any password"
        )
    return address


def _headers() -> dict[str, str]:
    variable = _variable("HEADERS")
    headers = {name.lower(): value for name, value in pairs_in(variable).items()}
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name) or _CONTROL.search(value):
            raise CutawayError(f"{variable} has a character that HTTP does not allow in a header")
    return {name: value for name, value in headers.items() if not _ABOUT_THE_BODY.fullmatch(name)}


def _timeout() -> float | None:
    variable = _variable("TIMEOUT")
    text = value_of(variable) or str(_USUAL_MILLISECONDS)
    if not re.fullmatch("[0-9]{1,10}", text):
        raise CutawayError(f"{variable} takes whole milliseconds, or 0 for no limit")
    return int(text) / 1000 or None


def _tls() -> "SSLContext":
    import ssl

    trusted, own, key = map(_variable, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"))
    if value_of(key) and not value_of(own):
        raise CutawayError(f"{key} needs {own} too")
    try:
        context = ssl.create_default_context(cafile=value_of(trusted) or None)
    except OSError as error:
        raise CutawayError(f"{trusted} must name a readable file of PEM certificates") from error
    if value_of(own):
        try:
            # Without a password, OpenSSL would ask for one on the program's terminal.
            context.load_cert_chain(value_of(own), value_of(key) or None, password="")
        except OSError as error:
            raise CutawayError(
                f"{own} and {key} must name a PEM certificate and its key, without a passphrase"
            ) from error
    return context
