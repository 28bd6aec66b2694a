"""The pages of `train` and `evaluate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sortal.cautions import Caution
from sortal.diagnosis.against.findings import Against
from sortal.diagnosis.curves import recipe_scores
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.patterns.search import find_patterns
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.against_text import against_lines
from sortal.report.html import charts
from sortal.report.html.excerpts import WIDTH, numbering, source_of
from sortal.report.html.heat_map import HeatMap
from sortal.report.html.rendering import render_page, without_folders
from sortal.report.html.review import Review
from sortal.report.html.samples import Sampler
from sortal.report.html.steps import measure_it, more_rows, next_steps
from sortal.report.html.verdict import evaluation_verdict, training_verdict
from sortal.runtime.progress import report
from sortal.training.run import Run

_MOST_PATTERNS = 12
_EXAMPLES = 3  # of a pattern


def training_page(
    model: FittedModel,
    run: Run,
    test: Outcomes | None = None,
    test_scores: Scores | None = None,
    *,
    held_out: Outcomes | None = None,
    patterns: Sequence[Pattern] | None = None,
    cautions: Sequence[Caution] = (),
) -> str:
    """Draws the held-out rows, so that the test rows stay unread; failing those, the test rows."""
    outcomes = held_out or Outcomes.out_of_fold(model, run) or test
    review = _review(outcomes, patterns, test_scores) if outcomes else None
    losses = {str(recipe): charts.loss_chart(own) for recipe, own in run.losses.items() if own}
    return render_page(
        "model.html",
        "Training report",
        run.dataset.origins.files,
        without_folders(cautions, test.dataset.origins.files if test else ()),
        verdict=training_verdict(model, review, test_scores),
        steps=next_steps(review) if review else [measure_it(run.split is not None)],
        model=model,
        run=run,
        test=test_scores,
        losses=losses,
        tried=recipe_scores(model, run),
        **(_evidence(review) if review else {"review": None}),
    )


def evaluation_page(
    outcomes: Outcomes,
    scores: Scores,
    *,
    patterns: Sequence[Pattern] | None = None,
    cautions: Sequence[Caution] = (),
    against: Against | None = None,
) -> str:
    review, origins = _review(outcomes, patterns, scores), outcomes.dataset.origins
    return render_page(
        "model.html",
        "Evaluation report",
        origins.files,
        cautions,
        verdict=evaluation_verdict(review),
        steps=next_steps(review),
        model=outcomes.model,
        run=None,
        test=scores,
        losses={},
        tried=None,
        against=against,
        against_lines=against and against_lines(against),
        where=lambda row: source_of(origins, int(origins.rows.searchsorted(row))),
        **_evidence(review),
    )


def _review(outcomes: Outcomes, patterns: Sequence[Pattern] | None, test: Scores | None) -> Review:
    return Review(outcomes, find_patterns(outcomes) if patterns is None else patterns, test)


def _evidence(review: Review) -> dict[str, Any]:
    report("Drawing the report")
    heat_map = HeatMap.of(review.scores)
    sampler = Sampler(review.outcomes, heat_map.labels)
    patterns = [pattern for pattern in review.patterns if pattern.kind != "cleaner"]
    drawn = [(own, own.examples[:_EXAMPLES]) for own in patterns[:_MOST_PATTERNS]]
    mistakes = sampler.mistakes([place for _, examples in drawn for place in examples])
    curve = review.learning
    return {
        "review": review,
        "map": heat_map,
        "mistakes": list(mistakes.values()),
        "right": sampler.right(),
        "width": WIDTH,
        "numbering": numbering(review.outcomes.dataset.origins),
        "patterns": [(own, [mistakes[at] for at in ats if at in mistakes]) for own, ats in drawn],
        "cleaners": [pattern for pattern in review.patterns if pattern.kind == "cleaner"],
        "more_patterns": len(patterns[_MOST_PATTERNS:]),
        **charts.review_charts(review),
        "learning": curve and (charts.learning_chart(curve), more_rows(curve, review.weighted)),
    }
