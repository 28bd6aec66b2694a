"""sortal as scikit-learn estimators."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets, is_multilabel
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sortal.api.training import train
from sortal.errors import SortalError
from sortal.features.corpus import Corpus, Rows
from sortal.features.featurizer import Features, TermNames
from sortal.model.recipe_settings import check_tf_applies
from sortal.options import options_of, takes
from sortal.runtime.arrays import Array, Doubles
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Schema
from sortal.tables.loading import load_inputs
from sortal.tables.values import as_column, is_frame
from sortal.tables.wording import counted
from sortal.text.preparation import Preparation

_WEIGHT = "sample_weight"
_SEQUENCES = {"words": (1, 2), "chars": (2, 5), "subwords": (2, 5), "cleaners": ("html",)}


class _TakesTexts(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = True
        return tags

    def _record_columns(self, X: Any) -> None:
        """Sets the attributes that scikit-learn gives an estimator that was fitted to a frame."""
        for stale in "feature_names_in_", "n_features_in_":
            self.__dict__.pop(stale, None)
        if is_frame(X):
            names = _column_names(X)
            self.n_features_in_ = len(names)
            if all(isinstance(name, str) for name in names):
                self.feature_names_in_ = np.array(names, object)


class TextClassifier(ClassifierMixin, _TakesTexts):  # type: ignore[misc]
    """Wraps `sortal.train` as a scikit-learn classifier.

    `X` is texts or a frame. `y` is labels, or a matrix of 0 and 1 with a column for each label.
    After `fit`, `model_` is the `sortal.Model`.

    >>> texts = ["great film", "great cast", "awful film", "awful cast"]
    >>> TextClassifier(effort="quick").fit(texts, [1, 1, 0, 0]).predict(["great"]).tolist()
    [1]
    """

    @takes("classifier", check=False)  # scikit-learn leaves checks to `fit`
    def __init__(self, **options: Any) -> None:
        self.__dict__.update(options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        y = y.toarray() if issparse(y) else y
        check_classification_targets(y)
        y = np.asarray(y) if is_multilabel(y) else column_or_1d(y, warn=True)
        options, given = self.get_params(deep=False), X
        if sample_weight is not None:
            if not is_frame(X):
                X, options["text"] = {"text": as_column(X, "texts")}, self.text or "text"
            X = {str(name): X[name] for name in _column_names(X)}
            weights, options["weight"] = np.asarray(sample_weight, np.float64), _WEIGHT
            X[_WEIGHT] = weights if weights.ndim else np.full(len(y), weights)
        self.model_ = train(X, y > 0 if y.ndim == 2 else y, **options)
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y)
        self._record_columns(given)
        return self

    def predict(self, X: Any) -> Array:
        """A label a row or, if `y` was a matrix, a matrix like it."""
        check_is_fitted(self)
        fitted = self.model_.fitted
        with limit_threads(self.threads):
            values = fitted.predict(load_inputs(X, fitted.schema)).values
        if not fitted.task.exclusive:
            marks = fitted.task.indicators(values, np.arange(len(fitted.labels)))
            return self._by_class(marks.astype(np.int64))
        labels: Array = self.classes_[self._places()[values]]
        return labels

    def predict_proba(self, X: Any) -> Doubles:
        """Rows by `classes_`."""
        check_is_fitted(self)
        return self._by_class(self.model_.predict_proba(X, threads=self.threads))

    def _places(self) -> Array:
        """Of the model's labels among `classes_`. It may lack a class that had no rows to learn."""
        place_of = {label: place for place, label in enumerate(self.classes_.tolist())}
        return np.array([place_of[label] for label in self.model_.labels])

    def _by_class(self, by_label: Array) -> Array:
        table = np.zeros((len(by_label), len(self.classes_)), by_label.dtype)
        table[:, self._places()] = by_label
        return table


class TextVectorizer(TransformerMixin, _TakesTexts):  # type: ignore[misc]
    """Turns texts into a float32 `csr_matrix` or, with `svd`, a dense array.

    The parameters are a recipe's features. The columns of a frame are joined by line breaks.

    >>> vectorizer = TextVectorizer(words=(2, 2)).fit(["Not a good film", "a good cast"])
    >>> sorted(vectorizer.get_feature_names_out())
    ['a good', 'good cast', 'good film', 'not a']
    """

    @takes("vectorizer", check=False)
    def __init__(self, **options: Any) -> None:
        self.__dict__.update(options)

    def fit(self, X: Any, y: Any = None) -> Self:
        features = self._features()
        with limit_threads(self.threads):
            self._fit(X, features)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        features = self._features()
        with limit_threads(self.threads):
            return self._transform(self._fit(X, features))

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        with limit_threads(self.threads):
            return self._transform(Corpus(load_inputs(X, self.schema_)).rows())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Terms, or `svd0` and so on. Beside other terms, a character n-gram is `chars:ing`."""
        check_is_fitted(self)
        if self.featurizer_.projection is not None:
            return np.array([f"svd{column}" for column in range(self.featurizer_.width)], object)
        mixed = len(self.names_) > 1
        return np.concatenate(
            [
                (f"{names.unit}:" if mixed and names.unit != "words" else "") + names.spell()
                for names in self.names_
            ]
        )

    def _fit(self, X: Any, features: Features) -> Rows:
        schema = Schema(text=tuple(map(str, _column_names(X))) if is_frame(X) else ())
        rows = Corpus(load_inputs(X, schema)).rows()
        featurizer = features.fit(rows)
        if not featurizer.width:
            raise SortalError(
                f"No term is left from {counted(len(rows), 'text')}. "
                "Check that they hold words, and that min_df is not too high."
            )
        self.schema_, self.featurizer_ = schema, featurizer
        self.names_ = [TermNames.of(block, rows.corpus) for block in featurizer.blocks]
        self._record_columns(X)
        return rows

    def _transform(self, rows: Rows) -> Any:
        matrix = self.featurizer_.transform(rows)
        shape = len(matrix), matrix.width
        if self.featurizer_.projection is not None:
            return matrix.values.reshape(shape)
        # No copy, since nothing else holds these arrays once `rows` is gone.
        return csr_matrix((matrix.values, matrix.columns, matrix.offsets), shape=shape)

    def _features(self) -> Features:
        given = self.get_params(deep=False)
        for name, option in options_of("vectorizer").items():
            option.check(given[name])
        del given["threads"]
        for name, example in _SEQUENCES.items():
            if not isinstance(given[name], tuple | list | None):
                raise SortalError(f"{name} = {given[name]!r} should be a tuple, such as {example}.")
            given[name] = tuple(given[name] or ())
        own = {f.name: given.pop(f.name, f.default) for f in fields(Preparation)}
        features = Features(**given, min_word_df=self.min_df, preparation=Preparation(**own))
        if features.tf != Features.tf:
            check_tf_applies(features, "tf")
        return features


def _column_names(frame: Any) -> list[Any]:
    if isinstance(frame, np.ndarray):
        return list(frame.dtype.names or ())
    return list(getattr(frame, "column_names", getattr(frame, "columns", frame)))
