"""Finds the rows that only one of two models learned from, which would decide a comparison."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.cautions import warn
from sortal.model.familiarity import look_learned
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Bools
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.preparation import Preparation

_HARMLESS = 0.01  # a smaller share of the rows moves a score by a small part of a point
_DECISIVE = 0.25  # the share at which the caution `training_rows` is raised too
_FEWEST_SEEN = 5  # rows in the models' samples of their texts, to tell a share from
_FEWEST_LEFT = 100  # rows to compare on, unless that is over half of them


@dataclass(frozen=True, eq=False)
class FairRows:
    kept: Bools
    flatter_old: bool = False  # it learned rows that are still among them
    flatter_new: bool = False  # it learned so many of them that it must not pass


def fair_rows(new: FittedModel, texts: Texts, old: FittedModel, old_texts: Texts) -> FairRows:
    """Leaves such rows out where they can be told apart, and raises a caution either way."""
    (by_new, in_view), (by_old, old_view) = _learned(new, texts), _learned(old, old_texts)
    seen = in_view & old_view
    only_new, only_old = by_new & ~by_old & seen, by_old & ~by_new & seen
    one_sided, every = only_new | only_old, np.ones(len(texts), np.bool_)
    harmless = max(_HARMLESS * seen.sum(), _FEWEST_SEEN - 1)

    enough_left = (~one_sided).sum() >= min(_FEWEST_LEFT, len(texts) / 2)
    if seen.all() and one_sided.sum() > harmless and enough_left:
        warn(
            "learned_by_one",
            f"The comparison leaves out {counted(int(one_sided.sum()), 'row')} that only one "
            f"model learned from (old model {only_old.sum():,}, new model {only_new.sum():,})",
        )
        return FairRows(~one_sided)

    excess = int(only_old.sum()) - int(only_new.sum())
    if abs(excess) > harmless:
        side = "old" if excess > 0 else "new"
        share = (only_old if excess > 0 else only_new).sum() / seen.sum()
        how_many = f"About {share:.0%} of these rows were learned by the {side} model alone"
    elif not seen.all() and look_learned(old, old_texts) and not look_learned(new, texts):
        side, how_many = "old", "Many of these rows seem to have been learned by the old model"
    else:
        return FairRows(every)
    warn("learned_by_one", f"{how_many}, so the comparison favours it")
    return FairRows(every, side == "old", bool(-excess > max(harmless, _DECISIVE * seen.sum())))


def _learned(model: FittedModel, texts: Texts) -> tuple[Bools, Bools]:
    """Returns which texts the model is known to have learned, and for which it can be known."""
    if model.sketch is None:
        return np.zeros(len(texts), np.bool_), np.zeros(len(texts), np.bool_)
    return model.sketch.look_up(Preparation().tokens(texts).fingerprints)
