"""What assembly works out from a whole table, added up shard by shard instead."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Doubles
from sortal.tables import limits
from sortal.tables.assembly import (
    check_label_count,
    check_learnable,
    check_text_sizes,
    check_weight,
    kept_bare,
    left_out,
    usable_rows,
)
from sortal.tables.columns.extraction import draft_from, summary
from sortal.tables.columns.labels import Mentions
from sortal.tables.columns.spellings import merge_spellings
from sortal.tables.dataset import Label, Origins, Schema, Targets
from sortal.tables.reading import Reading
from sortal.tables.shards import notice_kind
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.wording import places

_USES, _WEIGHT, _WEIGHT_ALONE = range(3)
_PLACES_SHOWN = 6
_SPELLINGS_A_LABEL = 5


@dataclass(frozen=True, eq=False)
class Usable:
    """The rows of a shard that can be learned from, with its own spellings of the labels."""

    texts: Texts
    mentions: Mentions
    weights: Doubles


@dataclass(frozen=True, eq=False)
class Labelling:
    labels: tuple[Label, ...]
    multi_label: bool
    meant: dict[Label, Label]  # by each spelling
    rows: tuple[int, ...]  # for each label
    support: Doubles  # the same by weight, where the mean row weighs 1
    alone: Doubles  # of that, from rows with no other label
    mean_weight: float

    def targets(self, mentions: Mentions) -> Targets:
        mentions = mentions.as_multi_label() if self.multi_label else mentions
        return mentions.renamed(list(map(self.meant.get, mentions.names))).targets(self.labels)


@dataclass(eq=False)
class Census:
    read: int = 0
    rows: int = 0  # that are usable
    bare: int = 0  # of those, to which no label applies
    weight: float = 0.0
    multi_label: bool = False
    names: dict[Any, Doubles] = field(default_factory=dict)
    reasons: Counter[str] = field(default_factory=Counter)
    gone: list[Origins] = field(default_factory=list)  # each shard's first left-out rows
    details: dict[str, None] = field(default_factory=dict)
    notices: dict[str, str] = field(default_factory=dict)  # the first of each kind

    @classmethod
    def take(cls, table: Table, reading: Reading) -> tuple[Census, Usable | None]:
        census = cls(table.frame.height, details=dict.fromkeys(table.details))
        if not census.read:
            return census, None
        draft = draft_from(table, None, reading, None)
        check_text_sizes(draft.inputs.texts, draft.origins)
        census.notices = {notice_kind(notice): notice for notice in draft.notices[1:]}
        kept, reasons = usable_rows(draft)
        census.reasons.update(reasons)
        census.gone = [draft.origins.take(np.flatnonzero(~kept)[:_PLACES_SHOWN])]
        draft = draft.keep(kept) if reasons else draft
        weights = np.ones(len(draft.inputs)) if draft.weights is None else draft.weights
        census._count_labels(draft.mentions, weights)
        return census, Usable(draft.inputs.texts, draft.mentions, weights) if kept.any() else None

    def add(self, other: Census, schema: Schema) -> None:
        self.read, self.rows = self.read + other.read, self.rows + other.rows
        self.bare, self.weight = self.bare + other.bare, self.weight + other.weight
        self.multi_label |= other.multi_label
        for name, totals in other.names.items():
            self.names[name] = self.names.get(name, 0) + totals
        if len(self.names) > _SPELLINGS_A_LABEL * limits.LABELS:  # before ids fill the memory
            check_label_count(len(self.names), schema)
        self.reasons += other.reasons
        self.gone += other.gone
        self.details |= other.details
        for kind, notice in other.notices.items():
            self.notices.setdefault(kind, notice)

    def finish(self, schema: Schema) -> tuple[Labelling, list[str]]:
        """With the notices. Refuses what cannot be learned."""
        notices = [summary(self.read, list(self.details), schema), *self.notices.values()]
        if self.reasons:
            gone = Origins.joined(self.gone)
            notices.append(left_out(self.reasons, places(gone, range(len(gone.rows)))))
        if not self.rows:
            raise SortalError(" ".join(["There are no usable rows.", notices[0], notices[-1]]))
        check_weight(self.weight)
        names, totals = list(self.names), np.reshape(list(self.names.values()), (-1, 3))
        each = Mentions(names, np.arange(len(names), dtype=np.int32), np.zeros(len(names), bool))
        each = each.as_multi_label() if self.multi_label else each
        merged, respelled = merge_spellings(each, (), totals[:, _USES].astype(int).tolist())
        labels = tuple(sorted(merged.names, key=str))
        check_learnable(labels, self.rows, int(totals[:, _USES].sum()), schema)
        codes, mean = replace(merged, rows=None).targets(labels).values, self.weight / self.rows
        uses, support, alone = (np.bincount(codes, column) for column in totals.T)
        meant = {name: labels[code] for name, code in zip(names, codes.tolist(), strict=True)}
        rows = tuple(uses.astype(int).tolist())
        notices += [*respelled, *kept_bare(self.bare)]
        found = labels, self.multi_label, meant, rows, support / mean, alone / mean, mean
        return Labelling(*found), notices

    def _count_labels(self, mentions: Mentions, weights: Doubles) -> None:
        self.rows, self.weight = len(weights), float(weights.sum())
        self.multi_label, size = mentions.rows is not None, len(mentions.names)
        codes: Array = mentions.codes
        alone = weights
        if mentions.rows is not None:
            pairs = np.unique((mentions.rows * size + codes)[codes >= 0])
            rows, codes = np.divmod(pairs, max(size, 1))
            labels = np.bincount(rows, minlength=self.rows)
            self.bare = int(np.count_nonzero(labels == 0))
            weights, alone = weights[rows], (weights * (labels == 1))[rows]
        totals = np.column_stack([np.bincount(codes, by, size) for by in (None, weights, alone)])
        self.names = {n: own for n, own in zip(mentions.names, totals, strict=True) if own[_USES]}
