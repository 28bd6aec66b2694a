"""Finds each label's most telling words and phrases, by showing them to the model one by one."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from sortal.diagnosis.explain.reasons import LabelTerms, Term
from sortal.features.corpus import Ngrams
from sortal.features.vocabulary import Vocabulary
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array
from sortal.tables.assembly import without_extras
from sortal.tables.texts import Texts
from sortal.task import Task
from sortal.task.shortlists import LISTED, scores_of
from sortal.text.characters import NEGATED

_MOST_TERMS, _MOST_CELLS = 50_000, 1 << 23
_MOST_TRANSFORMER_TERMS = 3_000
_SHORTLIST = 100  # times the terms asked for
_LEAST_LISTED_LIFT = 1.0  # a label's neighbours in the tree rise a little with it
_LONGEST_WORD = 30
_OPEN_END = "…"
_MARKS = "<>|=+~^`"  # symbols to Unicode, and punctuation to a reader


def telling_terms(model: FittedModel, count: int = 10) -> tuple[LabelTerms, ...]:
    """A term's weight is how far it alone lifts the label. Common terms rank above rare ones."""
    labels, many = len(model.labels), model.task.shortlisted
    most = _MOST_CELLS // LISTED if many else _MOST_TERMS
    frequencies = _candidates(model, most)
    most = _MOST_TRANSFORMER_TERMS if any(m.runs_transformer for m in model.members) else most
    most = most if many else min(most, _MOST_CELLS // labels)
    terms = sorted(sorted(frequencies), key=frequencies.__getitem__, reverse=True)[:most]
    probes = Texts.from_strings(["", *(term.removesuffix(_OPEN_END) or term for term in terms)])
    logits = model.scorer.score(without_extras(probes, model.schema))[0]
    each = _listed_lifts(logits, labels) if many else _lifts(model.task, logits)
    reach = np.log1p([frequencies[term] for term in terms])
    number_of = {term: number for number, term in enumerate(terms)}
    return tuple(
        LabelTerms(label, _best(terms, number_of, *own, reach, count))
        for label, own in zip(model.labels, each, strict=True)
    )


def _lifts(task: Task, logits: Array) -> Iterator[tuple[Array, Array]]:
    """Yields, for each label, the terms' numbers in order and their lifts. Row 0 has no term."""
    logits = task.label_logits(logits)
    lifts = logits[1:] - logits[0]
    if task.exclusive:  # over the mean of the other labels
        lifts = (lifts - lifts.mean(axis=1, keepdims=True)) / (1 - 1 / lifts.shape[1])
    return zip(repeat(np.arange(len(lifts))), lifts.T)


def _listed_lifts(listed: Array, labels: int) -> Iterator[tuple[Array, Array]]:
    """Does the same for shortlists. A term lifts only the labels that it puts well up its list."""
    usual = scores_of(listed[:1], np.arange(labels)[None])[0]
    own, scores = listed["label"][1:], listed["score"][1:]
    means = scores.mean(axis=1, where=own >= 0, keepdims=True)
    lifts = scores - np.maximum(usual[own], means)
    rows, places = np.nonzero((own >= 0) & (lifts > _LEAST_LISTED_LIFT))
    order = np.argsort(own[rows, places], kind="stable")
    ends = np.bincount(own[rows, places], minlength=labels).cumsum()[:-1]
    return zip(np.split(rows[order], ends), np.split(lifts[rows, places][order], ends), strict=True)


def _best(
    terms: list[str],
    number_of: dict[str, int],
    numbers: Array,
    lifts: Array,
    reach: Array,
    count: int,
) -> tuple[Term, ...]:
    """A phrase must say more than any of its words, and each term must bring a new key word."""

    def lift_of(word: str) -> float:
        at = numbers.searchsorted(number := number_of.get(word, -1))
        return float(lifts[at]) if at < len(numbers) and numbers[at] == number else 0

    best: list[Term] = []
    shown: set[str] = set()
    for place in np.argsort(-lifts * reach[numbers], kind="stable")[: count * _SHORTLIST].tolist():
        if lifts[place] <= 0 or len(best) == count:
            break
        words = terms[numbers[place]].split(" ")
        alone = {word: lift_of(word) for word in words}
        key = max(alone, key=alone.__getitem__)
        if key not in shown and (len(words) == 1 or lifts[place] > alone[key]):
            best.append(Term(_joined(words), float(lifts[place])))
            shown.update(words)
    return tuple(best)


def _candidates(model: FittedModel, most: int) -> dict[str, int]:
    """Returns the spelled terms, each with the number of training rows that hold it."""
    featurizers = [member.featurizer for member in model.members]
    blocks = {block.vocabulary: block.ngrams for one in featurizers for block in one.blocks}
    blocks |= {one.dense.words: Ngrams() for one in featurizers if one.dense is not None}
    of_words = {words: ngrams for words, ngrams in blocks.items() if ngrams.unit == "words"}
    found: dict[str, int] = {}
    for vocabulary, ngrams in (of_words or blocks).items():
        if of_words:
            spelled = _spelled(vocabulary, " ", most)
        else:
            spelled = _rebuilt_words(_spelled(vocabulary, "", None), ngrams.longest)
        found |= {term: rows for term, rows in spelled.items() if rows > found.get(term, 0)}
    found = {term: rows for term, rows in found.items() if not _is_ragged(term)}
    plain = {term: rows for term, rows in found.items() if NEGATED not in term}
    return plain if len({ngrams.preparation for ngrams in blocks.values()}) > 1 else found


def _is_ragged(term: str) -> bool:
    """Returns whether it is punctuation, or a phrase that starts or ends with a mark or symbol.

    An emoji or a currency sign by itself means something, as a word does.
    """
    words = term.replace(NEGATED, "").split(" ")
    if len(words) == 1:
        return all(unicodedata.category(c)[0] == "P" or c in _MARKS for c in words[0])
    ends = words[0], words[-1]
    return any(len(end) == 1 and unicodedata.category(end)[0] in "PS" for end in ends)


def _spelled(vocabulary: Vocabulary, joiner: str, most: int | None) -> dict[str, int]:
    columns = np.flatnonzero(vocabulary.spelled)
    columns = columns[np.argsort(-vocabulary.frequencies[columns], kind="stable")[:most]]
    terms = vocabulary.spell(columns, joiner)
    return dict(zip(map(str, terms), vocabulary.frequencies[columns].tolist(), strict=True))


def _rebuilt_words(grams: dict[str, int], longest: int) -> dict[str, int]:
    """Returns common words, rebuilt from a vocabulary of character n-grams that spells none.

    The start of a word grows while one next character follows in most of its rows.
    If it stops short of the word's end, it is marked as a stem.
    """
    if longest < 3:
        return {gram.strip(): rows for gram, rows in grams.items() if gram.strip()}
    following: dict[str, list[str]] = {}
    for gram in grams:
        if len(gram) == longest:
            following.setdefault(gram[:-1], []).append(gram)
    words = {}
    for word, rows in grams.items():
        if word[0] != " " or not word.strip() or not (len(word) == longest or word[-1] == " "):
            continue
        while word[-1] != " " and len(word) < _LONGEST_WORD:
            fitting = [g for g in following.get(word[1 - longest :], ()) if 2 * grams[g] > rows]
            if len(fitting) != 1:
                break
            word, rows = word + fitting[0][-1], min(rows, grams[fitting[0]])
        words[word.strip() + ("" if word[-1] == " " else _OPEN_END)] = rows
    return words


def _joined(words: list[str]) -> str:
    """Scripts without spaces have a token for each character."""
    wide = all(len(word) == 1 and unicodedata.east_asian_width(word) in "WF" for word in words)
    return ("" if wide else " ").join(words)
