"""A model as it stands before anything is measured."""

from __future__ import annotations

import datetime
import math
import platform

import numpy as np

from sortal.learners.base import output_count
from sortal.model.card import Card
from sortal.model.fitted import FittedModel
from sortal.tables.dataset import Label, Schema
from sortal.version import __version__

_LOWEST_CUT = 0.4  # of the margin, below 0


def draft_model(
    labels: tuple[Label, ...],
    multi_label: bool,
    schema: Schema,
    *,
    rows: int,
    label_rows: tuple[int, ...],
    metric: str,
    baseline: float,
    balance: bool,
) -> FittedModel:
    """Without its one member, whose scores it scales by a rule of thumb for an SVM's margins."""
    outputs = output_count(len(labels), multi_label)
    scale = 3.5 if multi_label or outputs == 1 else 1 + 1.5 * math.log(len(labels))
    built = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    versions = {"sortal": __version__, "python": platform.python_version(), "numpy": np.__version__}
    card = Card(rows, metric, baseline, None, False, built, versions, label_rows)
    blend, bias = np.array([scale], np.float32), np.zeros(outputs, np.float32)
    # An SVM is slow to say yes to a rare label. With no held-out rows, this moves its cut-off.
    rarity = np.maximum(1 - 2 * np.array(label_rows) / rows, 0)
    shifts = (_LOWEST_CUT * scale * rarity * (multi_label and not balance)).astype(np.float32)
    return FittedModel(labels, multi_label, (), blend, bias, shifts, schema, card)
