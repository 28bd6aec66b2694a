"""Costs beside scikit-learn's two ways, and how often a cap on false alarms is kept.

Each set is one label against the rest. Missing it costs 10, and a false alarm 1. `--caps N` trains
on N subsamples with `--max-fpr 0.02`, and takes the training file's other rows as the truth.
"""

import logging

import numpy as np
from common import data_parser, load_set
from peers import ScikitLearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

import sortal

RARE = {"sms": "spam", "goemotions": "disgust", "banking77": "failed_transfer"}
COST, CAP, ROWS = 10, 0.02, 2_000


def marked(rows, label: str) -> tuple[np.ndarray, np.ndarray]:
    marks = [label in own if isinstance(own, list) else own == label for own in rows.labels]
    return np.array(rows.texts, object), np.array(marks)


def total_cost(truth, predicted) -> int:
    truth, predicted = np.asarray(truth), np.asarray(predicted)
    return int(COST * (truth & ~predicted).sum() + (~truth & predicted).sum())


def costs(train, test) -> list[int]:
    ours = sortal.train(*train, cost={True: COST}).predict(test[0])
    calibrated = CalibratedClassifierCV(ScikitLearn().pipeline()).fit(*train)
    least = calibrated.predict_proba(test[0])[:, 1] > 1 / (1 + COST)
    scorer = make_scorer(total_cost, greater_is_better=False)
    tuned = TunedThresholdClassifierCV(ScikitLearn().pipeline(), scoring=scorer).fit(*train)
    return [total_cost(test[1], own) for own in (ours, least, tuned.predict(test[0]))]


def capped(texts, marks, seed: int) -> tuple[bool, float]:
    rows, others = np.split(np.random.default_rng(seed).permutation(len(texts)), [ROWS])
    model = sortal.train(texts[rows], marks[rows], positive=True, max_fpr=CAP, seed=seed)
    given, due = np.array(model.predict(texts[others])), marks[others]
    return given[~due].mean() <= CAP, given[due].mean()


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--caps", type=int, default=0, metavar="N", help="subsamples of each set")
    arguments = parser.parse_args()
    logging.getLogger("sortal").setLevel(logging.ERROR)
    for name, label in RARE.items():
        data = load_set(arguments.data_folder / name)
        train, test = marked(data.train, label), marked(data.test, label)
        if arguments.caps:
            kept, recall = zip(*(capped(*train, own) for own in range(arguments.caps)), strict=True)
            print(f"{name}: kept {sum(kept)} of {len(kept)}, mean recall {np.mean(recall):.1%}")
        else:
            print(f"{name}: sortal, calibrated and tuned cost", *costs(train, test))


if __name__ == "__main__":
    main()
