"""Serves the page of `sortal label`, on loopback."""

from __future__ import annotations

import functools
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

from fastapi import HTTPException
from msgspec import Meta, Struct
from msgspec.json import Decoder
from starlette.types import Receive, Scope, Send

from sortal.api.labelling.labeller import Labeller
from sortal.api.labelling.live import LiveLabeller
from sortal.errors import SortalError
from sortal.server.access import host_names
from sortal.server.app import SMALL_BODY_BYTES
from sortal.server.gate import Gate, Post, RequestPool
from sortal.server.labelling_state import groups_of, state_of
from sortal.server.pages import built_page
from sortal.server.running import listen, warm_server
from sortal.server.shapes import decoded, encoded

_HOST = "127.0.0.1"
_USUAL_PORT = 8765  # The same one each time lets an open tab carry on after a restart.


class _Nothing(Struct, forbid_unknown_fields=True):
    pass


class _Undo(_Nothing):
    turn: int


class _Answer(_Undo):
    labels: list[str] | None  # None skips


class _NewLabel(_Nothing):
    name: Annotated[str, Meta(max_length=200)]


class _GroupName(_NewLabel):
    rows: list[int]


def run(labeller: Labeller, port: int | None, announce: Callable[[str], None]) -> None:
    """Serves the page until Ctrl-C. `announce` is given its address."""
    with _listen(port) as listener, LiveLabeller(labeller) as live:
        server = warm_server(create_app(live))
        announce(f"http://{_HOST}:{listener.getsockname()[1]}/")
        server.run([listener])


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(SortalError):
            return listen(_HOST, _USUAL_PORT)
    return listen(_HOST, port or 0)


def create_app(live: LiveLabeller) -> Gate:
    """Builds the ASGI app. All but the page is a POST, which no other site's page can send."""
    labeller, page = live.labeller, built_page("labelling.html")
    topics = functools.cache(labeller.topics)

    def answer(asked: _Answer) -> object:
        known = {str(label): label for label in live.view().names}
        labels = None if asked.labels is None else [known.get(one, one) for one in asked.labels]
        live.answer(asked.turn, labels[0] if labels and len(labels) == 1 else labels)
        return state_of(live)

    def undo(asked: _Undo) -> object:
        live.undo(asked.turn)
        return state_of(live)

    def add_label(asked: _NewLabel) -> object:
        return {"label": str(live.add_label(asked.name)), **state_of(live)}

    def name_group(asked: _GroupName) -> object:
        if not set(asked.rows) <= {row for topic in topics() for row in topic.rows.tolist()}:
            raise SortalError("These rows are in no group. Load the page again.")
        return {"label": str(live.name_group(asked.name, asked.rows)), **state_of(live)}

    async def show_page(scope: Scope, receive: Receive, send: Send) -> None:
        if (scope["method"], scope["path"]) != ("GET", "/"):
            raise HTTPException(404, "There is nothing here. The page is at /.")
        await page(scope, receive, send)

    quick, slow = RequestPool(1, 1), RequestPool(1, 1)
    posts = {
        "/state": _post(quick, _Nothing, lambda _: state_of(live)),
        "/answer": _post(quick, _Answer, answer),
        "/undo": _post(quick, _Undo, undo),
        "/label": _post(quick, _NewLabel, add_label),
        "/groups": _post(slow, _Nothing, lambda _: groups_of(labeller, topics())),
        "/name": _post(slow, _GroupName, name_group),
    }
    return Gate(show_page, posts, None, host_names([]), host_advice=f"Open the page at {_HOST}.")


def _post(pool: RequestPool, shape: type[Struct], reply: Callable[[Any], object]) -> Post:
    decoder = Decoder(shape)
    return Post(
        lambda body: pool.run(lambda: encoded(reply(decoded(decoder, body)))), SMALL_BODY_BYTES
    )
