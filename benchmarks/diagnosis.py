"""How well error patterns and the label audit find what was planted.

patterns  On each set's test texts, errors are drawn at 10%, and at 30% in a slice of 5% of the
          rows. Counts the runs that report the slice, and those that report anything without one.
audit     5% of the training labels are changed at random. Counts how many of them are among as
          many top suspects, beside cleanlab on tf-idf with logistic regression (--peer).
"""

import time
from dataclasses import replace

import numpy as np
from common import THREADS, announce, chosen_sets, data_parser, load_set, markdown_table

import sortal
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.search import find_patterns
from sortal.tables.loading import Reading, load_training

SHARE, BASE_RATE, SLICE_RATE = 0.05, 0.1, 0.3
MARKS = ("phrase", "column", "long", "none")  # each but the last is a kind of pattern


def other_labels(codes, labels, random):
    return (codes + random.integers(1, labels, len(codes))) % labels


def finds_slice(model, rows, mark, seed):
    """Whether the slice is named or, with no slice, nothing is."""
    random, texts = np.random.default_rng(seed), list(rows.texts)
    chosen = random.permutation(len(texts))[: round(SHARE * len(texts)) * (mark != "none")]
    if mark == "long":
        chosen = np.argsort([-len(text) for text in texts], kind="stable")[: len(chosen)]
    channels = random.choice(["web", "mail", "chat", "phone"], len(texts))
    for row in chosen:
        words = texts[row].split()
        if mark == "phrase":
            words.insert(random.integers(len(words) + 1), "forwarded again")
            texts[row] = " ".join(words)
        elif mark == "column":
            channels[row] = "kiosk"
    table = {"text": texts, "label": rows.labels, "channel": channels.tolist()}
    dataset = load_training(table, reading=Reading(extra=("channel",)))
    rates = np.full(len(texts), BASE_RATE)
    rates[chosen] = SLICE_RATE
    codes = dataset.targets.values
    # A mistake goes to another row's label, so that no label is favoured.
    others = np.where(random.random(len(texts)) < rates, -1, codes)
    while (open_rows := np.flatnonzero(others < 0)).size:
        drawn = random.choice(codes, len(open_rows))
        others[open_rows] = np.where(drawn == codes[open_rows], -1, drawn)
    outcomes = Outcomes.on_new_rows(model, dataset)
    outcomes = replace(outcomes, chosen=replace(outcomes.chosen, values=others))
    found = [pattern for pattern in find_patterns(outcomes) if pattern.kind != "cleaner"]
    if mark == "none":
        return not found
    return any(p.kind == mark and 0.7 < p.size / len(chosen) < 1.5 for p in found)


def patterns(data, arguments):
    model = sortal.train(data.train.texts, data.train.labels, effort="quick").fitted
    row = {"Set": data.name, "Rows": f"{len(data.test.texts):,}"}
    for mark in MARKS:
        hits = sum(finds_slice(model, data.test, mark, seed) for seed in range(arguments.runs))
        row["No slice, no pattern" if mark == "none" else mark] = f"{hits} of {arguments.runs}"
    return [row]


def sortal_suspects(texts, codes):
    found = sortal.audit(texts, codes, threads=THREADS)
    return [doubt.row for doubt in found.doubtful], [doubt.row for doubt in found.flagged]


def cleanlab_suspects(c):
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    def suspects(texts, codes):
        matrix = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        learner = LogisticRegression(C=c, max_iter=1000)
        chances = cross_val_predict(
            learner, matrix, codes, cv=folds, method="predict_proba", n_jobs=THREADS
        )
        ranked = np.argsort(get_label_quality_scores(codes, chances))
        return ranked, np.flatnonzero(find_label_issues(codes, chances, n_jobs=1))

    return suspects


def audit(data, arguments):
    kept = np.sort(np.random.default_rng(0).permutation(len(data.train.texts))[: arguments.rows])
    texts = [data.train.texts[row] for row in kept]
    names, clean = np.unique(np.array(data.train.labels)[kept], return_inverse=True)
    tools = {"sortal": sortal_suspects}
    tools |= {f"cleanlab, C={c:g}": cleanlab_suspects(c) for c in arguments.peer}
    rows = []
    for name, suspects in tools.items():
        on_clean = len(suspects(texts, clean)[1])  # also warms it up
        runs = []
        for seed in range(arguments.runs):
            random, codes = np.random.default_rng(seed), clean.copy()
            changed = random.permutation(len(codes))[: round(SHARE * len(codes))]
            codes[changed] = other_labels(codes[changed], len(names), random)
            start = time.perf_counter()
            ranked, flagged = suspects(texts, codes)
            seconds = time.perf_counter() - start
            top, hits = np.isin(ranked[: len(changed)], changed), np.isin(flagged, changed).sum()
            runs.append((top.mean(), len(flagged), hits, seconds))
        found, flagged, hits, seconds = np.array(runs).T
        rows.append(
            {
                "Set": data.name,
                "Tool": name,
                "Found": f"{found.mean():.1%} ({found.min():.1%} to {found.max():.1%})",
                "Flagged": f"{flagged.mean():,.0f}",
                "Of those, changed": f"{hits.sum() / max(flagged.sum(), 1):.0%}",
                "Flagged before the change": f"{on_clean:,}",
                "Seconds": f"{np.median(seconds):.2f}",
            }
        )
    return rows


def main():
    parser = data_parser(__doc__)
    parser.add_argument("part", choices=["patterns", "audit"])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--rows", type=int, help="audit only so many of a set's rows")
    parser.add_argument(
        "--peer", type=float, action="append", default=[], metavar="C", help="run cleanlab too"
    )
    arguments, rows = parser.parse_args(), []
    for folder in chosen_sets(parser, arguments):
        announce(folder.name)
        rows += {"patterns": patterns, "audit": audit}[arguments.part](load_set(folder), arguments)
    print(markdown_table(rows, text_columns=1 + (arguments.part == "audit")))


if __name__ == "__main__":
    main()
