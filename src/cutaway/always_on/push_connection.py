"""One try at an OTLP/HTTP request, and what its answer means."""

import http.client
import re
import select
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import (
    ExportProfilesPartialSuccess,
    ExportProfilesServiceResponse,
)

from cutaway.always_on.push_settings import PushSettings
from cutaway.exports.otlp import own_version
from cutaway.model.masking import MASK
from cutaway.model.text import counted, decode, printable

_PROTOBUF = "application/x-protobuf"
_WORTH_ANOTHER_TRY = (429, 502, 503, 504)
_LARGEST_ANSWER = 4 << 20
_LONGEST_QUOTE = 200
_SHORTEST_UNMISTAKABLE = 4
"""A shorter secret is masked only where it is a whole word."""


class Verdict(Enum):
    ACCEPTED = auto()
    WARNED = auto()
    PARTLY_REJECTED = auto()
    REFUSED = auto()
    TRY_AGAIN = auto()


class Answer(NamedTuple):
    verdict: Verdict
    reason: str = ""
    """It holds no secret."""
    status: int | None = None
    retry_after: float = 0
    """Seconds."""


class Connection:
    """It is kept open between requests. It follows no redirect, and uses no proxy."""

    def __init__(self, settings: PushSettings) -> None:
        self._settings = settings
        host, port, timeout = settings.host, settings.port, settings.timeout
        self._http = (
            http.client.HTTPSConnection(host, port, timeout=timeout, context=settings.tls)
            if settings.tls
            else http.client.HTTPConnection(host, port, timeout=timeout)
        )
        self._headers = {
            "user-agent": f"Cutaway-OTLP-Exporter-Python/{own_version()}".encode(),
            **settings.headers,
            "content-type": _PROTOBUF.encode(),
            **({"content-encoding": b"gzip"} if settings.is_gzipped else {}),
        }
        self._socket: socket.socket | None = None
        """http.client lets go of it before the end of an answer that closes the connection."""
        self._was_interrupted = False

    def post(self, body: bytes) -> Answer:
        self._was_interrupted = False
        # The socket's own limit is for each read, which an answer that trickles never reaches.
        limit = threading.Timer(self._settings.timeout or threading.TIMEOUT_MAX, self.interrupt)
        limit.daemon = True
        limit.start()
        try:
            return self._exchange(body)
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.close()
            if self._was_interrupted or isinstance(error, TimeoutError):
                return Answer(Verdict.TRY_AGAIN, "no answer in time")
            return Answer(Verdict.TRY_AGAIN, self._quoted(getattr(error, "strerror", "") or error))
        finally:
            limit.cancel()

    def interrupt(self) -> None:
        """From any thread, this ends the request that is under way."""
        self._was_interrupted = True
        if self._socket:
            with suppress(OSError):
                # That of a TLS socket would take its state from under the thread that reads.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._http.close()

    def _exchange(self, body: bytes) -> Answer:
        if not self._http.sock or _has_hung_up(self._http.sock):
            self._http.close()
            self._http.connect()
        self._socket = self._http.sock
        self._check_not_interrupted()
        # A receiver that refuses a request may answer and hang up before it has read it all.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._http.request("POST", self._settings.target, body, self._headers)
        with self._http.getresponse() as response:
            content = response.read(_LARGEST_ANSWER + 1)
            is_cut = bool(response.length)
        if len(content) > _LARGEST_ANSWER:
            self.close()
            return Answer(Verdict.REFUSED, f"its answer is over {_LARGEST_ANSWER >> 20} MiB")
        if is_cut:
            raise ConnectionError("its answer was cut short")
        self._check_not_interrupted()
        is_success = response.status in range(200, 300)
        return self._success(content) if is_success else self._failure(response, content)

    def _check_not_interrupted(self) -> None:
        if self._was_interrupted:
            raise TimeoutError

    def _success(self, content: bytes) -> Answer:
        try:
            partial = ExportProfilesServiceResponse.FromString(content).partial_success
        except DecodeError:
            return Answer(Verdict.REFUSED, "its answer is not OTLP; check the URL")
        reason = self._quoted(partial.error_message)
        if partial.rejected_profiles:
            count = counted(partial.rejected_profiles, "profile")
            return Answer(Verdict.PARTLY_REJECTED, f"{count}: {reason}" if reason else count)
        return Answer(Verdict.WARNED if reason else Verdict.ACCEPTED, reason)

    def _failure(self, response: http.client.HTTPResponse, content: bytes) -> Answer:
        status = response.status
        reason = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
        if status in range(300, 400):
            reason += ", and redirects are not followed"
        elif message := self._quoted(_message_in(content, response.headers.get_content_type())):
            reason += f": {message}"
        if status not in _WORTH_ANOTHER_TRY:
            return Answer(Verdict.REFUSED, reason, status)
        delay = _seconds_in(response.headers.get("Retry-After", ""))
        return Answer(Verdict.TRY_AGAIN, reason, status, delay)

    def _quoted(self, foreign: object) -> str:
        text = str(foreign)
        for secret in sorted(self._settings.secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_UNMISTAKABLE:
                text = text.replace(secret, MASK)
            else:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
        return printable(" ".join(text[:_LONGEST_QUOTE].split()))


def _has_hung_up(idle: socket.socket) -> bool:
    """Between requests, there is nothing else to read."""
    poll = select.poll()
    poll.register(idle, select.POLLIN)
    return bool(poll.poll(0))


def _message_in(content: bytes, content_type: str) -> str:
    if content_type == _PROTOBUF:
        with suppress(DecodeError):
            # It is a google.rpc.Status, whose code and message have the numbers of these fields.
            return str(ExportProfilesPartialSuccess.FromString(content).error_message)
    return decode(content) if content_type in ("text/plain", "application/json") else ""


def _seconds_in(retry_after: str) -> float:
    """It is a number of seconds, or a date."""
    if re.fullmatch(r"\s*[0-9]+\s*", retry_after):
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0
