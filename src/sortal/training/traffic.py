"""Scores each kind of traffic: new texts, repeats of training texts, and near copies of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sortal.model.fitted import FittedModel
from sortal.model.profile import Rate
from sortal.model.repeats import keys_of
from sortal.runtime.arrays import Bools, Offsets
from sortal.text.preparation import Preparation
from sortal.training.held_out import HeldOutPredictions
from sortal.training.profiling import held_out_unknown
from sortal.training.repeats import Recurrence, copies_of, find_repeats, hides_labels
from sortal.training.search import Search
from sortal.training.size import most_repeats
from sortal.training.splitting.folds import Fold

# A group of near copies counts as at most so many texts. Were it one, the copies that the splitter
# missed, which flatter, would count for more than those that it found.
_MOST_TEXTS = 8
_SOME, _MANY = 0.02, 0.2  # shares of the rows, from which near copies are worth one more fit


@dataclass(frozen=True, eq=False)
class Traffic:
    """Held-out predictions for each kind of text that a model will meet."""

    new: HeldOutPredictions  # scored with all their duplicates held out
    weighted: bool  # by the user; a recurring text's weight is also shared among its rows
    recurrence: Recurrence | None = None
    edited: HeldOutPredictions | None = None  # half of the near copies, with the others learned
    newest: HeldOutPredictions | None = None  # the last slice of a split by date
    unmeasured: float = 0.0  # the share of rows that are near copies, where none was scored as such
    unknown: Rate | None = None  # the share of a new text's words that the model does not know


def traffic_of(
    search: Search,
    model: FittedModel,
    held: HeldOutPredictions,
    screened: Offsets,
    max_size: int | None,
) -> Traffic:
    """Takes a search's predictions, and those of their rows that chose the recipes."""
    split = search.split
    if model.promise:
        novelty = np.zeros(len(search.dataset), np.float32)
        for fold in (own for own in split.folds if np.isin(own.held, held.rows).any()):
            novelty[fold.held] = search.novelty(fold, max_size)
        held = replace(held, novelty=novelty[held.rows])
    unknown = held_out_unknown(model, search.dataset.inputs.texts, held, learned=True)
    if split.taught:  # a teacher's labels say nothing about how repeats are answered
        return Traffic(held, bool(np.ptp(held.weights)), unknown=unknown)
    found, edited = _recurring(search, model, held, most_repeats(max_size))
    new = _as_new_texts(search, held.take(~np.isin(held.rows, screened)), found, edited is not None)
    last = new.take(np.isin(new.rows, split.folds[-1].held)) if split.kind == "newest" else None
    near = copies_of(split.duplicates) > 1
    near[found.repeated if found else []] = False
    unmeasured = float(near.mean()) if edited is None else 0.0
    return Traffic(new, search.dataset.weighted, found, edited, last, unmeasured, unknown)


def _recurring(
    search: Search,
    model: FittedModel,
    new: HeldOutPredictions,
    most: int,
) -> tuple[Recurrence | None, HeldOutPredictions | None]:
    """Returns at most `most` repeats, and predictions for half of the near copies."""
    split, promised = search.split, model.promise is not None
    exact, forms = keys_of(search.dataset.inputs, search.examples.rows.corpus.tokens(Preparation()))
    every = search.held_out(np.arange(len(exact)))
    near = (copies_of(split.duplicates) > 1) & (copies_of(exact) == 1)
    matter = near.mean() >= (_SOME if promised else _MANY)
    matter = matter or np.mean(near & (copies_of(forms) > 1)) >= _SOME
    affordable = (
        split.kind == "random"
        and len(split.folds) > 1  # with one, the fits are too slow to make another
        and (promised or not search.deadline)
    )
    edited = _near_copies(search, model, near) if matter and affordable else None
    rival = np.full(len(every), -1)
    rival[new.rows] = new.right
    if edited is not None:  # a fit that has learned a form's other rows is the one to beat
        rival[near] = -1
        rival[edited.rows] = edited.right
    newest = ~np.isin(every.rows, split.folds[0].train) if split.kind == "newest" else None
    find = partial(find_repeats, every, rival=rival, promised=promised, newest=newest, most=most)
    found = find(exact, forms)
    if found and hides_labels(found.table, new, exact[new.rows], forms[new.rows]):
        found = find(exact, exact)
    return found, edited


def _as_new_texts(
    search: Search, held: HeldOutPredictions, found: Recurrence | None, edited: bool
) -> HeldOutPredictions:
    """Returns held-out rows that stand for new texts, once their repeats are measured apart.

    A recurring text counts once. A common form, which the split let into training, does not count.
    """
    groups, weights = search.split.duplicates, search.examples.row_weights()
    if found is None and not edited:
        return replace(held, weights=weights[held.rows])
    keys = np.arange(len(groups)) if found is None else found.keys
    sizes = copies_of(keys)
    leaked = copies_of(keys.astype(np.uint64) + groups.astype(np.uint64)) < sizes
    weights = weights / sizes
    if edited:
        weights *= np.minimum(_MOST_TEXTS / np.bincount(groups, 1 / sizes)[groups], 1)
    held = replace(held, weights=weights[held.rows])
    is_new = ~leaked[held.rows] | (search.split.kind != "random")
    return held.take(is_new) if held.weights[is_new].any() else held


def _near_copies(search: Search, model: FittedModel, near: Bools) -> HeldOutPredictions:
    """Holds out every other row of each group of near copies, and learns all the rest."""
    groups, held = search.split.duplicates, np.zeros(len(near), np.bool_)
    rows = np.random.default_rng(search.examples.seed).permutation(np.flatnonzero(near))
    held[rows[np.argsort(groups[rows], kind="stable")][::2]] = True
    fold = Fold(np.flatnonzero(~held), np.flatnonzero(held))
    (logits,) = search.logits(model, [fold])
    chosen = model.rule.choose(logits)
    return search.held_out(fold.held).with_predictions(logits, *chosen)
