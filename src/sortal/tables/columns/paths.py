"""Reads labels that are paths in a taxonomy, from one column or from a column for each level."""

from __future__ import annotations

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.tables.columns.labels import LabelColumn, labels_from
from sortal.tables.dataset import Label, Origins, Schema, Targets
from sortal.tables.names import folded
from sortal.tables.reading import Reading
from sortal.tables.wording import counted, listed, places, quoted

SEPARATOR = " > "
_MOST_LEVELS = 20
_USUAL_SEPARATORS = (SEPARATOR, " >> ", " -> ", " / ", "::", ">", "/", "\\")
_CATCH_ALL = re.compile(r"\b(others?|general|misc|miscellaneous|unknown|none|n/a|accessories)\b")


def with_levels(reading: Reading, model: Schema | None) -> Reading:
    """Returns the reading in which the levels are the label columns, and have their separator."""
    separator = model.level_separator if model else reading.level_separator
    if model and reading.levels and not separator:
        raise SortalError("This model has no levels. Train it with --levels, or pass --label.")
    if separator == "":
        raise SortalError("The level separator is empty. Pass a mark, such as ' > '.")
    if reading.levels and reading.label:
        raise SortalError("The levels are the label. Pass --levels or --label, not both.")
    if len(set(reading.levels)) < len(reading.levels):
        raise SortalError("Name each level's column once with --levels, from the top down.")
    if separator and len(reading.label) > 1:
        raise SortalError("Name a taxonomy's columns with --levels, and not with several --label.")
    separator = separator or (SEPARATOR if reading.levels else None)
    return replace(reading, label=reading.levels or reading.label, level_separator=separator)


def joined_levels(columns: Sequence[Sequence[str]], names: Sequence[str], mark: str) -> LabelColumn:
    """Joins each row's cells. An empty one stays, for `as_paths` to judge."""
    for name, cells in zip(names, columns, strict=True):
        for cell in filter(_splitter(mark).search, dict.fromkeys(cells)):
            raise SortalError(
                f"The column {quoted(name)} has {quoted(cell)}, which holds the mark that joins "
                f"the levels, {quoted(mark)}. Choose another with --level-separator."
            )
    return labels_from(list(map(mark.join, zip(*columns, strict=True))))


def as_paths(column: LabelColumn, separator: str, origins: Origins) -> LabelColumn:
    """Spells every label as its levels joined by the separator. A path may end early."""
    if column.rows is not None:
        raise SortalError(
            "In a taxonomy each row has one path, but these labels are lists. "
            "Give each row one, or leave out the levels to train a multi-label model."
        )
    splitter = _splitter(separator)
    paths = [[part.strip() for part in splitter.split(str(name))] for name in column.names]
    for path in paths:
        while path and not path[-1]:
            path.pop()
    if all(str(name).startswith(separator) for name in column.names):  # as in /Arts/Music
        paths = [path[1:] for path in paths]
    if gaps := [code for code, path in enumerate(paths) if "" in path]:
        rows = np.flatnonzero(np.isin(column.codes, gaps))
        first = column.codes[rows[0]]
        raise SortalError(
            f"There is a gap in the path {quoted(column.names[first])}: level "
            f"{paths[first].index('') + 1} is empty, but a deeper one is not. Fill it in, or end "
            f"the path there. Paths have gaps in {counted(len(rows), 'row')} "
            f"({places(origins, rows)})."
        )
    if (deepest := max(map(len, paths), default=0)) > _MOST_LEVELS:
        raise SortalError(
            f"A path has {deepest:,} levels, and the limit is {_MOST_LEVELS}. Check the separator."
        )
    return column.renamed([separator.join(path) or None for path in paths])


def _splitter(separator: str) -> re.Pattern[str]:
    """A separator with spaces around it is found at a label's ends too, where they are trimmed."""
    if separator[0] == separator[-1] == " " and (mark := separator.strip()):
        return re.compile(rf"(?<!\S){re.escape(mark)}(?!\S)")
    return re.compile(re.escape(separator))


def review_paths(targets: Targets, separator: str | None) -> list[Caution]:
    """Returns the cautions about training labels as paths, and refuses a taxonomy of one level."""
    if separator is None:
        mark = _likely_separator(targets.labels) if targets.task.exclusive else None
        message = (
            "The labels look like paths. For scores by level, and a parent label where the model "
            f"is unsure, pass --level-separator {shlex.quote(mark or '')}"
        )
        return [Caution("path_labels", message)] if mark else []
    paths = [str(label).split(separator) for label in targets.labels]
    if max(map(len, paths)) == 1:
        raise SortalError(
            f"No label has a second level after {quoted(separator)}: one is {quoted(paths[0][0])}. "
            "Check --level-separator, or name two or more columns with --levels."
        )
    slips = _strays(paths, targets.support().tolist())
    message = f"Kept apart, though one of the two parents may be a slip: {listed(slips, 5)}"
    if len({path[0] for path in paths}) > 2 * len({path[-1] for path in paths}):
        message = "The first level has more names than the last. Give the top level first"
    return [Caution("two_parents", message)] if slips else []


def _likely_separator(labels: Sequence[Label]) -> str | None:
    """Returns a mark that most labels hold, if some of them share a parent by it."""
    for mark in _USUAL_SEPARATORS:
        names = (own.removeprefix(mark) for own in labels if isinstance(own, str))
        tops = [name.partition(mark)[0] for name in names if mark in name]
        if 2 * len(tops) > len(labels) and len(set(tops)) < len(tops):
            return mark
    return None


def _strays(paths: list[list[str]], counts: list[int]) -> list[str]:
    """Describes each child under two parents, unless the name seems to be reused on purpose.

    It does if it is a catch-all, has more parents, or the two share other children, as Men and
    Women share Shoes and Shirts.
    """
    parents: defaultdict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    spelled: dict[str, str] = {}
    for path, count in zip(paths, counts, strict=True):
        keys = list(map(folded, path))
        spelled.update(zip(keys, path, strict=True))
        for level in range(1, len(keys)):
            parents[level, keys[level]][keys[level - 1]] += count
    twice = {n: own for n, own in parents.items() if len(own) == 2 and not _CATCH_ALL.search(n[1])}
    shared = Counter(frozenset(own) for own in twice.values() if min(own.values()) > 2)
    return [
        f"{quoted(spelled[child])} is under "
        + " and ".join(f"{quoted(spelled[p])} ({counted(n, 'row')})" for p, n in own.most_common())
        for (_, child), own in twice.items()
        if shared[frozenset(own)] < 2
    ]
