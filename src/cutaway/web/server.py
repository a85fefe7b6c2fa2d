"""The local server: on loopback only, and only for those who know its address."""

import json
import secrets
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import parse_qsl

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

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


class Viewer:
    def __init__(self, answers: Answers | Answerer, port: int) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise CutawayError(
                f"port {port} is taken or forbidden; choose another --port"
            ) from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = _OfOneProfile(answers) if isinstance(answers, Answers) else answers
        self._token, self._tickets = secrets.token_urlsafe(24), set[str]()
        self._origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._files = {path.name: path for path in PAGE.iterdir()} | {"": PAGE / "index.html"}
        self.url = f"{self._origin}/{self._token}/"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users can read."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return f"{self._origin}/{ticket}/"

    def serve(self) -> None:
        app = Starlette(
            routes=[Route("/{token}/{name:path}", self._respond, methods=["GET", "POST"])],
            middleware=[
                Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])
            ],
        )
        config = uvicorn.Config(
            app, log_level="error", headers=list(_HEADERS.items()), ws="none", lifespan="off"
        )
        uvicorn.Server(config).run([self._socket])

    async def _respond(self, request: Request) -> Response:
        token, name = request.path_params["token"], request.path_params["name"]
        with suppress(KeyError):
            self._tickets.remove(token)
            return RedirectResponse(self.url)
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            return Response(
                "Use the address that `cutaway open` printed.", 403, media_type="text/plain"
            )
        if name in self._files:
            return FileResponse(self._files[name])
        # The rows of a large selection would not fit in an address.
        asked = dict(parse_qsl((await request.body()).decode(errors="replace")))
        if name == "api/columns":
            return JSONResponse(_chosen_columns(asked))
        if (question := name.removeprefix("api/")) not in self._answers.questions:
            return Response(status_code=404)
        return await run_in_threadpool(self._answer, question, {**request.query_params, **asked})

    def _answer(self, question: str, asked: Parameters) -> Response:
        try:
            return JSONResponse(self._answers.answer(question, asked))
        except CutawayError as error:
            return JSONResponse({"error": for_the_page(str(error))}, 400)
        except (LookupError, ValueError, OverflowError) as error:
            return JSONResponse({"error": f"this address is malformed ({error})"}, 400)


def _chosen_columns(changes: Parameters) -> dict[str, str]:
    """Kept here, because a browser's own storage is tied to the port, which changes."""
    path, chosen = cache_folder("viewer") / "columns.json", {}
    with suppress(OSError, ValueError):
        chosen = json.loads(path.read_bytes())
    if changes:
        chosen |= changes
        keep("viewer", path.name, json.dumps(chosen).encode(), may_replace=True)
    return chosen
