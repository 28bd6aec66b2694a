"""Accuracy from names alone and from a budget of labels, with an oracle answering.

The pool is a set's training file, and the budget includes the random rows. `--best` adds
`--effort best` on as many random rows. `--small-text` adds small-text's margin sampling with
logistic regression on the teacher's own vectors. `--dev` scores a part of the training file
instead of the test file, for tuning. Set SORTAL_CACHE=off to count the embedding in the time.
"""

import logging
import time

import numpy as np
from common import DataSet, Rows, chosen_sets, data_parser, load_set

import sortal

DEV_SHARE = 0.15


def some(rows: Rows, places) -> Rows:
    return Rows([rows.texts[at] for at in places], [rows.labels[at] for at in places])


def with_dev(data: DataSet) -> DataSet:
    order = np.random.default_rng(0).permutation(len(data.train.texts))
    dev, pool = np.split(order, [int(DEV_SHARE * len(order))])
    return DataSet(data.name, some(data.train, pool), some(data.train, dev))


def accuracy(model, data: DataSet) -> float:
    return 100 * np.mean(np.array(model.predict(data.test.texts)) == np.array(data.test.labels))


def with_oracle(data: DataSet, budget: int, seed: int, encoder: str | None):
    """Returns the test accuracy, whether the interval covers it, and the seconds taken."""
    truth, start = dict(zip(data.train.texts, data.train.labels, strict=True)), time.perf_counter()
    labelled = sortal.label(
        data.train.texts,
        names=sorted(set(data.train.labels)),
        ask=lambda texts: [truth[text] for text in texts],
        budget=budget,
        seed=seed,
        encoder=encoder,
    )
    model = sortal.train(labelled, seed=seed, encoder=encoder)
    seconds, score, estimate = time.perf_counter() - start, accuracy(model, data), model.estimate
    return score, estimate and estimate.low <= score / 100 <= estimate.high, seconds


def best_on_random_rows(data: DataSet, budget: int, seed: int) -> float:
    rows = np.random.default_rng(seed).permutation(len(data.train.texts))[:budget]
    texts, labels = vars(some(data.train, rows)).values()
    return accuracy(sortal.train(texts, labels, effort="best", seed=seed), data)


def small_text(data: DataSet, budget: int, seed: int) -> float:
    """Starts from a tenth of the budget at random, then asks nine batches by breaking ties."""
    import small_text as peer
    from sklearn.linear_model import LogisticRegression

    from sortal.features.corpus import Corpus
    from sortal.tables.dataset import Inputs
    from sortal.tables.texts import Texts
    from sortal.training.teaching.spaces import Space, encoders_for

    corpus = Corpus(Inputs(Texts.from_strings(data.train.texts)))
    space = Space(corpus, encoders_for(corpus, None))
    names, truth = np.unique(data.train.labels, return_inverse=True)
    np.random.seed(seed)
    learner = peer.PoolBasedActiveLearner(
        peer.SklearnClassifierFactory(LogisticRegression(C=20, max_iter=300), len(names)),
        peer.BreakingTies(),
        peer.SklearnDataset(space.vectors, truth),
    )
    # Its classifier needs a row of every label, which a stratified start gives it for free.
    first = peer.random_initialization_balanced(truth, max(budget // 10, len(names)))
    learner.initialize_data(first, truth[first])
    while (left := budget - len(learner.y)) > 0:
        learner.update(truth[learner.query(min(left, budget // 10))])
    test = space.place(Texts.from_strings(data.test.texts))
    predicted = learner.classifier.predict(peer.SklearnDataset(test, np.zeros(len(test), int)))
    return 100 * np.mean(names[predicted] == np.array(data.test.labels))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--per-class", type=int, nargs="+", default=[0, 5, 10], metavar="N")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--encoder")
    parser.add_argument("--test-rows", type=int, metavar="N", help="score a sample of this size")
    for flag in "--dev", "--best", "--small-text":
        parser.add_argument(flag, action="store_true")
    arguments = parser.parse_args()
    logging.getLogger("sortal").setLevel(logging.ERROR)
    seeds, encoder = range(arguments.seeds), arguments.encoder
    for folder in chosen_sets(parser, arguments):
        data = with_dev(load_set(folder)) if arguments.dev else load_set(folder)
        rows = np.random.default_rng(0).permutation(len(data.test.texts))[: arguments.test_rows]
        data = DataSet(data.name, data.train, some(data.test, rows))
        names = sorted(set(data.train.labels))
        for budget in (each * len(names) for each in arguments.per_class):
            if not budget:
                model = sortal.train(data.train.texts, names=names, encoder=encoder)
                print(f"{data.name}, names only: {accuracy(model, data):.1f}", flush=True)
                continue
            runs = [with_oracle(data, budget, seed, encoder) for seed in seeds]
            scores, covered, seconds = zip(*runs, strict=True)
            line = f"{data.name}, {budget} labels: {np.mean(scores):.1f}"
            line += f" ({min(scores):.1f}-{max(scores):.1f}) in {np.median(seconds):.0f} s"
            if measured := [own for own in covered if own is not None]:
                line += f"; {sum(measured)} of {len(measured)} intervals cover it"
            for wanted, name, run in (
                (arguments.best, "best on random rows", best_on_random_rows),
                (arguments.small_text, "small-text", small_text),
            ):
                if wanted:
                    line += f"; {name} {np.mean([run(data, budget, seed) for seed in seeds]):.1f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
