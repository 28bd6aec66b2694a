"""Holds rows out of data too large for memory: a sample by hash is scored, and its duplicates
are withheld from the fit with it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.runtime.arrays import Array, Hashes, Ids, Offsets
from sortal.tables.counting import Labelling, ShardRows
from sortal.tables.dataset import Dataset, Inputs, Origins, Schema, Targets, taken
from sortal.tables.texts import Texts
from sortal.training.splitting.duplicates import DuplicateIndex, find_duplicates
from sortal.training.splitting.replies import quotations, without_quotes

EVERY_KEY = (1 << 64) - 1
_A_TENTH = EVERY_KEY // 10
_FEWEST_ROWS, _MOST_ROWS = 20, 10_000
_MOST_BYTES = 12_000_000
_MOST_SCORES = 1 << 20  # rows times labels
_MOST_WITHHELD = 0.25  # of the rows; a fit on fewer of the rest would understate the model


@dataclass(frozen=True, eq=False)
class HashedRows:
    """Some rows, with the `shuffled` keys of their forms."""

    rows: ShardRows
    keys: Hashes

    def below(self, limit: int) -> HashedRows:
        kept = self.keys < np.uint64(limit)
        return HashedRows(self.rows.keep(kept), self.keys[kept])


@dataclass(eq=False)
class HashSample:
    """Collects the rows whose keys are below `limit`, which falls to keep them in memory."""

    limit: int = _A_TENTH
    _found: list[HashedRows] = field(default_factory=list)
    _rows: int = 0
    _bytes: int = 0

    def add(self, found: HashedRows) -> None:
        if len(found.keys):
            self._found.append(found)
            self._rows += len(found.keys)
            self._bytes += found.rows.inputs.texts.size
        if self._rows > 2 * _MOST_ROWS or self._bytes > 2 * _MOST_BYTES:
            self._thin(_MOST_ROWS)

    def finish(self, labelling: Labelling, schema: Schema) -> Holdout | None:
        """Returns the sample in the order of its keys, or None if it would say nothing."""
        scores = labelling.task.outputs(len(labelling.labels))
        self._thin(min(_MOST_ROWS, _MOST_SCORES // scores + 1_000))
        if not self._found:
            return None
        keys = np.concatenate([found.keys for found in self._found])
        pieces = [found.rows for found in self._found]
        values = [labelling.targets(rows.label_column).values for rows in pieces]
        weights = np.concatenate([rows.weights for rows in pieces]) / labelling.mean_weight
        dataset = Dataset(
            Inputs.joined([rows.inputs for rows in pieces]),
            Targets(labelling.labels, np.concatenate(values), labelling.task),
            Origins.joined([rows.origins for rows in pieces]),
            schema,
            weights.astype(np.float32),
        )
        named = [rows.groups for rows in pieces if rows.groups is not None]
        groups = np.concatenate(named) if named else None
        return Holdout.of(dataset, keys, groups, np.argsort(keys, kind="stable"))

    def _thin(self, most_rows: int) -> None:
        found, self._found, self._rows, self._bytes = self._found, [], 0, 0
        if not found:
            return
        keys = np.concatenate([one.keys for one in found])
        sizes: Array = np.concatenate([np.diff(one.rows.inputs.texts.offsets) for one in found])
        order = np.argsort(keys)
        room = min(most_rows, int(np.searchsorted(sizes[order].cumsum(), _MOST_BYTES, "right")))
        if room < len(keys):
            self.limit = min(self.limit, int(keys[order[room]]))
        for one in found:
            self.add(one.below(self.limit))


@dataclass(frozen=True, eq=False)
class Holdout:
    """The rows to score, and the means to find their duplicates."""

    dataset: Dataset
    keys: Hashes
    groups: Hashes | None  # the user's
    duplicates: Ids
    index: DuplicateIndex
    has_quotes: bool

    @classmethod
    def of(
        cls, dataset: Dataset, keys: Hashes, groups: Hashes | None, rows: Offsets
    ) -> Holdout | None:
        """Returns a holdout of the `rows`, or None if they are too few or too alike."""
        if len(rows) < _FEWEST_ROWS:
            return None
        dataset, groups = dataset.take(rows), taken(groups, rows)
        units = duplicates = find_duplicates(corpus := Corpus(dataset.inputs))
        if groups is not None:
            units = np.unique(groups, return_inverse=True)[1].astype(np.int32)
            dataset = replace(dataset, groups=units)
        texts, apart = (np.bincount(own, dataset.weights) for own in (duplicates, units))
        if np.count_nonzero(texts) < _FEWEST_ROWS or np.count_nonzero(apart) < 2:
            return None
        has_quotes = without_quotes(dataset.inputs.texts) is not None
        return cls(dataset, keys[rows], groups, duplicates, DuplicateIndex(corpus), has_quotes)

    def take(self, rows: Offsets) -> Holdout | None:
        return Holdout.of(self.dataset, self.keys, self.groups, rows)

    def first_duplicate(self, corpus: Corpus, keys: Hashes, texts: Texts | None) -> Ids:
        """Returns, for each row, the first held-out row that it duplicates, or their count.

        The `texts` are needed only where they or the held-out rows have quotes.
        """
        firsts = self.index.first_alike(corpus.counts(Ngrams()))
        copies = np.flatnonzero(keys <= self.keys[-1])
        places = np.searchsorted(self.keys, keys[copies])
        copies, places = (one[self.keys[places] == keys[copies]] for one in (copies, places))
        firsts[copies] = np.minimum(firsts[copies], places)
        if texts is not None:
            firsts = np.append(firsts, np.arange(len(self.keys), dtype=np.int32))
            originals, replies = quotations(Texts.joined([texts, self.dataset.inputs.texts]))
            np.minimum.at(firsts, replies, firsts[originals])  # one reply stands for its thread
            np.minimum.at(firsts, originals, firsts[replies])
        return firsts[: len(keys)]

    def affordable(self, withheld: Array, rows: int) -> Offsets:
        """Returns the held-out rows to keep, given how many of all `rows` each of them withholds.

        A group that would take half of the allowance by itself is learned, and not scored.
        """
        groups, most = self.duplicates, _MOST_WITHHELD * rows
        small = np.bincount(groups, withheld)[groups] <= most / 2
        return np.flatnonzero(small & (np.cumsum(withheld * small) <= most))
