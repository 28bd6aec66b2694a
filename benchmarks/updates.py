"""How close updates come to training on all the rows, and how long one text or correction takes.

python benchmarks/updates.py DATA --sets banking77 --part accuracy
python benchmarks/updates.py DATA --sets agnews,sst2 --part sequences
python benchmarks/updates.py DATA --sets banking77,agnews,sst2 --part dev --effort best
MALLOC_PERTURB_=255 python benchmarks/updates.py DATA --sets banking77 --part speed
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from common import THREADS, DataSet, Rows, chosen_sets, data_parser, load_set, markdown_table

import sortal

EFFORTS = ("quick", "auto")
TEXTS_TIMED, CORRECTIONS_TIMED = 1000, 10
FIRST_ROWS, MOST_ROWS = 4000, 12_000  # of a sequence: for the first training, and in all
DEV_TRAINED, DEV_SCORED = 3000, 1500  # rows of the training file; few, for an encoder's sake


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


@dataclass(frozen=True)
class Updates:
    """A model is trained on the rows `first`, and then updated with each batch in turn."""

    name: str
    first: np.ndarray
    batches: list[np.ndarray]
    balance: bool = False  # and then it is scored by macro F1


def taken(rows: Rows, places: np.ndarray) -> tuple[list[str], list[str]]:
    return [rows.texts[at] for at in places], [rows.labels[at] for at in places]


def batches_of(size: int, places: np.ndarray) -> list[np.ndarray]:
    return [places[start : start + size] for start in range(0, len(places), size)]


def sequences(rows: Rows, effort: str, seed: int) -> Iterator[Updates]:
    """Yields sequences of updates that are one-sided, made of errors, or very long."""
    random, labels = np.random.default_rng(seed), np.array(rows.labels)
    shuffled = random.permutation(len(labels))
    order, names = shuffled[:MOST_ROWS], random.permutation(np.unique(labels))
    first, later = np.split(order, [min(FIRST_ROWS, len(order) * 2 // 3)])

    def misses(trained: np.ndarray, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows that a model gets wrong, and those of the label that has the most."""
        model = sortal.train(*taken(rows, trained), effort=effort)
        wrong = pool[np.array(model.predict(taken(rows, pool)[0])) != labels[pool]]
        return wrong, wrong[labels[wrong] == statistics.mode(labels[wrong])]

    if len(labels) >= 30_000:
        many, rest = np.split(shuffled, [20_000])
        singles = batches_of(1, misses(many, rest)[1][:100])
        yield Updates("100 corrections of one label, after 20,000 rows", many, singles)
    wrong, of_one = misses(first, later)
    yield Updates("50 corrections of one label", first, batches_of(1, of_one[:50]))
    yield Updates("300 corrections of one label", first, batches_of(1, of_one[:300]))
    yield Updates("300 corrections of any label", first, batches_of(1, wrong[:300]))
    yield Updates("300 errors of one label at once", first, [of_one[:300]])
    alike = later[labels[later] == labels[of_one[0]]]
    yield Updates("50 batches of 10, of one label", first, batches_of(10, alike[:500]))
    yield Updates("1,000 single rows", first[:2000], batches_of(1, later[:1000]))
    by_label = [later[labels[later] == name] for name in names]
    yield Updates("Sorted batches of 100", first, batches_of(100, np.concatenate(by_label)))
    yield Updates("A batch for each label", first, by_label)

    few = names[: max(len(names) // 4, 1)]
    rare = np.isin(labels[order], few)
    if len(names) > 2:
        late = names[: len(names) // 2]
        arrivals = [first[labels[first] == name] for name in late]
        yield Updates("Labels arrive in turn", first[~np.isin(labels[first], late)], arrivals)
    common = order[~rare][: len(first)]
    own = [order[labels[order] == name][: len(common) // (len(names) - len(few))] for name in few]
    start = np.concatenate([common, *(places[:5] for places in own)])
    growth = random.permutation(np.concatenate([places[5:] for places in own]))
    yield Updates("Rare labels grow from 5 rows, by 20", start, batches_of(20, growth))
    skewed = order[~rare | (random.random(len(order)) < 0.05)]
    start, rest = np.split(skewed, [min(2000, len(skewed) // 3)])
    yield Updates("Skewed, with --balance, then more", start, [rest], True)
    evened = np.setdiff1d(order, start, assume_unique=True)
    yield Updates("Skewed, with --balance, then even batches", start, batches_of(200, evened), True)


def sequence_score(model: sortal.Model, test: Rows, balance: bool) -> float:
    found = model.evaluate(test.texts, test.labels)
    return 100 * (found.macro_f1 if balance else found.accuracy)


def sequence_rows(data: DataSet, effort: str, seed: int = 0) -> Iterator[dict[str, str]]:
    for updates in sequences(data.train, effort, seed):
        train = partial(sortal.train, effort=effort, balance=updates.balance)
        score = partial(sequence_score, test=data.test, balance=updates.balance)
        model = train(*taken(data.train, updates.first))
        before = score(model)
        for batch in filter(len, updates.batches):
            model.update(*taken(data.train, batch))
        every = np.concatenate([updates.first, *updates.batches])
        after, whole = score(model), score(train(*taken(data.train, every)))
        yield gap_row(data, effort, updates, before, after, whole)


def gap_row(
    data: DataSet, effort: str, updates: Updates, before: float, after: float, whole: float
) -> dict[str, str]:
    return {
        "Data": data.name,
        "Effort": effort,
        "Updates": updates.name,
        "Before": f"{before:.1f}",
        "After": f"{after:.1f}",
        "Retrained": f"{whole:.1f}",
        "Gap": f"{after - whole:+.1f}",
    }


def dev_rows(data: DataSet, effort: str, encoder: str | None) -> Iterator[dict[str, str]]:
    """Scores four common kinds of update on rows that are held out of the training file."""
    rows, random = data.train, np.random.default_rng(0)
    labels = np.array(rows.labels)
    order, dev, _ = np.split(random.permutation(len(labels)), np.cumsum([DEV_TRAINED, DEV_SCORED]))
    first, later = np.split(order, 2)

    @cache
    def trained(places: tuple[int, ...]) -> sortal.Model:
        return sortal.train(*taken(rows, np.array(places)), effort=effort, encoder=encoder)

    def right(model: sortal.Model, places: np.ndarray) -> np.ndarray:
        return np.array(model.predict(taken(rows, places)[0])) == labels[places]

    wrong = later[~right(trained(tuple(np.sort(first))), later)]
    kinds = [
        Updates("A random half", first, [later]),
        Updates("10 batches of 50", first, batches_of(50, later[:500])),
        Updates("100 corrections", first, batches_of(1, wrong[:100])),
    ]
    if len(names := random.permutation(np.unique(labels))) > 2:
        late = np.isin(labels[order], new := names[: min(len(names) // 3, 5)])
        kinds.append(Updates(f"{len(new)} of {len(names)} labels", order[~late], [order[late]]))
    for updates in kinds:
        model = sortal.Model(trained(tuple(np.sort(updates.first))).fitted)
        before = 100 * right(model, dev).mean()
        for batch in updates.batches:
            model.update(*taken(rows, batch))
        every = np.sort(np.concatenate([updates.first, *updates.batches]))
        after, whole = (100 * right(own, dev).mean() for own in (model, trained(tuple(every))))
        yield gap_row(data, effort, updates, before, after, whole)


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
    parser.add_argument(
        "--part", choices=("accuracy", "sequences", "dev", "speed"), default="accuracy"
    )
    parser.add_argument("--effort", choices=(*EFFORTS, "best"), help="default: quick, auto")
    parser.add_argument("--encoder", help="for --part dev --effort best")
    parser.add_argument("--seeds", type=int, default=3, help="ways to divide the rows")
    arguments = parser.parse_args()
    sets = map(load_set, chosen_sets(parser, arguments))
    if arguments.part == "speed":
        print(markdown_table(list(map(speed_row, sets))))
        return
    efforts = [arguments.effort] if arguments.effort else EFFORTS
    measure = {
        "accuracy": partial(accuracy_rows, seeds=arguments.seeds),
        "sequences": sequence_rows,
        "dev": partial(dev_rows, encoder=arguments.encoder),
    }[arguments.part]
    rows = [row for data in sets for effort in efforts for row in measure(data, effort)]
    print(markdown_table(rows, text_columns=3))


if __name__ == "__main__":
    main()
