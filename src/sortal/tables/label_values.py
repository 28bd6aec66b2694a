"""Reads the `LABEL=N` that several options take."""

from __future__ import annotations

from sortal.errors import SortalError
from sortal.tables.wording import quoted


def label_and_number(text: str, form: str) -> tuple[str, float]:
    """`form` completes "Write ..." in the error, as in "a cost as LABEL=N, such as fraud=10"."""
    label, _, number = text.rpartition("=")  # a label may hold one too
    try:
        return label, float(number if label else "")
    except ValueError:
        raise SortalError(f"Write {form}, not {quoted(text)}.") from None
