"""Reads JSON and JSON Lines.

polars is fast, but coerces mixed values without a word. So it gets only the lines that are proven
to have the same keys and plain types, and the standard parser reads the others.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO, Any

import polars as pl

from sortal.errors import SortalError
from sortal.runtime.arrays import Array
from sortal.tables import limits
from sortal.tables.cells import series_from
from sortal.tables.columns.nested import reach
from sortal.tables.formats.source import BATCH_BYTES, Source, peek
from sortal.tables.names import column_names
from sortal.tables.table import Table, conformed

LINES_SUFFIXES = (".jsonl", ".ndjson")

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string can mean only one thing
_OBJECT_A_LINE = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\S")
_PAIR_A_LINE = re.compile(rb'\["[^\n]*\}\][ \t\r]*\n\s*\[')
# A surrogate must be one of a pair, or polars would make it a null character.
_STRING = r'"([^"\\]|\\[^u]|\\u([^dD]|[dD][0-7]|[dD][89abAB]..\\u[dD][c-fC-F]))*"'
_PLAIN: dict[pl.DataType, str] = {
    pl.String(): _STRING,
    pl.Boolean(): "true|false",
    pl.Int64(): "-?[0-9]{1,18}",
    pl.Float64(): r"-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?",
    pl.List(pl.String): rf"\[ *({_STRING}[, ]*)*\]",
}


def read_json(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Table]:
    start, head = stream.tell(), peek(stream, BATCH_BYTES).lstrip()
    is_lines = suffix in LINES_SUFFIXES or _OBJECT_A_LINE.match(head)
    if not (_PAIR_A_LINE.match(head) if head.startswith(b"[") else is_lines):
        document = _parsed(source.decoded(stream.read()), 1, source)
        yield source.batch(_named(_frame_of(_records_in(document, source), source)))
        return

    def batches() -> Iterator[tuple[pl.DataFrame, Array]]:
        stream.seek(start)
        for lines in source.lines(stream):
            filled = lines.filter(pl.col("text").str.contains(r"\S"))
            yield _lines_parsed(filled, source), filled["line"].to_numpy()

    # The last row may bring a new key or type, so a file that cannot be held is read twice.
    held = list(batches()) if source.whole else []
    dtypes = _common_dtypes((frame for frame, _ in held or batches()), source)
    for frame, lines in held or batches():
        yield source.batch(_named(conformed(frame, dtypes)), lines if dtypes else None)


def _lines_parsed(lines: pl.DataFrame, source: Source) -> pl.DataFrame:
    def carefully(some: pl.DataFrame) -> pl.DataFrame:
        records = [_record(_parsed(text, n, source), source, n) for n, text in some.iter_rows()]
        return _frame_of(records, source)

    schema = carefully(lines.head(50)).schema
    if 0 < len(schema) < 100 and all(dtype in _PLAIN for dtype in schema.values()):
        keys = (pl.escape_regex(json.dumps(key, ensure_ascii=False)) for key in schema)
        fields = map("{} *: *({}|null)".format, keys, map(_PLAIN.get, schema.values()))
        with suppress(pl.exceptions.PolarsError):  # the standard parser can tell the line
            if lines["text"].str.contains(rf"^ *\{{ *{' *, *'.join(fields)} *\}} *$").all():
                return pl.read_ndjson(lines["text"].str.join("\n").item().encode(), schema=schema)
    return carefully(lines)


def _parsed(text: str, first_line: int, source: Source) -> Any:
    try:
        return _DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        problem = f"it is not valid JSON ({error.msg}, at character {error.colno})."
        raise source.error(problem, first_line + error.lineno - 1) from None
    except RecursionError:
        raise _too_deep(source) from None
    except ValueError:
        raise source.error("a number has too many digits.", first_line) from None


def _record(value: Any, source: Source, line: int | None = None) -> dict[str, Any]:
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, list) and list(map(type, value)) == [str, dict]:  # as spaCy pairs them
        return {"text": value[0], **value[1]}
    if not isinstance(value, dict):
        raise source.error('each row must be an object, such as {"text": ..., "label": ...}.', line)
    return value


def _records_in(document: Any, source: Source) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        if "annotations" in document and isinstance(document.get("data"), dict):
            return [document]  # a single task of Label Studio
        document = reach(document, "rasa_nlu_data.common_examples") or document
    if isinstance(document, dict) and document:
        values = list(document.values())
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) > 1:
            raise source.error("it holds several lists of rows. Save the one to use on its own.")
        if lists:  # such as {"tickets": [...]}
            document = lists[0]
        elif document.keys() - {"index"} == {"columns", "data"}:  # pandas' orient="split"
            try:
                header = column_names(document["columns"])
                document = [dict(zip(header, row, strict=True)) for row in document["data"]]
            except (TypeError, ValueError):
                problem = "its data do not fit its columns. Save a list of objects."
                raise source.error(problem) from None
        elif all(key.isdigit() and isinstance(row, dict) for key, row in document.items()):
            is_array = all(key.isdigit() for key in values[0])  # its columns have no names either
            document = _transposed(document, source) if is_array else values
        elif all(isinstance(value, list | dict) for value in values):
            document = _transposed(document, source)
    items = document if isinstance(document, list) else [document]
    return [_record(item, source) for item in items]


def _transposed(document: dict[str, Any], source: Source) -> list[dict[str, Any]]:
    """Returns the rows of a table with a column under each key, as pandas writes by default."""
    columns = {k: v if isinstance(v, dict) else dict(enumerate(v)) for k, v in document.items()}
    rows = next(iter(columns.values())).keys()
    if any(column.keys() != rows for column in columns.values()):
        raise source.error("its columns differ in length. Save it as a list of objects.")
    return [{name: column[row] for name, column in columns.items()} for row in rows]


def _frame_of(records: list[dict[str, Any]], source: Source) -> pl.DataFrame:
    keys = dict.fromkeys(chain.from_iterable(records))
    source.check_width(len(keys))
    columns = {}
    for key in keys:
        values = [record.get(key) for record in records]
        columns[key.encode(errors="backslashreplace").decode()] = column = series_from("", values)
        if column.dtype == pl.Object:
            _check_depth(values, source)
    return pl.DataFrame(columns or None, height=len(records))


def _named(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.rename(dict(zip(frame.columns, column_names(frame.columns), strict=True)))


def _common_dtypes(frames: Iterable[pl.DataFrame], source: Source) -> dict[str, pl.DataType]:
    found: defaultdict[str, set[pl.DataType]] = defaultdict(set)
    for frame in frames:
        for column in frame:
            found[column.name] |= {column.dtype} if column.null_count() < len(column) else set()
        source.check_width(len(found))
    for dtypes in found.values():
        if pl.Float64() in dtypes:
            dtypes.discard(pl.Int64())
    return {k: pl.Object() if len(d) > 1 else next(iter(d), pl.String()) for k, d in found.items()}


def _too_deep(source: Source) -> SortalError:
    return source.error(f"values are nested over the limit of {limits.JSON_DEPTH} deep.")


def _check_depth(level: list[Any], source: Source) -> None:
    for _ in range(limits.JSON_DEPTH):
        inner = (v.values() if isinstance(v, dict) else v for v in level if type(v) in (list, dict))
        level = list(chain.from_iterable(inner))
        if not level:
            return
    raise _too_deep(source)
