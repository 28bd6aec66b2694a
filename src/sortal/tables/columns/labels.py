"""Labels as given, on their way to `Targets`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Ids, Offsets
from sortal.tables.dataset import Label, Targets
from sortal.tables.texts import is_missing
from sortal.task import MULTI_LABEL

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """Each use of a label. Work on names is then done once a name, not once a row."""

    names: list[Label]
    codes: Ids  # an index into `names` a mention; -1 for a blank
    unlabelled: Bools  # a row; an empty list of labels is an answer, so it does not count
    rows: Offsets | None = None  # the row of each mention, if a row may have several

    def __len__(self) -> int:
        return len(self.unlabelled)

    def counts(self) -> Offsets:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def renamed(self, names: Sequence[Label | None]) -> LabelColumn:
        """Equal names merge, and `None` blanks a name."""
        distinct = [name for name in dict.fromkeys(names) if name is not None]
        codes = self._recoded(distinct, names)
        unlabelled = codes < 0 if self.rows is None else self.unlabelled
        return LabelColumn(distinct, codes, unlabelled, self.rows)

    def keep(self, kept: Bools) -> LabelColumn:
        if self.rows is None:
            return LabelColumn(self.names, self.codes[kept], self.unlabelled[kept])
        mentioned = kept[self.rows]
        rows = (np.cumsum(kept) - 1)[self.rows[mentioned]]
        return LabelColumn(self.names, self.codes[mentioned], self.unlabelled[kept], rows)

    def as_lists(self) -> LabelColumn:
        return self if self.rows is not None else replace(self, rows=np.arange(len(self)))

    def split(self, parts: Sequence[Sequence[Label]]) -> LabelColumn:
        """Each name stands for its `parts`, which may be none. Blanks stay."""
        assert self.rows is not None
        names = list(dict.fromkeys(chain.from_iterable(parts)))
        codes = np.append(self._numbers(names, list(chain.from_iterable(parts))), np.int32(-1))
        sizes = np.array([*map(len, parts), 1])
        counts, ends = sizes[self.codes], sizes.cumsum()[self.codes]
        places = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        return LabelColumn(names, codes[places], self.unlabelled, np.repeat(self.rows, counts))

    def targets(self, labels: Sequence[Label]) -> Targets:
        codes = self._recoded(labels, self.names)
        if self.rows is None:
            return Targets(tuple(labels), codes)
        marks = np.zeros((len(self), len(labels)), np.bool_)
        marks[self.rows[codes >= 0], codes[codes >= 0]] = True
        return Targets(tuple(labels), marks, MULTI_LABEL)

    def _recoded(self, distinct: Sequence[Label], names: Sequence[Label | None]) -> Ids:
        return np.append(self._numbers(distinct, names), np.int32(-1))[self.codes]

    @staticmethod
    def _numbers(distinct: Sequence[Label], names: Sequence[Label | None]) -> Ids:
        code_of = {name: code for code, name in enumerate(distinct)}
        return np.array([code_of.get(name, -1) for name in names], np.int32)


def mentions_from(column: Any, separator: str | None = None) -> LabelColumn:
    """`column` is a list, tuple or polars series, of labels or of collections of labels."""
    if separator == "":
        raise SortalError("The label separator is empty. Pass a character, such as '|'.")
    if isinstance(column, list | tuple):
        return _from_values(column, separator)
    from sortal.tables.cells import numbered_values

    if separator or column.dtype.is_nested() or column.dtype.is_object():
        return _from_values(column.to_list(), separator)
    return _without_blanks(*numbered_values(column))


def mentions_from_marks(names: Sequence[Label], marks: Array) -> LabelColumn:
    """`marks` is rows by labels: 1, 0, or NaN where nothing is said."""
    rows, codes = np.nonzero(marks == 1)
    unlabelled = np.asarray(np.isnan(marks).all(axis=1))
    return LabelColumn(list(names), codes.astype(np.int32), unlabelled, rows)


def _from_values(values: Sequence[Any], separator: str | None) -> LabelColumn:
    try:
        names = list(dict.fromkeys(values))
        if not separator and not any(issubclass(k, _COLLECTIONS) for k in set(map(type, names))):
            return _numbered(names, values)
    except TypeError:  # unhashable, so probably lists
        pass
    lists = [_labels_in(value, separator) for value in values]
    flat = list(chain.from_iterable(lists))
    try:
        each = _numbered(list(dict.fromkeys(flat)), flat)
    except TypeError as error:
        raise SortalError(
            f"A label must be a string, a number, a Boolean or a list of those ({error})."
        ) from None
    unlabelled = np.fromiter(map(is_missing, values), np.bool_, len(values))
    rows = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))
    return LabelColumn(each.names, each.codes, unlabelled, rows)


def _labels_in(value: Any, separator: str | None) -> Any:
    if separator and isinstance(value, str):
        return [] if value.strip() == "[]" else [part.strip() for part in value.split(separator)]
    return value if isinstance(value, _COLLECTIONS) else (value,)


def _numbered(names: list[Any], values: Sequence[Any]) -> LabelColumn:
    code_of = dict(zip(names, range(len(names)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, values), np.int32, len(values))
    return _without_blanks(names, codes)


def _without_blanks(names: list[Any], codes: Ids) -> LabelColumn:
    return LabelColumn(names, codes, codes < 0).renamed(list(map(_plain, names)))


def _plain(name: Any) -> Any:
    if is_missing(name) or (isinstance(name, str) and not name.strip()):
        return None
    return name.item() if isinstance(name, np.generic) else name
