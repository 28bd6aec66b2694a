"""The text itself as a matrix, for a learner that brings its own tokenizer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.features.corpus import Rows
from sortal.features.matrix import Matrix
from sortal.runtime.arrays import Floats, Offsets
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

BYTE_VALUES = 256
_MOST_BYTES = 1 << 14  # of one text; more than any encoder reads


@dataclass(frozen=True)
class RawText:
    """A row's columns are its cleaned text's UTF-8 bytes, in order. Nothing is fitted."""

    preparation: Preparation

    def __len__(self) -> int:
        return BYTE_VALUES

    def transform(self, rows: Rows) -> Matrix:
        def compute() -> Matrix:
            whole = self.preparation.clean(rows.corpus.inputs.texts.take(rows.indices))
            starts = [whole.encoded(row).strip()[:_MOST_BYTES] for row in range(len(whole))]
            texts = Texts.from_encoded(starts)
            ones = np.ones(texts.size, np.float32)
            return Matrix(texts.offsets, texts.data.astype(np.int32), ones, BYTE_VALUES)

        return rows.memo.get(self, compute)


def text_in(matrix: Matrix, row: int) -> str:
    """Reads back what `RawText` wrote. A character that the limit cut in two is dropped."""
    columns = matrix.columns[matrix.offsets[row] : matrix.offsets[row + 1]]
    return columns[columns < BYTE_VALUES].astype(np.uint8).tobytes().decode(errors="ignore")


def extras_in(matrix: Matrix, rows: Offsets) -> Floats:
    """The columns that stand beside the text, dense."""
    dense = np.zeros((len(rows), matrix.width - BYTE_VALUES), np.float32)
    for at, row in enumerate(rows):
        own = slice(matrix.offsets[row], matrix.offsets[row + 1])
        beside = matrix.columns[own] >= BYTE_VALUES
        dense[at, matrix.columns[own][beside] - BYTE_VALUES] = matrix.values[own][beside]
    return dense
