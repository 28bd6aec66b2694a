"""JSON and JSON Lines. The standard parser is used because polars coerces mixed values."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, count, takewhile
from typing import IO, Any

import polars as pl

from sortal.tables import limits
from sortal.tables.cells import dtype_for, kinds_in, series_from
from sortal.tables.formats.source import BATCH_BYTES, BATCH_ROWS, Source
from sortal.tables.formats.streams import peek
from sortal.tables.table import Table, column_names

Batch = tuple[list[dict[str, Any]], list[int] | None]  # records, and their lines

LINES_SUFFIXES = (".jsonl", ".ndjson")

_KEPT_BATCHES = 2
_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string can mean only one thing


def read_json(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Table]:
    start = stream.tell()

    def by_lines() -> Iterator[Batch]:
        stream.seek(start)
        return _line_batches(stream, source)

    if _is_one_document(stream, suffix, source):
        stream.seek(start)
        records = _records_in(_parsed(source.decoded(stream.read()), 1, source), source)
        return _tables(lambda: [(records, None)], source)
    return _tables(by_lines, source)


def _is_one_document(stream: IO[bytes], suffix: str, source: Source) -> bool:
    if suffix == ".json" and b"\n" not in peek(stream, BATCH_BYTES):  # so no limit on its line
        return True
    lines = filter(str.strip, takewhile(bool, (source.read_run(stream, n) for n in count(1))))
    first, second = next(lines, "").strip(), next(lines, "")
    if first.startswith("["):
        return True
    return suffix not in LINES_SUFFIXES and (not second or not first.endswith("}"))


def _line_batches(stream: IO[bytes], source: Source) -> Iterator[Batch]:
    records: list[dict[str, Any]] = []
    lines: list[int] = []
    size, line = 0, 1
    while True:
        text = source.read_run(stream, line)
        if text.strip():
            records.append(_record(_parsed(text, line, source), source, line))
            lines.append(line)
            size += len(text)
        line += text.count("\n")
        if not text or size > BATCH_BYTES or len(records) >= BATCH_ROWS:
            yield records, lines
            records, lines, size = [], [], 0
        if not text:
            return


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
    if not isinstance(value, dict):
        raise source.error('each row must be an object, such as {"text": ..., "label": ...}.', line)
    return value


def _records_in(document: Any, source: Source) -> list[dict[str, Any]]:
    if isinstance(document, dict) and document:
        values = list(document.values())
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) > 1:
            raise source.error("it holds several lists of rows. Save the one to use on its own.")
        if lists:  # such as {"tickets": [...]}
            document = lists[0]
        elif document.keys() - {"index"} == {"columns", "data"}:
            document = _under_header(document["columns"], document["data"], source)
        elif all(key.isdigit() and isinstance(row, dict) for key, row in document.items()):
            is_array = all(key.isdigit() for key in values[0])  # its columns have no names either
            document = _transposed(document, source) if is_array else values
        elif all(isinstance(value, list | dict) for value in values):
            document = _transposed(document, source)
    items = document if isinstance(document, list) else [document]
    return [_record(item, source) for item in items]


def _under_header(names: Any, rows: Any, source: Source) -> list[dict[str, Any]]:
    """Rows as pandas writes them with `orient="split"`."""
    try:
        return [dict(zip(column_names(names), row, strict=True)) for row in rows]
    except (TypeError, ValueError):
        raise source.error("its data do not fit its columns. Save a list of objects.") from None


def _transposed(document: dict[str, Any], source: Source) -> list[dict[str, Any]]:
    """Rows from a column under each key, as pandas writes by default."""
    columns = {k: v if isinstance(v, dict) else dict(enumerate(v)) for k, v in document.items()}
    rows = next(iter(columns.values())).keys()
    if any(column.keys() != rows for column in columns.values()):
        raise source.error("its columns differ in length. Save it as a list of objects.")
    return [{name: column[row] for name, column in columns.items()} for row in rows]


def _tables(batches: Callable[[], Iterable[Batch]], source: Source) -> Iterator[Table]:
    """Goes through twice, since the last row may bring a new key or type."""
    kinds: defaultdict[str, set[type]] = defaultdict(set)
    kept: list[Batch] | None = []  # so that a small file is parsed only once
    for records, lines in batches():
        kept = [*kept, (records, lines)] if kept is not None and len(kept) < _KEPT_BATCHES else None
        keys = dict.fromkeys(chain.from_iterable(records))
        source.check_width(len(kinds.keys() | keys))
        for key in keys:
            values = [record.get(key) for record in records]
            found = kinds_in(values)
            if dtype_for(found) == pl.Object:
                _check_depth(values, source)
            kinds[key] |= found
    names = dict(zip(kinds, column_names(kinds), strict=True))
    for records, lines in kept or batches():
        columns = [
            series_from(name, [record.get(key) for record in records], dtype_for(kinds[key]))
            for key, name in names.items()
        ]
        yield source.batch(pl.DataFrame(columns), lines if columns else None)


def _check_depth(level: list[Any], source: Source) -> None:
    for _ in range(limits.JSON_DEPTH):
        inner = (v.values() if isinstance(v, dict) else v for v in level if type(v) in (list, dict))
        level = list(chain.from_iterable(inner))
        if not level:
            return
    raise _too_deep(source)


def _too_deep(source: Source) -> Exception:
    return source.error(f"values are nested over the limit of {limits.JSON_DEPTH} deep.")
