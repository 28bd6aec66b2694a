"""Scores recipes on the same folds, and says which differences are real."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.metrics import Tally, commonest_guess, metric_named
from sortal.model.decisions import decide
from sortal.model.recipe import Examples, Recipe
from sortal.runtime.arrays import Array, Offsets
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset
from sortal.training.blending.selection import Selection
from sortal.training.comparing.lineup import Lineup, Skipped, nothing_ran
from sortal.training.comparing.ranking import standings_of
from sortal.training.comparing.standings import (
    Result,
    Standings,
    mean_losses,
)
from sortal.training.comparing.trials import Trials
from sortal.training.duplicates import find_duplicates
from sortal.training.folds import Split, split
from sortal.training.settings import Settings
from sortal.training.sources import Sources

METRIC = "weighted_f1"
_MOST_FOLDS = 100


def check_folds(folds: int) -> None:
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= _MOST_FOLDS:
        raise SortalError(f"folds must be a whole number from 2 to {_MOST_FOLDS}, not {folds!r}.")


def compare(dataset: Dataset, lineup: Lineup, folds: int, settings: Settings) -> Standings:
    return _Comparer(dataset, settings).compare(lineup, folds)


class _Comparer:
    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.started = time.monotonic()
        self.dataset, self.targets, self.settings = dataset, dataset.targets, settings
        self.metric = metric_named(settings.metric, METRIC)
        self.trials = Trials(Examples.of(dataset, balance=settings.balance, seed=settings.seed))
        self.weights = self.trials.examples.row_weights()

    def compare(self, lineup: Lineup, folds: int) -> Standings:
        trials, refused = self.trials, self.trials.refused
        attach = Sources(self.settings, trials.examples.rows.corpus).attach
        entries = [replace(entry, recipe=attach(entry.recipe)) for entry in lineup.entries]
        lineup = replace(lineup, entries=entries)
        usable = trials.count([entry.recipe for entry in lineup.entries])
        parts = self._split(folds)
        trials.examples = replace(trials.examples, groups=parts.units)  # for any further split
        rows = np.sort(np.concatenate([fold.held for fold in parts.folds]))
        if not self.weights[rows].any():
            raise SortalError("Every held-out row has a weight of 0, so nothing can be measured.")
        trials.run(usable, parts.folds, optional=False)

        failed = [entry.recipe for entry in lineup.entries if entry.recipe in refused]
        skipped = [*lineup.skipped, *(Skipped(str(recipe), refused[recipe]) for recipe in failed)]
        found = [
            (entry, self._result(entry.recipe, parts, rows))
            for entry in lineup.entries
            if entry.recipe not in refused
        ]
        if not found:
            raise nothing_ran(skipped)
        guess = commonest_guess(self.targets, self.weights)[rows]
        return standings_of(
            found,
            replace(lineup, skipped=skipped),
            self.metric,
            dataset=self.dataset,
            split=parts,
            rows=rows,
            weights=self.weights[rows],
            baseline=self._tally(rows, guess).score(self.metric),
            settings=self.settings,
            started=self.started,
        )

    def _split(self, folds: int) -> Split:
        report("Looking for duplicates")
        duplicates = find_duplicates(self.trials.examples.rows.corpus, replies=True)
        parts = split(self.dataset, duplicates, folds, self.settings.seed)
        if not parts.enough:
            raise SortalError(
                "The rows are too few, or too alike in text, group or date, to hold any out. "
                "Nothing can be compared without more of them."
            )
        return parts

    def _result(self, recipe: Recipe, parts: Split, rows: Offsets) -> Result:
        report(f"Scoring {recipe}")
        trials, folds = self.trials, parts.folds
        predicted, fits = self._decisions(recipe, parts)
        return Result(
            recipe=str(recipe),
            **self._tally(rows, predicted).scores(),
            train_accuracy=float(np.mean([self._tally(*fit).accuracy for fit in fits])),
            seconds=trials.seconds(recipe, folds),
            losses=mean_losses([trials.trials[recipe, fold].losses for fold in folds]),
            definition=recipe,
            predicted=predicted,
        )

    def _decisions(self, recipe: Recipe, parts: Split) -> tuple[Array, list[tuple[Offsets, Array]]]:
        """Predictions for the held-out rows, in their order; and each fold's for rows it learnt.

        One label is the learner's own choice. Several need a cut-off, and a learner's own would
        decide the ranking, so it is set as in training: on other folds than the one it serves.
        """
        trials, folds = self.trials, parts.folds
        if self.targets.multi_label:
            selection = Selection(trials, [recipe], folds, self.metric)
            scale, bias, shifts = selection.weights[0], selection.bias, selection.shifts()
            seen = [trials.training_scores[recipe, fold] for fold in folds]
            fits = [(own, decide(scale * scores + bias, shifts, True)[0]) for own, scores in seen]
            return selection.held_out().predicted, fits
        held = np.concatenate([trials.choices[recipe, fold][1] for fold in folds])
        order = np.argsort(np.concatenate([fold.held for fold in folds]))
        return held[order], [(fold.train, trials.choices[recipe, fold][0]) for fold in folds]

    def _tally(self, rows: Offsets, predicted: Array) -> Tally:
        return Tally.of(self.targets.take(rows), predicted, self.weights[rows])
