"""ROC AUC, average precision, their curves and the confusion matrix, through each door."""

import json
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk
from support import only, topical, write_csv

import sortal
from sortal.metrics import AREAS
from sortal.task.many import MANY_LABELS

PEERS = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
RECIPE = "tfidf:svm"


def rows_of(kind, rows=600, seed=0):
    shares = [0.1, 0.9] if kind == "binary" else [0.6, 0.3, 0.1]
    if "many" in kind:
        texts, labels = topical(3 * rows, MANY_LABELS + 60, signal=0.6, seed=seed)
    else:
        texts, labels = topical(rows, len(shares), signal=0.15, seed=seed, shares=shares)
    if kind in ("multi-label", "some of many"):
        pairs = zip(texts, texts[::-1], labels, labels[::-1], strict=True)
        both = [(f"{a} {b}", sorted({x, y})) for a, b, x, y in pairs][: len(texts) // 2 + 200]
        return [text for text, _ in both], [own for _, own in both]
    return texts, labels


def marks_of(labels, known):
    sets = [set(own) if isinstance(own, list) else {own} for own in labels]
    return np.array([[label in own for label in known] for own in sets])


@pytest.mark.parametrize("kind", ["binary", "several", "multi-label", "one of many"])
def test_an_evaluation_equals_scikit_learn_on_predict_proba(kind):
    texts, labels = rows_of(kind)
    model = sortal.train(texts + texts[:40] * 2, labels + labels[:40] * 2, recipe=RECIPE)
    new, truth = rows_of(kind, 300, seed=1)
    new, truth = new + texts[:10], truth + labels[:10]  # which the model answers as repeats
    found, marks = model.evaluate(new, truth), marks_of(truth, model.labels)
    chances, present = model.predict_proba(new), marks.any(axis=0)
    by_label = {own.label: own for own in found.per_label}
    for metric, peer in PEERS.items():
        each = peer(marks[:, present], chances[:, present], average=None)
        own = [getattr(by_label[label], metric) for label in np.array(model.labels)[present]]
        assert own == pytest.approx(each)
        assert getattr(found, metric) == pytest.approx(each[0] if kind == "binary" else each.mean())
    assert found.positive_label == ("L00" if kind == "binary" else None)
    assert f"ROC AUC {found.roc_auc:.3f}" in repr(found)

    predicted = model.predict(new)
    if kind == "multi-label":
        expected = sk.multilabel_confusion_matrix(marks, marks_of(predicted, found.labels))
    else:
        expected = sk.confusion_matrix(truth, predicted, labels=found.labels)
    assert np.array_equal(found.confusion_matrix, expected)
    assert np.array_equal(pickle.loads(pickle.dumps(found)).confusion_matrix, expected)


def test_absent_and_unknown_labels_have_null_areas():
    model = sortal.train(*rows_of("several"), recipe=RECIPE)
    texts, labels = rows_of("several", seed=1)
    found = model.evaluate(texts, [own.replace("L02", "new") for own in labels])
    told = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    nulls = {own["label"]: [own[metric] is None for metric in AREAS] for own in told["per_label"]}
    assert nulls == {"L00": [0, 0], "L01": [0, 0], "L02": [1, 1], "new": [1, 1]}
    assert told["roc_auc"] == pytest.approx(np.mean([own.roc_auc for own in found.per_label[:2]]))
    alone = model.evaluate(*only((texts, labels), "L00"))
    assert alone.roc_auc is alone.average_precision is None
    assert "ROC AUC" not in repr(alone) and "against recall" not in alone._repr_html_()


@pytest.mark.parametrize("metric", AREAS)
@pytest.mark.parametrize("kind", ["binary", "several", "multi-label"])
def test_training_estimates_an_area_and_answers_as_by_default(kind, metric, tmp_path):
    data, new = rows_of(kind), rows_of(kind, 4000, seed=1)
    model = sortal.train(*data, metric=metric, test=new, report=tmp_path / "page.html")
    assert model.estimate.metric == metric and model.estimate.low > model.fitted.card.baseline
    assert model.estimate.low <= getattr(model.test, metric) <= model.estimate.high
    assert model.predict(new[0]) == sortal.train(*data).predict(new[0])
    page = (tmp_path / "page.html").read_text()
    assert 'id="curves"' in page and "nan%" not in page and "a average" not in page


@pytest.mark.parametrize("kind", ["binary", "multi-label", "one of many", "some of many"])
def test_repeats_get_an_area_too(kind):
    texts, labels = rows_of(kind)
    data = texts + texts[:200] * 3, labels + labels[:200] * 3
    found = sortal.train(*data, metric="roc_auc", recipe=RECIPE).estimate
    assert found.repeats.value > 0.99 and 0.7 < found.value < found.repeats.value


def test_shards_and_updates_estimate_an_area(tmp_path):
    texts, labels = rows_of("binary", 3000)
    table = write_csv(tmp_path / "rows.csv", text=texts, label=labels)
    model = sortal.train(table, memory="1GB", metric="average_precision")
    new = rows_of("binary", 3000, seed=1)
    assert model.estimate.low < model.evaluate(*new).average_precision < model.estimate.high
    assert model.fitted.card.baseline == pytest.approx(labels.count("L00") / len(labels))
    model.update(*rows_of("binary", 100, seed=2), holdout=new)
    assert model.estimate.value == pytest.approx(model.evaluate(*new).average_precision)
    assert model.fitted.card.baseline == pytest.approx(new[1].count("L00") / len(labels))
    compared = sortal.compare(table, memory="1GB", metric="roc_auc", recipe=RECIPE)
    assert compared.baseline == 0.5 and compared.best.roc_auc > 0.8


@pytest.mark.parametrize("kind", ["binary", "several", "multi-label"])
def test_compare_sorts_and_tests_by_an_area(kind):
    recipes = [f"{RECIPE},top_k=3", f"{RECIPE},c=1", f"{RECIPE},c=1.001"]
    found = sortal.compare(*rows_of(kind), recipe=recipes, metric="average-precision")
    assert [own.tied_with_best for own in found.results] == [True, True, False]
    assert found.best.area.value == pytest.approx(found.best.average_precision)
    assert "Avg precision" in repr(found) and not found.cautions
    usual = sortal.compare(*rows_of(kind), recipe=found.best.recipe).to_dict()["results"][0]
    assert [usual[metric] for metric in AREAS] == [found.best.score(metric) for metric in AREAS]


@pytest.mark.parametrize("metric", AREAS)
def test_noise_is_not_taken_for_skill(metric):
    data = topical(300, 10, signal=0)
    for result in (
        do(*data, recipe=RECIPE, metric=metric) for do in (sortal.train, sortal.compare)
    ):
        assert "no_skill" in [own.kind for own in result.cautions]


def test_a_notebook_draws_the_charts_and_a_copy_its_matrix():
    found = sortal.train(*rows_of("several"), recipe=RECIPE).evaluate(*rows_of("several", seed=1))
    view, copied = found._repr_html_(), pickle.loads(pickle.dumps(found))._repr_html_()
    assert view.count('<figure class="chart">') == 4 and "<script" not in view
    assert '<figure class="chart">' not in copied
    assert all("Confusion matrix" in own for own in (view, copied))
