from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Option

from sortal.cli import flags
from sortal.errors import SortalError, import_extra

_PACKAGES = "fastapi", "msgspec", "prometheus_client", "uvicorn"


def serve(
    model: flags.ModelFile,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 8000,
    token_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="Holds a token, which guards the service and allows feedback."),
    ] = None,
    token: Annotated[
        str | None,
        Option(metavar="TEXT", help="The token itself. SORTAL_TOKEN hides it from other users."),
    ] = None,
    feedback_folder: Annotated[
        Path | None, Option(metavar="FOLDER", help="For corrections.  [default: the model's]")
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A name, beside localhost, that requests may use. Repeatable."),
    ] = None,
    max_body: Annotated[str, Option(metavar="SIZE", help="The largest request.")] = "4MB",
    threads: flags.Threads = None,
) -> None:
    """Answer HTTP requests, with a page for trying texts."""
    for package in _PACKAGES:
        import_extra(package, "serve")
    from sortal.api.options import bytes_in
    from sortal.api.serving.service import Service
    from sortal.runtime.threads import limit_threads
    from sortal.server.access import find_token
    from sortal.server.running import listen, run

    token, most_bytes = find_token(token, token_file), bytes_in(max_body)
    if feedback_folder is not None and not feedback_folder.is_dir():
        raise SortalError(f"There is no folder {feedback_folder}. Make it first.")
    with listen(host, port) as listener, limit_threads(threads):
        service = Service(model, feedback=token is not None, feedback_folder=feedback_folder)
        run(service, listener, token=token, allowed_hosts=allow_host or (), max_body=most_bytes)
