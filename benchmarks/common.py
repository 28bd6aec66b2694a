"""What the benchmarks share: data sets, timing, peak memory and Markdown tables."""

import argparse
import ctypes
import gc
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

THREADS = 2


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    labels: list[str]


@dataclass(frozen=True)
class DataSet:
    name: str
    train: Rows
    test: Rows


def load_set(folder: Path) -> DataSet:
    """Read a folder's train.parquet and test.parquet, each with the columns text and label."""
    train, test = (pl.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    return DataSet(
        folder.name,
        Rows(train["text"].to_list(), train["label"].to_list()),
        Rows(test["text"].to_list(), test["label"].to_list()),
    )


def single_label_sets(data_folder: Path) -> dict[str, Path]:
    """The subfolders that hold a single-label data set, by name."""
    return {
        train.parent.name: train.parent
        for train in sorted(data_folder.glob("*/train.parquet"))
        if train.with_name("test.parquet").exists()
        and not pl.read_parquet_schema(train)["label"].is_nested()
    }


def comma_separated(argument: str) -> list[str]:
    return argument.split(",")


def data_parser(description: str) -> argparse.ArgumentParser:
    """A command line that takes a folder of data sets and, optionally, some of their names."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "data_folder", type=Path, help="a subfolder a set, with train.parquet and test.parquet"
    )
    parser.add_argument("--sets", type=comma_separated, metavar="A,B", help="default: all")
    return parser


def chosen_sets(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[Path]:
    found = single_label_sets(arguments.data_folder)
    if not found:
        parser.error(
            f"no subfolder of {arguments.data_folder} has a single-label "
            "train.parquet and test.parquet"
        )
    for name in arguments.sets or []:
        if name not in found:
            parser.error(f"no single-label set named {name!r}; there are {', '.join(found)}")
    return [found[name] for name in arguments.sets or found]


def seconds_of(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    del result  # Held until now, so that freeing it is not timed.
    return seconds


def median_seconds(
    work: Callable[[], object], *, repeats: int, budget: float, earlier: Sequence[float] = ()
) -> float:
    """The median of up to `repeats` runs; none starts once `budget` seconds are spent.

    `earlier` holds the times of runs already made, which count towards both limits.
    """
    times = list(earlier)
    while len(times) < repeats and sum(times) < budget:
        times.append(seconds_of(work))
    return statistics.median(times)


class PeakMemory:
    """How far this process's resident memory rose inside a `with` block.

    `bytes` stays None off Linux, where the high-water mark cannot be reset.
    """

    bytes: int | None = None

    def __enter__(self) -> "PeakMemory":
        if sys.platform == "linux":
            _release_free_memory()
            Path("/proc/self/clear_refs").write_text("5")  # 5 resets VmHWM to VmRSS.
            self._before = _status_bytes("VmRSS")
        return self

    def __exit__(self, *exception: object) -> None:
        if sys.platform == "linux":
            self.bytes = max(0, _status_bytes("VmHWM") - self._before)


def _release_free_memory() -> None:
    # Freed pages that the allocator still holds would be reused without showing as growth.
    gc.collect()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", status)[1])


def megabytes(size: int | None) -> str:
    return "" if size is None else f"{size / 1e6:,.1f}"


def times(ratio: float) -> str:
    if ratio < 0.1:
        return f"{ratio:.2g}×"
    return f"{ratio:,.2f}×" if ratio < 10 else f"{ratio:,.1f}×"


def markdown_table(rows: Sequence[dict[str, str]], *, text_columns: int = 1) -> str:
    """Keys are headings. The first `text_columns` columns align left, the figures right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    columns = []
    for position, heading in enumerate(headings):
        cells = [heading, *(row.get(heading, "") for row in rows)]
        width = max(3, *map(len, cells))
        is_text = position < text_columns
        column = [cell.ljust(width) if is_text else cell.rjust(width) for cell in cells]
        column.insert(1, "-" * width if is_text else "-" * (width - 1) + ":")
        columns.append(column)
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def announce(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
