"""The teacher labels a whole sample from the labels' names and from however few labelled rows.

Several experts each score every text. Some lean on the names, some on the shape of the pool, and
some on the labelled rows alone. Cross-validation on those rows says how far each is trusted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.features.featurizer import Features
from sortal.features.pretrained.embedder import unit_rows
from sortal.learners.base import Problem
from sortal.learners.svm import Svm
from sortal.metrics import Tally
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Targets
from sortal.task import MULTI_LABEL
from sortal.training.splitting.folds import stratified
from sortal.training.teaching.sample import Sample

# The experts, in order, with the weight that each has until the labelled rows say otherwise.
EXPERTS = {
    "clusters": 0.7,  # centres that start at the names and labelled rows, and follow the pool
    "names": 0.25,  # the same from the names alone, so that a few labels cannot undo them
    "vectors": 0.1,  # ridge regression on the labelled rows
    "neighbours": 0.3,  # that, averaged over neighbours
    "terms": 0.15,  # an SVM on word pairs
    "words": 0.1,  # an SVM on which words occur, for labels that are not topics
}
_TERMS = Features(words=(1, 2), min_df=2, top_k=100_000)
_WORDS = replace(_TERMS, words=(1, 1), tf="binary", idf=False, l2=False)
_FOLDS = 3
_PULL, _BIAS_PULL = 10.0, 3.0  # how hard the weights are drawn to those, and the biases to 0
_SHARPNESS = 20.0  # turns cosines into logits
_NAME_ROWS = 2.0  # that a good name is worth
_GOOD_NAMES = 0.3  # get this share of the way from guessing to every labelled row right
_OWN_SHARE = 0.3  # of a text's probabilities; the rest come from its neighbours
_EVENING = 0.4  # keeps one label from swallowing the pool, but lets labels differ in size
_FLOOR = np.float32(1e-5)


@dataclass(frozen=True, eq=False)
class Known:
    """What the teacher is told: the answers for some rows of a sample, and the labels' names."""

    rows: Offsets
    targets: Targets
    names: Floats  # a vector for each label

    def take(self, places: Array) -> Known:
        return Known(self.rows[places], self.targets.take(places), self.names)


@dataclass(frozen=True, eq=False)
class Lesson:
    """What the teacher makes of every row of the sample."""

    probabilities: Floats  # rows by labels; where a row may have none, that is one more column
    targets: Targets

    @property
    def confidence(self) -> Floats:
        """Returns the probability that the teacher gives to the labels that it chose."""
        given = _indicators(self.targets, self.probabilities.shape[1])
        total: Floats = (self.probabilities * given).sum(axis=1)
        return total


def teach(sample: Sample, known: Known, seed: int = 0) -> Lesson:
    targets, labels = known.targets, len(known.targets.labels)
    bare = not targets.task.exclusive and not targets.values.any(axis=1).all()
    given = _indicators(targets, labels + bare).astype(np.float32)
    shares = given / np.maximum(given.sum(axis=1, keepdims=True), 1)
    names = np.pad(_contrasted(known.names), ((0, int(bare)), (0, 0)))
    by_names = sample.memo.get(names.tobytes(), lambda: _by_names(sample, names))
    skill = _skill(by_names[known.rows], given)
    weights, bias = np.array(list(EXPERTS.values())), np.zeros(labels + bare)
    weights[1] *= skill

    def opinions(kept: Bools) -> list[Floats]:
        anchors = np.float32(_NAME_ROWS * skill + 1e-3) * names
        first, *others = _opinions(sample, known.rows[kept], shares[kept], anchors, seed)
        return [first, by_names, *others]

    logits, ratio = by_names, 1.0
    if len(known.rows):
        folds = stratified(targets, sample.duplicates[known.rows], _FOLDS, seed)
        held = np.zeros((len(EXPERTS), *shares.shape), np.float32)

        def run(number: int) -> list[Floats]:
            if (own := folds == number).all():
                return []
            found = opinions(~own)
            held[:, own] = [opinion[known.rows[own]] for opinion in found]
            return found if number < 0 else []

        every = parallel_map(run, [-1, *np.unique(folds).tolist()])[0]
        weights, bias = _trusted(held, shares, weights)
        logits = sum(
            (np.float32(w) * own for w, own in zip(weights, every, strict=True)),
            bias.astype(np.float32),
        )
        if not targets.task.exclusive:
            ratio = _best_ratio(_softmax(np.tensordot(weights, held, 1) + bias), targets)
    probabilities = _softmax(logits)
    probabilities[known.rows] = shares
    values = _answers(probabilities, targets, ratio)
    values[known.rows] = targets.values
    return Lesson(probabilities, targets.with_values(values))


def _indicators(targets: Targets, columns: int) -> Bools:
    given = np.zeros((len(targets), columns), np.bool_)
    given[targets.task.pairs(targets.values)] = True
    if columns > len(targets.labels):
        given[:, -1] = ~given.any(axis=1)
    return given


def _contrasted(names: Floats) -> Floats:
    """Names are short and alike in form, so only their differences say what they are about."""
    known = names.any(axis=1, keepdims=True)
    return unit_rows(names - names.sum(axis=0) / max(known.sum(), 2)) * known


def _skill(scores: Floats, given: Floats) -> float:
    """Returns how far the names are borne out, from 0 to 1. Two unseen rows speak for them."""
    right = given[np.arange(len(given)), scores.argmax(axis=1)].sum()
    chance = (given.sum() + 2) / (len(given) + 2) / given.shape[1]
    gain = ((right + 2) / (len(given) + 2) - chance) / max(1 - chance, 1e-6)
    return float(np.clip(gain / _GOOD_NAMES, 0, 1))


def _by_names(sample: Sample, names: Floats) -> Floats:
    none = np.empty(0, np.int64), np.empty((0, len(names)), np.float32)
    return _clustered(sample, *none, names, rounds=4)


def _opinions(
    sample: Sample, rows: Offsets, shares: Floats, names: Floats, seed: int
) -> list[Floats]:
    """Returns the logits of each expert that reads labelled rows."""
    own, vectors = sample.vectors[rows], sample.vectors
    clusters = _clustered(sample, rows, shares, unit_rows(shares.T @ own + names), rounds=2)
    ridge = own.T @ own + np.eye(own.shape[1], dtype=np.float32)
    direct = vectors @ np.linalg.solve(ridge, 10 * own.T @ (shares - shares.mean()))
    spread = first = _softmax(direct)
    for _ in range(3):
        spread = _OWN_SHARE * first + (1 - _OWN_SHARE) * (sample.graph @ spread)
    targets, by_terms = Targets(tuple(range(shares.shape[1])), shares > 0, MULTI_LABEL), []
    for features, cost in (_TERMS, 1.0), (_WORDS, 0.3):
        checkpoint()
        matrix = sample.terms(features)
        head = Svm(cost, 0.1).fit(Problem(matrix.take(rows), targets, seed=seed))
        by_terms.append(5 * head.scores(matrix))
    return [clusters, direct, np.log(spread + _FLOOR), *by_terms]


def _clustered(
    sample: Sample, rows: Offsets, shares: Floats, anchors: Floats, rounds: int
) -> Floats:
    """Moves each label's centre from its anchor halfway to the texts that it attracts."""
    centres, absent = anchors, ~anchors.any(axis=1, keepdims=True)
    for number in range(rounds + 1):
        checkpoint()
        first = _softmax(sample.vectors @ (np.float32(_SHARPNESS) * centres.T))
        first[rows] = shares
        spread = first
        for _ in range(2):
            spread = _OWN_SHARE * first + (1 - _OWN_SHARE) * (sample.graph @ spread)
            spread[rows] = shares
        for _ in range(2):
            spread *= (spread.mean(axis=0) + _FLOOR) ** -_EVENING
            spread /= spread.sum(axis=1, keepdims=True) + _FLOOR
        if number < rounds:
            centres = unit_rows(unit_rows(spread.T @ sample.vectors) + anchors) * ~absent
    logits: Floats = np.log(spread + _FLOOR)
    return logits


def _trusted(held: Floats, shares: Floats, prior: Doubles) -> tuple[Doubles, Doubles]:
    """Returns the experts' weights and the labels' biases with the least held-out log-loss."""
    from scipy.optimize import minimize

    experts, labels = len(prior), shares.shape[1]
    start, pull = np.pad(prior, (0, labels)), np.repeat([_PULL, _BIAS_PULL], [experts, labels])
    flat = held.reshape(experts, -1).astype(np.float64)

    def loss(point: Doubles) -> tuple[float, Doubles]:
        chances = _softmax((point[:experts] @ flat).reshape(shares.shape) + point[experts:])
        errors, away = chances - shares, point - start
        value = pull @ away**2 / 2 - (shares * np.log(chances + 1e-12)).sum()
        return value, np.append(flat @ errors.ravel(), errors.sum(axis=0)) + pull * away

    bounds = [(0, None)] * experts + [(None, None)] * labels
    best = minimize(
        loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 30}
    )
    return best.x[:experts], best.x[experts:]


def _answers(probabilities: Array, like: Targets, ratio: float) -> Array:
    """Where a row may have several labels, it gets each within `ratio` of its likeliest."""
    if like.task.exclusive:
        best: Array = probabilities.argmax(axis=1).astype(np.int32)
        return best
    chosen: Array = probabilities >= ratio * probabilities.max(axis=1, keepdims=True)
    return chosen[:, : len(like.labels)].copy()


def _best_ratio(probabilities: Array, truth: Targets) -> float:
    def score(ratio: float) -> float:
        return Tally.of(truth, _answers(probabilities, truth, ratio)).score("micro_f1")

    return max((0.7, 0.5, 1.0, 0.35, 0.25, 0.15, 0.1, 0.05), key=score)


def _softmax(logits: Array) -> Array:
    shares: Array = np.exp(logits - logits.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
