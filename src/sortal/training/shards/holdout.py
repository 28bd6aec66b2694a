"""Holds out the rows whose text has the lowest hashes, so that copies are never split up."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from sortal.runtime.arrays import Array, Hashes
from sortal.tables.counting import Labelling, Usable
from sortal.tables.dataset import Dataset, Inputs, Origins, Schema, Targets
from sortal.tables.texts import Texts

_A_TENTH = (1 << 64) // 10
_FEWEST_ROWS, _MOST_ROWS = 20, 50_000
_MOST_BYTES = 12_000_000
_MOST_SCORES = 1 << 20  # rows times labels


@dataclass(frozen=True, eq=False)
class Keyed:
    rows: Usable
    keys: Hashes

    def below(self, limit: int) -> Keyed:
        kept, rows = self.keys < np.uint64(limit), self.rows
        texts = rows.texts.take(np.flatnonzero(kept))
        return Keyed(
            Usable(texts, rows.label_column.keep(kept), rows.weights[kept]), self.keys[kept]
        )


@dataclass(eq=False)
class Holdout:
    """A tenth of the rows, or fewer: `limit` falls as they come, to keep them in memory."""

    limit: int = _A_TENTH
    _found: list[Keyed] = field(default_factory=list)
    _rows: int = 0
    _bytes: int = 0

    def add(self, found: Keyed) -> None:
        if len(found.keys):
            self._found.append(found)
            self._rows += len(found.keys)
            self._bytes += found.rows.texts.size
        if self._rows > 2 * _MOST_ROWS or self._bytes > 2 * _MOST_BYTES:
            self._thin(_MOST_ROWS)

    def finish(self, labelling: Labelling, schema: Schema, rows: int) -> Dataset | None:
        """Its groups are the copies. None, with `limit` at 0, if it would say nothing."""
        self._thin(min(_MOST_ROWS, _MOST_SCORES // len(labelling.labels) + 1_000))
        weights = np.concatenate([[], *(found.rows.weights for found in self._found)])
        keys = np.concatenate([np.empty(0, np.uint64), *(found.keys for found in self._found)])
        if len(np.unique(keys[weights > 0])) < _FEWEST_ROWS or 2 * len(keys) > rows:
            self.limit = 0
            return None
        values = [labelling.targets(found.rows.label_column).values for found in self._found]
        return Dataset(
            Inputs(Texts.joined([found.rows.texts for found in self._found])),
            Targets(labelling.labels, np.concatenate(values), labelling.task),
            Origins(np.arange(len(keys))),
            schema,
            (weights / labelling.mean_weight).astype(np.float32),
            np.unique(keys, return_inverse=True)[1].astype(np.int32),
        )

    def _thin(self, most_rows: int) -> None:
        found, self._found, self._rows, self._bytes = self._found, [], 0, 0
        if not found:
            return
        keys = np.concatenate([one.keys for one in found])
        sizes: Array = np.concatenate([np.diff(one.rows.texts.offsets) for one in found])
        order = np.argsort(keys)
        room = min(most_rows, int(np.searchsorted(sizes[order].cumsum(), _MOST_BYTES, "right")))
        if room < len(keys):
            self.limit = min(self.limit, int(keys[order[room]]))
        for one in found:
            self.add(one.below(self.limit))
