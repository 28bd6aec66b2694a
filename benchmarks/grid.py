"""Times `sortal.compare` on a 4 by 3 grid against the same loop over scikit-learn pipelines.

Both get the same five folds and one thread, and are timed in CPU seconds. Every learner has its
library's defaults. scikit-learn takes many minutes on long texts, so --cache keeps its results.

python benchmarks/grid.py DATA_FOLDER --sets sst2,20news [--cache FOLDER]
"""

import itertools
import tempfile
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
from common import Rows, announce, chosen_sets, data_parser, load_set, markdown_table, times
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import sortal
from sortal.training.comparing.paired import paired_p

FEATURES = {
    "binary": lambda: CountVectorizer(binary=True),
    "counts": CountVectorizer,
    "ngrams": lambda: TfidfVectorizer(ngram_range=(1, 2)),
    "tfidf": TfidfVectorizer,
}
LEARNERS = {"perceptron": Perceptron, "logistic": LogisticRegression, "multinomial": MultinomialNB}


def run_sortal(rows: Rows) -> tuple[sortal.Comparison, float]:
    grid = {"features": list(FEATURES), "learner": list(LEARNERS), "threads": 1}
    step = max(1, len(rows.texts) // 300)
    sortal.compare(rows.texts[::step], rows.labels[::step], **grid)  # loads the kernels
    start = time.process_time()
    comparison = sortal.compare(rows.texts, rows.labels, **grid)
    return comparison, time.process_time() - start


def run_peer(
    rows: Rows, comparison: sortal.Comparison, features: str, learner: str, cache: Path
) -> tuple[np.ndarray, float]:
    """Predictions for every row, and CPU seconds."""
    folds = [(fold.train, fold.held) for fold in comparison.folds]
    stamp = zlib.crc32(np.concatenate([held for _, held in folds]).tobytes())
    path = cache / f"{stamp:08x}-{features}-{learner}.npz"
    if not path.exists():
        announce(f"scikit-learn: {features}:{learner}")
        pipeline = make_pipeline(FEATURES[features](), LEARNERS[learner]())
        start = time.process_time()
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            labels = comparison.dataset.targets.values
            predicted = cross_val_predict(pipeline, rows.texts, labels, cv=folds)
        np.savez(path, predicted=predicted, seconds=time.process_time() - start)
    with np.load(path) as saved:
        return saved["predicted"], float(saved["seconds"])


def measure(folder: Path, cache: Path) -> str:
    rows = load_set(folder).train
    comparison, own_seconds = run_sortal(rows)
    truth, results = comparison.dataset.targets, {r.recipe: r for r in comparison.results}
    evidence = np.ones(len(truth)), comparison.held.units
    lines, peer_seconds = [], 0.0
    for features, learner in itertools.product(FEATURES, LEARNERS):
        result = results[f"{features}:{learner}"]
        predicted, seconds = run_peer(rows, comparison, features, learner, cache)
        peer_seconds += seconds
        accuracy = np.mean(predicted == truth.values)
        p = paired_p("accuracy", truth, result.predicted, predicted, *evidence)
        verdict = "" if p >= 0.05 else "better" if result.accuracy > accuracy else "worse"
        lines.append(
            {
                folder.name: result.recipe,
                "sortal": f"{result.accuracy:.1%}",
                "scikit-learn": f"{accuracy:.1%}",
                "p": f"{p:.3f}",
                "Significant": verdict,
            }
        )
    return (
        f"{markdown_table(lines)}\n\nsortal {own_seconds:.2f} s, "
        f"scikit-learn {peer_seconds:.1f} s: {times(peer_seconds / own_seconds)}\n"
    )


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--cache", type=Path, help="a folder for scikit-learn's results")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        for folder in chosen_sets(parser, arguments):
            print(measure(folder, cache), flush=True)
