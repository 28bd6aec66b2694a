"""Reads `--accept-precision`: a precision for all accepted texts, for some labels, or for each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from sortal.errors import SortalError
from sortal.model.promises import LabelPromises, Promise
from sortal.tables.dataset import Label, Schema
from sortal.tables.label_names import label_number
from sortal.tables.label_values import label_and_number

_EACH = "each"
_POOLED = object()


@dataclass(frozen=True)
class AskedPromise:
    """The precisions as the user gave them, before the labels are known."""

    pooled: float | None = None
    each: float | None = None
    named: tuple[tuple[Any, float], ...] = ()

    @staticmethod
    def of(given: Any) -> AskedPromise:
        """Takes a number, a mapping, or a list of those and of the flag's words."""
        if isinstance(given, str) and "=" not in given:
            raise _wrong_type(given)
        found = dict(_pairs(given))
        if not found:
            raise _wrong_type(given)
        return AskedPromise(found.pop(_POOLED, None), found.pop(_EACH, None), (*found.items(),))

    def for_labels(self, labels: tuple[Label, ...], schema: Schema) -> Promise:
        """Returns the promise, still without thresholds. It refuses a label that is not there."""
        if self.each is None and not self.named:
            return Promise(self.pooled)
        if schema.level_separator is not None:
            raise SortalError(
                "A label of a taxonomy cannot have its own promise, since an answer may stop at "
                "its parent. Pass one precision, as in --accept-precision 0.95, or leave out the "
                "levels and let each path be a plain label."
            )
        precisions = np.full(len(labels), self.each or 0.0)
        for name, precision in self.named:
            precisions[label_number(name, labels)] = precision
        return Promise(self.pooled, labels=LabelPromises.asking(precisions, self.each))


def _pairs(given: Any) -> Iterator[tuple[Any, float]]:
    for part in given if isinstance(given, list | tuple) else [given]:
        if isinstance(part, Mapping):
            yield from ((name, _precision(value)) for name, value in part.items())
        elif isinstance(part, str):
            name, number = _written(part)
            yield name, _precision(number)
        else:
            yield _POOLED, _precision(part)


def _written(text: str) -> tuple[Any, float]:
    try:
        return _POOLED, float(text)
    except ValueError:
        return label_and_number(text, "--accept-precision like 0.95, fraud=0.99 or each=0.95")


def _precision(value: Any) -> float:
    if not isinstance(value.item() if getattr(value, "ndim", None) == 0 else value, Real):
        raise _wrong_type(value)
    if not 0 < value < 1:
        raise SortalError(
            f"The precision to accept at must lie between 0 and 1, such as 0.95, not {value:g}."
        )
    return float(str(value))  # so that NumPy's 0.9 stays 0.9


def _wrong_type(value: Any) -> SortalError:
    return SortalError(
        f"accept_precision= takes a number, or a dict such as {{'fraud': 0.99}}, not {value!r:.40}."
    )
