"""Gives a member's features the terms and categories of new rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.features.corpus import Ngrams, Rows
from sortal.features.extras import Categories, Numbers
from sortal.features.featurizer import Features, Featurizer, TermBlock
from sortal.features.pretrained.block import DenseBlock
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Offsets

_ALL_TERMS = Features()
_Part = TermBlock | DenseBlock | Categories | Numbers


@dataclass(frozen=True, eq=False)
class Growth:
    before: Featurizer
    after: Featurizer
    places: Offsets  # of the old columns among the new

    @property
    def dense_columns(self) -> slice:
        """Returns where the embedding is among the new columns."""
        start = sum(map(len, self.after.blocks))
        return slice(start, start + len(self.after.dense or ()))

    def moved(self, table: Array, extra_columns: int = 0) -> Array:
        """Returns a table of the old features with rows of zeros added for the new ones."""
        grown = np.zeros((self.after.width, table.shape[1] + extra_columns), table.dtype)
        grown[self.places, : table.shape[1]] = table
        return grown


def grow(member: Member, rows: Rows, label_growth: float) -> Growth:
    """Returns the member's grown features. Parts that members shared stay shared.

    Features that were cut to a size grow only as the labels do: by the share `label_growth`.
    """
    before, recipe = member.featurizer, member.recipe

    def grown_block(block: TermBlock) -> TermBlock:
        size = len(block)
        limit = size if recipe.keep else recipe.features.top_k
        room = max(limit - size, round(size * label_growth)) if limit else None
        vocabulary = rows.memo.get(
            (grow, block.vocabulary),
            lambda: grown_vocabulary(block.vocabulary, rows, block.ngrams, room, recipe.features),
        )
        return rows.memo.get((grow, block), lambda: replace(block, vocabulary=vocabulary))

    def grown_extra(extra: Categories | Numbers) -> Categories | Numbers:
        if isinstance(extra, Numbers):  # other knots would change what the old weights mean
            return extra
        return rows.memo.get((grow, extra), lambda: extra.merge(Categories.fit(extra.name, rows)))

    def compute() -> Growth:
        blocks, extras = map(grown_block, before.blocks), map(grown_extra, before.extras)
        after = replace(before, blocks=tuple(blocks), extras=tuple(extras))
        places, start = [], 0
        for old, new in zip(_parts(before), _parts(after), strict=True):
            places.append(start + _places(old, new).astype(np.int64))
            start += len(new)
        return Growth(before, after, np.concatenate(places))

    return rows.memo.get((grow, before), compute)


def grown_vocabulary(
    old: Vocabulary, rows: Rows, ngrams: Ngrams, room: int | None, features: Features = _ALL_TERMS
) -> Vocabulary:
    """An unknown term must meet the cut-off in these rows alone. The commonest fill `room`."""
    arrived = fit_vocabulary(rows, ngrams)
    kept = old.index.find(arrived.hashes) >= 0
    single_word = (arrived.lengths == 1) & (ngrams.unit == "words")
    least = np.where(single_word, features.min_word_df, features.min_df)
    fresh = np.flatnonzero(~kept & (arrived.frequencies >= least))
    kept[fresh[np.argsort(-arrived.frequencies[fresh], kind="stable")[:room]]] = True
    return old.merge(arrived.take(np.flatnonzero(kept)))


def _parts(featurizer: Featurizer) -> list[_Part]:
    dense = [] if featurizer.dense is None else [featurizer.dense]
    return [*featurizer.blocks, *dense, *featurizer.extras]


def _places(old: _Part, new: _Part) -> Array:
    if isinstance(old, TermBlock) and isinstance(new, TermBlock):
        return new.vocabulary.index.find(old.vocabulary.hashes)
    if isinstance(old, Categories) and isinstance(new, Categories):
        return np.searchsorted(new.hashes, old.hashes)
    return np.arange(len(old))
