"""The one reading of the files: each shard is tokenised and put on disk in parts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.runtime.arrays import Doubles, Hashes, chunks
from sortal.runtime.progress import report
from sortal.tables.columns.extraction import draft_from
from sortal.tables.columns.labels import LabelColumn
from sortal.tables.counting import Labelling, ShardCounts, Usable
from sortal.tables.dataset import Dataset, Inputs, Schema
from sortal.tables.reading import Reading
from sortal.tables.shards import first_filled, map_shards, shards_of
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens
from sortal.training.shards import spill
from sortal.training.shards.holdout import Holdout, Keyed
from sortal.training.shards.workers import Workers
from sortal.training.splitting.copies import copy_keys

_MOST_ROWS = 2**31 - 1  # that a vocabulary can count
_ROW_BYTES = 8  # of text, that cost as much room as a row does by itself


@dataclass(frozen=True)
class Part:
    """Some consecutive rows, on disk."""

    folder: Path
    name: str
    rows: int
    preparations: tuple[Preparation, ...]

    def file(self, kind: str, folder: Path | None = None) -> Path:
        return (folder or self.folder) / f"{self.name}.{kind}"

    def corpus(self) -> Corpus:
        return _Tokenised(self)

    def labels(self) -> tuple[LabelColumn, Doubles, Hashes]:
        """With the rows' weights, and the keys by which they are held out."""
        found: tuple[LabelColumn, Doubles, Hashes] = spill.load(self.file("labels"))
        return found


class _Tokenised(Corpus):
    def __init__(self, part: Part) -> None:
        super().__init__(Inputs(Texts(np.empty(0, np.uint8), np.zeros(part.rows + 1, np.int64))))
        self._part = part

    def tokens(self, preparation: Preparation) -> Tokens:
        path = self._part.file(f"tokens{self._part.preparations.index(preparation)}")
        tokens: Tokens = self.memo.get(preparation, lambda: spill.load(path))
        return tokens


@dataclass(frozen=True, eq=False)
class Intake:
    parts: list[Part]
    rows: int
    schema: Schema
    labelling: Labelling
    held: Dataset | None
    held_below: int  # the limit on the keys of held-out rows
    notices: list[str]

    @property
    def outputs(self) -> int:
        return self.labelling.task.outputs(len(self.labelling.labels))


@dataclass(frozen=True)
class _Tokeniser:
    folder: Path
    reading: Reading
    preparations: tuple[Preparation, ...]
    part_bytes: int
    seed: int
    holdout: Holdout  # only for its limit, which may have fallen since the task was made

    def __call__(self, number: int, table: Table) -> tuple[ShardCounts, list[Part], list[Keyed]]:
        tallied, usable = ShardCounts.take(table, self.reading)
        parts: list[Part] = []
        held = []
        for rows in self._cut(usable) if usable else ():
            part = Part(self.folder, f"{number}-{len(parts)}", len(rows.texts), self.preparations)
            corpus = Corpus(Inputs(rows.texts))
            for place, preparation in enumerate(self.preparations):
                spill.save(part.file(f"tokens{place}"), corpus.tokens(preparation))
            keys = copy_keys(corpus.tokens(Preparation()), self.seed)
            spill.save(part.file("labels"), (rows.label_column, rows.weights, keys))
            parts.append(part)
            held.append(Keyed(rows, keys).below(self.holdout.limit))
        return tallied, parts, held

    def _cut(self, usable: Usable) -> Iterator[Usable]:
        texts, places = usable.texts, np.arange(len(usable.texts) + 1)
        for start, stop in chunks(texts.offsets + _ROW_BYTES * places, self.part_bytes):
            label_column = usable.label_column.keep((places[:-1] >= start) & (places[:-1] < stop))
            yield Usable(texts.slice(start, stop), label_column, usable.weights[start:stop])


def take_in(
    workers: Workers,
    paths: Sequence[str],
    reading: Reading,
    features: Sequence[Features],
    hold_out: bool,
    seed: int,
) -> Intake:
    first, shards = first_filled(chain.from_iterable(shards_of(path, reading) for path in paths))
    schema = draft_from(first, None, reading, None).schema  # all shards take the same columns
    del first
    tallied, parts, holdout = ShardCounts(), [], Holdout() if hold_out else Holdout(0)
    limit = Holdout(holdout.limit)
    task = _Tokeniser(
        workers.folder,
        replace(reading, text=schema.text, label=schema.label),
        tuple(dict.fromkeys(one.preparation for one in features)),
        min(map(workers.budget.text_bytes, features)),
        seed,
        limit,
    )
    for counts, own, held in map_shards(workers.map, task, shards):
        tallied.add(counts, schema)
        parts += own
        for rows in held:
            holdout.add(rows)
        limit.limit = holdout.limit
        report(f"Read {counted(tallied.read, 'row')}")
        if tallied.rows > _MOST_ROWS:
            raise SortalError(f"There are over {_MOST_ROWS:,} rows, which is the limit.")
    labelling, notices = tallied.finish(schema)
    dataset = holdout.finish(labelling, schema, tallied.rows)
    return Intake(parts, tallied.rows, schema, labelling, dataset, holdout.limit, notices)
