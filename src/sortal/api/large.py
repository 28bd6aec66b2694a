"""Decides whether data is read whole or in shards. Small data imports nothing more."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sortal.api.options import bytes_in
from sortal.errors import SortalError
from sortal.model.memory import usable_bytes
from sortal.tables.values import is_path

WHOLE = "all"
_MEMORY_A_BYTE = 25  # of text, at the peak of a search in memory
_UNPACKED = 3  # times the size of a Parquet or gzip file


@dataclass(frozen=True)
class Sharding:
    paths: tuple[str, ...]
    memory: int | None
    cluster: str | None
    cause: str = ""  # why it was chosen, if the user did not ask for it

    def refuse(self, **given: object) -> None:
        """`given` are flags that cannot work on shards, and their values."""
        flags = [f"--{name.replace('_', '-')}" for name, value in given.items() if value]
        if flags:
            needs = "needs" if len(flags) == 1 else "need"
            raise self.error(f"{' and '.join(flags)} {needs} all rows in memory.")

    def error(self, problem: str) -> SortalError:
        if self.cause:
            return SortalError(
                f"{self.cause} But {problem} To try reading it whole, add --memory {WHOLE}."
            )
        return SortalError(
            f"With {'--cluster' if self.cluster else '--memory'} the rows are read in shards, "
            f"but {problem}"
        )


def sharding(
    data: Any, labels: Any, memory: int | str | None, cluster: str | None
) -> Sharding | None:
    """None for data that is to be read whole."""
    if memory == WHOLE:
        if cluster is not None:
            raise SortalError(f"A cluster reads in shards, so --memory cannot be {WHOLE}.")
        return None
    given = data if isinstance(data, list | tuple) else [data]
    are_files = labels is None and len(given) > 0 and all(map(is_path, given))
    paths = tuple(map(os.fspath, given)) if are_files else ()
    if memory is not None or cluster is not None:
        if not paths:
            raise SortalError(
                "memory= and cluster= are for files that hold both texts and labels, and this "
                "data is in memory already. Pass a path, or a list of paths."
            )
        return Sharding(paths, None if memory is None else bytes_in(memory), cluster)
    needed = _MEMORY_A_BYTE * sum(map(_text_bytes, paths))
    if needed <= usable_bytes():
        return None
    cause = (
        f"Read whole, the data would take about {needed / 1e9:,.1f} GB, and "
        f"{usable_bytes() / 1e9:,.1f} GB can be used, so it is read in shards."
    )
    return Sharding(paths, None, None, cause)


def _text_bytes(path: str) -> int:
    """Roughly. What is not a file counts for nothing; reading it will say what is wrong."""
    with suppress(OSError, ValueError, RuntimeError):
        file = Path(path).expanduser()
        if file.is_file():
            packed = file.suffix.lower() in (".gz", ".parquet")
            return file.stat().st_size * (_UNPACKED if packed else 1)
    return 0
