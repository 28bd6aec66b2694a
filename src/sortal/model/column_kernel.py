"""Adds the logits of extra columns, and hashes their values for the search for repeats."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from sortal.features.extras import VALUE, Categories, Numbers
from sortal.runtime.arrays import Array, Bytes, Doubles, Floats, Hashes, Offsets, Scalar
from sortal.runtime.kernels import allocating_subroutine, kernel, subroutine
from sortal.tables.dataset import Schema
from sortal.text.characters import read_code
from sortal.text.folding import Folding, first_not_below, fold_codes, room_to_fold
from sortal.text.hashing import absorb, finish

# A column's rising keys, which are hashes or knots, and the logits that each adds. Numbers have
# one more row of logits, for a missing value.
Column = tuple[Array, Floats]

_SALT_STEP, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_LARGEST, _MISSING = float(np.finfo(np.float64).max), -1e308


def fold_columns(extras: Iterable[tuple[Categories | Numbers, Floats]]) -> dict[str, Column]:
    """Sums the members' weights for each column. Members may differ in their values and knots."""
    by_name: dict[str, list[tuple[Any, Floats]]] = {}
    for extra, weights in extras:
        by_name.setdefault(extra.name, []).append((extra, weights * VALUE))
    columns = {}
    for name, parts in by_name.items():
        numeric = isinstance(parts[0][0], Numbers)
        own_keys = [np.array(extra.knots if numeric else extra.hashes) for extra, _ in parts]
        keys = np.unique(np.concatenate(own_keys))
        values = np.append(keys, np.nan) if numeric else keys
        effects = np.zeros((len(values), parts[0][1].shape[1]), np.float32)
        for own, (_, weights) in zip(own_keys, parts, strict=True):
            add = add_numbers if numeric else add_categories
            add(own, np.ascontiguousarray(weights, np.float32), values, effects)
        columns[name] = keys, effects
    return columns


def column_arguments(schema: Schema, columns: dict[str, Column], outputs: int) -> Any:
    """Returns the `columns` of `add_columns`: all the tables end to end, in the schema's order."""
    categories, numbers = schema.categories, schema.numbers
    names = *categories, *numbers
    none = np.zeros((0, outputs), np.float32)
    unused: dict[str, Column] = dict.fromkeys(categories, (np.empty(0, np.uint64), none))
    unused |= dict.fromkeys(numbers, (np.zeros(1), np.zeros((2, none.shape[1]), np.float32)))
    tables = [columns.get(name, unused[name]) for name in names]
    # A NaN after each column's knots stands for the missing value, so keys and effects line up.
    hashes = [np.empty(0, np.uint64), *(keys for keys, _ in tables[: len(categories)])]
    knots = [np.empty(0), *(np.append(keys, np.nan) for keys, _ in tables[len(categories) :])]
    effects = np.concatenate([none, *(own for _, own in tables)])
    starts = np.cumsum([0, *(len(own) for _, own in tables)], dtype=np.int64)
    salting = np.array([*map(names.index, sorted(categories) + sorted(numbers))], np.int64)
    blanks = np.array([code for code in range(1 << 16) if chr(code).isspace()], np.int64)
    return np.concatenate(hashes), np.concatenate(knots), effects, starts, salting, blanks


@allocating_subroutine
def add_columns(
    columns: Any,
    folding: Folding,
    data: Bytes,
    bounds: Offsets,
    numbers: Doubles,
    logits: Floats,
) -> np.uint64:
    """Adds one row's extra columns to its logits, and returns its salt.

    Category `i` is the valid UTF-8 between `bounds[i]` and `bounds[i + 1]`, as it was given.
    """
    hashes, knots, effects, starts, salting, blanks = columns
    salt, categories = np.uint64(0), len(salting) - len(numbers)
    for column in salting:
        start, end = starts[column], starts[column + 1]
        if column < categories:
            given, plain = _value_hashes(data, bounds[column], bounds[column + 1], blanks, folding)
            _add_category(hashes[start:end], effects[start:end], plain, logits)
            salt = _salted(salt, given)
        else:
            own, number = knots[start - len(hashes) : end - len(hashes) - 1], column - categories
            _add_number(own, effects[start:end], numbers[number], logits)
            salt = _salted(salt, _bits(numbers[number]))
    return salt


@kernel
def add_categories(hashes: Hashes, effects: Floats, values: Hashes, logits: Floats) -> None:
    for row in range(len(values)):
        _add_category(hashes, effects, values[row], logits[row])


@kernel
def add_numbers(knots: Doubles, effects: Floats, values: Doubles, logits: Floats) -> None:
    for row in range(len(values)):
        _add_number(knots, effects, values[row], logits[row])


@kernel
def salt_with_categories(values: Hashes, salts: Hashes) -> None:
    for row in range(len(values)):
        salts[row] = _salted(salts[row], values[row])


@kernel
def salt_with_numbers(values: Doubles, salts: Hashes) -> None:
    for row in range(len(values)):
        salts[row] = _salted(salts[row], _bits(values[row]))


@subroutine
def _add_category(hashes: Hashes, effects: Floats, value: Scalar, logits: Floats) -> None:
    place = first_not_below(hashes, value)
    if place < len(hashes) and hashes[place] == value:
        for output in range(effects.shape[1]):
            logits[output] += effects[place, output]


@subroutine
def _add_number(knots: Doubles, effects: Floats, value: Scalar, logits: Floats) -> None:
    """Follows a straight line between knots, and a level one beyond them."""
    above = below = len(knots)
    share = np.float32(0)
    if value == value:
        above = below = min(first_not_below(knots, value), len(knots) - 1)
        if above and value < knots[above]:
            below -= 1
            share = np.float32((value - knots[below]) / (knots[above] - knots[below]))
    for output in range(effects.shape[1]):
        low = effects[below, output]
        logits[output] += low + share * (effects[above, output] - low)


@allocating_subroutine
def _value_hashes(
    data: Bytes, start: Scalar, end: Scalar, blanks: Offsets, folding: Folding
) -> tuple[Scalar, Scalar]:
    """Returns `hash_whole` of a category as given, and as `Categories` strips and folds it."""
    given, plain = np.uint64(0), np.uint64(0)
    at, first, last = start, end, start
    while at < end:
        code, after = read_code(data, at)
        if blanks[min(first_not_below(blanks, code), len(blanks) - 1)] != code:
            first, last = min(first, at), after
        given, at = absorb(given, code), after
    if first < last:
        room = room_to_fold(last - first)
        for place in range(fold_codes(data, first, last, folding, room)):
            plain = absorb(plain, np.int64(room[0, place]))
    return finish(given), finish(plain)


@subroutine
def _salted(salt: np.uint64, part: np.uint64) -> np.uint64:
    return (salt ^ part ^ part >> _HALF) * _SALT_STEP


@subroutine
def _bits(number: Scalar) -> Scalar:
    """Returns a number's bits, which are the same for both zeros, and for every NaN."""
    finite = min(max(number + 0.0, -_LARGEST), _LARGEST) if number == number else _MISSING
    return np.float64(finite).view(np.uint64)
