"""Texts to an encoder's word pieces, and those to batches with little padding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.learners.base import Problem
from sortal.runtime.arrays import Bools, Ids, Offsets
from sortal.runtime.threads import checkpoint


@dataclass(frozen=True, eq=False, kw_only=True)
class TextProblem(Problem):
    """A problem whose matrix holds only the extra columns, beside the texts."""

    texts: Sequence[str]


@dataclass(frozen=True, eq=False)
class Pieces:
    ids: list[Ids]
    sizes: Offsets
    known: Bools  # whether a text has a piece that is neither a marker nor unknown
    cut: Bools

    @classmethod
    def of(cls, texts: Sequence[str], tokenizer: Tokenizer) -> Pieces:
        marks, ids = tokenizer.count_known(tokenizer.cut("")[0]), []
        known, cut = np.zeros((2, len(texts)), np.bool_)
        for row, text in enumerate(texts):
            checkpoint()
            own, cut[row] = tokenizer.cut(text)
            known[row] = tokenizer.count_known(own) > marks
            ids.append(np.array(own, np.int32))
        return cls(ids, np.fromiter(map(len, ids), np.int64, len(ids)), known, cut)

    def padded(self, rows: Offsets) -> tuple[Offsets, Offsets]:
        """Ids and the attention mask, rows by the longest of them."""
        sizes = self.sizes[rows]
        mask = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate([self.ids[row] for row in rows])
        mask[:, 0] = True  # a tokenizer without markers gives an empty text nothing to attend to
        return ids, mask.astype(np.int64)

    def runs(self, rows: Offsets, most: int) -> Iterator[Offsets]:
        """The rows, longest first, in runs of about `most` pieces with their padding."""
        rows = rows[np.argsort(-self.sizes[rows], kind="stable")]
        while len(rows):
            count = max(1, most // max(int(self.sizes[rows[0]]), 1))
            yield rows[:count]
            rows = rows[count:]
