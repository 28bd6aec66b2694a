"""Holds the results of `Model.explain`, and of `errors` and `patterns`."""

from __future__ import annotations

from collections.abc import Mapping
from math import isnan
from typing import Any, Self

from sortal.api.description import plain
from sortal.api.outputs import Outputs
from sortal.diagnosis.explain.label_terms import telling_terms
from sortal.diagnosis.explain.mistakes import find_mistakes
from sortal.diagnosis.explain.predictions import explain_text
from sortal.diagnosis.explain.reasons import LabelTerms, Mistake, TextReasons
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.pattern import Pattern
from sortal.diagnosis.patterns.search import find_patterns
from sortal.errors import SortalError
from sortal.model.fitted import FittedModel
from sortal.options import FileName
from sortal.report import explanation_text
from sortal.report.explanation_text import describe_patterns
from sortal.tables.dataset import Inputs

_CELL_CHARACTERS = 16_000  # within Excel's limit, even if it counts each as two
_ALL_LABELS_UP_TO, _COMMONEST = 100, 30


class Explanation(TextReasons):
    """Explains one prediction. Each of its `reasons` has a `label` and the weighted `words`."""

    @classmethod
    def of(cls, model: FittedModel, row: Inputs) -> Self:
        return cls(**vars(explain_text(model, row)))

    def to_dict(self) -> dict[str, Any]:
        return plain(self)

    def __repr__(self) -> str:
        return explanation_text.describe_reasons(self)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.explanation_fragment(self)


class LabelExplanation(tuple[LabelTerms, ...]):
    """A tuple with each `label` and its strongest `terms`."""

    _shown: list[LabelTerms]

    @classmethod
    def of(cls, model: FittedModel, top: int) -> Self:
        if top < 1:
            raise SortalError(f"top must be 1 or more, not {top}.")
        found, rows = cls(telling_terms(model, top)), model.card.label_rows
        commonest = sorted(range(len(found)), key=lambda at: -rows[at] if rows else 0)
        few = len(found) <= _ALL_LABELS_UP_TO
        found._shown = list(found) if few else [found[at] for at in commonest[:_COMMONEST]]
        return found

    def to_dict(self) -> dict[str, Any]:
        return {"labels": list(map(plain, self))}

    def __repr__(self) -> str:
        return explanation_text.describe_terms(self._shown, len(self))

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.terms_fragment(self._shown, len(self))


class Errors(tuple[Mistake, ...]):
    """A tuple of mistakes, the most confident first."""

    _sources: tuple[str, ...] = ()
    _extras: Mapping[str, list[Any]] = {}

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        wrong = outcomes.surest_first(~outcomes.right)
        found, inputs = cls(find_mistakes(outcomes, wrong)), outcomes.inputs.take(wrong)
        found._extras = {name: list(column) for name, column in inputs.categories.items()} | {
            name: [None if isnan(number) else number for number in column.tolist()]
            for name, column in inputs.numbers.items()
        }
        found._sources = outcomes.dataset.origins.files
        return found

    def to_columns(self) -> dict[str, list[Any]]:
        """Returns the table that `save` writes, ready for a frame."""
        names = "file", "line", "row", "text", "label", "predicted"
        columns = {
            **{name: [getattr(mistake, name) for mistake in self] for name in names},
            "confidence": [round(mistake.confidence, 6) for mistake in self],
            "misled_by": list(map(explanation_text.misled_by, self)),
        }
        return columns | {name: own for name, own in self._extras.items() if name not in columns}

    def save(self, path: FileName) -> None:
        """Writes .csv, .tsv, .jsonl, .json, .parquet or .xlsx. A workbook cuts long texts."""
        from sortal.tables.output.writing import write_table

        Outputs(errors=path).checked(self._sources)
        columns = self.to_columns()
        if str(path).lower().endswith(".xlsx"):
            columns |= {name: list(map(_cut, columns[name])) for name in ("text", "misled_by")}
        write_table(columns, str(path), to_fill_in=True)

    def to_dict(self) -> dict[str, Any]:
        return {"errors": list(map(plain, self))}

    def __repr__(self) -> str:
        return explanation_text.describe_mistakes(self)


class Patterns(tuple[Pattern, ...]):
    """A tuple of groups of similar mistakes, each with a `title` and `advice`, costliest first."""

    _rows: list[list[int]]

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        found = cls(find_patterns(outcomes))
        rows = outcomes.dataset.origins.rows[outcomes.rows]
        found._rows = [rows[list(pattern.examples)].tolist() for pattern in found]
        return found

    def to_dict(self) -> dict[str, Any]:
        # Here `examples` are data rows of the input, from 0, as an error's `row` is.
        pairs = zip(self, self._rows, strict=True)
        return {"patterns": [plain(pattern) | {"examples": rows} for pattern, rows in pairs]}

    def __repr__(self) -> str:
        return describe_patterns(self) or "The mistakes share no pattern that stands out."


def _cut(text: str) -> str:
    return text if len(text) <= _CELL_CHARACTERS else f"{text[:_CELL_CHARACTERS]}…"
