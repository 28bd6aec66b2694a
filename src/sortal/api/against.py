"""Reads the rows of an evaluation again, for an older model whose columns may differ."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sortal.api.options import reading_from
from sortal.api.outputs import paths_in
from sortal.errors import SortalError
from sortal.model.fitted import FittedModel
from sortal.options import FileName, Options
from sortal.tables.assembly import without_extras
from sortal.tables.dataset import Dataset, Inputs, Schema
from sortal.tables.loading import load_draft

_INPUT_FIELDS = "text", "categories", "numbers", "notations", "units"


def inputs_of_old(
    old: FittedModel, new: FittedModel, dataset: Dataset, data: Any, labels: Any, options: Options
) -> Inputs:
    """Returns the rows of `dataset`, which was loaded from `data`, in the old model's columns."""
    columns = _columns(old.schema)
    if columns == _columns(new.schema):
        return dataset.inputs
    if not dataset.schema.text or not any(columns.values()) or isinstance(data, Dataset):
        return without_extras(dataset.inputs.texts, old.schema)
    if any(map(_is_pipe, paths_in(data))):
        raise SortalError(
            "The two models read different columns, so the rows are read twice, which a pipe "
            "does not allow. Save them in a file."
        )
    try:
        draft = load_draft(data, labels, reading_from(options), replace(new.schema, **columns))
    except SortalError as error:
        raise SortalError(f"The old model cannot read these rows. {error}") from None
    return draft.inputs.take(np.searchsorted(draft.origins.rows, dataset.origins.rows))


def _is_pipe(path: FileName) -> bool:
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def _columns(schema: Schema) -> dict[str, Any]:
    return {name: getattr(schema, name) for name in _INPUT_FIELDS}
