"""Reads the files once, puts each shard on disk in tokenised parts, and holds some rows out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.model.sketch import TextSketch
from sortal.runtime.arrays import Array, Bools, Doubles, chunks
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
from sortal.text.forms import text_keys
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens
from sortal.training.shards import spill
from sortal.training.shards.workers import Workers
from sortal.training.splitting.holdout import HashedRows, HashSample, Holdout, shuffled
from sortal.training.splitting.replies import without_quotes

_MOST_ROWS = 2**31 - 1  # that a vocabulary can count
_MOST_PASSES = 4  # to find a holdout that withholds few enough rows
_ROW_BYTES = 8  # of text, that cost as much room as a row does by itself


@dataclass(frozen=True)
class Part:
    """A part is some consecutive rows on disk."""

    folder: Path
    name: str
    rows: int
    preparations: tuple[Preparation, ...]

    def file(self, kind: str, folder: Path | None = None) -> Path:
        return (folder or self.folder) / f"{self.name}.{kind}"

    def corpus(self) -> Corpus:
        return _Tokenised(self)

    def labels(self) -> tuple[LabelColumn, Doubles]:
        """Returns the rows' labels and weights."""
        found: tuple[LabelColumn, Doubles] = spill.load(self.file("labels"))
        return found

    def withheld(self, holding_out: bool) -> Bools:
        """Returns which rows are held out, or are duplicates of a row that is."""
        mask = np.zeros(self.rows, np.bool_)
        return spill.read_into(mask, self.file("withheld")) if holding_out else mask


class _Tokenised(Corpus):
    def __init__(self, part: Part) -> None:
        super().__init__(Inputs(Texts(np.empty(0, np.uint8), np.zeros(part.rows + 1, np.int64))))
        self._part = part

    def tokens(self, preparation: Preparation) -> Tokens:
        path = self._part.file(f"tokens{self._part.preparations.index(preparation)}")
        tokens: Tokens = self.memo.get(preparation, lambda: spill.load(path))
        return tokens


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
    held: Dataset | None = None  # the rows to score
    withheld: int = 0  # rows that the first fit must not see: those, and their duplicates
    withheld_support: Array | int = 0  # how many of them have each label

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
    sample: HashSample  # only for its limit, which may have fallen since the task was made

    def __call__(
        self, number: int, table: Table
    ) -> tuple[ShardCounts, list[Part], list[HashedRows], TextSketch]:
        counts, usable = ShardCounts.take(table, self.reading)
        parts: list[Part] = []
        held, sketch = [], TextSketch()
        for rows in self._cut(usable) if usable else ():
            part = Part(self.folder, f"{number}-{len(parts)}", len(rows.texts), self.preparations)
            corpus = Corpus(Inputs(rows.texts))
            for place, preparation in enumerate(self.preparations):
                spill.save(part.file(f"tokens{place}"), corpus.tokens(preparation))
            spill.save(part.file("labels"), (rows.label_column, rows.weights))
            parts.append(part)
            sketch += TextSketch.of(corpus.tokens(Preparation()).fingerprints)
            if self.sample.limit:
                exact, forms = text_keys(corpus.tokens(Preparation()))
                keys = shuffled(forms, self.seed)
                spill.save(part.file("forms"), (exact, forms))
                spill.save(part.file("keys"), (keys, without_quotes(rows.texts) is not None))
                spill.save(part.file("texts"), Texts.joined([rows.texts]))
                held.append(HashedRows(rows, keys).below(self.sample.limit))
        return counts, parts, held, sketch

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
) -> ShardedDataset:
    """Reads the files into parts that have the tokens which the `features` need."""
    first, shards = first_filled(chain.from_iterable(shards_of(path, reading) for path in paths))
    schema = draft_from(first, None, reading, None).schema  # all shards take the same columns
    del first
    totals, parts, sample = ShardCounts(), [], HashSample() if hold_out else HashSample(0)
    limit, sketch = HashSample(sample.limit), TextSketch()
    task = _Tokeniser(
        workers.folder,
        replace(reading, text=schema.text, label=schema.label),
        tuple(dict.fromkeys(one.preparation for one in features)),
        min(map(workers.budget.text_bytes, features)),
        seed,
        limit,
    )
    for counts, own, held, sketched in map_shards(workers.map, task, shards):
        totals.add(counts, schema)
        parts += own
        sketch += sketched
        for rows in held:
            sample.add(rows)
        limit.limit = sample.limit
        report(f"Read {counted(totals.read, 'row')}")
        if totals.rows > _MOST_ROWS:
            raise SortalError(f"There are over {_MOST_ROWS:,} rows, which is the limit.")
    labelling, (summary, *cautions) = totals.finish(schema)
    data = ShardedDataset(parts, totals.rows, schema, labelling, summary, cautions, sketch)
    data = _held_out(workers, data, sample.finish(labelling, schema))
    for part in parts:
        part.file("texts").unlink(missing_ok=True)
    return data


def _held_out(workers: Workers, data: ShardedDataset, holdout: Holdout | None) -> ShardedDataset:
    """Withholds the holdout's duplicates. If they are too many, it tries a smaller holdout."""
    for left in reversed(range(_MOST_PASSES)):
        if holdout is None:
            break
        spill.save(path := workers.folder / f"holdout{left}", (holdout, data.labelling))
        withheld = np.zeros(len(holdout.keys), np.int64)
        support = np.zeros(len(data.labelling.labels))
        for own in workers.each("Looking for duplicates", partial(_withhold, path), data.parts):
            withheld, support = withheld + own[0], support + own[1]
        kept, total = holdout.affordable(withheld, data.rows), int(withheld.sum())
        if len(kept) == len(withheld) or (not left and 2 * total <= data.rows):
            return replace(data, held=holdout.dataset, withheld=total, withheld_support=support)
        holdout = Holdout.of(holdout.dataset, holdout.keys, kept)
    return data


def _withhold(path: Path, part: Part) -> tuple[Array, Array]:
    """Marks a part's rows to withhold. Returns their counts by held-out row and by label."""
    holdout, labelling = spill.shared(path)
    keys, has_quotes = spill.load(part.file("keys"))
    texts = partial(spill.load, part.file("texts"))
    corpus = part.corpus() if Preparation() in part.preparations else Corpus(Inputs(texts()))
    quoting = texts() if has_quotes or holdout.has_quotes else None
    firsts = holdout.first_duplicate(corpus, keys, quoting)
    spill.save_array(part.file("withheld"), withheld := firsts < len(holdout.keys))
    targets = labelling.targets(part.labels()[0]).take(np.flatnonzero(withheld))
    return np.bincount(firsts[withheld], minlength=len(holdout.keys)), targets.support()
