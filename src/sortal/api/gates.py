"""Says, in a sentence each, which of the gates asked for an evaluation fails."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

from sortal.diagnosis.against.findings import Against
from sortal.diagnosis.against.scoring import LOSSES
from sortal.errors import SortalError
from sortal.model.evaluation import Scores
from sortal.report.against_text import difference_sentence
from sortal.report.layout import metric_words
from sortal.tables.names import Spellings
from sortal.tables.wording import quoted

NEEDS_AGAINST = "--max-drop limits the drop from another model. Name that with --against."
_NEW_ROWS = "on rows that were kept out of training"


class Minimum(NamedTuple):
    name: str
    value: float | None
    least: float | None  # None if it was not asked for
    unmeasured: str = ""  # why there is no value


def recall_minimums(scores: Scores, asked: Mapping[Any, float]) -> list[Minimum]:
    if not isinstance(asked, Mapping):
        raise SortalError(f'min_recall= takes a dict such as {{"fraud": 0.9}}, not {asked!r:.40}.')
    recalls = {own.label: own.recall for own in scores.per_label if own.support}
    spellings, unmeasured = Spellings(recalls), "no row has that label"
    return [
        Minimum(f"Recall of {quoted(label)}", recalls.get(spellings.find(label)), least, unmeasured)
        for label, least in asked.items()
    ]


def below_minimums(minimums: Iterable[Minimum], on_training_rows: bool) -> list[str]:
    failures: list[str] = []
    for name, value, least, unmeasured in minimums:
        if least is None:
            continue
        if not isinstance(least, Real) or not 0 <= least <= 1:
            raise SortalError(f"A minimum is a share from 0 to 1, such as 0.9, not {least}.")
        if value is None:
            failures.append(f"{name} cannot reach {least:g}: {unmeasured}.")
        elif value < least:
            failures.append(f"{name} is {value:.4f}, below the minimum of {least:g}.")
        elif on_training_rows:
            failures.append(
                f"{name} cannot be shown to reach {least:g} on rows that the model learned "
                f"from. Evaluate it {_NEW_ROWS}."
            )
    return failures


def below_old(against: Against | None, max_drop: float | None, on_training_rows: bool) -> list[str]:
    if against is None:
        if max_drop is not None:
            raise SortalError(NEEDS_AGAINST)
        return []
    most = math.inf if against.metric in LOSSES else 1
    if max_drop is not None and (not isinstance(max_drop, Real) or not 0 <= max_drop < most):
        raise SortalError(f"Write the largest drop as in 0.01, which is one point, not {max_drop}.")
    if against.worse:
        failure = f"The new model is worse than the old one. {difference_sentence(against)}"
    elif max_drop is not None and against.drop > max_drop + 1e-12:
        failure = (
            f"The new model's {metric_words(against.metric)} is worse by {against.drop:.4f}, "
            f"more than the allowed {max_drop:g}."
        )
    elif on_training_rows or against.flatters_new:
        return [
            "The new model cannot be shown to match the old one on rows that it learned from. "
            f"Compare them {_NEW_ROWS}."
        ]
    else:
        return []
    if against.flatters_old:
        failure += f" But the old model learned from many of these rows. Compare them {_NEW_ROWS}."
    return [failure]
