"""A comparison of recipes, in words and tables."""

from __future__ import annotations

import numpy as np

from sortal.cautions import caution_line
from sortal.metrics import AREAS, baseline, positive_label
from sortal.report.expectation_text import may_be_guessing
from sortal.report.layout import LONGEST_RECIPE, metric_words, percent, shown, table
from sortal.tables.wording import counted
from sortal.training.comparing.standings import Curve, Spread, Standings
from sortal.training.estimate import area_estimate, estimate

_KEPT_APART = {
    "random": "{scheme}, with duplicates kept together",
    "groups": "{scheme}, with each group kept together",
    "newest": "scored on the newest {held:,}, and trained on earlier ones",
}


def describe_comparison(standings: Standings, heading: str = "") -> str:
    curves = [_curve(curve, standings.metric) for curve in standings.curves]
    notes = "\n".join([*_verdict(standings), *caution_lines(standings)])
    return "\n\n".join([heading or _heading(standings), _results(standings), notes, *curves])


def _heading(standings: Standings) -> str:
    folds = len(standings.folds)
    scheme = f"{folds}-fold cross-validation" if folds > 1 else "one held-out set"
    way = _KEPT_APART[standings.held.split].format(scheme=scheme, held=len(standings.held))
    return (
        f"Tried {counted(len(standings.results), 'recipe')} in {standings.seconds:.1f} s "
        f"on {counted(len(standings.dataset), 'row')}: {way}."
    )


def _average(standings: Standings) -> str:
    return "macro" if standings.metric.startswith("macro") else "weighted"


def _results(standings: Standings) -> str:
    average = _average(standings)
    columns = {
        "Precision": f"{average}_precision",
        "Recall": f"{average}_recall",
        "Accuracy": "accuracy",
        "F1": f"{average}_f1",
    }
    if not standings.dataset.targets.task.exclusive or standings.metric == "micro_f1":
        columns["Micro F1"] = "micro_f1"
    if standings.metric in AREAS:
        columns |= {"ROC AUC": "roc_auc", "Avg precision": "average_precision"}
    columns["Train accuracy"] = "train_accuracy"
    rows = [
        (
            ("* " if result.tied_with_best else "  ") + shown(result.recipe, LONGEST_RECIPE),
            *(f"{result.score(key):.3f}" for key in columns.values()),
            f"{result.seconds:.2f}",
        )
        for result in standings.results
    ]
    return table([("  Recipe", *columns, "Seconds"), *rows])


def _verdict(standings: Standings) -> list[str]:
    metric, results = metric_words(standings.metric), standings.results
    lines = [
        f"Sorted by {metric}. Always guessing the commonest label scores {standings.baseline:.3f}.",
        f"Precision, recall and F1 are {_average(standings)} averages.",
    ]
    if not standings.dataset.targets.task.exclusive:
        lines[-1] += " For accuracy, every label of a row must be right."
    if standings.metric in AREAS:
        targets = standings.dataset.targets
        positive = positive_label(targets.task, targets.support())
        whose = "macro averages" if positive is None else f"for {shown(targets.labels[positive])}"
        lines.append(f"ROC AUC and average precision are {whose}, and means over the folds.")
    if standings.dataset.weighted:
        lines.append("Scores are by weight: each row counts as much as its weight.")
    if len(results) > 1:
        everyone = all(result.tied_with_best for result in results)
        lines.append(
            "* The best, or not significantly worse (paired test, 5% level)."
            + " These rows cannot tell the recipes apart." * everyone
        )
    if spread := standings.spread:
        lines.append(describe_spread(spread, standings.metric))
    return lines


def describe_spread(spread: Spread, metric: str) -> str:
    return (
        f"Of the spread in {metric_words(metric)}, {percent(spread.features, 0)} came from the "
        f"features, {percent(spread.learner, 0)} from the learner "
        f"and {percent(spread.pairing, 0)} from how they pair."
    )


def beats_guessing(standings: Standings) -> bool:
    """Judges the best recipe as `train` would too, since a coin beats one label on weighted F1."""
    best, held = standings.best, standings.held.bare()
    if best.score(standings.metric) <= standings.baseline:
        return False
    if best.area:
        scores = area_estimate(standings.metric, best.area, held)
        return not may_be_guessing(scores, standings.baseline)
    metric, none = standings.settings.aim(held.targets.task), np.zeros(len(held))
    scored = held.with_predictions(none.astype(np.float32), best.predicted, none)
    guessing = baseline(metric, held.targets.totals(held.weights))
    return not may_be_guessing(estimate(metric, scored), guessing)


def caution_lines(standings: Standings) -> list[str]:
    """Returns the cautions of a comparison: recipes that were skipped, and a best without skill."""
    names: dict[str, list[str]] = {}
    for skip in standings.skipped:
        names.setdefault(skip.reason, []).append(shown(skip.recipe, LONGEST_RECIPE))
    lines = (f"Skipped {', '.join(own)}: {shown(reason, 600)}" for reason, own in names.items())
    found: list[str] = [caution_line("recipe_skipped", line) for line in lines]
    if not beats_guessing(standings):
        line = "Even the best recipe may be no better than always guessing the commonest label."
        found.append(caution_line("no_skill", line))
    return found


def _curve(curve: Curve, metric: str) -> str:
    best = max(curve.points, key=lambda point: point.score)
    rows = [
        (
            shown(point.value),
            f"{1 - point.train_accuracy:.3f}",
            f"{1 - point.accuracy:.3f}",
            f"{point.train_accuracy - point.accuracy:.3f}",
        )
        for point in curve.points
    ]
    setting = shown(curve.setting)
    return "\n".join(
        [
            f"{shown(curve.recipe, LONGEST_RECIPE)} by {setting}",
            table([(setting, "Train error", "Held-out error", "Gap"), *rows]),
            f"Best {metric_words(metric)} at {setting}={shown(best.value)}. "
            "A high training error means underfitting; a wide gap, overfitting.",
        ]
    )
