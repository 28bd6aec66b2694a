"""`Model`, the public face of a fitted model."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack, overload

from sortal.api.columns import prediction_columns
from sortal.api.description import description
from sortal.api.keywords import checks_keywords
from sortal.api.options import ReadOptions, labelled_for, reading_from, warn_if_learned
from sortal.api.outputs import FileName, Outputs
from sortal.errors import SortalError
from sortal.model import file
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Doubles
from sortal.runtime.threads import limit_threads, thread_count
from sortal.tables.dataset import Inputs
from sortal.tables.loading import load_inputs

if TYPE_CHECKING:
    from sortal.api.evaluation import Evaluation, HeldOutFindings
    from sortal.api.explanation import Errors, Explanation, LabelExplanation, Patterns
    from sortal.api.updating import Update
    from sortal.model.card import Estimate
    from sortal.training.run import Run


class Prediction(NamedTuple):
    predicted: Any
    confidence: float
    accepted: bool

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Model:
    """A classifier, from `sortal.train` or `sortal.load`. Several threads may share one.

    `data` is a list, array or series of texts, or a frame or `Path` with the model's columns.
    """

    def __init__(
        self, fitted: FittedModel, run: Run | None = None, test: Evaluation | None = None
    ) -> None:
        self.fitted = fitted
        self.run = run  # holds the training rows; never saved or pickled
        self.test = test
        self._updating = threading.Lock()
        self._threads = thread_count()  # for what is worked out later from the run
        self._findings: HeldOutFindings | None = None

    @property
    def labels(self) -> list[Any]:
        return list(self.fitted.labels)

    @property
    def estimate(self) -> Estimate | None:
        return self.fitted.card.estimate

    @property
    def threshold(self) -> float | None:
        promise = self.fitted.promise
        return promise.threshold if promise else None

    @property
    def errors(self) -> Errors:
        """The training rows that went wrong when held out. It takes about one more training."""
        return self._training_run().evaluation.errors

    @property
    def patterns(self) -> Patterns:
        """What the mistakes on held-out training rows have in common."""
        return self._training_run().evaluation.patterns

    @checks_keywords
    def predict(
        self, data: Any, *, threads: int | None = None, **options: Unpack[ReadOptions]
    ) -> list[Any]:
        """A label for each row or, from a multi-label model, a list of labels."""
        fitted = self.fitted  # once, since an update may replace it
        with limit_threads(threads):
            return fitted.names(fitted.predict(self._inputs(data, options)).values)

    @checks_keywords
    def predict_proba(
        self, data: Any, *, threads: int | None = None, **options: Unpack[ReadOptions]
    ) -> Doubles:
        """Rows by `labels`."""
        with limit_threads(threads):
            return self.fitted.probabilities(self._inputs(data, options))

    @checks_keywords
    def predict_columns(
        self,
        data: Any,
        *,
        top: int = 1,
        explain: bool = False,
        threads: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> dict[str, Any]:
        """The columns of `sortal predict`, ready for a frame.

        `predicted`, `confidence` and `accepted`; then `predicted_2`, `confidence_2` and so on up
        to `top`, for the likeliest labels that were not predicted; then, with `explain`,
        `explanation`: the words that spoke most for the prediction.
        """
        if top < 1:
            raise SortalError(f"top must be 1 or more, not {top}.")
        with limit_threads(threads):
            return prediction_columns(self.fitted, self._inputs(data, options), top, explain)

    def classify(self, text: Any) -> Prediction:
        """One text or, for a model with several columns, one row as a dict."""
        fitted = self.fitted
        if quick := fitted.predict_one(text):
            return tuple.__new__(Prediction, quick)  # quicker than `_make`
        one = fitted.predict(self._one_row(text, "classify", "predict"))
        return Prediction(fitted.names(one.values)[0], one.confidence.item(), one.accepted.item())

    @overload
    def explain(self, text: None = None, *, top: int = 10) -> LabelExplanation: ...

    @overload
    def explain(self, text: str | dict[str, Any]) -> Explanation: ...

    @checks_keywords
    def explain(self, text: Any = None, *, top: int = 10) -> Explanation | LabelExplanation:
        """The words for and against one prediction or, without a text, each label's `top` terms."""
        from sortal.api.explanation import Explanation, LabelExplanation

        if text is None:
            return LabelExplanation.of(self.fitted, top)
        many = "predict_columns(texts, explain=True)"
        return Explanation.of(self.fitted, self._one_row(text, "explain", many))

    @checks_keywords
    def evaluate(
        self,
        data: Any,
        labels: Any = None,
        *,
        errors: FileName | None = None,
        report: FileName | None = None,
        threads: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Evaluation:
        """Scores on labelled rows, given as they are to `sortal.train`.

        `errors` names a table to write the mistakes to, and `report` an HTML page.
        """
        from sortal.api.evaluation import Evaluation

        outputs = Outputs(errors, report).checked(data, labels)
        fitted = self.fitted
        dataset = labelled_for(fitted, fitted.labels, data, labels, options)
        with limit_threads(threads):
            warn_if_learned(fitted, dataset)
            return outputs.write(Evaluation.on(fitted, dataset))

    @checks_keywords
    def update(
        self,
        data: Any,
        labels: Any = None,
        *,
        holdout: Any = None,
        drop_promise: bool = False,
        corrections: bool | None = None,
        seed: int = 0,
        threads: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Update:
        """Learns from new rows, in place and without the old ones. Predictions go on meanwhile.

        `holdout` is a table, or a pair of texts and labels, to measure the model again on. With
        `corrections`, the default for one row, each row is made to get its label.
        """
        from sortal.api.updating import next_model

        with self._updating:
            fitted, result = next_model(
                self.fitted, data, labels, holdout=holdout, drop_promise=drop_promise,
                corrections=corrections, seed=seed, threads=threads, **options,
            )  # fmt: skip
            self.run = self.test = self._findings = None  # they were about the old model
            self.fitted = fitted
        return result

    def save(self, path: FileName) -> None:
        """Either the whole file is written, or an older one stays as it was."""
        file.save(self.fitted, path)

    def save_report(self, path: FileName) -> None:
        """Writes one HTML page on the training run. It holds samples of the texts."""
        self._training_run().save_report(path, self.test)

    def summary(self) -> str:
        """What `sortal train` prints: what was tried, what to expect and where it is weak."""
        from sortal.report.model_text import describe_test

        text = self._describe_training()
        return f"{text}\n{describe_test(self.fitted.card, self.test)}" if self.test else text

    def to_dict(self) -> dict[str, Any]:
        return description(self.fitted) | {"test": self.test and self.test.to_dict()}

    def __repr__(self) -> str:
        from sortal.report.model_text import describe_model

        return describe_model(self.fitted)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.model_fragment(self.fitted, self.run, self.test)

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = self.fitted
        numbered = replace(fitted, labels=tuple(range(len(fitted.labels))))
        return _unpickle, (file.to_bytes(numbered), fitted.labels)

    def _describe_training(self) -> str:
        from sortal.report.model_text import describe_run, verdict

        return describe_run(self.fitted, self.run) if self.run else "\n".join(verdict(self.fitted))

    def _training_run(self) -> HeldOutFindings:
        from sortal.api.evaluation import HeldOutFindings

        if self.run is None:
            raise SortalError(
                "A saved or updated model keeps no training rows, so it has no errors, patterns "
                "or report of its own. Get them on labelled rows, from model.evaluate(data)."
            )
        self._findings = self._findings or HeldOutFindings(self.fitted, self.run, self._threads)
        return self._findings

    def _one_row(self, text: Any, method: str, for_many: str) -> Inputs:
        if not isinstance(text, str | dict):
            raise SortalError(
                f"{method} takes one text, or one row as a dict, not a {type(text).__name__}. "
                f"For many, use {for_many}."
            )
        return self._inputs([text], {})

    def _inputs(self, data: Any, options: ReadOptions) -> Inputs:
        if isinstance(data, Inputs):
            return data
        return load_inputs(data, self.fitted.schema, reading_from(options))


def load(path: FileName) -> Model:
    """Opens a saved model. The file holds no code, and is checked before anything uses it."""
    return Model(file.load(path))


def _unpickle(content: bytes, labels: tuple[Any, ...]) -> Model:
    return Model(replace(file.from_bytes(content), labels=labels))
