"""Results for a notebook: no script, no work beyond drawing, and styles that stay inside."""

from __future__ import annotations

from collections.abc import Sequence

from sortal.diagnosis.audit.findings import Findings
from sortal.diagnosis.explain.reasons import LabelTerms, TextReasons
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.report.html.audit import audit_values, audit_verdict
from sortal.report.html.comparison import comparison_verdict
from sortal.report.html.excerpts import excerpt
from sortal.report.html.rendering import render_fragment
from sortal.report.model_text import verdict
from sortal.report.scores_text import headlines
from sortal.training.comparing.standings import Standings
from sortal.training.run import Run

_EXPLAINED_WIDTH = 5_000


def model_fragment(model: FittedModel, run: Run | None = None, test: Scores | None = None) -> str:
    lines = verdict(model, tried_to=bool(run and run.split))
    lines += ["Test: " + " ".join(headlines(test))] if test else []
    return render_fragment("model", model=model, run=run, lines=lines)


def evaluation_fragment(scores: Scores) -> str:
    return render_fragment("evaluation", scores=scores, lines=headlines(scores))


def comparison_fragment(standings: Standings) -> str:
    return render_fragment("comparison", standings=standings, verdict=comparison_verdict(standings))


def audit_fragment(findings: Findings) -> str:
    return render_fragment("audit", verdict=audit_verdict(findings), **audit_values(findings))


def explanation_fragment(explanation: TextReasons | Sequence[LabelTerms]) -> str:
    if not isinstance(explanation, TextReasons):
        return render_fragment("label_terms", labels=list(explanation))
    text = explanation.text
    marked = [(own, excerpt(text, own.spans, _EXPLAINED_WIDTH)) for own in explanation.reasons]
    return render_fragment("explanation", explanation=explanation, marked=marked)
