"""Fits features to the parts on disk, and gives each part's rows in those features."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.extras import Categories, Numbers
from sortal.features.featurizer import Features, Featurizer, TermBlock
from sortal.features.matrix import Matrix
from sortal.features.weighting import Weighting
from sortal.learners.base import Problem
from sortal.runtime.arrays import Doubles, Ids, Offsets
from sortal.tables.counting import Labelling
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.tables.wording import quoted
from sortal.text.ngrams import Counts
from sortal.training.shards import spill
from sortal.training.shards.intake import SAMPLE_ROWS, Part, PartCorpus, ShardedDataset
from sortal.training.shards.pairs import WordPairs
from sortal.training.shards.sample import sample_of
from sortal.training.shards.terms import TermLimits, merged_vocabulary, saved_counts
from sortal.training.shards.workers import Workers

_VOCABULARY_ROWS = 1_000_000  # at least


@dataclass(frozen=True, eq=False)
class Featurized:
    """It is a featurizer, with the folder in which tasks find it and keep what they make of it."""

    featurizer: Featurizer
    folder: Path
    cut_terms: int  # that the features asked for, but the memory has no room for
    pairs: WordPairs | None  # if rows are kept on disk as words

    @classmethod
    def of(
        cls, featurizer: Featurizer, labelling: Labelling, folder: Path, cut: int, once: bool
    ) -> Featurized:
        for block in featurizer.blocks:
            block.vocabulary.index  # noqa: B018  (built once, not by every thread that asks first)
        pairs = WordPairs.of(featurizer.blocks[0]) if once and WordPairs.suit(featurizer) else None
        spill.share(folder / "featurizer", (featurizer, labelling, pairs))
        return cls(featurizer, folder, cut, pairs)

    def mass(self, workers: Workers, data: ShardedDataset) -> Doubles:
        """Returns each column's sum of squares, over the rows that are not withheld."""
        task = partial(_mass, self.folder, data.held is not None)
        return np.asarray(sum(workers.each("Weighing terms", task, data.parts)))


def fit_features(
    workers: Workers,
    data: ShardedDataset,
    features: Features,
    folder: Path,
    outputs: int,
    once: bool,
) -> tuple[Featurizer, int]:
    """Returns the featurizer, and how many terms had to go to leave room for so many `outputs`.

    Rows that will be read only `once` are so many that a sample of them gives the vocabulary.
    """
    room, kinds = workers.budget.terms(outputs), features.ngrams()
    extras = _fit_extras(workers, data, room // 2)
    room = (room - sum(map(len, extras))) // len(kinds)
    blocks, cut, most = [], 0, min(features.top_k or room, room)
    if once:
        rows = max(_VOCABULARY_ROWS, most)
        data = sample_of(workers, data, features.preparation, rows, Path(mkdtemp(dir=folder)))
    for ngrams in kinds:
        least = features.min_df, features.min_word_df
        limits = TermLimits(folder / ngrams.unit, ngrams, *least, most, keep_counts=not once)
        vocabulary, eligible = merged_vocabulary(workers, data, limits)
        phrases = features.phrases if ngrams.unit == "words" else 1.0
        weighting = Weighting(features.tf, features.idf, features.l2, phrases=phrases)
        blocks.append(TermBlock(ngrams, weighting, vocabulary))
        cut += min(features.top_k or eligible, eligible) - len(vocabulary)
    return Featurizer(tuple(blocks), extras), cut


def weighed(part: Part, folder: Path, rows: Offsets) -> Problem:
    """Returns some of a part's rows, as the featurizer in `folder` has them."""
    matrix = spill.shared(folder / "featurizer")[0].transform(_Counted(part, folder).rows(rows))
    return _labelled(matrix, part, folder, rows)


def as_words(part: Part, folder: Path, rows: Offsets) -> Problem:
    """Returns a matrix with no values, from whose offsets and columns `paired` makes the rows."""
    pairs: WordPairs = spill.shared(folder / "featurizer")[2]
    offsets, words = pairs.numbered(part.corpus().tokens(pairs.block.ngrams.preparation), rows)
    return _labelled(Matrix(offsets, words, np.empty(0, np.float32), 0), part, folder, rows)


def paired(folder: Path, offsets: Offsets, words: Ids) -> Matrix:
    pairs: WordPairs = spill.shared(folder / "featurizer")[2]
    return pairs.matrix(offsets, words)


def _labelled(matrix: Matrix, part: Part, folder: Path, rows: Offsets) -> Problem:
    labelling, (label_column, weights) = spill.shared(folder / "featurizer")[1], part.labels()
    own = (weights[rows] / labelling.mean_weight).astype(np.float32)
    return Problem(matrix, labelling.targets(label_column).take(rows), own)


class _Counted(PartCorpus):
    """It uses up the counts that the vocabulary left, so that the disk never holds both forms."""

    def __init__(self, part: Part, folder: Path) -> None:
        super().__init__(part)
        self._folder = folder

    def counts(self, ngrams: Ngrams) -> Counts:
        try:
            counts = saved_counts(path := self.part.file("counts", self._folder / ngrams.unit))
        except FileNotFoundError:
            return self.part.corpus().counts(ngrams)
        path.unlink(missing_ok=True)
        return counts


def _mass(folder: Path, holding_out: bool, part: Part) -> Doubles:
    matrix = weighed(part, folder, np.flatnonzero(~part.withheld(holding_out))).matrix
    return np.bincount(matrix.columns, matrix.values**2, matrix.width).astype(np.float64)


def _fit_extras(
    workers: Workers, data: ShardedDataset, room: int
) -> tuple[Categories | Numbers, ...]:
    """Takes every value of a category, and the quantiles of a number from a sample of the rows."""
    schema, holding_out = data.schema, data.held is not None
    categories: list[Categories] = []
    for name in schema.categories:
        task = partial(_categories, name, holding_out)
        found = next(pieces := workers.each(f"Listing {name}", task, data.parts))
        for piece in pieces:
            if sum(map(len, (*categories, found := found.merge(piece)))) > room:
                raise SortalError(
                    f"The column {quoted(name)} has over {len(found):,} values, which is more "
                    "than fit. Leave it out of --extra, or raise --memory."
                )
        categories.append(found)
    if not schema.numbers:
        return tuple(categories)
    drawn = [
        part.corpus().inputs.take(np.flatnonzero(kept & ~part.withheld(holding_out))).numbers
        for part, kept in data.sampled(SAMPLE_ROWS, 0)
    ]
    numbers = {name: np.concatenate([own[name] for own in drawn]) for name in schema.numbers}
    blank = Texts.from_strings([""] * len(numbers[schema.numbers[0]]))
    rows = Corpus(Inputs(blank, numbers=numbers)).rows()
    return (*categories, *(Numbers.fit(name, rows) for name in schema.numbers))


def _categories(name: str, holding_out: bool, part: Part) -> Categories:
    return Categories.fit(name, part.corpus().rows(np.flatnonzero(~part.withheld(holding_out))))
