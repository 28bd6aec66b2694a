"""A `Reading` holds the user's options for reading a table."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Reading:
    """These options say how to read a table. Any that is left empty is worked out from the data."""

    text: tuple[str, ...] = ()
    label: tuple[str, ...] = ()  # several for 0/1 columns
    extra: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()  # those of `extra` that are so, whatever they look like
    weight: str | None = None
    group: str | None = None
    date: str | None = None
    label_separator: str | None = None
    levels: tuple[str, ...] = ()  # of a taxonomy, from the top down
    level_separator: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    quote: str | None = None  # one character, or "none"
    header: bool | None = None
    day_first: bool | None = None  # 01/02/2024 is in February
    decimal_comma: bool | None = None  # 1,234 is less than two
