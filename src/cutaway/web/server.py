"""The local server: on loopback only, and only for those who know its address."""

import json
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qsl, unquote

from cutaway.model.errors import CutawayError
from cutaway.symbols.cache import cache_folder, keep
from cutaway.web.answers import QUESTIONS, Answers
from cutaway.web.payloads import Json
from cutaway.web.queries import Parameters
from cutaway.web.wording import for_the_page

PAGE = Path(__file__).with_name("page")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_HOSTS = ("127.0.0.1", "localhost")
"""A page from another, whose name has been made to point here, gets no answer."""
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_MOST_QUESTIONS_AT_ONCE = 16


class Answerer(Protocol):
    @property
    def questions(self) -> tuple[str, ...]: ...

    def answer(self, question: str, asked: Parameters) -> Json:
        """It may be called by several threads at once."""


class _OfOneProfile:
    questions = QUESTIONS

    def __init__(self, answers: Answers) -> None:
        self._answers, self._lock = answers, threading.Lock()

    def answer(self, question: str, asked: Parameters) -> Json:
        with self._lock:
            answer: Json = getattr(self._answers, question)(asked)
            return answer


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes = b""
    media_type: str = "text/plain"
    location: str | None = None


def _json(content: object, status: HTTPStatus = HTTPStatus.OK) -> _Response:
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    return _Response(status, text.encode(), "application/json")


class Viewer(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(self, answers: Answers | Answerer, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Connection)
        except OSError as error:
            raise CutawayError(
                f"port {port} is taken or forbidden; choose another --port"
            ) from error
        self._answers = _OfOneProfile(answers) if isinstance(answers, Answers) else answers
        # The exit waits for these threads, and not for connections that a browser keeps open.
        self._answerers = ThreadPoolExecutor(_MOST_QUESTIONS_AT_ONCE)
        self._token, self._tickets = secrets.token_urlsafe(24), set[str]()
        self._origin = f"http://127.0.0.1:{self.server_address[1]}"
        self._files = {path.name: path for path in PAGE.iterdir() if path.suffix in _MEDIA_TYPES}
        self._files[""] = PAGE / "index.html"
        self.url = f"{self._origin}/{self._token}/"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users can read."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"{self._origin}/{ticket}/"

    def respond(self, request: "_Connection") -> _Response:
        if request.headers.get("Host", "").partition(":")[0] not in _HOSTS:
            return _Response(HTTPStatus.BAD_REQUEST, b"This is not the viewer's host.")
        path, _, query = request.path.partition("?")
        token, slash, name = unquote(path).removeprefix("/").partition("/")
        if not token:
            return _Response(HTTPStatus.NOT_FOUND)
        with suppress(KeyError):
            self._tickets.remove(token)
            return _Response(HTTPStatus.TEMPORARY_REDIRECT, location=self.url)
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return _Response(HTTPStatus.FORBIDDEN, b"Use the address that `cutaway open` printed.")
        if not slash:
            return _Response(HTTPStatus.TEMPORARY_REDIRECT, location=self.url)
        # The rows of a large selection would not fit in an address.
        asked = dict(parse_qsl(request.body().decode(errors="replace")))
        if file := self._files.get(name):
            return _Response(HTTPStatus.OK, file.read_bytes(), _MEDIA_TYPES[file.suffix])
        if name == "api/columns":
            return _json(_chosen_columns(asked))
        if (question := name.removeprefix("api/")) not in self._answers.questions:
            return _Response(HTTPStatus.NOT_FOUND)
        asked = dict(parse_qsl(query, keep_blank_values=True)) | asked
        return self._answerers.submit(self._answer, question, asked).result()

    def _answer(self, question: str, asked: Parameters) -> _Response:
        try:
            return _json(self._answers.answer(question, asked))
        except CutawayError as error:
            return _json({"error": for_the_page(str(error))}, HTTPStatus.BAD_REQUEST)
        except (LookupError, ValueError, OverflowError) as error:
            return _json({"error": f"this address is malformed ({error})"}, HTTPStatus.BAD_REQUEST)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Viewer

    def handle(self) -> None:
        with suppress(ConnectionError):  # The page was closed.
            super().handle()

    def body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        return self.rfile.read(int(length)) if length.isdecimal() else b""

    def do_GET(self) -> None:
        response = _Response(HTTPStatus.INTERNAL_SERVER_ERROR)
        try:
            response = self.server.respond(self)
        finally:
            self._send(response)

    def do_POST(self) -> None:
        self.do_GET()

    def _send(self, response: _Response) -> None:
        self.send_response(response.status)
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.send_header("Content-Type", f"{response.media_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(response.body)))
        if response.location:
            self.send_header("Location", response.location)
        if response.status != HTTPStatus.OK:
            # A body that was not read must not pass for the next request.
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Addresses hold the token."""


def _chosen_columns(changes: Parameters) -> dict[str, str]:
    """Kept here, because a browser's own storage is tied to the port, which changes."""
    path, chosen = cache_folder("viewer") / "columns.json", {}
    with suppress(OSError, ValueError):
        chosen = json.loads(path.read_bytes())
    if changes:
        chosen |= changes
        keep("viewer", path.name, json.dumps(chosen).encode(), may_replace=True)
    return chosen
