"""TextVectorizer against scikit-learn's TfidfVectorizer, from a list of strings to a matrix.

Both get sublinear tf-idf in float32. "Fit" is fit_transform of the training texts, and
"transform" is of the test texts. scikit-learn has one thread, and sortal two unless told.
"""

from functools import partial

import common
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from sortal.estimators import TextVectorizer

KINDS = {
    "words": ({}, {}),
    "pairs": ({"words": (1, 2)}, {"ngram_range": (1, 2)}),
    "chars": ({"words": (), "chars": (2, 5)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}),
}


def timings(vectorizer, data: common.DataSet) -> dict[str, float]:
    median = partial(common.median_seconds, repeats=7, budget=1.5)
    return {
        "Fit": median(lambda: vectorizer.fit_transform(data.train.texts)),
        "Transform": median(lambda: vectorizer.transform(data.test.texts)),
    }


def measure(data: common.DataSet, kind: str, threads: int) -> dict[str, str]:
    our_settings, their_settings = KINDS[kind]
    vectorizer = TextVectorizer(**our_settings, threads=threads)
    vectorizer.fit(data.train.texts[:100]).transform(data.test.texts[:100])  # Loads the kernels.
    ours = timings(vectorizer, data)
    theirs = timings(TfidfVectorizer(**their_settings, sublinear_tf=True, dtype=np.float32), data)
    row = {"Data": data.name, "Terms": kind}
    for step in ours:
        row[f"{step}, s"] = f"{ours[step]:.3f}"
        row[f"{step}, scikit-learn"] = f"{theirs[step]:.3f}"
        row[f"{step}, ratio"] = common.times(theirs[step] / ours[step])
    return row


def main() -> None:
    parser = common.data_parser(__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--threads", type=int, default=common.THREADS)
    arguments = parser.parse_args()
    rows = []
    for data in map(common.load_set, common.chosen_sets(parser, arguments)):
        for kind in arguments.kinds:
            common.announce(f"{data.name}: {kind}")
            rows.append(measure(data, kind, arguments.threads))
    print(common.markdown_table(rows, text_columns=2))


if __name__ == "__main__":
    main()
