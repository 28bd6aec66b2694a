"""Adds up, shard by shard, the counts that `assembly.py` takes from a whole table."""

from __future__ import annotations

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Doubles, Hashes, Offsets
from sortal.tables import assembly, limits
from sortal.tables.cells import as_text, numbered_values, without_errors
from sortal.tables.columns.extraction import draft_from, summary
from sortal.tables.columns.labels import LabelColumn, merge_spellings
from sortal.tables.columns.roles import flattened
from sortal.tables.dataset import Inputs, Label, LabelTotals, Origins, Schema, Targets, taken
from sortal.tables.reading import Reading
from sortal.tables.table import Table
from sortal.tables.wording import places
from sortal.task import Task
from sortal.task.many import MANY_LABELS, task_for

_USES = 0  # the first of a label's totals; then come its weight, and its weight where it is alone
_PLACES_SHOWN = 6
_SPELLINGS_A_LABEL = 5


@dataclass(frozen=True, eq=False)
class ShardRows:
    """These are the rows of a shard that can be learned from, with its own label spellings."""

    inputs: Inputs
    label_column: LabelColumn
    weights: Doubles
    origins: Origins  # whose rows count from the start of the shard
    groups: Hashes | None = None  # of their names, so that all shards agree; 0 for none
    times: Doubles | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def keep(self, kept: Bools) -> ShardRows:
        rows = np.flatnonzero(kept)
        return self._with(self.inputs.take(rows), kept, rows)

    def slice(self, start: int, stop: int) -> ShardRows:
        if stop - start == len(self):
            return self
        kept = np.zeros(len(self), np.bool_)
        kept[start:stop] = True
        return self._with(self.inputs.slice(start, stop), kept, np.arange(start, stop))

    def _with(self, inputs: Inputs, kept: Bools, rows: Offsets) -> ShardRows:
        labels, origins = self.label_column.keep(kept), self.origins.take(rows)
        optional = taken(self.groups, rows), taken(self.times, rows)
        return ShardRows(inputs, labels, self.weights[rows], origins, *optional)


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: tuple[Label, ...]
    meant: dict[Label, Label]  # by each spelling
    rows: tuple[int, ...]  # for each label
    totals: LabelTotals  # by weight, where the mean row weighs 1
    mean_weight: float

    @property
    def task(self) -> Task:
        return self.totals.task

    def targets(self, label_column: LabelColumn) -> Targets:
        label_column = label_column if self.task.exclusive else label_column.as_lists()
        names = list(map(self.meant.get, label_column.names))
        return label_column.renamed(names).targets(self.labels, self.task.shortlisted)


@dataclass(eq=False)
class ShardCounts:
    read: int = 0
    rows: int = 0  # that are usable
    bare: int = 0  # of those, to which no label applies
    blank: int = 0  # of those, with an empty cell
    denials: set[str] = field(default_factory=set)
    weight: float = 0.0
    has_lists: bool = False
    names: dict[Any, Doubles] = field(default_factory=dict)
    reasons: Counter[str] = field(default_factory=Counter)
    gone: list[Origins] = field(default_factory=list)  # each shard's first left-out rows
    details: dict[str, None] = field(default_factory=dict)
    cautions: dict[tuple[str, str], Caution] = field(default_factory=dict)  # by file and kind

    @classmethod
    def take(
        cls, table: Table, reading: Reading, schema: Schema
    ) -> tuple[ShardCounts, ShardRows | None]:
        """Reads the extra columns as the first shard's `schema` has them."""
        table = flattened(table, reading, None)  # so that the details name the tool
        counts = cls(table.frame.height, details=dict.fromkeys(table.details))
        if not counts.read:
            return counts, None
        draft = draft_from(table, None, reading, schema if reading.extra else None)
        if draft.random is not None:
            raise SortalError(
                f"{table.name} comes from `sortal label`, so only its random rows can measure a "
                "model, and shards cannot tell them from the rest. Pass --memory all."
            )
        assembly.check_text_sizes(draft.inputs.texts, draft.origins)
        counts.cautions = {(table.name, caution.kind): caution for caution in draft.cautions}
        counts.denials = {draft.denial} if draft.denial else set()
        kept, reasons = assembly.usable_rows(draft)
        counts.reasons.update(reasons)
        counts.gone = [draft.origins.take(np.flatnonzero(~kept)[:_PLACES_SHOWN])]
        weights = np.ones(len(kept)) if draft.weights is None else draft.weights
        groups = group_hashes(table, reading.group) if reading.group else None
        origins = replace(draft.origins, rows=np.arange(len(kept)))
        rows = ShardRows(draft.inputs, draft.label_column, weights, origins, groups, draft.times)
        rows = rows.keep(kept) if reasons else rows
        counts._count_labels(rows.label_column, rows.weights)
        return counts, rows if len(rows) else None

    def add(self, other: ShardCounts, schema: Schema) -> None:
        self.read, self.rows = self.read + other.read, self.rows + other.rows
        self.bare, self.weight = self.bare + other.bare, self.weight + other.weight
        self.blank, self.denials = self.blank + other.blank, self.denials | other.denials
        self.has_lists |= other.has_lists
        for name, totals in other.names.items():
            self.names[name] = self.names.get(name, 0) + totals
        if len(self.names) > _SPELLINGS_A_LABEL * limits.LABELS:  # before ids fill the memory
            assembly.check_label_count(len(self.names), schema)
        self.reasons += other.reasons
        self.gone += other.gone
        self.details |= other.details
        self.cautions |= other.cautions | self.cautions  # the first of each stays

    def finish(self, schema: Schema, flat: bool) -> tuple[Labelling, list[Any]]:
        """Returns the labels, and a summary followed by cautions. Refuses what is unlearnable.

        `flat` is for learners that have a weight for every term and label.
        """
        read, cautions = summary(self.read, list(self.details), schema), [*self.cautions.values()]
        if self.reasons:
            gone = Origins.joined(self.gone)
            cautions.append(assembly.left_out(self.reasons, places(gone, range(len(gone.rows)))))
        if not self.rows:
            raise SortalError(f"There are no usable rows. {read} {cautions[-1].message}")
        assembly.check_weight(self.weight)
        assembly.check_filled_in(self.blank, self.rows)
        if len(self.names) > 2 and self.denials & self.names.keys():
            raise SortalError(
                "A whole part of the data asks about one label, and other parts about others. "
                "Shuffle the rows, delete the rejected ones, or pass --memory all."
            )
        names, totals = list(self.names), np.reshape(list(self.names.values()), (-1, 3))
        each = LabelColumn(names, np.arange(len(names), dtype=np.int32), np.zeros(len(names), bool))
        each = each.as_lists() if self.has_lists else each
        merged, respelled = merge_spellings(each, (), totals[:, _USES].astype(int).tolist())
        labels = tuple(sorted(merged.names, key=str))
        assembly.check_learnable(labels, self.rows, int(totals[:, _USES].sum()), schema, flat)
        codes, mean = replace(merged, rows=None).targets(labels).values, self.weight / self.rows
        uses, support, alone = (np.bincount(codes, column) for column in totals.T)
        meant = {name: labels[code] for name, code in zip(names, codes.tolist(), strict=True)}
        rows = tuple(uses.astype(int).tolist())
        cautions += [*respelled, *assembly.no_label_cautions(self.bare)]
        task = task_for(not self.has_lists, not flat and len(labels) > MANY_LABELS)
        shared = LabelTotals(task, self.rows, support / mean, alone / mean, self.bare > 0)
        return Labelling(labels, meant, rows, shared, mean), [read, *cautions]

    def _count_labels(self, label_column: LabelColumn, weights: Doubles) -> None:
        self.rows, self.weight = len(weights), float(weights.sum())
        self.has_lists, size = label_column.rows is not None, len(label_column.names)
        codes: Array = label_column.codes
        alone = weights
        if label_column.rows is not None:
            pairs = np.unique((label_column.rows * size + codes)[codes >= 0])
            rows, codes = np.divmod(pairs, max(size, 1))
            labels = np.bincount(rows, minlength=self.rows)
            self.bare = int(np.count_nonzero(labels == 0))
            self.blank = int(np.count_nonzero(labels[np.unique(label_column.rows)] == 0))
            weights, alone = weights[rows], (weights * (labels == 1))[rows]
        totals = np.column_stack([np.bincount(codes, by, size) for by in (None, weights, alone)])
        self.names = {
            n: own for n, own in zip(label_column.names, totals, strict=True) if own[_USES]
        }


def group_hashes(table: Table, column: str) -> Hashes:
    """Returns a hash of each row's group, or 0 where it names none."""
    cells = without_errors(table.frame.select(table.require(column))).to_series()
    names, codes = numbered_values(as_text(cells).str.strip_chars().replace("", None))
    digests = b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names)
    hashes: Hashes = np.frombuffer(digests + bytes(8), np.uint64)[codes]
    return hashes
