"""How often `evaluate --against` fails a model that is as good, and one that is two points worse.

Each set's training file is cut into rows to learn from and a pool to test on. A trial draws 3,000
rows from the pool, whose score stands for the true one. So the pool should be far larger than that.

- Two seeds: pairs of models of one recipe, each trained with a seed of its own.
- A true drop: a model of all the rows, and one of as many fewer as it takes to lose two points.
"""

import logging
from itertools import permutations

import numpy as np
from common import announce, chosen_sets, data_parser, load_set, markdown_table

import sortal

ROWS, DROP = 3_000, 0.02
MOST_LEARNED, MOST_POOLED = 10_000, 60_000


def measure(folder, arguments) -> dict[str, str]:
    data, random = load_set(folder), np.random.default_rng(0)
    texts, labels = np.array(data.train.texts, object), np.array(data.train.labels, object)
    order = random.permutation(np.unique(texts, return_index=True)[1])
    cut = min(len(order) // 2, MOST_LEARNED)
    learned, pool = order[:cut], order[cut:][:MOST_POOLED]

    def trained(rows: int, seed: int = 0) -> sortal.Model:
        some = learned[:rows]
        return sortal.train([*texts[some]], [*labels[some]], recipe=arguments.recipe, seed=seed)

    def accuracy(model: sortal.Model) -> float:
        return float(np.mean(model.predict([*texts[pool]]) == labels[pool]))

    def trial(new: sortal.Model, old: sortal.Model) -> sortal.Evaluation:
        rows = random.choice(pool, ROWS, replace=False)
        return new.evaluate([*texts[rows]], [*labels[rows]], against=old)

    seeds = [trained(cut, seed) for seed in range(arguments.seeds)]
    pairs = list(permutations(seeds, 2))
    alike = [trial(*pairs[at % len(pairs)]) for at in range(arguments.trials)]

    old, few, many, tried = seeds[0], cut // 10, cut, {}
    full = accuracy(old)
    for _ in range(7):
        model = trained(rows := (few + many) // 2)
        tried[drop := full - accuracy(model)] = model
        few, many = (rows, many) if drop > DROP else (few, rows)
    drop = min(tried, key=lambda own: abs(own - DROP))
    worse = [trial(tried[drop], old) for _ in range(arguments.trials)]

    def share(flags) -> str:
        return f"{np.mean(list(flags)):.1%}"

    return {
        "Set": data.name,
        "Pool": f"{len(pool):,}",
        "Seeds: changed": share(own.against.changed.rows / ROWS for own in alike),
        "Seeds: failed": share(bool(own.failed_gates()) for own in alike),
        "Seeds: a label listed": share(bool(own.against.worse_labels) for own in alike),
        "True drop": f"{100 * drop:.2f}",
        "Drop: changed": share(own.against.changed.rows / ROWS for own in worse),
        "Drop: caught": share(bool(own.failed_gates()) for own in worse),
        "Interval holds it": share(own.against.low <= -drop <= own.against.high for own in worse),
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--recipe", default="ngrams:sgd", help="one that its seed changes")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=200)
    arguments, rows = parser.parse_args(), []
    logging.getLogger("sortal").setLevel(logging.ERROR)
    for folder in chosen_sets(parser, arguments):
        rows.append(measure(folder, arguments))
        announce(str(rows[-1]))
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
