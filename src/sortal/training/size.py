"""Prunes and quantises a model until its file fits a limit."""

from __future__ import annotations

from dataclasses import replace
from operator import methodcaller

from sortal.errors import SortalError
from sortal.model.file import to_bytes
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map

_RESERVE, _SHORTFALL = 1_200, 70  # bytes, for what measuring adds afterwards, and for each label
_FEWEST_TERMS = 20
_TERMS_A_MEMBER = 5_000  # with less room than this for each, the first members do better alone


def fit_within(model: FittedModel, examples: Examples, limit: int, repeats: int) -> FittedModel:
    """Returns the model, pruned if it is too large. Pruned recipes record the terms they keep."""
    answer = 4 if model.task.exclusive else len(model.labels)
    later = (
        _RESERVE + repeats * (17 + answer) + bool(model.promise) * _SHORTFALL * len(model.labels)
    )
    if _size(model) + later <= limit:
        return model
    term_bytes = len(model.bias) + 10
    members = model.members[: max(1, limit // (_TERMS_A_MEMBER * term_bytes))]
    keep = limit // (len(members) * term_bytes)
    while True:
        report(f"Pruning to {keep:,} terms")
        prune = methodcaller("pruned", examples, max(keep, _FEWEST_TERMS))
        pruned = tuple(parallel_map(prune, members))
        small = replace(model, members=pruned, blend=model.blend[: len(pruned)])
        if (size := _size(small) + later) <= limit:
            return small
        if keep <= _FEWEST_TERMS:
            raise SortalError(
                f"No useful model fits in {limit:,} bytes: the smallest takes {size:,}."
            )
        keep = int(keep * 0.98 * limit / size)


def _size(model: FittedModel) -> int:
    # Labels that a file cannot hold are refused when it is saved, not here.
    return len(to_bytes(replace(model, labels=tuple(map(str, model.labels)))))
