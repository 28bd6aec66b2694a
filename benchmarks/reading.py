"""Times the reading of a clean CSV file against `polars.read_csv`, and of Python lists.

python benchmarks/reading.py [--megabytes 100]
"""

import argparse
import random
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import polars as pl

from sortal.tables.dataset import Schema
from sortal.tables.loading import load_inputs, load_rows, load_training


def make_rows(rows: int, words_a_row: int) -> tuple[list[str], list[str]]:
    """Made-up sentences, some with a comma, a quote mark or an accent."""
    generator = random.Random(0)
    words = ["".join(generator.choices("etaoinshrdlu", k=2 + n % 7)) for n in range(2_000)]
    words += ["however,"] * 60 + ['"quoted"'] * 6 + ["café"] * 2
    texts = [" ".join(generator.choices(words, k=words_a_row)) for _ in range(rows)]
    return texts, generator.choices(["billing", "delivery", "login", "other"], k=rows)


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def time_csv(megabytes: int) -> None:
    texts, labels = make_rows(4_000, 40)  # about a megabyte
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "clean.csv")
        pl.concat([pl.DataFrame({"text": texts, "label": labels})] * megabytes).write_csv(path)
        print(f"{path.stat().st_size / 1e6:.0f} MB, {len(texts) * megabytes:,} rows")
        readers = {"polars.read_csv": pl.read_csv, "load_rows": load_rows}
        readers["load_training"] = load_training
        seconds = {name: best_seconds(lambda r=read: r(path), 7) for name, read in readers.items()}
    for name, taken in seconds.items():
        print(f"{name:16} {taken * 1e3:6.0f} ms {taken / seconds['polars.read_csv']:5.1f}x")


def time_lists() -> None:
    texts, labels = make_rows(4_500, 14)
    batch, schema = texts[:1_000], Schema()
    training = best_seconds(lambda: load_training(texts, labels), 200)
    prediction = best_seconds(lambda: load_inputs(batch, schema), 200)
    print(f"4,500 labelled texts in lists {training * 1e3:.2f} ms")
    print(f"1,000 texts in a list         {prediction * 1e3:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=100)
    time_csv(parser.parse_args().megabytes)
    time_lists()
