import numpy as np
import pytest
from sklearn.metrics import f1_score
from support import made_up_words, topical, weights_of

import sortal

NAMES = ["billing", "delivery", "login"]


def tagged(rows, seed=0):
    """Texts, rows by labels of 0 and 1, and the same as lists."""
    random, cues = np.random.default_rng(seed), made_up_words(9, seed=7).reshape(3, 3)
    marks = random.random((rows, 3)) < 0.35
    texts = [
        " ".join([noise, *(word for own in cues[row] for word in random.choice(own, 2))])
        for noise, row in zip(topical(rows, signal=0, length=5, seed=seed)[0], marks, strict=True)
    ]
    return texts, marks.astype(int), [np.array(NAMES)[row].tolist() for row in marks]


@pytest.fixture(scope="module")
def model():
    texts, _, lists = tagged(300)
    return sortal.train(texts, lists)


def test_a_text_gets_any_number_of_labels(model):
    texts, _, lists = tagged(200, seed=1)
    predicted = model.predict(texts)
    assert np.mean([ours == own for ours, own in zip(predicted, lists, strict=True)]) > 0.95
    assert {len(labels) for labels in predicted} == {0, 1, 2, 3}
    assert [model.classify(text).predicted for text in texts[:10]] == predicted[:10]
    assert model.estimate.metric == "micro_f1"


def test_without_calibration_confidence_is_the_product_of_each_yes_and_no():
    (texts, _, lists), new = tagged(200), tagged(50, seed=1)[0]
    model = sortal.train(texts, lists, effort="quick")
    chances, columns = model.predict_proba(new), model.predict_columns(new)
    chosen = [[name in labels for name in NAMES] for labels in columns["predicted"]]
    each = np.where(chosen, chances, 1 - chances)
    assert columns["confidence"] == pytest.approx(each.prod(axis=1), rel=1e-5)


def test_without_calibration_confidence_is_near_the_truth_if_every_row_has_a_label():
    def rows(count, seed):
        texts, labels = topical(2 * count, labels=20, signal=0.35, seed=seed)
        pairs = np.random.default_rng(seed).permutation(2 * count).reshape(-1, 2).tolist()
        joined = [f"{texts[one]} {texts[other]}" for one, other in pairs]
        return joined, [sorted({labels[one], labels[other]}) for one, other in pairs]

    def error(seed):
        model, (texts, lists) = sortal.train(*rows(600, seed), effort="quick"), rows(500, seed + 1)
        columns = model.predict_columns(texts)
        pairs = zip(columns["predicted"], lists, strict=True)
        return np.mean(columns["confidence"]) - np.mean([sorted(a) == b for a, b in pairs])

    assert np.mean([abs(error(seed)) for seed in (0, 2, 4)]) < 0.2


def test_evaluation_equals_scikit_learns_and_counts_an_unknown_label(model):
    texts, marks, lists = tagged(60, seed=1)
    lists[0].append("press")
    truth = np.column_stack([marks, np.arange(60) == 0])
    chosen = [[name in labels for name in [*NAMES, "press"]] for labels in model.predict(texts)]
    scores = model.evaluate(texts, lists)
    assert scores.unknown_labels == ("press",)
    assert scores.micro_f1 == pytest.approx(f1_score(truth, chosen, average="micro"))
    assert scores.macro_f1 == pytest.approx(f1_score(truth, chosen, average="macro"))


def test_lists_separators_and_columns_give_the_same_model():
    texts, marks, lists = tagged(200)
    kept = np.flatnonzero(marks.any(axis=1))  # an empty cell could also be a missing label
    texts, marks, lists = [texts[r] for r in kept], marks[kept], [lists[r] for r in kept]
    models = [
        sortal.train(texts, lists, effort="quick"),
        sortal.train(texts, list(map(";".join, lists)), label_separator=";", effort="quick"),
        sortal.train(
            {"text": texts, **dict(zip(NAMES, marks.T, strict=True))}, label=NAMES, effort="quick"
        ),
    ]
    assert [model.labels for model in models] == [NAMES] * 3
    assert weights_of(models[0]) == weights_of(models[1]) == weights_of(models[2])
    assert weights_of(sortal.train(texts, marks, effort="quick")) == weights_of(models[0])
