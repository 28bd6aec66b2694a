"""How each recipe that training tried did by itself, beside the model that was kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.metrics import Tally
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array
from sortal.runtime.progress import listening
from sortal.training.blending.selection import Selection
from sortal.training.run import Run
from sortal.training.search import Search


@dataclass(frozen=True)
class RecipeScore:
    recipe: str
    score: float
    kept: bool


@dataclass(frozen=True)
class RecipeScores:
    """By the model's metric, all on the same held-out rows."""

    rows: int
    model: float
    recipes: tuple[RecipeScore, ...]  # best first


def recipe_scores(model: FittedModel, run: Run) -> RecipeScores | None:
    """None if there was no choice to make."""
    if run.held_out is None or len(run.tried) < 2:
        return None
    examples, metric = run.examples, model.card.metric
    search = Search(examples, trials=run.trials)
    folds = list(dict.fromkeys(fold for _, fold in run.trials))
    rows = np.sort(np.concatenate([fold.held for fold in folds]))
    truth, weights = examples.targets.take(rows), examples.row_weights()[rows]
    kept = {member.recipe.name for member in model.members}  # by name, which pruning keeps

    def score(predicted: Array) -> float:
        return Tally.of(truth, predicted, weights).score(metric)

    with listening(None):
        alone = {r: Selection(search, [r], folds, metric).held_out().predicted for r in run.tried}
    scores = [RecipeScore(str(r), score(own), r.name in kept) for r, own in alone.items()]
    whole = score(run.held_out.predicted[np.isin(run.held_out.rows, rows)])
    return RecipeScores(len(rows), whole, tuple(sorted(scores, key=lambda own: -own.score)))
