"""Shares out a limit on the process's memory. No size depends on the number of threads."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.learners.passes import label_blocks
from sortal.learners.svm import lanes_for
from sortal.model.memory import usable_bytes
from sortal.tables.limits import MEGABYTE

LEAST = 600 * MEGABYTE
_LIBRARIES = 380 * MEGABYTE  # Python, NumPy, polars, and numba while it compiles
_LARGEST_TASK = 160 * MEGABYTE  # larger pieces of work only fall out of the caches
_UNASKED = 4_000 * MEGABYTE
_WORK_A_TEXT_BYTE = 19  # to count words and pairs
_BYTES_A_TERM, _COPIES_OF_WEIGHTS = 200, 3
_LETTERS_A_WORD = 5
_BYTES_A_LABEL = 3_000  # for its name and totals, and its centre while the labels are clustered
_BYTES_A_TREE_WEIGHT = 12
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as in malloc.h


@dataclass(frozen=True)
class Budget:
    total: int

    def __post_init__(self) -> None:
        if self.total < LEAST:
            raise SortalError(
                f"The memory limit must be {LEAST // MEGABYTE}MB or more, not "
                f"{self.total / MEGABYTE:,.0f}MB: Python and the libraries take about half of that."
            )

    @classmethod
    def unasked(cls) -> Budget:
        return cls(max(LEAST, min(usable_bytes() // 2, _UNASKED)))

    @property
    def task_bytes(self) -> int:
        return min(self._room // 3, _LARGEST_TASK)

    @property
    def tasks(self) -> int:
        """Returns how many run at once, leaving room for the vocabulary and held-out rows."""
        return max(1, self._room * 3 // 5 // self.task_bytes)

    def text_bytes(self, features: Features) -> int:
        """Returns how much text one task can count."""
        terms_a_word = sum(
            (ngrams.longest - ngrams.shortest + 1) * (ngrams.unit == "words" or _LETTERS_A_WORD)
            for ngrams in features.ngrams()
        )
        return self.task_bytes * 2 // (_WORK_A_TEXT_BYTE * max(terms_a_word, 2))

    def terms(self, outputs: int) -> int:
        """Returns how many terms fit, since the weights and the vocabulary stay in memory."""
        lanes = sum(lanes_for(stop - start) for start, stop in label_blocks(outputs))
        return self._room * 3 // 5 // (_BYTES_A_TERM + 4 * _COPIES_OF_WEIGHTS * lanes)

    @property
    def tree_weights(self) -> int:
        return self._room // 3 // _BYTES_A_TREE_WEIGHT

    def check_labels(self, labels: int) -> None:
        if labels * _BYTES_A_LABEL > self._room:
            raise SortalError(
                f"There are over {self._room // _BYTES_A_LABEL:,} labels, which is the most that "
                f"fit in {self.total / MEGABYTE:,.0f}MB. Check that these are the labels, or "
                "raise --memory."
            )

    @property
    def _room(self) -> int:
        return self.total - _LIBRARIES


@contextmanager
def freeing_promptly() -> Iterator[None]:
    """Has glibc hand back large arrays once they are freed, which costs some speed.

    It would keep up to 64MB for each thread, and more where kept arrays lie among freed ones.
    """
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    if not (libc and hasattr(libc, "malloc_trim")):
        yield
        return

    def map_from(size: int) -> None:
        libc.mallopt(_MMAP_THRESHOLD, size)
        libc.mallopt(_TRIM_THRESHOLD, 2 * size)
        libc.malloc_trim(0)

    map_from(1 << 20)
    try:
        yield
    finally:
        map_from(1 << 25)  # where glibc's own rule takes it, once large arrays have been freed
