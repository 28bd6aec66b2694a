"""Reads JSON and JSON Lines.

msgspec parses each line. The standard parser gets those that it refuses, since that one is more
lenient and says where a mistake is. polars would coerce mixed values without a word.
"""

from __future__ import annotations

import gc
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import IO, Any, NamedTuple

import polars as pl

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.cells import json_text, series_from
from sortal.tables.columns.nested import reach
from sortal.tables.formats.source import BATCH_BYTES, LateColumnError, Source
from sortal.tables.names import column_names
from sortal.tables.table import Table, conformed

LINES_SUFFIXES = (".jsonl", ".ndjson")

_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string can mean only one thing
_OBJECT_A_LINE = re.compile(rb"\s*\{[^\n]*\}[ \t\r]*\n\s*\S")
_PAIR_A_LINE = re.compile(rb'\["[^\n]*\}\][ \t\r]*\n\s*\[')


def read_json(stream: IO[bytes], suffix: str, source: Source) -> Iterator[Table]:
    start = stream.tell()
    head = _first_lines(stream)
    stream.seek(start)
    is_lines = suffix in LINES_SUFFIXES or _OBJECT_A_LINE.match(head)
    if not (_PAIR_A_LINE.match(head) if head.startswith(b"[") else is_lines):
        document = _parsed(source.decoded(stream.read()), 1, source)
        yield source.batch(_named(_frame_of(_records_in(document, source), source)))
        return

    def batches() -> Iterator[_Batch]:
        stream.seek(start)
        return (_batch_of(lines, first, source) for first, lines in source.byte_lines(stream))

    # The last row may bring a new key or type, so a file that cannot be held is read twice.
    held = list(batches()) if source.whole else []
    dtypes = None if source.hasty else _common_dtypes((b.frame for b in held or batches()), source)
    sample: list[pl.DataFrame] = []
    for frame, lines, verbatim in held or batches():
        if dtypes is None:
            dtypes = _common_dtypes(sample := [frame], source)
        elif sample and _common_dtypes([*sample, frame], source) != dtypes:
            raise LateColumnError
        table = source.batch(_named(conformed(frame, dtypes)), lines if dtypes else None)
        yield replace(table, verbatim=verbatim) if source.verbatim else table


def _first_lines(stream: IO[bytes]) -> bytes:
    """Returns enough to see where the first value ends, and that another starts."""
    return (stream.read(1 << 16) + stream.readline(BATCH_BYTES) + stream.read(1 << 12)).lstrip()


class _Batch(NamedTuple):
    frame: pl.DataFrame
    lines: Sequence[int]
    verbatim: list[bytes]


def _batch_of(lines: list[bytes], first: int, source: Source) -> _Batch:
    from msgspec.json import Decoder

    decode, records, numbers, verbatim = Decoder(dict).decode, [], [], []
    for number, line in enumerate(lines, first):
        try:
            record = decode(line)
        except (ValueError, RecursionError):
            if not (text := source.decoded(line, number)).strip():
                continue
            record = _record(_parsed(text, number, source), source, number)
            if source.verbatim:
                _check_depth(list(record.values()), source)
                line = json_text(record).encode(errors="backslashreplace")
        records.append(record)
        numbers.append(number)
        verbatim.append(line)
    return _Batch(_frame_of(records, source), numbers, verbatim if source.verbatim else [])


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
        level = gc.get_referents(*level)  # what the lists and dicts hold, without a Python loop
        if not level:
            return
    raise _too_deep(source)
