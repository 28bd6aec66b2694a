"""Chooses the text and label columns by name or, failing that, by content."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from sortal.errors import SortalError
from sortal.tables.cells import as_text
from sortal.tables.columns.exports import unpacked
from sortal.tables.columns.label_cells import is_choice
from sortal.tables.columns.nested import first_object, with_fields
from sortal.tables.columns.quantities import holds_quantities
from sortal.tables.dataset import Schema
from sortal.tables.names import LABEL_NAMES, TEXT_NAMES, added_columns, folded, is_unnamed
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import flags, listed, quoted

_SAMPLE_ROWS = 5_000
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|index|ref|url|file|path))$|[a-z]I[dD]$")
_CODE = r"^([!-~]*[0-9@][!-~]*|[a-fA-F-]{8,})$"  # ids, addresses, links
_DAY = r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|\w{3,9} +\d\d?,? (\d{4}|\d\d:\d\d:\d\d)"
_DATE = rf"^(\w+,? )?({_DAY})([T ,].{{0,24}})?$"
# In scripts without spaces, two characters count as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}|\pL\S*"


def choose_columns(
    table: Table, reading: Reading, model: Schema | None, find_label: bool = False
) -> tuple[Table, Schema]:
    """Returns the table, with any named nested fields, and its schema. Training has no `model`."""
    table, remembered = flattened(table, reading, model), model or Schema()
    text, label = (tuple(map(table.require, names)) for names in (reading.text, reading.label))
    extras = (*remembered.categories, *remembered.numbers) if model else reading.extra
    extras = tuple(dict.fromkeys(map(table.require, extras)))
    if not text or (find_label and not label):
        others = (reading.weight, reading.group, reading.date)
        candidates = _Candidates(table, {*extras, *map(table.require, filter(None, others))})
        known_label = label or [n for n in candidates.found(remembered.label) if not is_unnamed(n)]
        text = text or tuple(map(table.require, candidates.text(remembered.text, known_label)))
        if find_label and not label:
            label = tuple(map(table.require, candidates.label(remembered.label, text)))
    if shown := [name for name in label if name in (*text, *extras)]:
        raise SortalError(
            f"The column {quoted(shown[0])} is the label, so the model cannot also be shown it."
        )
    _refuse_objects(table, "--text", text)
    _refuse_objects(table, "--label", label)
    categories, numbers = remembered.categories, remembered.numbers
    if not model:
        told = set(map(table.require, reading.categories))
        numbers = tuple(n for n in extras if n not in told and holds_quantities(table.frame[n]))
        categories = tuple(name for name in extras if name not in numbers)
    chosen = Schema(text, label, categories, numbers, reading.label_separator)
    chosen = replace(chosen, level_separator=reading.level_separator)
    return table, replace(chosen, notations=remembered.notations, units=remembered.units)


@dataclass(frozen=True, eq=False)
class _Profile:
    """A profile describes a sample of a column."""

    column: pl.Series

    @cached_property
    def cells(self) -> pl.Series:
        return as_text(self.column).fill_null("").str.head(200).str.strip_chars()

    @cached_property
    def filled(self) -> pl.Series:
        return self.cells.filter(self.cells != "")

    @cached_property
    def distinct(self) -> int:
        return self.filled.str.to_lowercase().n_unique()

    @cached_property
    def words(self) -> float:
        some = self.filled.gather_every(len(self.filled) // 500 + 1)
        return int(some.str.count_matches(_WORD).sum()) / max(1, len(some))

    @property
    def repeats(self) -> bool:
        return 0 < self.distinct <= len(self.filled) / 2

    @property
    def is_sparse(self) -> bool:
        return len(self.filled) < max(1, len(self.cells) / 10)

    @property
    def could_be_text(self) -> bool:
        if self.is_sparse or self.words < 0.5 or self.mostly(_DATE):
            return False
        return self.words >= 3 or not (_ID_NAME.search(self.column.name) or self.mostly(_CODE))

    def mostly(self, pattern: str) -> bool:
        return int(self.filled.str.contains(pattern).sum()) > 0.8 * len(self.filled)

    def copies(self, label: _Profile) -> bool:
        """Returns whether it is the label under another name, such as its description."""
        pairs = pl.DataFrame({"this": self.cells, "label": label.cells})
        return (
            self.repeats and 1 < pairs.n_unique() == self.cells.n_unique() == label.cells.n_unique()
        )

    def equals(self, label: _Profile) -> bool:
        cells = self.cells.str.to_lowercase()
        return self.distinct > 0 and cells.equals(label.cells.str.to_lowercase())


class _Candidates:
    """Chooses among a table's columns, other than those that the user `reserved`."""

    def __init__(self, table: Table, reserved: Collection[str]) -> None:
        self._table = table
        sample = table.frame
        if sample.height > _SAMPLE_ROWS:  # at random: every nth row could hold the same label
            sample = sample.sample(_SAMPLE_ROWS, seed=0)
        self._profiles = {column.name: _Profile(column) for column in sample}
        taken = {*reserved, *added_columns(sample.columns), *table.bookkeeping}
        self._free = [name for name in sample.columns if name not in taken]

    def text(self, remembered: Sequence[str], label: Sequence[str]) -> tuple[str, ...]:
        """Returns the text columns, given the model's `remembered` ones and any known `label`."""
        found = self.found(remembered)
        if found and not any(map(is_unnamed, found)):
            return tuple(map(self._table.require, remembered))
        if self._table.text:
            return self._table.text
        options = self._text_options(label or self._table.label or self._named(LABEL_NAMES))
        if len(options) == 1:
            return tuple(options)
        if found and len(found) == len(remembered):  # a place is a weaker sign than content
            return found
        if options:
            raise SortalError(
                f"Several columns of {self._table.name} could be the text. Pass "
                f"{flags('--text', options[:6], ' or ')}, or to use them together, "
                f"{flags('--text', options[:6])}"
            )
        raise SortalError(
            f"Found no text column in {self._table.name}. {self._table.columns()} "
            "Name it with --text COLUMN."
        )

    def label(self, remembered: Sequence[str], text: Sequence[str]) -> tuple[str, ...]:
        found = self.found(remembered)
        whole = bool(found) and len(found) == len(remembered)
        if whole and not any(map(is_unnamed, found)):
            return found
        options = self._label_options(text)
        if len(options) == 1:
            return tuple(options)
        if whole and not set(found) & set(text):
            return found
        if not options:
            raise SortalError(
                f"Found no label column in {self._table.name}. {self._table.columns()} "
                "Add a column that gives each text its label, or name it with --label COLUMN."
            )
        message = (
            f"Several columns of {self._table.name} could be the label "
            f"({listed(list(map(quoted, options)))}). Pass {flags('--label', options[:6], ' or ')}"
        )
        marks = [name for name in options if self._profiles[name].mostly("(?i)^(0|1|true|false)$")]
        if len(marks) > 1:
            message += f", or for one label from each 0/1 column, {flags('--label', marks)}"
        raise SortalError(message)

    def found(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(filter(None, map(self._table.find, names)))

    def _heading(self, name: str) -> str:
        return folded(self._table.heading(name))

    def _named(self, groups: Sequence[Collection[str]], among: Sequence[str] = ()) -> list[str]:
        names = among or self._free
        matches = ([n for n in names if self._heading(n) in group] for group in groups)
        return next(filter(None, matches), [])

    def _text_options(self, label: Sequence[str]) -> list[str]:
        profiles = self._profiles
        labels = [profiles[name] for name in label]
        free = [name for name in self._free if name not in label]
        if len(profiles) == 1:
            return free
        free = [n for n in free if not any(map(profiles[n].equals, labels))]

        def plausible(name: str) -> bool:
            return profiles[name].could_be_text and not any(map(profiles[name].copies, labels))

        called_text = [name for name in free if self._heading(name) in TEXT_NAMES[0]]
        if called_text and all(map(plausible, called_text)):
            return called_text
        options = list(filter(plausible, free))
        if options and (named := self._named(TEXT_NAMES, options)):
            return named
        prose = [name for name in options if profiles[name].words >= 3]
        varied = [name for name in prose or options if not profiles[name].repeats]
        if called_text and not prose:
            return called_text
        return varied or prose or options

    def _label_options(self, text: Sequence[str]) -> list[str]:
        if self._table.label:
            return list(self._table.label)
        # A repeated heading is read together with its first column.
        free = [n for n in self._free if n not in text and self._table.heading(n) == n]
        if free and (named := self._named(LABEL_NAMES, free)):
            return named
        profiles = [self._profiles[name] for name in free]
        usable = [p for p in profiles if not p.is_sparse and not p.mostly(_DATE)]
        repeating = [p for p in usable if p.repeats]
        varying = [p for p in repeating if p.distinct > 1]
        # In a very small table nothing need repeat.
        unlike_ids = [p for p in usable if p.distinct < len(p.filled) or p.could_be_text]
        last_resort = unlike_ids if len(usable) == 1 else []
        return [profile.column.name for profile in varying or repeating or last_resort]


def flattened(table: Table, reading: Reading, model: Schema | None) -> Table:
    """Returns `table` with the columns that a tool's export holds, and any dotted ones named."""
    model = model or Schema()
    names = [*reading.text, *reading.label, *reading.extra, *model.text, *model.label]
    names += [*model.categories, *model.numbers]
    names += filter(None, (reading.weight, reading.group, reading.date))
    # A batch in which no row has the field must not stop a model that was trained on it.
    table = with_fields(table, names, even_empty=bool(model.text))
    return unpacked(table, reading.label or model.label, multilabel=bool(reading.label_separator))


def _refuse_objects(table: Table, flag: str, names: Sequence[str]) -> None:
    for name in names:
        first = first_object(table.frame[name])
        if first and not (flag == "--label" and is_choice(first)):
            keys = sorted(first, key=lambda key: key != "name")
            raise SortalError(
                f"The column {quoted(name)} of {table.name} holds objects. "
                f"Name a field, as in {flags(flag, [f'{name}.{key}' for key in keys[:6]], ' or ')}"
            )
