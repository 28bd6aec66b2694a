"""Chooses the path for some data and options: whole or in shards, quick or searched."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sortal.api.options import bytes_in
from sortal.errors import SortalError
from sortal.model.memory import usable_bytes
from sortal.options import Options, unsupported
from sortal.tables.values import is_path

WHOLE = "all"
_MEMORY_A_BYTE = 25  # of text, at the peak of a search in memory
_UNPACKED = 3  # times the size of a Parquet or compressed file
_REFUSALS = {
    "quick": "Effort quick takes no {}. It fits one fixed recipe, and holds no rows out. "
    "Leave the effort at auto.",
    "recipe": "A recipe takes no {}. Give one or the other, not both.",
    "search": "The search for a recipe takes no {}. Name one with --recipe.",
}


@dataclass(frozen=True)
class Sharding:
    paths: tuple[str, ...]
    memory: int | None
    cluster: str | None
    cause: str = ""  # why it was chosen, if the user did not ask for it

    def refuse(self, *flags: str) -> None:
        """Raises for any flags, which are those that cannot work on shards."""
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


def choose_path(function: str, data: Any, labels: Any, options: Options) -> Sharding | None:
    """Refuses the options that this way of running `train` or `compare` does not list.

    Returns the plan for shards, or None for data that is to be read whole.
    """
    effort = options.get("effort")
    way = "recipe" if options.get("recipe") is not None else "search"
    way = "quick" if effort == "quick" else way
    own = {**options, "encoder": None} if has_pool(data, options) else options  # it teaches
    if function == "train" and (flags := unsupported(f"train:{way}", own)):
        raise SortalError(_REFUSALS[way].format(" or ".join(flags)))
    memory = options.get("memory")
    if memory is None and has_pool(data, options):  # only a sample of a pool is worked on
        memory = None if options.get("cluster") else WHOLE
    if plan := _sharding(data, labels, memory, options.get("cluster")):
        best = ["--effort best"] if effort == "best" else []
        plan.refuse(*unsupported(f"{function}:shards", options), *best)
    return plan


def has_pool(data: Any, options: Options) -> bool:
    given = (options.get(name) is not None for name in ("names", "unlabelled"))
    return any(given) or hasattr(data, "for_training")


def pool_files(options: Options) -> list[Any]:
    """Returns what may name a file that is read, so that no output replaces it."""
    names = options.get("names")
    return [names if is_path(names) else None, options.get("unlabelled")]


def _sharding(
    data: Any, labels: Any, memory: int | str | None, cluster: str | None
) -> Sharding | None:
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
    """Estimates a file's text. Anything else counts as 0; reading it will say what is wrong."""
    with suppress(OSError, ValueError, RuntimeError):
        file = Path(path).expanduser()
        if file.is_file():
            packed = file.suffix.lower() in (".gz", ".zst", ".parquet")
            return file.stat().st_size * (_UNPACKED if packed else 1)
    return 0
