"""The columns that `predict` adds to a table."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from sortal.model.decisions import Predictions
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array, Floats
from sortal.tables.dataset import Inputs

_CELLS_A_BATCH = 1 << 21  # of probabilities: many rows by many labels would fill the memory


def prediction_columns(
    model: FittedModel, inputs: Inputs, top: int, explain: bool
) -> dict[str, Any]:
    if top == 1 and not explain:
        return _answers(model, model.predict(inputs))
    step = max(_CELLS_A_BATCH // len(model.labels), 1)
    if len(inputs) <= step:
        return _with_more(model, inputs, top, explain)
    pieces = (inputs.slice(start, start + step) for start in range(0, len(inputs), step))
    batches = [_with_more(model, piece, top, explain) for piece in pieces]
    return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def _joined(parts: list[Any]) -> Any:
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _with_more(model: FittedModel, inputs: Inputs, top: int, explain: bool) -> dict[str, Any]:
    logits, evidence = model.scorer.score(inputs)
    chosen = model.rule.decide(logits, evidence)
    columns = _answers(model, chosen)
    if top > 1:
        columns |= _runners_up(model, logits, chosen.values, top)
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


def _runners_up(model: FittedModel, logits: Floats, predicted: Array, top: int) -> dict[str, Any]:
    chances, rows = model.task.probabilities(logits), np.arange(len(logits))
    chances[model.task.pairs(predicted)] = -1
    columns: dict[str, Any] = {}
    for rank in range(2, min(top, len(model.labels)) + 1):
        best = chances.argmax(axis=1)
        left = chances[rows, best] >= 0
        columns[f"predicted_{rank}"] = model.names_or_none(np.where(left, best, -1))
        columns[f"confidence_{rank}"] = np.maximum(chances[rows, best], 0)
        chances[rows, best] = -1
    return columns
