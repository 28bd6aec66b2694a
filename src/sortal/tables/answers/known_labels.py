"""Matches an answer to the known labels, and spells it as one cell."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.tables.columns.marks import NO_LABELS, SEPARATOR
from sortal.tables.dataset import Label
from sortal.tables.names import Spellings
from sortal.tables.texts import is_missing
from sortal.tables.wording import listed, quoted


class KnownLabels:
    """Known labels never change: `adding` returns new ones, so threads can share them."""

    def __init__(self, names: Mapping[Label, str], separator: str | None = None) -> None:
        self.names, self.separator = dict(names), separator
        self._spellings = Spellings(names)
        for name in names:
            if SEPARATOR in str(name) or name == NO_LABELS:
                raise SortalError(
                    f"A label cannot be {quoted(name)}, since {SEPARATOR} stands between several "
                    f"labels and {NO_LABELS} for none. Rename it, or pass --label-separator."
                )

    def adding(self, labels: Iterable[Label]) -> KnownLabels:
        """Returns these labels and any of the others that are not just spellings of them."""
        new = Spellings(label for label in labels if self.find(label) is None).labels
        return KnownLabels(self.names | dict.fromkeys(new, ""), self.separator) if new else self

    def find(self, name: object) -> Label | None:
        return self._spellings.find(name)

    def parts(self, answer: Any) -> list[Any] | None:
        """Returns the labels in an answer as they were spelled, or None for no answer."""
        answer = answer.tolist() if isinstance(answer, np.ndarray | np.generic) else answer
        if isinstance(answer, list | tuple | set | frozenset):
            parts = list(answer)
        elif not isinstance(answer, str):
            parts = [] if is_missing(answer) else [answer]
        elif answer.strip() == NO_LABELS:
            return []
        elif self.find(answer) is None:
            parts = answer.replace(self.separator or SEPARATOR, SEPARATOR).split(SEPARATOR)
        else:
            parts = [answer]
        for part in parts:
            if not isinstance(part, str | int | np.integer) and self.find(part) is None:
                raise SortalError(f"{quoted(str(part))} is a {type(part).__name__}, not a label.")
        parts = [p.strip() if isinstance(p, str) else p for p in parts if str(p).strip()]
        return parts if parts or isinstance(answer, list | tuple | set | frozenset) else None

    def cell(self, answer: Any) -> str | None:
        """Returns the cell for a label, several or None. It refuses a label that is not known."""
        if (parts := self.parts(answer)) is None:
            return None
        for part in parts:
            if self.find(part) is None:
                raise SortalError(f"{quoted(part)} is not one of the labels. {self._hint(part)}")
        return SEPARATOR.join(dict.fromkeys(str(self.find(part)) for part in parts)) or NO_LABELS

    def _hint(self, name: object) -> str:
        names = list(map(str, self.names))
        near = difflib.get_close_matches(str(name)[:200], names, 1)
        return f"The nearest is {quoted(near[0])}." if near else f"They are: {listed(names)}."
