"""Builds the columns that `predict` adds to a table."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from sortal.model.decisions import Predictions
from sortal.model.fitted import FittedModel
from sortal.tables.dataset import Inputs


def prediction_columns(
    model: FittedModel, inputs: Inputs, top: int, explain: bool
) -> dict[str, Any]:
    if top == 1 and not explain:
        return _answers(model, model.predict(inputs))
    batches = [_with_more(model, batch, top, explain) for batch in model.batches(inputs)]
    if len(batches) == 1:
        return batches[0]
    return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def _joined(parts: list[Any]) -> Any:
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _with_more(model: FittedModel, inputs: Inputs, top: int, explain: bool) -> dict[str, Any]:
    logits, evidence = model.scorer.score(inputs)
    chosen = model.rule.decide(logits, evidence)
    columns = _answers(model, chosen)
    if min(top, len(model.labels)) > 1:
        count = min(top, len(model.labels)) - 1
        ranking = model.scorer.rank(model.task, logits, count, without=chosen.values)
        for place, probabilities in enumerate(ranking.probabilities().T.copy()):
            columns[f"predicted_{place + 2}"] = model.names_or_none(ranking.labels[:, place])
            columns[f"confidence_{place + 2}"] = probabilities
    if explain:
        from sortal.diagnosis.explain.predictions import strongest_words

        columns["explanation"] = strongest_words(model, inputs, logits, chosen.values)
    return columns


def _answers(model: FittedModel, chosen: Predictions) -> dict[str, Any]:
    return {
        "predicted": model.names(chosen.values),
        "confidence": chosen.confidence,
        "accepted": chosen.accepted,
    }
