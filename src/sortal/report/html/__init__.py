"""Self-contained pages for `--report`, and fragments for notebooks."""

from sortal.report.html.audit import audit_page
from sortal.report.html.comparison import comparison_page
from sortal.report.html.fragments import (
    audit_fragment,
    comparison_fragment,
    evaluation_fragment,
    explanation_fragment,
    model_fragment,
    terms_fragment,
    update_fragment,
)
from sortal.report.html.model_pages import evaluation_page, training_page
from sortal.report.html.rendering import write_page

__all__ = [
    "audit_fragment",
    "audit_page",
    "comparison_fragment",
    "comparison_page",
    "evaluation_fragment",
    "evaluation_page",
    "explanation_fragment",
    "model_fragment",
    "terms_fragment",
    "training_page",
    "update_fragment",
    "write_page",
]
