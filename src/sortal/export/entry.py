"""The kernel behind a module's functions. It only reads rows, calls kernels and writes answers.

docs/guides/export.md describes the bytes. Memory is handed out from one pointer, which is set back
for each call and each row, so it grows only with the largest of them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.export.layout import item
from sortal.export.others import add_chars, search_listed
from sortal.export.unpacking import unpack
from sortal.model.column_kernel import add_columns
from sortal.model.linear_kernel import EVIDENCE_FIELDS, KNOWN_WORD, score_texts
from sortal.model.rule_kernel import decide_row, rank_row
from sortal.model.tree_weights import LISTED_A_BYTE
from sortal.runtime.arrays import Bytes, Doubles, Floats, Offsets, Scalar
from sortal.runtime.kernels import allocating_subroutine, subroutine
from sortal.tables.limits import TEXT_BYTES
from sortal.text.characters import CharacterTable
from sortal.text.cleaners import MOST_GROWTH, rewrite_numbered
from sortal.text.folding import normalise_row, repair_utf8
from sortal.text.rewriting import NEWLINE, keep

CALLS = {"describe": 0, "reserve": 1, "predict": 3}  # and how many arguments each takes
_MOST_LISTED = 1 << 24
_HEAD = 5  # numbers with which each answer starts


@allocating_subroutine
def answer(root: Any, heap: Offsets, call: int, first: int, second: int, third: int) -> Scalar:
    """Makes one of `CALLS`, and returns an address or 0. `heap[0]` is the first free byte."""
    description, free, steps, model = root
    if call == 0:
        return np.int64(description.ctypes.data)
    if not free[0]:
        start, free[0] = heap[0], -1  # stays so if memory runs out, as half-built tables would lie
        unpack(steps)
        free[0] = start
    if free[0] < 0:
        return 0
    heap[0] = free[0]
    data = np.empty(first if call == 1 else second, np.uint8)  # always at the same address
    return np.int64(data.ctypes.data) if call == 1 else _predict(model, heap, data, first, third)


@allocating_subroutine
def _predict(model: Any, heap: Offsets, data: Bytes, rows: int, top: int) -> Scalar:
    (texts, categories, numbers, most_given, most_ranked), bias, _, _, _, _, rule = model
    fields, top = texts + categories + numbers, min(top, most_ranked)
    if 4 * fields * rows > len(data):
        return 0
    out = np.empty(rows * (_HEAD + most_given + 2 * top), np.float64)
    labels, chances = np.empty(max(most_given, top, 32), np.int32), np.empty(top, np.float64)
    starts, ends = np.empty(fields, np.int64), np.empty(fields, np.int64)
    logits, evidence = (
        np.empty((1, len(bias)), np.float32),
        np.empty((1, EVIDENCE_FIELDS), np.float32),
    )
    at, size, free = np.int64(0), np.int64(0), heap[0]
    for _ in range(rows):
        heap[0] = free
        at = _find_fields(data, at, starts, ends, fields - numbers)
        if at < 0:
            return 0
        _score(model, data, starts, ends, logits, evidence)
        count, confidence, accepted, depth = decide_row(rule, logits[0], evidence[0], labels)
        out[size], out[size + 1], out[size + 2], out[size + 3] = confidence, accepted, depth, count
        for place in range(count):
            out[size + _HEAD + place] = labels[place]
        ranked = rank_row(rule, logits[0], evidence[0], labels[:top], chances) if top else 0
        out[size + 4], size = ranked, size + _HEAD + count
        for place in range(ranked):
            out[size], out[size + 1], size = labels[place], chances[place], size + 2
    return np.int64(out.ctypes.data) if at == len(data) else 0


@subroutine
def _find_fields(data: Bytes, at: Scalar, starts: Offsets, ends: Offsets, strings: int) -> Scalar:
    """Returns where the next row starts, or -1 if this one is malformed."""
    for field in range(len(starts)):
        if at + 4 > len(data):
            return -1
        size = np.int64(0)
        for byte in range(4):
            size |= np.int64(data[at + byte]) << 8 * byte
        starts[field], ends[field], at = at + 4, at + 4 + size, at + 4 + size
        if at > len(data) or size > TEXT_BYTES or (field >= strings and size != 0 and size != 8):
            return -1
    return at


@allocating_subroutine
def _score(
    model: Any, data: Bytes, starts: Offsets, ends: Offsets, logits: Floats, evidence: Floats
) -> None:
    (texts, categories, _, _, _), bias, readings, late, folding, columns, _ = model
    for output in range(len(bias)):
        logits[0, output] = bias[output]
    for field in range(EVIDENCE_FIELDS):
        evidence[0, field] = 0
    strings, bounds = _strings(data, starts, ends, texts, categories)
    values, salts = _numbers(data, starts, ends, texts + categories), np.empty(1, np.uint64)
    salts[0] = add_columns(columns, folding, strings, bounds[texts:], values, logits[0])
    row = strings, bounds[: texts + 1], folding, salts
    _read(readings, row, logits, evidence)
    _read_for_tree(late, row, bounds[texts:], values, logits, evidence)


@allocating_subroutine
def _read(readings: Any, row: Any, logits: Floats, evidence: Floats) -> None:
    (strings, bounds, folding, salts), rows = row, np.zeros(2, np.int64)
    for number in range(readings[3]):
        column, cleaners, is_other, arguments, chars = item(readings, number)
        start, end = (bounds[column - 1], bounds[column]) if column else (0, bounds[-1])
        text = _cleaned(strings[start : end - 1], cleaners, arguments[0])
        text = normalise_row(text, arguments[0], folding)
        rows[1], known_word = len(text), evidence[0, KNOWN_WORD]
        score_texts(text, rows, *arguments, salts, logits, evidence)  # type: ignore[call-arg]
        if is_other:  # in Python too, such a member has no say in whether a word is known
            evidence[0, KNOWN_WORD] = known_word
            add_chars(text, arguments, chars, logits[0], evidence[0])


@allocating_subroutine
def _read_for_tree(
    late: Any, row: Any, bounds: Offsets, numbers: Doubles, logits: Floats, evidence: Floats
) -> None:
    if late is not None:  # numba compiles this only for a tree that needs several readings
        listed = np.empty((1, min(LISTED_A_BYTE * row[1][-1], _MOST_LISTED)), np.float32)
        listed[0, 0] = listed[0, 1] = 0
        _read(late[0], row, listed, evidence)
        search_listed(late, row[2], row[0], bounds, numbers, listed[0], logits[0])


@allocating_subroutine
def _strings(
    data: Bytes, starts: Offsets, ends: Offsets, texts: int, categories: int
) -> tuple[Bytes, Offsets]:
    """Returns the texts, each with a line break after it, and the categories, as valid UTF-8."""
    count = texts + categories
    strings = np.empty(3 * (ends[count - 1] - starts[0]) + count + 8, np.uint8)
    bounds = np.zeros(count + 1, np.int64)
    for field in range(count):
        size = bounds[field] + repair_utf8(
            data[starts[field] : ends[field]], strings[bounds[field] :]
        )
        strings[size], bounds[field + 1] = NEWLINE, size + (field < texts)
    return strings, bounds


@allocating_subroutine
def _numbers(data: Bytes, starts: Offsets, ends: Offsets, first: int) -> Doubles:
    values = np.empty(len(starts) - first, np.float64)
    for at in range(len(values)):
        values[at] = np.nan
        keep(data, starts[first + at], ends[first + at], values.view(np.uint8), 8 * at)
        values[at] = values[at] if np.isfinite(values[at]) else np.nan
    return values


@allocating_subroutine
def _cleaned(text: Bytes, cleaners: int, characters: CharacterTable) -> Bytes:
    number = 0
    while cleaners >> number:
        if cleaners >> number & 1:
            rows, out = np.zeros(3, np.int64), np.empty(MOST_GROWTH * len(text) + 1, np.uint8)
            rows[1] = len(text)
            rewrite_numbered(number, text, rows[:2], characters, out, rows[2:])
            text = out[: rows[2]]
        number += 1
    return text
