from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from click import IntRange

from sortal.cli.command import MODEL, Flag, command, flags
from sortal.errors import SortalError, import_extra

_PACKAGES = "fastapi", "msgspec", "prometheus_client", "uvicorn"


@command(
    MODEL,
    Flag("--host ADDRESS", "Default: 127.0.0.1. 0.0.0.0 lets other machines in."),
    Flag("--port N", "Default: 8000. 0 takes any free one.", type=IntRange(0, 65535)),
    Flag("--token-file FILE", "Read the token from a file, instead of SORTAL_TOKEN.", type=Path),
    Flag("--feedback-folder FOLDER", "For corrections. Default: beside MODEL.", type=Path),
    Flag(
        "--allow-host NAME",
        "Also answer requests sent to this name, as through a proxy. Repeatable.",
        multiple=True,
    ),
    Flag("--max-body SIZE", "The largest request. Default: 4MB."),
    *flags("predict", "threads"),
)
def serve(
    model: Path,
    host: str = "127.0.0.1",
    port: int = 8000,
    token_file: Path | None = None,
    feedback_folder: Path | None = None,
    allow_host: Sequence[str] = (),
    max_body: str = "4MB",
    threads: int | None = None,
) -> None:
    """Answer HTTP requests, with a page for trying texts.

    POST {"texts": [...]} to /predict. If the variable SORTAL_TOKEN holds a token, requests must
    send it, and /feedback takes corrections.
    """
    require_serve_extra()
    from sortal.api.options import bytes_in
    from sortal.api.serving.service import Service
    from sortal.runtime.threads import limit_threads
    from sortal.server.access import find_token
    from sortal.server.running import listen, run

    token, most_bytes = find_token(token_file), bytes_in(max_body)
    if feedback_folder is not None and not feedback_folder.is_dir():
        raise SortalError(f"There is no folder {feedback_folder}. Make it first.")
    with listen(host, port) as listener, limit_threads(threads):
        service = Service(model, feedback=token is not None, feedback_folder=feedback_folder)
        run(service, listener, token=token, allowed_hosts=allow_host, max_body=most_bytes)


def require_serve_extra() -> None:
    for package in _PACKAGES:
        import_extra(package, "serve")
