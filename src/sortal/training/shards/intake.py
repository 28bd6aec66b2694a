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
from sortal.learners.base import output_count
from sortal.runtime.arrays import Doubles, Hashes
from sortal.runtime.chunks import chunks
from sortal.runtime.progress import report
from sortal.tables.census import Census, Labelling, Usable
from sortal.tables.columns.extraction import draft_from
from sortal.tables.columns.labels import Mentions
from sortal.tables.dataset import Dataset, Inputs, Schema
from sortal.tables.reading import Reading
from sortal.tables.shards import first_filled, map_shards, shards_of
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens
from sortal.training.copies import copy_keys
from sortal.training.shards import spill
from sortal.training.shards.holdout import Holdout, Keyed
from sortal.training.shards.workers import Workers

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

    def labels(self) -> tuple[Mentions, Doubles, Hashes]:
        """With the rows' weights, and the keys by which they are held out."""
        found: tuple[Mentions, Doubles, Hashes] = spill.load(self.file("labels"))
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
        return output_count(len(self.labelling.labels), self.labelling.multi_label)


@dataclass(frozen=True)
class _Tokeniser:
    folder: Path
    reading: Reading
    preparations: tuple[Preparation, ...]
    part_bytes: int
    seed: int
    holdout: Holdout  # only for its limit, which may have fallen since the task was made

    def __call__(self, number: int, table: Table) -> tuple[Census, list[Part], list[Keyed]]:
        census, usable = Census.take(table, self.reading)
        parts: list[Part] = []
        held = []
        for rows in self._cut(usable) if usable else ():
            part = Part(self.folder, f"{number}-{len(parts)}", len(rows.texts), self.preparations)
            corpus = Corpus(Inputs(rows.texts))
            for place, preparation in enumerate(self.preparations):
                spill.save(part.file(f"tokens{place}"), corpus.tokens(preparation))
            keys = copy_keys(corpus.tokens(Preparation()), self.seed)
            spill.save(part.file("labels"), (rows.mentions, rows.weights, keys))
            parts.append(part)
            held.append(Keyed(rows, keys).below(self.holdout.limit))
        return census, parts, held

    def _cut(self, usable: Usable) -> Iterator[Usable]:
        texts, places = usable.texts, np.arange(len(usable.texts) + 1)
        for start, stop in chunks(texts.offsets + _ROW_BYTES * places, self.part_bytes):
            mentions = usable.mentions.keep((places[:-1] >= start) & (places[:-1] < stop))
            yield Usable(texts.slice(start, stop), mentions, usable.weights[start:stop])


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
    census, parts, holdout = Census(), [], Holdout() if hold_out else Holdout(0)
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
        census.add(counts, schema)
        parts += own
        for rows in held:
            holdout.add(rows)
        limit.limit = holdout.limit
        report(f"Read {counted(census.read, 'row')}")
        if census.rows > _MOST_ROWS:
            raise SortalError(f"There are over {_MOST_ROWS:,} rows, which is the limit.")
    labelling, notices = census.finish(schema)
    dataset = holdout.finish(labelling, schema, census.rows)
    return Intake(parts, census.rows, schema, labelling, dataset, holdout.limit, notices)
