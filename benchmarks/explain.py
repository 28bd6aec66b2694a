"""Times predicting each set's training texts with and without explanations, and listing errors.

python benchmarks/explain.py DATA_FOLDER --sets agnews,20news
"""

from functools import partial

from common import (
    THREADS,
    chosen_sets,
    data_parser,
    load_set,
    markdown_table,
    median_seconds,
    seconds_of,
    times,
)

import sortal


def measure(data):
    model = sortal.train(data.train.texts, data.train.labels, threads=THREADS)
    predict = partial(model.predict_columns, data.train.texts, threads=THREADS)
    predict(explain=True)  # builds the tables
    plain, explained = (
        median_seconds(partial(predict, explain=explain), repeats=5, budget=4)
        for explain in (False, True)
    )
    return {
        "Set": data.name,
        "Rows": f"{len(data.train.texts):,}",
        "Predict, s": f"{plain:.2f}",
        "With explanations, s": f"{explained:.2f}",
        "Ratio": times(explained / plain),
        "Training, s": f"{model.run.seconds:.1f}",
        "Its errors, s": f"{seconds_of(lambda: model.errors):.1f}",
    }


if __name__ == "__main__":
    parser = data_parser(__doc__)
    folders = chosen_sets(parser, parser.parse_args())
    print(markdown_table([measure(load_set(folder)) for folder in folders]))
