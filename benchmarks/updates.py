"""How close updates come to training on all the rows, and how long one text or correction takes.

python benchmarks/updates.py DATA --sets banking77 --part accuracy
MALLOC_PERTURB_=255 python benchmarks/updates.py DATA --sets banking77 --part speed
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import THREADS, DataSet, Rows, chosen_sets, data_parser, load_set, markdown_table

import sortal

EFFORTS = ("quick", "auto")
TEXTS_TIMED, CORRECTIONS_TIMED = 1000, 10


def part_of(rows: Rows, chosen: np.ndarray) -> tuple[list[str], list[str]]:
    places = np.flatnonzero(chosen).tolist()
    return [rows.texts[at] for at in places], [rows.labels[at] for at in places]


def later_rows(rows: Rows, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    """Ways to choose the rows that come as an update."""
    random, labels = np.random.default_rng(seed), sorted(set(rows.labels))
    yield "a random half", random.permutation(len(rows.labels)) % 2 == 1
    if len(labels) > 2:
        unseen = random.choice(labels, max(len(labels) // 11, 1), replace=False)
        yield f"{len(unseen)} of {len(labels)} labels", np.isin(rows.labels, unseen)


def accuracy_rows(data: DataSet, effort: str, seeds: int) -> Iterator[dict[str, str]]:
    def score(model: sortal.Model) -> float:
        return 100 * np.mean(np.array(model.predict(data.test.texts)) == data.test.labels)

    whole = score(sortal.train(data.train.texts, data.train.labels, effort=effort))
    results: dict[str, list[tuple[float, float]]] = {}
    for seed in range(seeds):
        for name, later in later_rows(data.train, seed):
            model = sortal.train(*part_of(data.train, ~later), effort=effort)
            before = score(model)
            model.update(*part_of(data.train, later))
            results.setdefault(name, []).append((before, score(model)))
    for name, pairs in results.items():
        before, after = np.array(pairs).T
        yield {
            "Data": data.name,
            "Effort": effort,
            "Update with": name,
            "Before": f"{before.mean():.1f}",
            "After": f"{after.mean():.1f}",
            "Trained on all": f"{whole:.1f}",
            "Gap": f"{after.mean() - whole:+.1f}",
            "Worst gap": f"{after.min() - whole:+.1f}",
        }


Job = tuple[Callable[[Any], object], Sequence[Any]]


def seconds_each(jobs: dict[str, Job], rounds: int) -> dict[str, float]:
    """The median time for an item. Jobs take turns, so that a busy spell slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, (work, items) in jobs.items():
            start = time.perf_counter()
            for item in items:
                work(item)
            times[name].append((time.perf_counter() - start) / len(items))
    return {name: statistics.median(own) for name, own in times.items()}


def speed_row(data: DataSet) -> dict[str, str]:
    from peers import FastText

    texts, row = data.test.texts[:TEXTS_TIMED], {"Data": data.name}
    peer = FastText(data.name)
    with tempfile.TemporaryDirectory() as scratch:
        fasttext = peer.fit(peer.training_input(data.train, Path(scratch)))
    # Its texts are tokenised beforehand, free of charge.
    lines = [[" ".join(peer.TOKEN.findall(text.lower()))] for text in texts]
    models = {
        effort: sortal.train(data.train.texts, data.train.labels, effort=effort, threads=THREADS)
        for effort in EFFORTS
    }
    jobs: dict[str, Job] = {"fastText": (fasttext.predict, lines)}
    jobs |= {effort: (model.classify, texts) for effort, model in models.items()}
    row |= {f"{name}, µs": f"{took * 1e6:.1f}" for name, took in seconds_each(jobs, 41).items()}
    rows = [[text] for text in texts[:CORRECTIONS_TIMED]]
    jobs = {e: (partial(m.update, labels=m.labels[:1]), rows) for e, m in models.items()}
    timed = seconds_each(jobs, 3)
    return row | {f"Correcting {name}, ms": f"{took * 1e3:.0f}" for name, took in timed.items()}


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--part", choices=("accuracy", "speed"), default="accuracy")
    parser.add_argument("--effort", choices=EFFORTS, help="for accuracy; default: both")
    parser.add_argument("--seeds", type=int, default=3, help="ways to divide the rows")
    arguments = parser.parse_args()
    sets = map(load_set, chosen_sets(parser, arguments))
    if arguments.part == "speed":
        print(markdown_table(list(map(speed_row, sets))))
        return
    efforts = [arguments.effort] if arguments.effort else EFFORTS
    rows = [r for data in sets for e in efforts for r in accuracy_rows(data, e, arguments.seeds)]
    print(markdown_table(rows, text_columns=3))


if __name__ == "__main__":
    main()
