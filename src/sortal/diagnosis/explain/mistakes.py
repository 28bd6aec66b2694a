"""Lists the rows that a model got wrong, with the words that misled it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.diagnosis.explain.credit import Credits, Explainer
from sortal.diagnosis.explain.predictions import WORDS_NAMED, runners_up
from sortal.diagnosis.explain.reasons import Mistake
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.refits import can_refit
from sortal.features.corpus import Corpus
from sortal.model.memory import fits_at_once
from sortal.runtime.arrays import Ids, Offsets
from sortal.runtime.progress import listening, report
from sortal.runtime.threads import limit_threads, parallel_map
from sortal.task.shortlists import is_shortlist, scores_of
from sortal.training.run import Run


def find_mistakes(outcomes: Outcomes, wrong: Offsets) -> tuple[Mistake, ...]:
    """Training rows are explained by the kept recipes, fitted without their fold."""
    found, run = outcomes.explained, outcomes.run
    if len(new := wrong[~np.isin(wrong, list(found))]):
        if run is not None and can_refit(run):
            more = _out_of_fold(outcomes, run, new)
        else:
            more = _explained(outcomes, Explainer.of(outcomes.model), new)
        found.update({mistake.place: mistake for mistake in more})
    return tuple(found[place] for place in wrong.tolist())


def _out_of_fold(outcomes: Outcomes, run: Run, wrong: Offsets) -> list[Mistake]:
    """The final model has seen these rows' labels, and would find little wrong with them."""
    assert run.split is not None
    model, rows = outcomes.model, outcomes.rows[wrong]
    recipes = [member.recipe for member in model.members]
    # A corpus of its own, so that the counts do not live as long as the run.
    examples = replace(run.examples, rows=Corpus(run.dataset.inputs).rows())
    for recipe in recipes:
        recipe.embed(examples)
    tasks = [(f, own) for f in run.split.folds if len(own := wrong[np.isin(rows, f.held)])]

    def explain_fold(number: int) -> list[Mistake]:
        fold, places = tasks[number]
        report(f"Finding the words that misled (fold {number + 1} of {len(tasks)})")
        train = fold.training(examples)
        with listening(None):
            own = replace(model, members=tuple(r.fit(train) for r in recipes), lexicon=None)
            return _explained(outcomes, Explainer.of(own), places)

    largest = max(
        member.recipe.bytes_needed(sum(map(len, member.featurizer.blocks)), examples)
        for member in model.members
    )
    with limit_threads(fits_at_once(largest)):
        return [one for fold in parallel_map(explain_fold, range(len(tasks))) for one in fold]


def _explained(outcomes: Outcomes, explainer: Explainer, places: Offsets) -> list[Mistake]:
    inputs = outcomes.dataset.inputs.take(outcomes.rows[places])
    pieces = explainer.in_chunks(
        inputs,
        _wrong_and_right(outcomes, places),
        lambda credits, rows: _mistakes(outcomes, places[rows], credits),
    )
    return [mistake for piece in pieces for mistake in piece]


def _wrong_and_right(outcomes: Outcomes, places: Offsets) -> Ids:
    """Returns, for each row, the label that won and the one that should have.

    For a multi-label row it is the surest wrong yes or no. A label that the model has never seen
    has no score, so the runner-up stands in for it.
    """
    model, known = outcomes.model, len(outcomes.model.labels)
    truth, predicted = outcomes.truth.values[places], outcomes.predicted[places]
    logits = outcomes.logits[places]
    if model.task.exclusive:
        rivals = np.where(truth < known, truth, runners_up(model, logits, predicted))
        return np.stack([predicted, rivals], axis=1).astype(np.int32)
    size = len(outcomes.truth.labels)
    due, given = (
        rows * size + labels for rows, labels in map(model.task.pairs, (truth, predicted))
    )
    differ = np.setxor1d(due[due % size < known], given)
    rows, labels = np.divmod(differ, size)
    scores = (
        scores_of(logits[rows], labels[:, None])[:, 0]
        if is_shortlist(logits)
        else logits[rows, labels]
    )
    order = np.lexsort((-np.abs(scores + model.rule.shifts[labels]), rows))
    worst = order[np.unique(rows[order], return_index=True)[1]]
    blamed = np.full((len(places), 2), -1, np.int32)
    blamed[rows[worst], np.where(np.isin(differ[worst], given), 0, 1)] = labels[worst]
    return blamed


def _mistakes(outcomes: Outcomes, places: Offsets, credits: Credits) -> list[Mistake]:
    words, totals = credits.words, credits.words.totals(credits.weights)
    chosen = words.strongest(totals, WORDS_NAMED)
    marked = np.zeros(len(words), np.bool_)
    marked[chosen[chosen >= 0]] = True
    tokens = np.flatnonzero(marked[words.firsts] & (credits.weights > 0))
    bounds = np.searchsorted(tokens, words.offsets)
    origins = outcomes.dataset.origins
    found = []
    for at, place in enumerate(places.tolist()):
        row = outcomes.rows[place]
        file = 0 if origins.file_of_row is None else origins.file_of_row[row]
        label, predicted = outcomes.answers_at(place)
        terms = credits.terms(chosen[at][chosen[at] >= 0], totals)
        least = terms[-1].weight if terms else 0  # a column must weigh as much as a named word
        found.append(
            Mistake(
                place,
                int(origins.rows[row]),
                origins.files[file] if origins.files else None,
                None if origins.lines is None else int(origins.lines[row]) or None,
                credits.inputs.texts[at],
                label,
                predicted,
                float(outcomes.confidence[place]),
                terms,
                credits.spans(tokens[bounds[at] : bounds[at + 1]]),
                tuple(part for part in credits.column_parts(at) if part.weight > least),
            )
        )
    return found
