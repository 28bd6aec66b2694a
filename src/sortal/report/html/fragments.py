"""Results for a notebook: no script, no work beyond drawing, and styles that stay inside."""

from __future__ import annotations

from collections.abc import Sequence

from sortal.cautions import Caution, CautionLine
from sortal.diagnosis.audit.findings import Findings
from sortal.diagnosis.explain.reasons import LabelTerms, TextReasons
from sortal.diagnosis.outcomes import Outcomes
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.expectation_text import falls_short, repeats_lines, verdict
from sortal.report.html.audit import audit_values, audit_verdict
from sortal.report.html.charts import review_charts
from sortal.report.html.comparison import comparison_verdict
from sortal.report.html.excerpts import excerpt
from sortal.report.html.heat_map import HeatMap
from sortal.report.html.rendering import render_fragment
from sortal.report.html.review import Review
from sortal.report.layout import figure
from sortal.report.scores_text import area_lines, headlines
from sortal.training.comparing.standings import Standings
from sortal.training.run import Run

Cautions = Sequence[Caution]
_EXPLAINED_WIDTH = 5_000
_MOST_MAPPED = 24  # labels


def model_fragment(
    model: FittedModel, run: Run | None = None, test: Scores | None = None, cautions: Cautions = ()
) -> str:
    said = verdict(model, bool(run and run.split), run)
    lines, card = _plain(said), model.card
    if card.estimate is None:  # the list of cautions has the whole sentence
        lines.insert(0, "The model is not measured")
    elif isinstance(said[0], CautionLine):
        score = figure(card.estimate.value, card.metric, 0) + " by weight" * card.estimate.weighted
        scope = " on new texts" * bool(repeats_lines(card))
        lines.insert(0, f"At {score}{scope}, the model may be no better than guessing")
    elif test and falls_short(card, test.score(card.metric), test.rows):
        lines.insert(0, "It scores clearly lower on the test texts than this estimate")
    lines += ["Test: " + " ".join(_plain(headlines(test)))] if test else []
    return render_fragment("model", cautions, model=model, run=run, lines=lines)


def evaluation_fragment(
    scores: Scores, cautions: Cautions = (), outcomes: Outcomes | None = None
) -> str:
    """Without the `outcomes`, which a copy lacks, the only chart is the confusion matrix."""
    return render_fragment(
        "evaluation",
        cautions,
        scores=scores,
        lines=_plain(headlines(scores)) + area_lines(scores),
        map=HeatMap.of(scores, _MOST_MAPPED),
        drawn=review_charts(Review(outcomes, (), scores)) if outcomes else None,
    )


def comparison_fragment(standings: Standings, cautions: Cautions = ()) -> str:
    found = comparison_verdict(standings)
    return render_fragment("comparison", cautions, standings=standings, verdict=found)


def audit_fragment(findings: Findings, cautions: Cautions = ()) -> str:
    values = audit_values(findings)
    return render_fragment("audit", cautions, verdict=audit_verdict(findings), **values)


def update_fragment(lines: Sequence[str], cautions: Cautions) -> str:
    return render_fragment("summary", cautions, lines=_plain(lines))


def _plain(lines: Sequence[str]) -> list[str]:
    """Returns the lines that the list of cautions will not show."""
    return [line for line in lines if not isinstance(line, CautionLine)]


def terms_fragment(labels: Sequence[LabelTerms], among: int) -> str:
    return render_fragment("label_terms", labels=labels, among=among)


def explanation_fragment(explanation: TextReasons) -> str:
    text = explanation.text
    marked = [(own, excerpt(text, own.spans, _EXPLAINED_WIDTH)) for own in explanation.reasons]
    return render_fragment("explanation", explanation=explanation, marked=marked)
