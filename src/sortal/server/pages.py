"""Builds a page from its parts in `static/`, so that one response holds all of it."""

import re
from importlib.resources import files

from fastapi.responses import HTMLResponse

from sortal.report.html.rendering import source_digest

_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'none'"
)
_FROM_REPORTS = "shared.css", "palette.css"
_PARTS = {"style": r'<link rel="stylesheet" href="(.*?)">', "script": r'<script src="(.*?)"></\w+>'}


def built_page(name: str) -> HTMLResponse:
    """Returns the page, with a policy that lets it run its scripts and reach this server only."""
    page, policy = _source(name), _POLICY
    for kind, link in _PARTS.items():
        for found in list(re.finditer(link, page)):
            page = page.replace(found[0], f"<{kind}>{_source(found[1])}</{kind}>")
        sources = re.findall(rf"<{kind}>(.*?)</{kind}>", page, re.DOTALL)
        policy += f"; {kind}-src {' '.join(map(source_digest, sources))}"
    return HTMLResponse(page, headers={"content-security-policy": policy})


def _source(name: str) -> str:
    folder = "report/html/templates" if name in _FROM_REPORTS else "server/static"
    return files("sortal").joinpath(f"{folder}/{name}").read_text("utf-8")
