"""Makes a sheet in which to label the texts of new topics, with the columns that the model read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from sortal.diagnosis.drift.findings import NewTopic
from sortal.model.fitted import FittedModel
from sortal.tables.dataset import Inputs
from sortal.tables.names import folded


def sheet_to_label(model: FittedModel, inputs: Inputs, topics: Sequence[NewTopic]) -> pl.DataFrame:
    """Returns a topic's texts together, the most typical first."""
    rows = np.array([row for topic in topics for row in topic.rows[: topic.texts]], np.int64)
    schema, inputs = model.schema, inputs.take(rows)
    columns = [
        pl.Series(name, list(inputs.column(number)), pl.String)
        for number, name in enumerate(schema.text or ["text"], 1)
    ]
    columns += [
        pl.Series(name, [None] * len(rows), pl.String) for name in schema.label or ["label"]
    ]
    columns += [pl.Series(name, list(own), pl.String) for name, own in inputs.categories.items()]
    columns += [pl.Series(name, own, nan_to_null=True) for name, own in inputs.numbers.items()]
    answers, confidence = model.answers(model.predict(inputs))
    if not model.task.exclusive:
        answers = [(schema.label_separator or "|").join(map(str, own)) for own in answers]
    named = (f"topic {at}: {', '.join(own.terms)}" for at, own in enumerate(topics, 1))
    findings = [name for name, own in zip(named, topics, strict=True) for _ in range(own.texts)]
    # A reader knows these four names as sortal's own, and takes none for the text or the label.
    added = [
        pl.Series("predicted", list(map(str, answers)), pl.String),
        pl.Series("confidence", confidence.round(4)),
        pl.Series("finding", findings, pl.String),
        pl.Series("row", rows),
    ]
    taken = {folded(column.name) for column in columns}
    while any(folded(column.name) in taken for column in added):
        added = [column.alias(f"drift_{column.name}") for column in added]
    return pl.DataFrame([*columns, *added])
