"""Running counts of what a service predicted, in which drift shows."""

from __future__ import annotations

import threading
import time
from collections import Counter, deque
from itertools import chain
from typing import Any, NamedTuple

from sortal.api.serving.served import Answers, Items, Served

RECENT_SECONDS = 300
LABELS_NAMED = 500
_LABEL_CHARACTERS = 100
# Words are counted apart from the requests, in the first texts since the last count.
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 100, 2_000


class Totals(NamedTuple):
    texts: int = 0
    accepted: int = 0
    words: int = 0
    unknown_words: int = 0


class Traffic:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._texts = self._accepted = self._words = self._unknown = 0
        self._labels: Counter[Any] = Counter()
        self._sample: list[str] = []
        self._history = deque([(time.monotonic(), Totals())])

    @property
    def totals(self) -> Totals:
        with self._lock:
            return Totals(self._texts, self._accepted, self._words, self._unknown)

    @property
    def recent(self) -> Totals:
        """Returns the counts of about the last `RECENT_SECONDS`."""
        earlier = self._history[0][1]
        return Totals(*(now - then for now, then in zip(self.totals, earlier, strict=True)))

    def add(self, served: Served, items: Items, answers: Answers) -> None:
        labels = answers.predicted
        with self._lock:
            self._texts += len(items)
            self._accepted += answers.accepted.count(True)
            if not served.fitted.task.exclusive:
                self._labels.update(chain.from_iterable(labels))
            elif len(labels) == 1:
                self._labels[labels[0]] += 1
            else:
                self._labels.update(labels)
            if room := _SAMPLED_TEXTS - len(self._sample):
                texts = map(served.columns.text_of, items[:room])
                self._sample += [text[:_SAMPLED_CHARACTERS] for text in texts]

    def count_words(self, served: Served) -> None:
        """Counts the sampled texts' words, and forgets the texts."""
        with self._lock:
            sample, self._sample = self._sample, []
        words, unknown = served.count_words(sample) if sample else (0, 0)
        with self._lock:
            self._words += words
            self._unknown += unknown

    def age(self, now: float) -> None:
        self._history.append((now, self.totals))
        while self._history[1][0] <= now - RECENT_SECONDS:
            self._history.popleft()

    def labels(self) -> tuple[Counter[str], int]:
        """Predictions of the first labels to be predicted, and of all the later ones together."""
        with self._lock:
            counts = list(self._labels.items())
        named: Counter[str] = Counter()
        for label, count in counts[:LABELS_NAMED]:
            named[str(label)[:_LABEL_CHARACTERS]] += count
        return named, sum(count for _, count in counts[LABELS_NAMED:])
