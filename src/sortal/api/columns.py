"""Builds the columns that `predict` adds to a table."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from sortal.model.fitted import FittedModel
from sortal.model.ranking import every_probability
from sortal.tables.dataset import Inputs
from sortal.tables.names import column_names


def prediction_columns(
    model: FittedModel, inputs: Inputs, top: int, probabilities: bool, explain: bool
) -> dict[str, Any]:
    batches = [_columns(model, own, top, probabilities, explain) for own in model.batches(inputs)]
    if len(batches) == 1:
        return batches[0]
    return {name: _joined([batch[name] for batch in batches]) for name in batches[0]}


def _joined(parts: list[Any]) -> Any:
    return list(chain(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _columns(
    model: FittedModel, inputs: Inputs, top: int, probabilities: bool, explain: bool
) -> dict[str, Any]:
    logits, evidence = model.scorer.score(inputs)
    chosen = model.rule.decide(logits, evidence)
    columns: dict[str, Any] = {}
    columns["predicted"], columns["confidence"] = model.answers(chosen)
    columns["accepted"] = chosen.accepted
    labels, chances = model.rule.next_best(logits, evidence, top - 1, chosen.values)
    cut = model.rule.cut_short(chosen)  # after a parent comes the likeliest label beneath it
    if len(cut):
        labels[cut] = np.column_stack([chosen.values, labels])[cut, :-1]
        chances[cut] = np.column_stack([chosen.confidence, chances])[cut, :-1]
    for place in range(top - 1):
        columns[f"predicted_{place + 2}"] = model.names_or_none(labels[:, place])
        columns[f"confidence_{place + 2}"] = chances[:, place].copy()
    if probabilities:
        names = column_names(f"p_{label}" for label in model.labels)  # 1 and "1" are two labels
        by_label = np.ascontiguousarray(every_probability(model, logits, evidence).T)
        columns.update(zip(names, by_label, strict=True))
    if explain:
        from sortal.diagnosis.explain.predictions import strongest_words

        columns["explanation"] = strongest_words(model, inputs, logits, chosen.values)
    return columns
