import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sortal
from sortal import SortalError
from sortal.estimators import TextClassifier, TextVectorizer

THINGS = ["film", "cast", "plot", "café", "music", "ending", "script", "pace", "set", "mood"]
TEXTS = [f"{word} {thing} {thing}" for thing in THINGS for word in ("great", "awful", "some")]
LABELS = ["up", "down", "flat"] * len(THINGS)


def by_name(vectorizer, texts):
    columns = vectorizer.get_feature_names_out()
    return pd.DataFrame(vectorizer.transform(texts).toarray(), columns=columns).sort_index(axis=1)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"words": (1, 3)}, {"ngram_range": (1, 3), "sublinear_tf": True}),
        ({"words": (1, 2), "min_df": 2, "tf": "counts"}, {"ngram_range": (1, 2), "min_df": 2}),
        (
            {"tf": "binary", "idf": False, "l2": False},
            {"binary": True, "use_idf": False, "norm": None},
        ),
        (
            {"words": None, "chars": (2, 4), "tf": "counts"},
            {"analyzer": "char_wb", "ngram_range": (2, 4)},
        ),
    ],
)
def test_names_and_values_are_scikit_learns(ours, theirs):
    training, new = [*TEXTS, "Once only"], ["great great CAFÉ once", "", "unheard", *TEXTS]
    got = by_name(TextVectorizer(**ours).fit(training), new)
    expected = by_name(TfidfVectorizer(**theirs).fit(training), new)
    pd.testing.assert_frame_equal(got, expected, check_dtype=False, atol=1e-6)


def test_mixed_names_differ():
    names = TextVectorizer(chars=(2, 2)).fit(["ab"]).get_feature_names_out()
    assert sorted(names) == ["ab", "chars: a", "chars:ab", "chars:b "]


def test_svd_is_dense():
    vectorizer = TextVectorizer(svd=2).set_output(transform="pandas")
    frame = vectorizer.fit_transform(TEXTS)
    assert list(frame) == ["svd0", "svd1"]
    pd.testing.assert_frame_equal(frame, vectorizer.transform(TEXTS))


@pytest.mark.parametrize("kind", [tuple, np.array, pd.Series, pl.Series, pa.array, iter])
def test_containers(kind):
    expected = TextVectorizer().fit(TEXTS).transform(TEXTS)
    assert (TextVectorizer().fit_transform(kind(TEXTS)) != expected).nnz == 0


@pytest.mark.parametrize(
    ("estimator", "method"),
    [(TextVectorizer(chars=(2, 3), svd=3), "transform"), (TextClassifier(), "predict_proba")],
)
def test_clone_pickle_and_refit(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator, method)(TEXTS)
    fitted = clone(estimator).fit(TEXTS, LABELS)
    assert fitted.get_params() == estimator.get_params()
    expected = getattr(fitted, method)(TEXTS)
    assert np.array_equal(getattr(pickle.loads(pickle.dumps(fitted)), method)(TEXTS), expected)
    again = clone(fitted).fit(["a b", "a c", "d e", "d f"], [0, 0, 1, 1]).fit(TEXTS, LABELS)
    assert np.array_equal(getattr(again, method)(TEXTS), expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_column_transformer(frame):
    table = frame({"title": TEXTS, "body": ["hello"] * 30, "size": [1.0] * 30})
    steps = [("one", TextVectorizer(), "title"), ("both", TextVectorizer(), ["title", "body"])]
    columns = ColumnTransformer(steps, remainder="passthrough")
    assert make_pipeline(columns, LogisticRegression()).fit(table, LABELS).score(table, LABELS) == 1
    names = set(columns.get_feature_names_out())
    assert {"one__café", "both__café", "both__hello", "remainder__size"} <= names
    assert "one__hello" not in names


def test_grid_search_in_two_processes():
    pipeline = make_pipeline(TextVectorizer(), LogisticRegression())
    grid = {"textvectorizer__words": [(3, 3), (1, 1)]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(TEXTS, LABELS)
    assert (search.best_params_, search.best_score_) == ({"textvectorizer__words": (1, 1)}, 1)
    grid = {"recipe": ["naive-bayes", "nbsvm"]}
    search = GridSearchCV(TextClassifier(), grid, cv=2, n_jobs=2, error_score="raise")
    assert search.fit(TEXTS, LABELS).best_score_ == 1


def test_the_classifier_is_train():
    classifier = TextClassifier(effort="quick").fit(TEXTS, LABELS)
    model = sortal.train(TEXTS, LABELS, effort="quick")
    assert classifier.classes_.tolist() == ["down", "flat", "up"]
    order = [model.labels.index(label) for label in classifier.classes_]
    assert np.array_equal(classifier.predict_proba(TEXTS), model.predict_proba(TEXTS)[:, order])
    assert classifier.predict(TEXTS).tolist() == LABELS


@pytest.mark.parametrize("labels", [(10, 2), (True, False), (1.0, 0.0), ("b", "a")])
def test_label_types_and_scorers(labels):
    y = np.array([labels[label != "up"] for label in LABELS])
    classifier = TextClassifier(effort="quick")
    assert classifier.fit(TEXTS, y).predict(TEXTS).dtype == y.dtype
    assert cross_val_score(classifier, TEXTS, y, cv=2, scoring="roc_auc").tolist() == [1, 1]


@pytest.mark.parametrize("kind", [list, pd.Series, lambda texts: pd.DataFrame({"body": texts})])
def test_sample_weights(kind):
    texts, labels = kind([f"same {thing}" for thing in THINGS] * 2), ["a"] * 10 + ["b"] * 10
    for heavy in "ab":
        weights = [9 if label == heavy else 1 for label in labels]
        classifier = TextClassifier(effort="quick").fit(texts, labels, sample_weight=weights)
        assert set(classifier.predict(texts)) == {heavy}


def test_a_class_without_weight_keeps_its_column():
    weights = [label != "flat" for label in LABELS]
    classifier = TextClassifier(effort="quick").fit(TEXTS, LABELS, weights)
    assert classifier.predict_proba(["awful", "great"]).argmax(axis=1).tolist() == [0, 2]


@pytest.mark.parametrize("kind", [np.array, csr_matrix, pd.DataFrame, list])
def test_indicator_matrices(kind):
    marks = [[int(label == "up"), 0, int(label != "flat")] for label in LABELS]
    classifier = TextClassifier(effort="quick").fit(TEXTS, kind(marks))
    assert classifier.classes_.tolist() == [0, 1, 2]
    assert classifier.predict(TEXTS).tolist() == marks
    assert (classifier.predict_proba(TEXTS) > 0.5).tolist() == marks


def test_real_tickets():
    frame = pd.read_csv(Path(__file__).parents[1] / "examples" / "tickets.csv")
    schema = sortal.train(frame, effort="quick").fitted.schema
    classifier = TextClassifier(effort="quick", text=schema.text)
    assert cross_val_score(classifier, frame, frame[schema.label[0]], cv=3).mean() > 0.5


@pytest.mark.parametrize(
    ("settings", "texts", "message"),
    [
        ({}, "one text", "single string"),
        ({}, ["a", 1], "must be strings"),
        ({}, ["", " "], "No term is left"),
        ({"svd": 2}, [], "No term is left"),
        ({"min_df": 0.1}, TEXTS, "whole number"),
        ({"words": 2}, TEXTS, "tuple"),
        ({"cleaners": "html"}, TEXTS, "tuple"),
        ({"tf": "log"}, TEXTS, "sublinear"),
    ],
)
def test_bad_input(settings, texts, message):
    with pytest.raises(SortalError, match=message):
        TextVectorizer(**settings).fit(texts)


def test_a_scalar_sample_weight_is_every_rows_weight():
    def fitted(weight):
        return TextClassifier(effort="quick").fit(TEXTS, LABELS, weight).predict_proba(TEXTS)

    assert np.array_equal(fitted(2), fitted([2] * len(TEXTS)))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("estimator", [TextClassifier(effort="quick"), TextVectorizer()])
def test_fitting_to_a_frame_records_its_columns(estimator, kind):
    weights = {"sample_weight": 1} if isinstance(estimator, TextClassifier) else {}
    fitted = clone(estimator).fit(kind({"text": TEXTS}), LABELS, **weights)
    assert (fitted.feature_names_in_.tolist(), fitted.n_features_in_) == (["text"], 1)
    assert not hasattr(fitted.fit(TEXTS, LABELS, **weights), "feature_names_in_")


def test_the_classifier_can_promise_a_precision():
    fitted = clone(TextClassifier(accept_precision=0.6)).fit(TEXTS, LABELS)
    assert fitted.model_.fitted.promise.precision == 0.6
