"""Templates to HTML. Every value is escaped, and the page's policy would stop one that was not."""

from __future__ import annotations

import base64
import datetime
import functools
import hashlib
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from sortal.cautions import Caution
from sortal.report.layout import figure, metric_words, percent, shown
from sortal.tables.atomic import PathLike, atomic_path
from sortal.tables.wording import counted, listed, printable
from sortal.version import __version__

_LABEL_WIDTH = 160
_ADVICE_WIDTH = 800
_MOST_LABELS = 8  # of one row
_JOINT, _MOST_JOINTS = re.compile(r"[_./]"), 6  # where a long name may break
_FLAG = re.compile(r"(?<!\S)--[a-z][a-z-]*")


def render_page(
    template: str, kind: str, paths: Sequence[str], cautions: Sequence[Caution], **values: Any
) -> str:
    style = _asset("shared.css") + _asset("palette.css") + _asset("page.css")
    script = _asset("page.js") + _asset("map.js")
    policy = (
        f"default-src 'none'; style-src {source_digest(style)}; "
        f"script-src {source_digest(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    # Names only: the folders above a file are nobody else's business.
    names = [shown(PurePath(file).name) for file in paths]
    files = listed(names) if len(names) <= 3 else counted(len(names), "file")
    frame = {"kind": kind, "source": files, "version": __version__, "day": datetime.date.today()}
    values["cautions"] = without_folders(cautions, paths)
    page = _environment().get_template(template)
    return page.render(values, **frame, policy=policy, style=style, script=script)


def without_folders(cautions: Sequence[Caution], paths: Sequence[str]) -> Sequence[Caution]:
    """Returns the cautions with only the names of these files, since a page may be sent on."""
    parents = {PurePath(path).parent for path in paths} if cautions else ()
    folders = {f"{up}{os.sep}" for parent in parents for up in (parent, *parent.parents) if up.name}
    pattern = "|".join(map(re.escape, sorted(folders, key=len, reverse=True)))
    return [Caution(own.kind, re.sub(pattern, "", own.message)) for own in cautions]


def render_fragment(macro: str, cautions: Sequence[Caution] = (), **values: Any) -> str:
    macros: Any = _environment().get_template("fragments.html").module
    body = getattr(macros, macro)(**values) + macros.caution_list(cautions)
    classes = "sortal compact tex2jax_ignore mathjax_ignore"  # or "$5 to $10" is set as a formula
    return f'<div class="{classes}"><style>{_asset("shared.css")}</style>{body}</div>'


def write_page(path: PathLike, page: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_bytes(page.encode())


def whole(label: object) -> str:
    """Returns a label in full. A very long one loses its middle, since either end may count."""
    text, half = printable(str(label)), _LABEL_WIDTH // 2
    return text if len(text) <= _LABEL_WIDTH else f"{text[:half]}…{text[-half:]}"


def breakable(name: str) -> Markup:
    return Markup(_JOINT.sub(r"\g<0><wbr>", str(escape(name)), _MOST_JOINTS))


def recipe_name(recipe: object) -> Markup:
    """Returns a recipe's name uncut, so that it can be copied into a command."""
    return Markup('<bdi class="recipe">{}</bdi>').format(printable(str(recipe)))


def named(label: Any) -> Markup:
    """A label, or a row's labels, each isolated so that its direction cannot reorder the line."""
    if not isinstance(label, list):
        return Markup('<bdi class="name">{}</bdi>').format(breakable(whole(label)))
    names = Markup(" ").join(map(named, label[:_MOST_LABELS]))
    more = len(label) - _MOST_LABELS
    return names + f" and {more:,} more" * (more > 0) or Markup("<i>no label</i>")


def advice(text: str) -> Markup:
    """With its flags set as code, which also keeps them on one line."""
    return Markup(_FLAG.sub(r"<code>\g<0></code>", str(escape(shown(text, _ADVICE_WIDTH)))))


def metric_title(metric: str) -> str:
    words = metric_words(metric)
    return words[0].upper() + words[1:]


def _visible(value: Any) -> Any:
    """Control codes and direction overrides are spelled out, as in a terminal."""
    return printable(value, keep="\n\t\r") if type(value) is str else value


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined
    )
    environment.finalize = _visible
    environment.trim_blocks = environment.lstrip_blocks = True
    filters = (
        advice,
        breakable,
        counted,
        figure,
        metric_title,
        named,
        percent,
        recipe_name,
        shown,
        whole,
    )
    environment.filters.update({function.__name__: function for function in filters})
    environment.tests["upright"] = lambda name: "W" in map(unicodedata.east_asian_width, name)
    environment.filters["commas"] = "{:,}".format
    environment.filters["along"] = lambda share: f"{share * 100:.4g}%"
    return environment


@functools.cache
def _asset(name: str) -> Markup:
    environment = _environment()
    assert environment.loader is not None
    return Markup(environment.loader.get_source(environment, name)[0])


def source_digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
