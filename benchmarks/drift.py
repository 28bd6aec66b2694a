"""Measures `model.drift`: false alarms, hidden labels, the mix after a shift, and time.

Models learn from part of a training file, and the rest of that file is the new traffic. With
--test, `topics` learns from the whole file and takes the test file as the traffic.
"""

import time
from collections import Counter
from collections.abc import Iterator

import numpy as np
from common import DataSet, Rows, chosen_sets, data_parser, load_set, markdown_table, times

import sortal

MOST_ROWS = 12_000
HIDDEN = 7
DRAWS = 10  # of traffic, for each model
# Each takes a generator, the labels' sizes, and a random rank from 0 to 1 for each label.
SHIFTS = {
    "Any mix": lambda random, sizes, ranks: random.dirichlet(np.ones(len(sizes))),
    "A tenth of the labels, five times as common": lambda _, sizes, ranks: (
        sizes * (1 + 4 * (ranks < 0.1))
    ),
    "A quarter of the labels alone": lambda _, sizes, ranks: sizes * (ranks < 0.25),
}
Line = dict[str, str]


def taken(rows: Rows, places: np.ndarray) -> Rows:
    return Rows([rows.texts[at] for at in places], [rows.labels[at] for at in places])


def cut(data: DataSet, seed: int, most: int = MOST_ROWS) -> tuple[Rows, Rows]:
    order = np.random.default_rng(seed).permutation(len(data.train.texts))[:most]
    return tuple(taken(data.train, part) for part in np.split(order, [len(order) * 7 // 10]))


def alarms(data: DataSet, runs: int, _: bool) -> Iterator[Line]:
    """Each model learns from its own sample, of 350 to 5,600 rows, and meets four traffics."""
    raised, topics = Counter(), 0
    for seed in range(runs):
        random = np.random.default_rng(seed)
        order = random.permutation(len(data.train.texts))
        size = min(350 * 2 ** (seed % 5), len(order) * 7 // 10)
        old, new = taken(data.train, order[:size]), taken(data.train, order[size:][:4000]).texts
        model = sortal.train(old.texts, old.labels, accept_precision=0.9 if seed % 2 else None)
        copies = np.minimum(random.zipf(2, 1000), 500)
        repeating = [text for text, count in zip(new, copies, strict=False) for _ in range(count)]
        traffics = {"100": new[-100:], "500": new[-600:-100], "All": new, "Repeating": repeating}
        for name, texts in traffics.items():
            found = model.drift(texts)
            raised[name] += bool(found.drifted)
            topics += len(found.new_topics)
    counts = {name: f"{count} of {runs}" for name, count in raised.items()}
    yield counts | {"Topics listed, on average": f"{topics / runs / len(raised):.2f}"}


def topics(data: DataSet, runs: int, on_test: bool) -> Iterator[Line]:
    alarmed, led = 0, []
    for seed in range(100, 100 + runs):
        old, new = (data.train, data.test) if on_test else cut(data, seed)
        hidden = np.random.default_rng(seed).choice(sorted(set(old.labels)), HIDDEN, replace=False)
        old = taken(old, np.flatnonzero(~np.isin(old.labels, hidden)))
        found = sortal.train(old.texts, old.labels).drift(new.texts)
        counts = (Counter(new.labels[row] for row in own.rows) for own in found.new_topics[:10])
        led.append(len({own.most_common(1)[0][0] for own in counts} & set(hidden)))
        alarmed += bool(found.drifted)
    yield {"Alarms": f"{alarmed} of {runs}", "Hidden labels that lead": " ".join(map(str, led))}


def mix(data: DataSet, runs: int, _: bool) -> Iterator[Line]:
    """The error is the share of 2,000 rows that would have to move to give their true mix."""
    results = {name: [] for name in SHIFTS}
    for seed in range(100, 100 + runs):
        (old, new), random = cut(data, seed), np.random.default_rng(seed)
        model = sortal.train(old.texts, old.labels)
        names, codes, sizes = np.unique(new.labels, return_inverse=True, return_counts=True)
        for name in list(results) * DRAWS:
            shares = SHIFTS[name](random, sizes, random.permutation(len(names)) / len(names))
            chances = (shares / sizes)[codes]
            rows = taken(new, random.choice(len(codes), 2000, p=chances / chances.sum()))
            found, counts = model.drift(rows.texts), Counter(rows.labels)
            true = np.array([counts[own.label] / 2000 for own in found.mix])
            counted, share, low, high = np.array(
                [(own.predicted, own.share, own.low, own.high) for own in found.mix]
            ).T
            errors = (np.abs(own - true).sum() / 2 for own in (counted, share))
            results[name].append([*errors, np.mean((low <= true) & (true <= high)), found.drifted])
    for name, figures in results.items():
        counted, corrected, covered, alarmed = np.mean(figures, axis=0)
        yield {
            "Shift": name,
            "Counted": f"{counted:.1%}",
            "Corrected": f"{corrected:.1%}",
            "Ratio": f"{corrected / counted:.2f}",
            "In the interval": f"{covered:.0%}",
            "Alarms": f"{alarmed:.0%}",
        }


def speed(data: DataSet, *_: object) -> Iterator[Line]:
    """Each of a million texts is the start of one text and the end of another."""
    old, new = cut(data, 0)
    model = sortal.train(old.texts, old.labels)
    halves = [(text[: len(text) // 2], text[len(text) // 2 :]) for text in new.texts]
    pairs = np.random.default_rng(0).integers(len(halves), size=(1_000_000, 2)).tolist()
    texts, seconds = [halves[a][0] + halves[b][1] for a, b in pairs], {}
    for work in model.predict, model.drift:
        work(texts[:1000])
        start = time.process_time()
        work(texts)
        seconds[work.__name__] = time.process_time() - start
    ratio = times(seconds["drift"] / seconds["predict"])
    yield {f"{name}, processor seconds": f"{own:.2f}" for name, own in seconds.items()} | {
        "Ratio": ratio
    }


def main() -> None:
    parts = {part.__name__: part for part in (alarms, topics, mix, speed)}
    parser = data_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=5, help="models to train on each set")
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    lines = [
        {"Set": folder.name} | line
        for folder in chosen_sets(parser, arguments)
        for line in parts[arguments.part](load_set(folder), arguments.runs, arguments.test)
    ]
    print(markdown_table(lines))


if __name__ == "__main__":
    main()
