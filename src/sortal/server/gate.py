"""Wraps every request: checks access and the body's type and size, times it, answers errors."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sortal.api.serving.live_model import log_failure
from sortal.api.serving.served import UnusableError
from sortal.api.serving.service import NotRecordedError
from sortal.errors import SortalError
from sortal.runtime.threads import limit_threads
from sortal.server.access import has_token, is_own_host
from sortal.server.shapes import MalformedError, Problem, encoded

_JSON = (b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")
_STATUSES = {MalformedError: 400, UnusableError: 409, NotRecordedError: 503}
_ANY_QUERY = "/", "/health"  # to which browsers and load balancers add their own
_CHALLENGE = {"www-authenticate": 'Bearer realm="sortal"'}
_PAGE_CHALLENGE = {"www-authenticate": 'Basic realm="sortal"'}


@dataclass(frozen=True)
class Post:
    """Describes a POST route that takes JSON and answers with JSON."""

    answer: Callable[[bytes], Awaitable[bytes]]
    most_bytes: int


@dataclass(frozen=True)
class Gate:
    """Acts as middleware, but calls `posts` itself: FastAPI costs more than a prediction does."""

    app: ASGIApp
    posts: Mapping[str, Post]
    token: bytes | None
    hosts: frozenset[str] | None  # None admits any
    observe: Callable[[str, int, float], None] = lambda path, status, seconds: None
    host_advice: str = "Set a token, or pass --allow-host."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        try:
            self._admit(path, headers)
            if scope["query_string"] and path not in _ANY_QUERY:
                raise HTTPException(400, "No route takes a query. Options go in the JSON body.")
            if scope["method"] == "POST" and (post := self.posts.get(path)):
                body = await _body(headers, receive, post.most_bytes)
                status = await _reply(send, 200, await post.answer(body))
            else:
                status = await self._pass_on(scope, receive, send)
        except Exception as error:
            refusal = _refusal(error)
            problem = encoded(Problem(refusal.detail))
            status = await _reply(send, refusal.status_code, problem, refusal.headers)
        self.observe(path, status, perf_counter() - start)

    def _admit(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        if self.hosts is not None and not is_own_host(headers.get(b"host", b""), self.hosts):
            raise HTTPException(403, f"The Host header is not this machine's. {self.host_advice}")
        if not self.token or path == "/health":
            return
        if not has_token(headers.get(b"authorization", b""), self.token):
            raise HTTPException(
                401,
                "Send the header `Authorization: Bearer TOKEN`. In a browser, it is the password.",
                _PAGE_CHALLENGE if path == "/" else _CHALLENGE,
            )

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> int:
        messages: list[Message] = []

        async def hold(message: Message) -> None:  # so that a failure can still be answered
            messages.append(message)

        await self.app(scope, receive, hold)
        for message in messages:
            await send(message)
        return int(messages[0]["status"])


async def _body(headers: Mapping[bytes, bytes], receive: Receive, most: int) -> bytes:
    size, pieces = int(headers.get(b"content-length", 0)), []
    if size <= most:
        # Another site's page cannot send this type unless we agree to it, and we never do.
        kind = headers.get(b"content-type", b"").partition(b";")[0]
        if kind.strip().lower() != b"application/json":
            raise HTTPException(415, "Send the header `Content-Type: application/json`.")
        size = 0
    while size <= most:
        message = await receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "The body was cut short.")
        pieces.append(piece := message.get("body", b""))
        size += len(piece)
        if size <= most and not message.get("more_body"):
            return b"".join(pieces)
    raise HTTPException(413, f"The body is over the limit of {most:,} bytes. Send less at a time.")


async def _reply(
    send: Send, status: int, body: bytes, more: Mapping[str, str] | None = None
) -> int:
    headers = [*_JSON, (b"content-length", b"%d" % len(body))]
    if more:
        headers += [(name.encode(), value.encode()) for name, value in more.items()]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
    return status


def _refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, SortalError | NotRecordedError):
        return HTTPException(_STATUSES.get(type(error), 422), str(error))
    log_failure("A request", error)
    return HTTPException(500, "The request failed. The service's log says where.")


MOST_WAITING = 256


class RequestPool:
    def __init__(self, count: int, threads_each: int) -> None:
        self._pool = ThreadPoolExecutor(count, "sortal-request")
        self._threads, self._waiting = threads_each, 0

    async def run(self, work: Callable[[], bytes]) -> bytes:
        if self._waiting >= MOST_WAITING:
            raise HTTPException(503, "Too many requests are waiting.", {"retry-after": "1"})
        self._waiting += 1
        try:
            limited = limit_threads(self._threads)(work)
            return await asyncio.get_running_loop().run_in_executor(self._pool, limited)
        finally:
            self._waiting -= 1
