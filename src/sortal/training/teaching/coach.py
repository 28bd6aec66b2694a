"""The coach says which rows to label next, and how good a model the answers so far would give."""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from sortal.features.corpus import Corpus
from sortal.model.card import Estimate
from sortal.options import FileName
from sortal.runtime.arrays import Offsets
from sortal.runtime.threads import blas_threads
from sortal.tables.dataset import Dataset, Inputs, Label
from sortal.text.forms import shuffled
from sortal.text.index import Index
from sortal.training.settings import Settings
from sortal.training.teaching.choice import choose, first_batch
from sortal.training.teaching.sample import Sample, sampled_rows, text_keys
from sortal.training.teaching.spaces import Space, encoders_for
from sortal.training.teaching.student import Course, known_from
from sortal.training.teaching.teacher import Known, teach
from sortal.training.teaching.topics import Topic, find_topics

ONE_IN = 5  # questions is drawn at random
_SUGGESTIONS = 9
_MOST_A_BATCH = 200
_WORTH_A_DOUBLING = 0.02  # of the score


class Question(NamedTuple):
    row: int
    random: bool  # drawn for the estimate, and so without suggestions that could sway the answer
    suggestions: tuple[Label, ...]


class Progress(NamedTuple):
    estimate: Estimate | None
    curve: tuple[tuple[int, float], ...]  # answers, and the score that they give
    pays: bool | None  # whether more labels still pay; None where that cannot be told


class Coach:
    """Several threads may share a coach. It keeps no answers: each call is given them all."""

    def __init__(self, inputs: Inputs, *, encoder: FileName | None = None, seed: int = 0) -> None:
        self._texts, self._seed, self._rows = inputs.texts, seed, sampled_rows(inputs.texts)
        corpus = Corpus(inputs.take(self._rows))
        self._space = Space(corpus, encoders_for(corpus, encoder))
        self._sample, self._growing = Sample(corpus, self._space.vectors), threading.Lock()
        self._keys = Index.of(keys := text_keys(corpus.inputs.texts))
        # A fifth of the texts are never chosen. Were the random rows drawn from what choosing had
        # left, they would be easier than the pool.
        self._firsts = np.unique(self._sample.duplicates, return_index=True)[1]
        lots = shuffled(keys[self._firsts] ^ (keys[self._firsts] << np.uint64(29)), seed + 1)
        reserved = lots < np.uint64((1 << 64) // ONE_IN)
        self._choosable = self._firsts[~reserved]
        self._reserved = self._firsts[reserved][np.argsort(lots[reserved])]
        self._sample.graph  # noqa: B018

    def batch_size(self, labelled: Dataset) -> int:
        first = first_batch(len(labelled.targets.labels))
        return min(max(first - len(labelled), first // 2, len(labelled) // 4, 10), _MOST_A_BATCH)

    def questions(
        self, labelled: Dataset, names: Mapping[Label, str], count: int, asked: Collection[int] = ()
    ) -> list[Question]:
        """Returns the next questions. None repeats a labelled text or one that was `asked`."""
        sample, known = self._known(labelled, names)
        met = self._keys.find(text_keys(self._texts.take(np.fromiter(asked, np.int64))))
        gone = sample.duplicates[np.append(known.rows, met[met >= 0])]
        reserved, free = (
            rows[~np.isin(sample.duplicates[rows], gone)]
            for rows in (self._reserved, self._choosable)
        )
        # Rows that came with their labels were never questions, so a count would mislead.
        spent = len(self._firsts) - len(reserved) - len(free)
        due = np.arange(spent + 1, spent + count + 1) % ONE_IN == 0
        drawn = reserved[: max(int(due.sum()), count - len(free))]
        with blas_threads(1):
            lesson = teach(sample, known, self._seed) if len(known.targets.labels) > 1 else None
            chosen = choose(sample, known, lesson, free, count - len(drawn), self._seed + spent)
        labels, questions = known.targets.labels, []
        for at in chosen.tolist():
            chances = np.zeros(len(labels)) if lesson is None else lesson.probabilities[at]
            best = np.argsort(-chances[: len(labels)], kind="stable")[:_SUGGESTIONS].tolist()
            questions.append(Question(int(self._rows[at]), False, tuple(labels[n] for n in best)))
        places = [*np.flatnonzero(due).tolist(), *[count] * count]
        for place, at in zip(places, drawn.tolist(), strict=False):
            questions.insert(place, Question(int(self._rows[at]), True, ()))
        return questions

    def progress(self, labelled: Dataset, names: Mapping[Label, str]) -> Progress:
        """Trains as `sortal train` would, then again on the first half and quarter of the rows."""
        course = self._course(labelled, names)
        if course is None or course.split is None:
            return Progress(None, (), None)
        model, run = course.train()
        if (held := run.held_out) is None or model.card.estimate is None:
            return Progress(None, (), None)
        sizes = [len(labelled) // 4, len(labelled) // 2]
        pooled = bool(model.card.teaching and model.card.teaching.unlabelled)  # unless it harmed
        earlier = [course.held_out(model, first=size, pooled=pooled)[1] for size in sizes]
        scores = [own.score(model.card.metric) for own in (*earlier, held)]
        gain = held.right.astype(float) - earlier[-1].right
        reach = 1.645 * np.sqrt((gain.var() + 1 / len(gain)) / len(gain))
        pays = True if gain.mean() > reach else None
        pays = False if gain.mean() + reach < _WORTH_A_DOUBLING else pays
        curve = tuple(zip([*sizes, len(labelled)], scores, strict=True))
        return Progress(model.card.estimate, curve, pays)

    def topics(self, count: int = 12) -> list[Topic]:
        """Returns groups of like texts. They hold no text that may be drawn at random."""
        rows, sample = self._choosable, self._sample
        inputs = sample.corpus.inputs.take(rows)
        found = find_topics(inputs, sample.vectors[rows], count, self._seed)
        return [Topic(topic.terms, self._rows[rows[topic.rows]]) for topic in found]

    def _known(self, labelled: Dataset, names: Mapping[Label, str]) -> tuple[Sample, Known]:
        """The sample first gains any labelled text that it lacks."""
        keys = text_keys(labelled.inputs.texts)
        with self._growing:
            absent = np.flatnonzero(self._keys.find(keys) < 0)
            if len(absent):
                absent = absent[np.sort(np.unique(keys[absent], return_index=True)[1])]
                added = labelled.inputs.take(absent)
                self._sample = self._sample.joined(added, self._space.place(added.texts))
                self._keys = Index.of(text_keys(self._sample.corpus.inputs.texts))
            sample, rows = self._sample, self._keys.find(keys).astype(np.int64)
        return sample, known_from(rows, labelled, names, self._space)

    def _course(self, labelled: Dataset, names: Mapping[Label, str]) -> Course | None:
        if len(labelled.targets.labels) < 2:
            return None
        sample, known = self._known(labelled, names)
        rest: Offsets = np.setdiff1d(np.arange(len(sample)), known.rows)
        order = np.append(known.rows, rest)
        inputs = Inputs.joined([labelled.inputs, sample.corpus.inputs.take(rest)])
        own = Sample(Corpus(inputs), sample.vectors[order])
        # Its cautions are about a model that nobody keeps, and would come again at every refit.
        return Course(labelled, names, own, self._space, Settings(seed=self._seed), warns=False)
