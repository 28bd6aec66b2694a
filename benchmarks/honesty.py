"""Checks that estimates, intervals and promises hold. Only training files are read.

subsamples: trains on a few rows of a set and takes its remaining rows as the truth.
labels:     does the same with a promise for each label, and counts each label's by itself.
random:     labels that have nothing to do with the texts should score as chance does.
repeats:    copies of the rows with small edits should not raise the estimate.
"""

import logging
from functools import partial

import numpy as np
from common import Rows, announce, chosen_sets, data_parser, load_set, markdown_table

import sortal
from sortal.training.estimate import wilson

MOST_TRUTH_ROWS = 10_000


def draw(rows, places):
    return Rows([rows.texts[at] for at in places], [rows.labels[at] for at in places])


def split(data, random):
    size = int(random.integers(200, 2001))
    order = random.permutation(len(data.train.texts))
    return draw(data.train, order[:size]), draw(data.train, order[size:][:MOST_TRUTH_ROWS])


def subsample(data, random, precision):
    train, rest = split(data, random)
    size = len(train.texts)
    model = sortal.train(train.texts, train.labels, accept_precision=precision)
    truth, estimate = model.evaluate(rest.texts, rest.labels), model.estimate
    right = truth.accepted.precision  # None where nothing is accepted, which breaks no promise
    wilsons = wilson(estimate.value, size, 1.96) - wilson(estimate.value, size, -1.96)
    return {
        "Accuracy %": 100 * truth.accuracy,
        "Estimate less truth": 100 * (estimate.value - truth.accuracy),
        "Covered %": 100 * (estimate.low <= truth.accuracy <= estimate.high),
        "Width over Wilson's": (estimate.high - estimate.low) / wilsons,
        "Promise kept %": 100 * (right is None or right >= precision),
        "Accepted %": 100 * truth.accepted.share,
    }


def label_subsample(data, random, precision):
    train, rest = split(data, random)
    model = sortal.train(train.texts, train.labels, accept_precision={"each": precision})
    labels = model.evaluate(rest.texts, rest.labels).label_promises
    return {
        "Promises kept %": 100 * np.mean([not own.falls_short for own in labels]),
        "All labels' kept %": 100 * (not any(own.falls_short for own in labels)),
        "Labels accepted %": 100 * np.mean([own.accepted > 0 for own in labels]),
        "Mean recall %": 100 * np.mean([own.recall or 0 for own in labels]),
    }


def subsamples(sets, arguments, one=subsample):
    results = {data.name: [] for data in sets}
    for run in range(arguments.runs or 100):
        data = sets[run % len(sets)]
        random = np.random.default_rng([arguments.seed, run])
        results[data.name].append(one(data, random, arguments.precision))
    results["all"] = [run for runs in results.values() for run in runs]
    return [summary(name, runs) for name, runs in results.items()]


def random_labels(sets, arguments):
    def one(data, run):
        random = np.random.default_rng([arguments.seed, run])
        texts = draw(data.train, random.permutation(len(data.train.texts))[:400]).texts
        choices = 2 + run % 3
        model = sortal.train(texts, random.permutation(np.arange(len(texts)) % choices))
        return {"Estimate less chance": 100 * (model.estimate.value - 1 / choices)}

    return [
        summary(data.name, [one(data, n) for n in range(arguments.runs or 20)]) for data in sets
    ]


def edited(text, vocabulary, random):
    """Drops, adds or replaces one word."""
    words = text.split()
    at, kind = random.integers(len(words)), random.integers(3) if len(words) > 1 else 1
    words[at : at + (kind != 1)] = (
        [] if kind == 0 else [vocabulary[random.integers(len(vocabulary))]]
    )
    return " ".join(words)


def repeats(sets, arguments):
    def one(data, run):
        random = np.random.default_rng([arguments.seed, run])
        rows = draw(data.train, random.permutation(len(data.train.texts))[:400])
        vocabulary = " ".join(rows.texts).split()
        copies = [edited(text, vocabulary, random) for _ in range(4) for text in rows.texts]
        plain = sortal.train(rows.texts, rows.labels).estimate.value
        repeated = sortal.train(copies, rows.labels * 4).estimate.value
        return {
            "Unrepeated %": 100 * plain,
            "Repeated %": 100 * repeated,
            "Within 3 points %": 100 * (abs(repeated - plain) <= 0.03),
        }

    return [
        summary(data.name, [one(data, n) for n in range(arguments.runs or 20)]) for data in sets
    ]


def summary(name, runs):
    means = {key: f"{np.mean([run[key] for run in runs]):.2f}" for key in runs[0]}
    return {"Set": name, "Runs": str(len(runs)), **means}


CHECKS = {
    "subsamples": subsamples,
    "labels": partial(subsamples, one=label_subsample),
    "random": random_labels,
    "repeats": repeats,
}


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--check", choices=CHECKS, action="append", help="default: all")
    parser.add_argument("--runs", type=int, help="default: 100 subsamples, and 20 of the others")
    parser.add_argument("--precision", type=float, default=0.9, help="to promise")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("sortal").setLevel(logging.ERROR)
    sets = [load_set(folder) for folder in chosen_sets(parser, arguments)]
    for name in arguments.check or CHECKS:
        announce(name)
        print(markdown_table(CHECKS[name](sets, arguments)), end="\n\n")


if __name__ == "__main__":
    main()
