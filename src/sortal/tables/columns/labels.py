"""Encodes the labels as given, and merges the spellings that mean the same label."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Ids, Offsets
from sortal.tables.dataset import Label, Targets
from sortal.tables.names import folded
from sortal.tables.texts import is_missing
from sortal.tables.wording import listed, quoted
from sortal.task.many import task_for

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_SEPARATORS = "|;,"
_MARKS: dict[Any, int] = {0: 0, "0": 0, "false": 0, "False": 0, 1: 1, "1": 1, "true": 1, "True": 1}
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)([.,]0)?")


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """A label column stores a code for each use of a label, so each name is handled only once."""

    names: list[Label]
    codes: Ids  # an index into `names` for each use; -1 for a blank
    unlabelled: Bools  # a row; an empty list of labels is an answer, so it does not count
    rows: Offsets | None = None  # the row of each use, if a row may have several

    def __len__(self) -> int:
        return len(self.unlabelled)

    def counts(self) -> Offsets:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def blank(self) -> Bools:
        """Returns which rows have no answer, counting a multi-label row's empty cell as none."""
        if self.rows is None:
            return self.unlabelled
        blank = self.unlabelled.copy()
        blank[self.rows[self.codes < 0]] = True
        blank[self.rows[self.codes >= 0]] = False
        return blank

    def renamed(self, names: Sequence[Label | None]) -> LabelColumn:
        """Returns the column with new names. Equal names merge, and `None` blanks a name."""
        distinct = [name for name in dict.fromkeys(names) if name is not None]
        codes = _code_map(distinct, names)[self.codes]
        unlabelled = codes < 0 if self.rows is None else self.unlabelled
        return LabelColumn(distinct, codes, unlabelled, self.rows)

    def keep(self, kept: Bools) -> LabelColumn:
        if self.rows is None:
            return LabelColumn(self.names, self.codes[kept], self.unlabelled[kept])
        used = kept[self.rows]
        rows = (np.cumsum(kept) - 1)[self.rows[used]]
        return LabelColumn(self.names, self.codes[used], self.unlabelled[kept], rows)

    def as_lists(self) -> LabelColumn:
        return self if self.rows is not None else replace(self, rows=np.arange(len(self)))

    def split(self, parts: Sequence[Sequence[Label]]) -> LabelColumn:
        """Replaces each name by its `parts`, which may be none. Blanks stay."""
        assert self.rows is not None
        names = list(dict.fromkeys(chain.from_iterable(parts)))
        codes = _code_map(names, list(chain.from_iterable(parts)))
        sizes = np.array([*map(len, parts), 1])
        counts, ends = sizes[self.codes], sizes.cumsum()[self.codes]
        places = np.repeat(ends - counts.cumsum(), counts) + np.arange(counts.sum())
        return LabelColumn(names, codes[places], self.unlabelled, np.repeat(self.rows, counts))

    def targets(self, labels: Sequence[Label], shortlisted: bool = False) -> Targets:
        codes, task = (
            _code_map(labels, self.names)[self.codes],
            task_for(self.rows is None, shortlisted),
        )
        if self.rows is not None:
            codes = task.values_of(self.rows[codes >= 0], codes[codes >= 0], len(self), len(labels))
        return Targets(tuple(labels), codes, task)


def _code_map(distinct: Sequence[Label], names: Sequence[Label | None]) -> Ids:
    """Returns each name's index in `distinct`, and a final -1 so that blanks stay blank."""
    code_of = {name: code for code, name in enumerate(distinct)}
    return np.array([*(code_of.get(name, -1) for name in names), -1], np.int32)


def labels_from(column: Any, separator: str | None = None, as_text: bool = False) -> LabelColumn:
    """Encodes a list, tuple or polars series of labels or of collections of labels.

    Lists such as [1, 0, 1] have a place for each label. With `as_text`, its name is a string.
    """
    encoded = _encoded(column, separator)
    if (marks := _marks_in(encoded)) is None:
        return encoded
    places = range(marks.shape[1])
    return labels_from_indicators(list(map(str, places)) if as_text else places, marks)


def _marks_in(lists: LabelColumn) -> Array | None:
    """Returns the lists as a matrix, if they are of one length and hold only 0 and 1."""
    if lists.rows is None or not lists.names or any(name not in _MARKS for name in lists.names):
        return None
    used, labelled = lists.codes >= 0, ~lists.unlabelled
    sizes = np.bincount(lists.rows[used], minlength=len(lists))[labelled]
    if sizes.min() < 2 or sizes.min() < sizes.max():
        return None
    values = np.array([_MARKS[name] for name in lists.names])[lists.codes[used]]
    rows = values.reshape(len(sizes), -1)
    if len(rows) < 10 and sorted(rows[0]) == [0, 1] and (rows == rows[0]).all():
        return None  # such as one correction that gives a text the labels 0 and 1
    marks = np.full((len(lists), rows.shape[1]), np.nan, np.float16)
    marks[labelled] = rows
    return marks


def _encoded(column: Any, separator: str | None) -> LabelColumn:
    if separator == "":
        raise SortalError("The label separator is empty. Pass a character, such as '|'.")
    if isinstance(column, list | tuple):
        return _from_values(column, separator)
    from sortal.tables.cells import numbered_values

    if separator or column.dtype.is_nested() or column.dtype.is_object():
        return _from_values(column.to_list(), separator)
    return _without_blanks(*numbered_values(column))


def labels_from_indicators(names: Sequence[Label], marks: Array) -> LabelColumn:
    """Encodes a matrix of rows by labels that holds 1, 0, or NaN where nothing is said."""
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
            f"A label must be a string, a number, a Boolean or a list of those ({error}). "
            "sortal labels whole texts, not spans within them."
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


def merge_spellings(
    label_column: LabelColumn, known: Sequence[Label], counts: Sequence[int] = ()
) -> tuple[LabelColumn, list[Caution]]:
    """Gives each label of a file the model's spelling or, failing that, its commonest.

    `counts` is each name's uses, where `label_column` does not list them all.
    """
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    counts = counts or label_column.counts().tolist()
    for name, count in zip(label_column.names, counts, strict=True):
        uses[folded(name)][str(name).strip()] += count
    chosen: dict[str, Label] = {
        key: max(sorted(own), key=own.__getitem__) for key, own in uses.items()
    }
    chosen |= {key: label for label in known for key in _whole_spellings(label)}
    chosen |= {folded(label).removeprefix("__label__"): label for label in known}
    chosen |= {folded(label): label for label in known}
    exact = {str(label): label for label in known}
    names = [exact.get(str(name), chosen[folded(name)]) for name in label_column.names]

    changes = [
        f"{quoted(old)} as {quoted(new)}"
        for old, new in zip(label_column.names, names, strict=True)
        if old != new and isinstance(new, str)
    ]
    merged = f"Merged spellings of labels: read {listed(changes, 5)}"
    cautions = [Caution("labels_merged", merged)] if changes else []
    for ending, words in (".", "a full stop"), (".0", "a final .0"), (",0", "a final ,0"):
        stems = {key: key.removesuffix(ending) for key in uses}
        twins = [chosen[k] for k, stem in stems.items() if chosen.get(stem, chosen[k]) != chosen[k]]
        if twins:
            kept = f"Kept apart, though only {words} differs: {listed([*map(quoted, twins)], 5)}"
            cautions.append(Caution("similar_labels", kept))
    for separator, key in product(_SEPARATORS, uses if label_column.rows is None else ()):
        if separator in key and all(part.strip() in uses for part in key.split(separator)):
            took = f"Took {quoted(chosen[key])} as one label."
            advice = f"If it is several, pass --label-separator '{separator}'"
            cautions.append(Caution("joined_labels", f"{took} {advice}"))
            break
    return label_column.renamed(names), cautions


def split_joined(label_column: LabelColumn, known: Sequence[Label]) -> LabelColumn:
    """For a multi-label model, "a|b" and "a; b" are two labels, however training joined them."""
    keys = set(map(folded, known))
    separators = [mark for mark in f"{_SEPARATORS}#" if not any(mark in key for key in keys)]

    def parts(name: Label) -> list[Label]:
        for mark in separators if isinstance(name, str) else ():
            pieces: list[Label] = [*filter(None, map(str.strip, str(name).split(mark)))]
            if mark in str(name) and (mark == "|" or not keys.isdisjoint(map(folded, pieces))):
                return pieces
        return [name]

    return label_column.split(list(map(parts, label_column.names)))


def match_types(label_column: LabelColumn, known: Sequence[Label]) -> LabelColumn:
    """Matches the Python labels 7, 7.0 and True to the "7" and "true" that a file gave a model."""
    exact = set(known)
    spelled = {key: label for label in known for key in (*_whole_spellings(label), folded(label))}
    written = {str(label): label for label in known}

    def meant(name: Label) -> Label:
        loosely = name if isinstance(name, str) else spelled.get(folded(name), name)
        return name if name in exact else written.get(str(name), loosely)

    return label_column.renamed(list(map(meant, label_column.names)))


def mixed_type_cautions(names: Sequence[Label]) -> list[Caution]:
    """Python's labels are taken as they are, so 0 and "0" are two, which is seldom meant."""
    strings = {name for name in names if isinstance(name, str)}
    twins = [n for n in names if not isinstance(n, str) and str(n) in strings]
    pairs = [f"{quoted(name)} and {quoted(str(name))}" for name in twins]
    message = f"Kept apart, though only the type differs: {listed(pairs, 5)}"
    return [Caution("similar_labels", message)] if twins else []


def _whole_spellings(label: Label) -> list[str]:
    """Returns the spellings of a whole number, since pandas may write 7 as 7.0."""
    whole = _WHOLE.fullmatch(str(int(label) if isinstance(label, bool) else label))
    return [whole[1], f"{whole[1]}.0", f"{whole[1]},0"] if whole else []
