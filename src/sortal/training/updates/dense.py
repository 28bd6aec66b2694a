"""Moves a linear head that reads embeddings towards new rows, and holds it to the old ones.

As in `linear`, the SVM's solver resumes beside stand-ins for the old rows. Every row has every
column here, so the stand-ins are drawn from each label's cloud, and together weigh as the old rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.base import Learner, LinearHead, Problem
from sortal.learners.svm import Svm, WarmStart
from sortal.model.label_clouds import LabelClouds
from sortal.runtime.arrays import Doubles, Floats, Offsets
from sortal.runtime.threads import blas_threads
from sortal.training.updates.growth import Growth
from sortal.training.updates.linear import as_margins, with_change, with_rehearsed
from sortal.training.updates.rehearsal import TrainingStatistics

_DRAWN_A_ROW, _FEWEST_DRAWN, _MOST_DRAWN = 2, 2_000, 8_000
_FEWEST_A_GROUP = 4
_TERM_FIRMNESS = 3.0  # beside that of an embedding's column
_TOLERANCE = 0.1
_C = 1.0  # for a learner that is not an SVM
_GAP = 1.3  # between an SVM's scores for a label's own rows and for the others
_LONGEST = 0.8  # of a centroid that is guessed, where a row's length is about 1
_GUESS_ROWS = 100  # a guess is as good as the mean of so many later rows, which may all be errors
_UNEXPLAINED = 0.7  # of a row's squared length, by its label, where nothing says how much
# Where the old rows left no summary, they are taken to vary along the new rows, this strongly.
# Rows of a new label count for less, or the stand-ins would look like them.
_LIKE_OLD, _LIKE_NEW, _MOST_BORROWED, _UNLIKE_ROWS = 2.0, 0.5, 300, 50
_BLIND_FIRMNESS = 50.0  # and each weight is held so much harder against a lone row


@dataclass(frozen=True, eq=False)
class OldRows:
    """This is what is known of the rows that a head has learned from."""

    rows: float
    label_rows: Doubles
    clouds: LabelClouds
    later: LabelClouds  # with the new rows too, which tell more of how rows spread

    def group_rows(self, exclusive: bool) -> Doubles:
        """Divides the rows among the clouds. One with several labels is shared between them."""
        bare = 0 if exclusive else max(self.rows - self.label_rows.sum(), self.clouds.counts[0])
        each = np.append(bare, self.label_rows)
        return np.asarray(each * self.rows / each.sum())

    @property
    def blindness(self) -> float:
        """Returns 1 where the clouds hold no row, and 0 where they hold half of them or more."""
        return max(1 - 2 * float(self.clouds.counts.sum()) / self.rows, 0.0)


def update_dense_head(
    head: LinearHead, learner: Learner, growth: Growth, problem: Problem, past: OldRows
) -> LinearHead:
    """Returns the new head. `head` has a column for each old label, or one if two stay two."""
    old, added, rows = len(head.bias), problem.outputs - len(head.bias), len(problem.matrix)
    steps, bias = np.pad(head.steps, (0, added), "maximum"), np.pad(head.bias, (0, added))
    table, old_labels = growth.moved(head.weights, added), len(past.label_rows)
    weights, paired = table * steps, old < old_labels
    by_label = np.hstack([-weights, weights]) if paired else weights[:, :old]
    dense, random = growth.dense_columns, np.random.default_rng(problem.seed)

    group_rows = past.group_rows(problem.exclusive)
    wanted = np.clip(_DRAWN_A_ROW * rows, _FEWEST_DRAWN, _MOST_DRAWN)
    sizes = np.ceil(wanted * group_rows / past.rows).astype(np.int64)
    sizes = np.maximum(sizes, _FEWEST_A_GROUP * (sizes > 0))
    groups = np.repeat(np.arange(len(sizes)), sizes)
    terms, masses = _old_terms(growth, past.label_rows, by_label, sizes, random)
    borrowed = _borrowed_axes(problem, dense, past, random)
    # Other learners' scores are about log-odds, which are further apart than margins.
    margins = by_label[dense] / (1 if isinstance(learner, Svm) else 2 + math.log(old_labels))
    with blas_threads(1):  # so that the model is the same on any number of threads
        vectors = _draw(past, borrowed, margins, group_rows, groups, random)
    drawn = _joined(terms, vectors, dense.start)
    scores = (drawn @ weights + bias)[:, :old]
    said = groups[:, None] == np.arange(paired, paired + problem.outputs) + 1

    c, unit, zero = _C, 1.0, 0.0
    if isinstance(learner, Svm):
        c = learner.c
    else:
        unit, zero = as_margins(scores, said[:, :old])
    bias[old:] = zero - unit  # a new label starts with a no for every text
    if not problem.exclusive:  # a centroid has some of the labels that go with its own
        said[:, :old] |= scores > zero

    # Stand-ins are easier to get round than real rows, so each old weight is also held by itself.
    firmness = 1 + _BLIND_FIRMNESS * past.blindness / rows**0.5
    masses[dense] = firmness * past.rows * vectors.var(axis=0)
    gains = np.ones(weights.shape, np.float32)
    gains[:, :old] /= 1 + 2 * c * min(1, 2 / old_labels) * masses[:, None]

    start = np.vstack([weights, bias - zero], dtype=np.float32) / np.float32(unit)
    answers = groups - 1 if problem.exclusive else said
    both = with_rehearsed(problem, drawn, answers, group_rows[groups] / sizes[groups])
    fitted = np.outer(np.arange(len(both.matrix)) >= rows, np.arange(problem.outputs) < old)
    end = Svm(c, _TOLERANCE).fit_scaled(both, lambda a, b: gains[:, a:b], WarmStart(start, fitted))
    moved = LinearHead(table, steps, (end.bias * unit + zero).astype(np.float32))
    return with_change(moved, np.arange(len(table)), (end.weights - start[:-1]) * unit)


def _borrowed_axes(
    problem: Problem, dense: slice, past: OldRows, random: np.random.Generator
) -> Floats:
    """Returns some new rows' embeddings, as axes for the old rows that left no summary."""
    some = random.permutation(len(problem.matrix))[: _MOST_BORROWED * (past.blindness > 0)]
    matrix, targets = problem.matrix.take(some), problem.targets.take(some)
    own = (matrix.columns >= dense.start) & (matrix.columns < dense.stop)
    vectors = matrix.values[own].reshape(-1, dense.stop - dense.start)
    rows, labels = targets.task.pairs(targets.values)
    likeness = np.full((len(some), 1), _LIKE_OLD)
    likeness[rows[labels >= len(past.label_rows)]] = _LIKE_NEW
    scales = np.sqrt(past.blindness * likeness / (len(some) + _UNLIKE_ROWS))
    return np.asarray(vectors * scales, np.float32)


def _draw(
    past: OldRows,
    borrowed: Floats,
    weights: Floats,
    group_rows: Doubles,
    groups: Offsets,
    random: np.random.Generator,
) -> Floats:
    """Returns an embedding for each of `groups`. `weights` are as an SVM's, one for each label."""
    axes, noise = past.later.axes.astype(np.float32), past.later.noise
    if not noise.any():
        noise = np.full_like(noise, _UNEXPLAINED / len(noise))
    centroids, counts = past.clouds.centroids.astype(np.float32), past.clouds.counts
    shares, unseen = group_rows / past.rows, np.clip(group_rows - counts, 0, _GUESS_ROWS)
    known = np.vstack([axes, centroids * np.sqrt(shares, dtype=np.float32)[:, None]])
    ways = known.T @ (known @ weights) + noise[:, None] * weights
    guessed = unseen / np.maximum(counts + unseen, 1e-9)
    centroids += guessed[:, None] * (_guessed_centroids(ways, weights, shares) - centroids)

    axes, half = np.vstack([axes, borrowed]), (len(groups) + 1) // 2
    gaps = random.standard_normal((half, len(noise)), np.float32) * np.sqrt(noise)
    gaps += random.standard_normal((half, len(axes)), np.float32) @ axes
    # They come in opposite pairs, so that a group's mean is its centroid.
    paired = np.stack([gaps, -gaps], axis=1).reshape(2 * half, -1)
    return np.asarray(centroids[groups] + paired[: len(groups)], np.float32)


def _guessed_centroids(ways: Floats, weights: Floats, shares: Doubles) -> Floats:
    """Returns for each group the likeliest embedding that gets the scores of such rows.

    `ways` is the embeddings' covariance times `weights`.
    """
    overlap = (weights.T @ ways).astype(np.float64)
    overlap += np.eye(len(overlap)) * (0.05 * overlap.trace() / len(overlap) + 1e-9)
    scores = _GAP * (np.eye(len(shares)) - shares)[:, 1:]  # less the mean, which is the bias
    found = np.linalg.solve(overlap, scores.T).T @ ways.T
    lengths = np.linalg.norm(found, axis=1, keepdims=True)
    return np.asarray(found / np.maximum(lengths / _LONGEST, 1), np.float32)


def _old_terms(
    growth: Growth,
    label_rows: Doubles,
    weights: Floats,
    sizes: Offsets,
    random: np.random.Generator,
) -> tuple[Matrix, Floats]:
    """Returns the stand-ins' terms and extra columns, and how firmly each weight is held."""
    past = TrainingStatistics.of(growth, label_rows)
    texts = max(round(sizes[1:].sum() / past.pieces), 1)
    counts = past.draw_counts(texts, random)
    drawn, labels = past.rehearse(texts, counts, past.term_shares(weights, counts), random)
    # Each stand-in takes a row of its own label, and those without a label an empty one.
    drawn = replace(drawn, offsets=np.append(0, drawn.offsets))
    each = np.append(1, np.bincount(labels))
    firsts = each.cumsum() - each
    places = [at + np.arange(size) % n for at, n, size in zip(firsts, each, sizes, strict=True)]
    return drawn.take(np.concatenate(places)), _TERM_FIRMNESS * past.frequencies * past.values**2


def _joined(terms: Matrix, vectors: Floats, start: int) -> Matrix:
    """Adds the vectors to the rows, in the columns from `start` on."""
    dense = Matrix.from_dense(vectors)
    dense = replace(dense, columns=dense.columns + np.int32(start), width=terms.width)
    return Matrix.side_by_side([replace(terms, width=0), dense])
