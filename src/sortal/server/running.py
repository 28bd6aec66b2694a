"""Listens, warms up and runs until it is stopped."""

from __future__ import annotations

import errno
import gc
import logging
import socket
from collections.abc import Sequence

import uvicorn
from starlette.types import ASGIApp

from sortal.api.serving.service import Service
from sortal.errors import SortalError
from sortal.runtime.threads import limit_threads
from sortal.server.access import TOKEN_VARIABLE, host_names, is_loopback
from sortal.server.app import create_app

_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    """Opens the listening socket, where connections wait until the service runs."""
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices, key=lambda choice: choice[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            cause = "it is in use. Stop the program that has it, or choose another with --port"
        elif code == errno.EACCES:
            cause = "permission denied. Choose a --port above 1023"
        else:
            cause = "this machine has no such address. Try --host 127.0.0.1, or 0.0.0.0 for all"
        raise SortalError(f"Cannot listen on port {port} of {host!r}: {cause}.") from None


def warm_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        backlog=_BACKLOG,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # a careless client puts texts in the address
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than a load balancer's, which would meet closed sockets
        timeout_graceful_shutdown=10,
    )
    config.load()
    gc.collect()
    gc.freeze()  # or each full collection would walk all of numba, with requests waiting
    return uvicorn.Server(config)


def run(
    service: Service,
    listener: socket.socket,
    *,
    token: str | None,
    allowed_hosts: Sequence[str],
    max_body: int,
) -> None:
    address, port = listener.getsockname()[:2]
    checks_host = allowed_hosts or (is_loopback(address) and not token)
    hosts = host_names(allowed_hosts) if checks_host else None
    server = warm_server(create_app(service, token=token, hosts=hosts, max_body=max_body))

    log = logging.getLogger("sortal")
    if not token and not is_loopback(address):
        log.warning("Anyone who can reach this port can use the model. Set %s.", TOKEN_VARIABLE)
    shown = f"[{address}]" if ":" in address else address
    log.info("Serving %s at http://%s:%d/ (Ctrl-C stops it)", service.live.path, shown, port)
    if service.takes_feedback:
        applied = service.info()["serving"]["feedback"] == "applied"
        journal = service.journal if applied else service.pending
        fate = "learned, and kept" if applied else "only recorded"
        log.info("Corrections are %s in %s.", fate, journal.path)
    with service, limit_threads(1):  # the event loop never waits for other threads
        server.run([listener])
