"""Finds groups of like texts that the model is unsure of, and whose terms were rare in training."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.diagnosis.drift.findings import NewTopic
from sortal.diagnosis.drift.sample import Sample
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features, TermNames
from sortal.features.matrix import Matrix
from sortal.features.pretrained.embedder import unit_rows
from sortal.features.vocabulary import Vocabulary
from sortal.model.familiarity import known_words
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array, Bools, Doubles, Floats, Offsets
from sortal.tables.dataset import Inputs
from sortal.text.preparation import Preparation
from sortal.training.teaching.topics import k_means, members_of, telling_terms

_SUSPECTS = 0.16  # of the texts
_PLAIN = 0.5  # the weight of a term that has not risen, beside the logarithm of its rise
_MOST_TERMS = 1_500
_TEXTS_A_GROUP, _MOST_GROUPS = 15, 30
_SAME_TOPIC, _BELONGS = 0.25, 0.3  # cosines: of two centres, and of a text and its centre
_FEWEST_TEXTS = 5
_DEFINING = 0.25  # of a topic's texts have one term that has become common
_LIFT = 2.5  # times as common as in training
_POSSIBLE = 0.02  # the chance of that term's rise
_SURE = 8  # minus the logarithm of a chance, from which a rise counts in full
_DOUBTED = 0.65  # the mean rank of a topic's texts, from the surest
_LISTED, _ALARMING = 1, 0.002  # the terms that are due to seem so common by chance
_LEAST_SHARE = 0.01  # of the texts, for a topic to be an alarm by itself
_USUAL_TOPICS, _EXAMPLES = 10, 3


@dataclass(frozen=True, eq=False)
class _Terms:
    """The words and pairs of words that several new texts have."""

    matrix: Matrix
    names: Array
    counts: Doubles  # of the texts that have each
    lift: Doubles  # how many times as common it is as in training
    chance: Doubles  # of its rising so far, had nothing changed
    certain: Bools  # False where pruning may be why the model lacks it


def new_topics(
    model: FittedModel, sample: Sample, seed: int, *, drifted: bool
) -> tuple[NewTopic, ...]:
    """Where the traffic is known to have `drifted`, less evidence will do to list a topic."""
    read = sample.read
    if len(read) < _FEWEST_TEXTS or not (terms := _terms(model, sample)).matrix.width:
        return ()
    surprise = np.log(np.maximum(terms.lift, 1)) * np.minimum(-np.log(terms.chance) / _SURE, 1)
    sizes = np.diff(terms.matrix.offsets)
    strange = (terms.matrix @ surprise[:, None].astype(np.float32) ** 2)[:, 0] / np.sqrt(sizes + 1)
    doubt = _ranks(-sample.chosen.confidence[read])
    order = np.argsort(-(doubt + _ranks(strange)), kind="stable")
    suspects = order[: max(int(_SUSPECTS * len(read)), min(len(read), 100))]
    matrix = terms.matrix.take(suspects)
    weights = np.log((len(read) + 1) / terms.counts) * (_PLAIN + surprise)
    topics = []
    for members in _groups(_vectors(matrix, weights), seed):
        inside = np.bincount(matrix.take(members).columns, minlength=matrix.width)
        defining = (inside >= max(_DEFINING * len(members), 4)) & (terms.lift >= _LIFT)
        if len(members) < _FEWEST_TEXTS or doubt[suspects[members]].mean() < _DOUBTED:
            continue
        if (chance := terms.chance[defining].min(initial=1)) > _POSSIBLE:
            continue
        clear = np.any(terms.chance[defining & terms.certain] * matrix.width < _ALARMING)
        alarming = bool(clear and len(members) >= _LEAST_SHARE * len(read))
        usual = np.minimum(terms.counts / terms.lift, terms.counts) / len(read)
        names = telling_terms(terms.names, inside / len(members), usual)
        topics.append((_topic(model, sample, read[suspects[members]], names, alarming), chance))
    drifted = drifted or any(topic.alarming for topic, _ in topics)
    topics.sort(key=lambda own: (not own[0].alarming, own[1]))
    clear = sum(chance * matrix.width < _LISTED for _, chance in topics)
    listed = [topic for topic, _ in topics[: max(clear, _USUAL_TOPICS * drifted)]]
    return tuple(sorted(listed, key=lambda topic: -len(topic.rows)))


def _terms(model: FittedModel, sample: Sample) -> _Terms:
    from scipy.special import betainc

    ngrams, vocabulary, whole = _trained_terms(model)
    corpus = Corpus(Inputs(sample.texts.take(sample.read)))
    span, plain = (1, min(ngrams.longest, 2)), ngrams.preparation
    features = Features(span, tf="binary", idf=False, l2=False, min_df=3, preparation=plain)
    block = features.fit(rows := corpus.rows()).blocks[0]
    own, names = block.vocabulary, TermNames.of(block, corpus).spell()
    counts, matrix = own.frequencies.astype(float), block.transform(rows)
    if vocabulary is None or not len(own):
        ones = np.ones(len(own))
        return _Terms(matrix, names, counts, ones * _LIFT, ones * _POSSIBLE, ones < 0)
    columns = vocabulary.index.find(own.hashes)
    # A term that the model lacks may have been as common as the rarest of those that it kept.
    floors = [vocabulary.frequencies[vocabulary.lengths == n] for n in (1, 1, 2)]
    floor = np.array([kept.min() - 1 if len(kept) else 0 for kept in floors])[own.lengths]
    trained = np.where(columns >= 0, np.append(vocabulary.frequencies, 0)[columns], floor)
    # Longer texts, or copies among the training rows, make every term seem to have risen.
    odds = len(corpus) / vocabulary.rows
    if np.count_nonzero(common := trained * odds >= 5) >= 10:
        odds *= max(float(np.median(counts[common] / trained[common] / odds)), 1)
    chance = np.maximum(betainc(counts, trained + 1, odds / (1 + odds)), 1e-30)
    lift = counts / ((trained + 0.5) * odds)
    is_word = np.array([all(any(map(str.isalnum, w)) for w in n.split()) for n in names.tolist()])
    return _Terms(matrix, names, counts, np.where(is_word, lift, 1), chance, (columns >= 0) | whole)


def _trained_terms(model: FittedModel) -> tuple[Ngrams, Vocabulary | None, bool]:
    """Returns the model's fullest list of words and pairs, and whether no common one was pruned."""
    blocks = [
        block
        for member in model.members
        for block in member.featurizer.blocks
        if not member.recipe.keep and block.ngrams.unit == "words" and block.ngrams.shortest == 1
        if not block.ngrams.preparation.column
    ]
    if best := max(blocks, key=len, default=None):
        return best.ngrams, best.vocabulary, True
    preparation, words = known_words(model) or (Preparation(), None)
    return Ngrams(preparation=preparation), words, model.lexicon is not None


def _ranks(values: Array) -> Doubles:
    """Returns the share of the values below each, with half of those that equal it."""
    ordered = np.sort(values)
    ends = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    return ends / (2 * len(values))


def _vectors(matrix: Matrix, weights: Doubles) -> Floats:
    """Returns a unit vector for each row, over the weightiest terms that rows share."""
    shared = np.bincount(matrix.columns, minlength=matrix.width) - 1
    kept = np.argsort(-shared * weights**2, kind="stable")[: min(_MOST_TERMS, (shared > 0).sum())]
    dense = matrix.to_scipy()[:, kept].toarray() * weights[kept].astype(np.float32)
    return unit_rows(np.pad(dense, ((0, 0), (0, 1))))


def _groups(vectors: Floats, seed: int) -> list[Offsets]:
    """Cuts the rows finely, joins the groups that are alike, and leaves out rows that fit none."""
    groups, _ = k_means(vectors, min(len(vectors) // _TEXTS_A_GROUP + 2, _MOST_GROUPS), seed)
    sums = np.array([vectors[groups == own].sum(axis=0) for own in np.unique(groups)])
    while True:
        centres = unit_rows(sums)
        alike = np.triu(centres @ centres.T, 1)
        if alike.max() < _SAME_TOPIC:
            break
        first, second = np.unravel_index(alike.argmax(), alike.shape)
        sums[first] += sums[second]
        sums = np.delete(sums, second, axis=0)
    cosines = vectors @ centres.T
    near = np.flatnonzero(cosines.max(axis=1) >= _BELONGS)
    found = members_of(cosines[near].argmax(axis=1), cosines[near].max(axis=1))
    return [near[members] for members in found]


def _topic(
    model: FittedModel, sample: Sample, members: Offsets, terms: tuple[str, ...], alarming: bool
) -> NewTopic:
    copies = np.setdiff1d(np.flatnonzero(np.isin(sample.forms, sample.forms[members])), members)
    rows = np.append(members, copies)
    share = min(len(rows) / len(sample.rows) * len(sample.new) / len(sample.read), 1)
    given = model.task.support(sample.chosen.values[members], len(model.labels))
    examples = tuple(sample.texts.take(members[:_EXAMPLES]))
    label = model.labels[given.argmax()] if given.any() else None
    places = tuple(sample.rows[rows].tolist())
    return NewTopic(terms, places, len(members), share, examples, label, alarming)
