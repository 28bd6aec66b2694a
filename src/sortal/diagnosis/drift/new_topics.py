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

_SUSPECTS = 0.2  # of the texts, in which topics are looked for
_PLAIN = 0.5  # the weight of a term that has not risen, beside the logarithm of a rise
_SURE = 6  # minus the logarithm of a chance, from which a rise counts in full
_MOST_TERMS = 1_500
_TEXTS_A_GROUP, _MOST_GROUPS = 12, 50
_SAME_TOPIC = 0.3  # the cosine of two centres
_BELONGS = 0.3  # the cosine of a text and its centre
_JOINS = 0.45  # the same for a text that was no suspect
_FEWEST_TEXTS = 5
# A topic needs a term that this share of its texts have, and which has risen so many times.
_DEFINING, _LIFT = 0.2, 2
_POSSIBLE = 0.02  # the chance of that rise
_DOUBTED = 0.55  # the mean doubt of all texts with that term; with less, a known label has grown
_UNHEARD_OF = 10  # a rise that no known label explains
_LISTED, _ALARMING = 0.1, 0.002  # how many terms are due to rise as clearly by chance
_LEAST_SHARE = 0.01  # of the texts, for a topic to be an alarm by itself
_AT_CUT = 0.03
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
    """Less evidence will do to list a topic once traffic has `drifted`, or without a profile."""
    read = sample.read
    if len(read) < _FEWEST_TEXTS or not (terms := _terms(model, sample)).matrix.width:
        return ()
    matrix, confidence = terms.matrix, sample.chosen.confidence[read]
    doubt = _ranks(-confidence)
    if model.profile:  # ranks alone would hide a topic that is most of the traffic
        doubt = np.maximum(doubt, 0.9 * (confidence < model.profile.doubt))
    of_terms = matrix.label_totals(doubt[:, None].astype(np.float32))[:, 0] / terms.counts
    unexplained = (of_terms >= _DOUBTED) | (terms.lift >= _UNHEARD_OF)
    risen = unexplained & (terms.lift >= _LIFT) & (terms.chance <= _POSSIBLE)
    surprise = np.log(np.maximum(terms.lift, 1)) * np.minimum(-np.log(terms.chance) / _SURE, 1)
    found = []
    for members in _candidates(terms, surprise * unexplained, doubt, seed):
        inside = np.bincount(matrix.take(members).columns, minlength=matrix.width)
        defining = risen & (inside >= max(_DEFINING * len(members), _FEWEST_TEXTS - 1))
        if len(members) < _FEWEST_TEXTS or not defining.any():
            continue
        flukes = terms.chance[defining & terms.certain].min(initial=1) * matrix.width
        alarming = bool(flukes < _ALARMING and len(members) >= _LEAST_SHARE * len(read))
        usual = terms.counts / np.maximum(terms.lift, 1) / len(read)
        names = telling_terms(terms.names, inside / len(members) * (terms.lift > 1), usual)
        topic = _topic(model, sample, read[members], names, alarming)
        found.append((topic, flukes, terms.chance[defining].min()))
    found.sort(key=lambda own: (not own[0].alarming, own[2]))
    lenient = drifted or not model.profile or any(own[0].alarming for own in found)
    listed = [
        topic
        for place, (topic, flukes, _) in enumerate(found)
        if flukes < _LISTED or (lenient and place < _USUAL_TOPICS)
    ]
    return tuple(sorted(listed, key=lambda topic: -len(topic.rows)))


def _candidates(terms: _Terms, surprise: Doubles, doubt: Doubles, seed: int) -> list[Offsets]:
    """Groups the most doubtful and surprising texts, then adds the others that are close by."""
    matrix, rows = terms.matrix.to_scipy(), len(doubt)
    strange = matrix @ surprise**2 / np.sqrt(np.diff(matrix.indptr) + 1)
    order = np.argsort(-(doubt + _ranks(strange)), kind="stable")
    suspects = order[: max(int(_SUSPECTS * rows), 100)]
    weights = (np.log((rows + 1) / terms.counts) * (_PLAIN + surprise)).astype(np.float32)
    shared = np.maximum(np.bincount(matrix[suspects].indices, minlength=len(weights)) - 1, 0)
    kept = np.argsort(-shared * weights**2, kind="stable")[: min(_MOST_TERMS, (shared > 0).sum())]
    if not len(kept):
        return []
    matrix, weights = matrix[:, kept], weights[kept]
    centres = _centres(unit_rows(matrix[suspects].toarray() * weights), seed)
    cosines = matrix @ (centres * weights).T / np.sqrt(matrix @ weights**2 + 1e-9)[:, None]
    groups, likeness = cosines.argmax(axis=1), cosines.max(axis=1)
    needed = np.where(strange > 0, _JOINS, np.inf)
    needed[suspects] = _BELONGS
    near = np.flatnonzero(likeness >= needed)
    return [near[members] for members in members_of(groups[near], likeness[near])]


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
    floor = np.where(own.lengths == 1, _cut_off(vocabulary, 1), _cut_off(vocabulary, 2))
    trained = np.where(columns >= 0, np.append(vocabulary.frequencies, 0)[columns], floor)
    # Longer texts, or copies among the training rows, make every term seem to have risen.
    odds = len(corpus) / vocabulary.rows
    if np.count_nonzero(common := trained * odds >= 5) >= 10:
        odds *= max(float(np.median(counts[common] / trained[common] / odds)), 1)
    chance = np.maximum(betainc(counts, trained + 1, odds / (1 + odds)), 1e-30)
    lift = counts / ((trained + 0.5) * odds)
    is_word = np.array([all(any(map(str.isalnum, w)) for w in n.split()) for n in names.tolist()])
    return _Terms(matrix, names, counts, np.where(is_word, lift, 1), chance, (columns >= 0) | whole)


def _cut_off(vocabulary: Vocabulary, length: int) -> int:
    """Returns how many training rows may have had a term that was dropped for being rare.

    Where a list was cut, many of its terms are as rare as the rarest.
    """
    kept = vocabulary.frequencies[vocabulary.lengths == length]
    return int(kept.min()) - 1 if len(kept) and np.mean(kept == kept.min()) >= _AT_CUT else 0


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


def _centres(vectors: Floats, seed: int) -> Floats:
    """Cuts the rows finely, then joins the groups that are alike."""
    groups, _ = k_means(vectors, min(len(vectors) // _TEXTS_A_GROUP + 2, _MOST_GROUPS), seed)
    sums = np.array([vectors[groups == own].sum(axis=0) for own in np.unique(groups)])
    while True:
        centres = unit_rows(sums)
        alike = np.triu(centres @ centres.T, 1)
        if alike.max() < _SAME_TOPIC:
            return centres
        first, second = np.unravel_index(alike.argmax(), alike.shape)
        sums[first] += sums[second]
        sums = np.delete(sums, second, axis=0)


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
