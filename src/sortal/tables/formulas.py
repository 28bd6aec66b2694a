"""Keeps a spreadsheet from running the cells of a CSV file, in a way that can be undone."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

# A cell that already starts with apostrophes gains one too, so that undoing is exact.
_ACTIVE = r"'* *[-=+@\t\r]"
_NEGATIVE_NUMBER = r"^-[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"


def escape(frame: pl.DataFrame) -> pl.DataFrame:
    cell = pl.col(pl.String)
    active = cell.str.contains(f"^{_ACTIVE}") & ~cell.str.contains(_NEGATIVE_NUMBER)
    return frame.with_columns(pl.when(active).then("'" + cell).otherwise(cell).name.keep())


def unescape(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(f"^'({_ACTIVE})", "${1}"))


def unescaped(cells: Sequence[str]) -> list[str]:
    return unescape(pl.DataFrame({"cell": cells}))["cell"].to_list()


def is_own_output(header: Sequence[str]) -> bool:
    endings = {name.rpartition("_")[2] for name in header}
    return "predicted" in endings and not endings.isdisjoint({"confidence", "accepted", "flagged"})


def added_columns(header: Sequence[str]) -> set[str]:
    """Those that sortal put beside the user's own, if it wrote the table."""
    added = {"predicted", "confidence", "accepted", "flagged", "finding", "row"}
    return {name for name in header if name.rpartition("_")[2] in added and is_own_output(header)}
