"""How close updates of a label tree come to training on the same rows.

python benchmarks/tree_updates.py DATA --sets jobtitles,finna

It reads only the training files, and measures precision at 1 on rows that it holds out of them.
"""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl
from common import THREADS, data_parser, markdown_table

import sortal

Row = tuple[str, Any]
MOST_ROWS, HELD_OUT = 30_000, 4000


def labels_of(row: Row) -> list[str]:
    return row[1] if isinstance(row[1], list) else [row[1]]


def columns(rows: list[Row]) -> tuple[list[str], list[Any]]:
    return [text for text, _ in rows], [label for _, label in rows]


def trained(rows: list[Row], effort: str) -> sortal.Model:
    return sortal.train(*columns(rows), effort=effort, threads=THREADS)


def mistakes(model: sortal.Model, rows: list[Row]) -> list[Row]:
    best = model.rank(columns(rows)[0], 1).labels
    return [row for row, own in zip(rows, best, strict=True) if own[0] not in labels_of(row)]


def cases(rows: list[Row], effort: str) -> Iterator[tuple[str, list[Row], list[list[Row]]]]:
    """Each case's name, its rows for training, and its batches."""
    first, later = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    yield "A random half", first, [later]
    yield "10 batches of 300", first, [later[at : at + 300] for at in range(0, 3000, 300)]
    commonest = Counter(chain.from_iterable(map(labels_of, rows))).most_common(300)
    new = {label for label, _ in commonest[3::6]}
    without = [row for row in rows if new.isdisjoint(labels_of(row))]
    yield "50 new labels", without, [[row for row in rows if not new.isdisjoint(labels_of(row))]]
    wrong = mistakes(trained(first, effort), later)
    yield "100 corrections", first, [[row] for row in wrong[:100]]


def results(name: str, rows: list[Row], effort: str) -> Iterator[dict[str, str]]:
    def score(model: sortal.Model) -> float:
        return 100 - 100 * len(mistakes(model, rows[:HELD_OUT])) / HELD_OUT

    for case, first, batches in cases(rows[HELD_OUT:], effort):
        model = trained(first, effort)
        whole = score(trained([*first, *chain.from_iterable(batches)], effort))
        before, start = score(model), time.perf_counter()
        for batch in batches:
            model.update(*columns(batch), threads=THREADS)
        seconds, after = (time.perf_counter() - start) / len(batches), score(model)
        yield {
            "Data": name,
            "Effort": effort,
            "Update with": case,
            "Before": f"{before:.1f}",
            "After": f"{after:.1f}",
            "Trained on all": f"{whole:.1f}",
            "Gap": f"{after - whole:+.1f}",
            "Seconds each": f"{seconds:.2f}",
        }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--effort", choices=("quick", "auto"), default="quick")
    arguments = parser.parse_args()
    table: list[dict[str, str]] = []
    for name in arguments.sets or ["jobtitles", "finna"]:
        frame = pl.read_parquet(arguments.data_folder / name / "train.parquet")
        sample = frame.sample(min(len(frame), MOST_ROWS), shuffle=True, seed=1)
        table += results(name, sample.select("text", "label").rows(), arguments.effort)
    print(markdown_table(table, text_columns=3))


if __name__ == "__main__":
    main()
