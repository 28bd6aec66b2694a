"""Reads the files once, puts each shard on disk in tokenised parts, and holds some rows out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, starmap
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.model.repeats import keys_of
from sortal.model.sketch import TextSketch
from sortal.runtime.arrays import Array, Bools, Doubles, Hashes, Ids, chunks
from sortal.runtime.progress import report
from sortal.tables.columns.extraction import draft_from
from sortal.tables.columns.labels import LabelColumn
from sortal.tables.counting import Labelling, ShardCounts, ShardRows
from sortal.tables.dataset import Dataset, Inputs, Schema, taken
from sortal.tables.reading import Reading
from sortal.tables.shards import first_filled, map_shards, shards_of
from sortal.tables.table import Table
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.forms import shuffled
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens
from sortal.training.shards import spill
from sortal.training.shards.cut import Cut, NewestRows, SomeGroups
from sortal.training.shards.holdout import EVERY_KEY, HashedRows, HashSample, Holdout
from sortal.training.shards.workers import Workers
from sortal.training.splitting.replies import without_quotes

SAMPLE_ROWS = 200_000  # enough for any quantile
_MOST_ROWS = 2**31 - 1  # that a vocabulary can count
_MOST_PASSES = 4  # to find a holdout that withholds few enough rows
_ROW_BYTES = 8  # of text, that cost as much room as a row does by itself


@dataclass(frozen=True)
class Part:
    """A part is some consecutive rows on disk."""

    folder: Path
    name: str
    rows: int
    preparations: tuple[Preparation, ...] = ()
    shard_start: int = 0  # the rows of the input that come before its shard

    def file(self, kind: str, folder: Path | None = None) -> Path:
        return (folder or self.folder) / f"{self.name}.{kind}"

    def corpus(self) -> Corpus:
        return PartCorpus(self)

    def labels(self) -> tuple[LabelColumn, Doubles]:
        """Returns the rows' labels and weights."""
        label_column, weights = spill.load(self.file("labels"))
        return label_column, np.ones(self.rows) if weights is None else weights

    def sides(self) -> tuple[Hashes | None, Doubles | None]:
        """Returns the rows' groups and times."""
        found: tuple[Hashes | None, Doubles | None] = spill.load(self.file("sides"))
        return found

    def keys(self) -> tuple[Hashes, Hashes]:
        """Returns the rows' exact keys, and those of their forms."""
        exact, forms, _, _ = spill.load(self.file("keys"))
        return exact, forms

    def withheld(self, holding_out: bool) -> Bools:
        """Returns which rows the first fit must not see."""
        mask = np.zeros(self.rows, np.bool_)
        return spill.read_into(mask, self.file("withheld")) if holding_out else mask


class PartCorpus(Corpus):
    """It has a part's tokens and extra columns, but not its texts."""

    def __init__(self, part: Part) -> None:
        blank = Texts(np.empty(0, np.uint8), np.zeros(part.rows + 1, np.int64))
        super().__init__(Inputs(blank, *spill.load(part.file("extras"))))
        self.part = part

    def tokens(self, preparation: Preparation) -> Tokens:
        def read() -> Tokens:
            path = self.part.file(f"tokens{self.part.preparations.index(preparation)}")
            ids, offsets, *units = spill.load(path)
            return Tokens(ids.astype(np.int32, copy=False), offsets.astype(np.int64), *units)

        return self.memo.get(preparation, read)


def save_tokens(path: Path, tokens: Tokens) -> None:
    ids = tokens.ids.astype(np.uint16) if len(tokens.units) <= 1 << 16 else tokens.ids
    spill.save(path, (ids, tokens.offsets.astype(np.int32), tokens.units, tokens.hashes))


def _spelled_out(tokens: Tokens) -> Texts:
    """Returns texts of one line that have these tokens."""
    words = Texts.from_strings([f"{unit} " for unit in tokens.units]).take(tokens.ids)
    return Texts(words.data, words.offsets[tokens.offsets])


@dataclass(frozen=True, eq=False)
class Withholding:
    """Says which rows the first fit must not see: the held-out ones, their kin and duplicates."""

    dataset: Dataset  # the rows to score
    duplicates: Ids  # among those
    cut: Cut | None  # or they were drawn at random
    rows: int
    copies: int  # the rows to score, with all their duplicates
    support: Array  # how many of `rows` have each label


@dataclass(frozen=True, eq=False)
class ShardedDataset:
    """It is the parts on disk, with what is known of all their rows."""

    parts: list[Part]
    rows: int
    schema: Schema
    labelling: Labelling
    summary: str  # how the data was read
    cautions: list[Caution]
    sketch: TextSketch
    files: tuple[str, ...]
    held: Withholding | None = None

    @property
    def withheld(self) -> int:
        return self.held.rows if self.held else 0

    def sampled(self, most: float, seed: int) -> Iterator[tuple[Part, Bools]]:
        """Yields each part, and which of its rows are among about `most` random ones."""
        random = np.random.default_rng(seed)
        return ((part, random.random(part.rows) < most / self.rows) for part in self.parts)


@dataclass(frozen=True)
class _Tokeniser:
    folder: Path
    reading: Reading
    schema: Schema
    preparations: tuple[Preparation, ...]
    part_bytes: int
    seed: int
    hold_out: bool
    sample: HashSample  # only for its limit, which may have fallen since the task was made

    def __call__(
        self, number: int, table: Table
    ) -> tuple[ShardCounts, list[Part], list[HashedRows], TextSketch]:
        counts, usable = ShardCounts.take(table, self.reading, self.schema)
        parts: list[Part] = []
        held, sketch = [], TextSketch()
        for rows in self._cut(usable) if usable else ():
            part = Part(self.folder, f"{number}-{len(parts)}", len(rows), self.preparations)
            corpus = Corpus(rows.inputs)
            for place, preparation in enumerate(self.preparations):
                save_tokens(part.file(f"tokens{place}"), corpus.tokens(preparation))
            weights = None if self.reading.weight is None else rows.weights
            spill.save(part.file("labels"), (rows.label_column, weights))
            spill.save(part.file("extras"), (rows.inputs.categories, rows.inputs.numbers))
            parts.append(part)
            sketch += TextSketch.of(corpus.tokens(Preparation()).fingerprints)
            if self.hold_out:
                held.append(self._keyed(part, rows, corpus).below(self.sample.limit))
        return counts, parts, held, sketch

    def _cut(self, usable: ShardRows) -> Iterator[ShardRows]:
        sizes = usable.inputs.texts.offsets + _ROW_BYTES * np.arange(len(usable) + 1)
        return starmap(usable.slice, chunks(sizes, self.part_bytes))

    def _keyed(self, part: Part, rows: ShardRows, corpus: Corpus) -> HashedRows:
        """Saves what it takes to hold rows out."""
        exact, forms = keys_of(rows.inputs, corpus.tokens(Preparation()))
        keys, texts = shuffled(forms, self.seed), rows.inputs.texts
        if rows.groups is not None:  # a text that names no group is one, apart from its own key
            groups = np.where(rows.groups, rows.groups, shuffled(forms, 1))
            rows = replace(rows, groups=shuffled(groups, self.seed))
        has_lines = bool(np.any(texts.data[texts.offsets[0] : texts.offsets[-1]] == ord("\n")))
        has_quotes = has_lines and without_quotes(texts) is not None
        spill.save(part.file("keys"), (exact, forms, has_lines, has_quotes))
        spill.save(part.file("sides"), (rows.groups, rows.times))
        if has_lines or rows.groups is not None or rows.times is not None:
            own = replace(rows.inputs, texts=Texts.joined([texts]))  # without the shard's others
            spill.save(part.file("rows"), replace(rows, inputs=own))
        return HashedRows(rows, keys)


def take_in(
    workers: Workers,
    paths: Sequence[str],
    reading: Reading,
    features: Sequence[Features],
    hold_out: bool,
    seed: int,
    flat: bool = True,
) -> ShardedDataset:
    """Reads the files into parts that have the tokens which the `features` need."""
    first, shards = first_filled(chain.from_iterable(shards_of(path, reading) for path in paths))
    schema = draft_from(first, None, reading, None).schema  # all shards take the same columns
    del first
    at_random = reading.group is None and reading.date is None
    totals, parts, sample = ShardCounts(), [], HashSample() if at_random else HashSample(0)
    limit, sketch = HashSample(sample.limit), TextSketch()
    task = _Tokeniser(
        workers.folder,
        replace(reading, text=schema.text, label=schema.label),
        schema,
        tuple(dict.fromkeys([*(one.preparation for one in features), Preparation()])),
        min(map(workers.budget.text_bytes, features)),
        seed,
        hold_out,
        limit,
    )
    for counts, own, held, sketched in map_shards(workers.map, task, shards):
        parts += [replace(part, shard_start=totals.read) for part in own]
        for rows in held:
            sample.add(_counted_from(totals.read, rows))
        totals.add(counts, schema)
        sketch += sketched
        limit.limit = sample.limit
        report(f"Read {counted(totals.read, 'row')}")
        workers.budget.check_labels(len(totals.names))
        if totals.rows > _MOST_ROWS:
            raise SortalError(f"There are over {_MOST_ROWS:,} rows, which is the limit.")
    labelling, (summary, *cautions) = totals.finish(schema, flat)
    data = ShardedDataset(
        parts, totals.rows, schema, labelling, summary, cautions, sketch, (*paths,)
    )
    if not hold_out:
        return data
    cut = None if at_random else _cut_for(data, reading, seed)
    sample = sample if cut is None else _sample_aside(workers, parts, cut, seed)
    found = _withholding(workers, data, sample.finish(labelling, schema), cut, seed)
    for part in parts:
        part.file("rows").unlink(missing_ok=True)
    return replace(data, held=found)


def _counted_from(start: int, found: HashedRows) -> HashedRows:
    origins = replace(found.rows.origins, rows=found.rows.origins.rows + start)
    return replace(found, rows=replace(found.rows, origins=origins))


def _cut_for(data: ShardedDataset, reading: Reading, seed: int) -> Cut:
    by_date = reading.date is not None
    drawn = data.sampled(SAMPLE_ROWS, seed)
    values = np.concatenate([taken(part.sides()[by_date], kept) for part, kept in drawn])
    return NewestRows.among(values) if by_date else SomeGroups.among(values)


def _sample_aside(workers: Workers, parts: list[Part], cut: Cut, seed: int) -> HashSample:
    sample, limit = HashSample(EVERY_KEY), HashSample(EVERY_KEY)
    for found in workers.each("Holding rows out", partial(_rows_aside, cut, limit, seed), parts):
        sample.add(found)
        limit.limit = sample.limit
    return sample


def _rows_aside(cut: Cut, sample: HashSample, seed: int, part: Part) -> HashedRows:
    keys = shuffled(part.keys()[1], seed)
    kept = cut.aside(*part.sides()) & (keys < np.uint64(sample.limit))
    found = HashedRows(spill.load(part.file("rows")).keep(kept), keys[kept])
    return _counted_from(part.shard_start, found)


def _withholding(
    workers: Workers, data: ShardedDataset, holdout: Holdout | None, cut: Cut | None, seed: int
) -> Withholding | None:
    """Withholds the holdout's duplicates. If they are too many, it tries a smaller holdout."""
    for left in reversed(range(_MOST_PASSES)):
        if holdout is None:
            break
        spill.share(path := workers.folder / f"holdout{left}", (holdout, data.labelling, cut))
        found = workers.each("Looking for duplicates", partial(_withhold, path, seed), data.parts)
        outside, older, rows, copies, support = reduce(lambda a, b: [*map(add, a, b)], found)
        kept = holdout.affordable(outside * (older == 0), data.rows)
        kept = kept[older[kept] == 0]
        if len(kept) == len(outside) or (not left and 2 * rows <= data.rows):
            return Withholding(holdout.dataset, holdout.duplicates, cut, rows, copies, support)
        holdout = holdout.take(kept)
    return None


def _withhold(path: Path, seed: int, part: Part) -> list[Any]:
    """Marks a part's rows to withhold, and returns five counts.

    For each held-out row, they are its duplicates that are not set aside anyway, and whether its
    group began earlier. Then come the marked rows, the duplicates, and the marked rows by label.
    """
    holdout, labelling, cut = spill.shared(path)
    _, forms, has_lines, has_quotes = spill.load(part.file("keys"))
    corpus, texts, size = part.corpus(), None, len(holdout.keys)
    if has_lines and (has_quotes or holdout.has_quotes):
        texts = spill.load(part.file("rows")).inputs.texts
    elif holdout.has_quotes:
        texts = _spelled_out(corpus.tokens(Preparation()))
    firsts = holdout.first_duplicate(corpus, shuffled(forms, seed), texts)
    groups, times = part.sides()
    aside = np.zeros(part.rows, np.bool_) if cut is None else cut.aside(groups, times)
    spill.save_array(part.file("withheld"), withheld := aside | (firsts < size))
    older = np.zeros(size, np.bool_) if groups is None else np.isin(holdout.groups, groups[~aside])
    outside = np.bincount(firsts[~aside], minlength=size + 1)[:size]
    support = labelling.targets(part.labels()[0].keep(withheld)).support()
    return [outside, older, int(withheld.sum()), int(np.sum(firsts < size)), support]
