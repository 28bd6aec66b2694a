"""Names the files that are not data for sortal, which would otherwise be misread as a table."""

from __future__ import annotations

import re

from sortal.tables.formats.source import Source

_SAVE = "which sortal does not read. Save the rows as CSV."
_DOWNLOAD = "Download the raw file"
_BINARY = {
    rb'(?s).{4}\0{4}\{.*"sortal_format"': "a sortal model, not data. A command takes the model "
    "first and the data second, and `train` takes only data.",
    rb'(?s).{4}\0{4}\{"': "a model in safetensors format, not data.",
    rb"%PDF-\d": f"a PDF document, {_SAVE}",
    rb"SQLite format 3\0": f"an SQLite database, {_SAVE}",
    rb"ARROW1\0": f"an Arrow or Feather file, {_SAVE}",
    rb"\x80[\x04\x05]\x95": f"a Python pickle, {_SAVE}",
    rb"(?s)BZh\d1AY&SY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|.{257}ustar(\0|  \0)": (
        "an archive of a kind that sortal does not open. Unpack it."
    ),
}
_TEXT = {
    rb"(?i)(\s*+%[^\n]*+)*+\s*@relation\s[^\n]*+(\s*+%[^\n]*+)*+\s*@attribute\s": (
        f"in Weka's ARFF format, {_SAVE}"
    ),
    # A table whose first cell holds a page goes on after that page's end.
    rb"(?is)(?!.*</html>\s*([^\s<]|<html|<!doctype))\s*(<\?xml[^>]*>\s*|<!--[^>]*>\s*)*+"
    rb"<(!doctype html|html[\s>])": f"a web page (HTML), not a table. {_DOWNLOAD}, or save the "
    "rows as CSV.",
    rb"\s*<\?xml\s": f"XML, {_SAVE}",
    rb"version https://git-lfs": f"a Git LFS pointer, not the data itself. {_DOWNLOAD}.",
    rb"\s*## ?intent:": "in Rasa's old Markdown format. Convert it with `rasa data convert nlu`.",
}


def refuse_foreign(head: bytes, source: Source, *, is_text: bool) -> None:
    """Refuses a file that starts as a known format does. With `is_text`, `head` is UTF-8."""
    for start, what in (_TEXT if is_text else _BINARY).items():
        if re.match(start, head):
            raise source.error(f"it is {what}")
