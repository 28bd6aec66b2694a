"""`Model` is the public face of a fitted model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from sortal.api.backups import back_up, refresh_backup
from sortal.api.columns import prediction_columns
from sortal.api.description import description, plain
from sortal.api.options import labelled_for, reading_from, to_measure, warn_if_learned
from sortal.api.outputs import Outputs
from sortal.cautions import Caution, cautions_in, collecting
from sortal.errors import SortalError
from sortal.model import file
from sortal.model.fitted import FittedModel
from sortal.model.ranking import best_labels, check_every_probability, ranks_to_give
from sortal.options import FileName, Options, options_of, takes
from sortal.runtime.arrays import Doubles
from sortal.runtime.forks import ProcessLock
from sortal.runtime.threads import limit_threads, thread_count
from sortal.tables.dataset import Inputs
from sortal.tables.loading import load_inputs
from sortal.tables.values import is_path

if TYPE_CHECKING:
    from sortal.api.drift import Drift
    from sortal.api.evaluation import Evaluation, HeldOutFindings
    from sortal.api.explanation import Errors, Explanation, LabelExplanation, Patterns
    from sortal.api.updating import Update
    from sortal.model.card import Estimate
    from sortal.training.run import Run


class Prediction(NamedTuple):
    """The answer for one text, with the fields `predicted`, `confidence` and `accepted`."""

    predicted: Any
    confidence: float
    accepted: bool

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


class Ranked(NamedTuple):
    """Each text's best `labels` and their `probabilities`. None and 0 pad a short row."""

    labels: list[list[Any]]
    probabilities: Doubles


class Model:
    """A classifier from `sortal.train` or `sortal.load`. It can be pickled, and shared by threads.

    `data` is a list, array or series of texts, or a frame or `Path` with the model's columns.
    `errors`, `patterns` and `save_report` need the training rows, which a loaded model lacks.
    """

    def __init__(
        self,
        fitted: FittedModel,
        run: Run | None = None,
        test: Evaluation | None = None,
        raised: Iterable[Caution] = (),
    ) -> None:
        self.fitted = fitted
        self.run = run  # holds the training rows; never saved or pickled
        self.test = test
        self._raised = tuple(raised)  # during training
        self._updating = ProcessLock()
        self._threads = thread_count()  # for what is worked out later from the run
        self._findings: HeldOutFindings | None = None

    @property
    def labels(self) -> list[Any]:
        """The labels, sorted."""
        return list(self.fitted.labels)

    @property
    def estimate(self) -> Estimate | None:
        """The held-out score, with `metric`, `value`, `low` and `high`, or None."""
        return self.fitted.card.estimate

    @property
    def threshold(self) -> float | None:
        """The confidence threshold that `accept_precision` set, or None."""
        promise = self.fitted.promise
        return promise.threshold if promise else None

    @property
    def cautions(self) -> tuple[Caution, ...]:
        """The warnings about the model."""
        return self._raised + cautions_in([*self._training_lines(), *self._tested_lines()])

    @property
    def errors(self) -> Errors:
        """The mistakes on held-out rows. Finding them takes about as long as training."""
        return self._training_run().evaluation.errors

    @property
    def patterns(self) -> Patterns:
        """What the mistakes on held-out rows have in common."""
        return self._training_run().evaluation.patterns

    @takes("predict")
    def predict(self, data: Any, **options: Any) -> list[Any]:
        """Returns a label for each row or, from a multi-label model, a list of labels."""
        fitted = self.fitted  # once, since an update may replace it
        with limit_threads(options["threads"]):
            return fitted.answers(fitted.predict(self._inputs(data, options)))[0]

    @takes("predict")
    def predict_proba(self, data: Any, **options: Any) -> Doubles:
        """Returns the probabilities, with a column for each of `labels`."""
        with limit_threads(options["threads"]):
            return self.fitted.probabilities(self._inputs(data, options))

    @takes("predict")
    def rank(self, data: Any, k: int = 5, **options: Any) -> Ranked:
        """Returns each text's best `k` labels, and their probabilities."""
        fitted = self.fitted
        options_of("predict_columns")["top"]._replace(flag="k").check(k)
        k = ranks_to_give(fitted, k, "k")
        with limit_threads(options["threads"]):
            batches = fitted.batches(self._inputs(data, options))
            found = [best_labels(fitted, *fitted.scorer.score(batch), k) for batch in batches]
        labels, probabilities = map(np.concatenate, zip(*found, strict=True))
        return Ranked(fitted.names_or_none(labels), probabilities)

    @takes("predict_columns")
    def predict_columns(self, data: Any, **options: Any) -> dict[str, Any]:
        """Returns the columns of `sortal predict`, ready for a frame.

        They are `predicted`, `confidence` and `accepted`. `top` adds `predicted_2`, `confidence_2`
        and so on, `probabilities` adds `p_LABEL` for each label, and `explain` adds `explanation`.
        """
        fitted = self.fitted
        wanted = ranks_to_give(fitted, options["top"]), options["probabilities"], options["explain"]
        if options["probabilities"]:
            check_every_probability(fitted)
        with limit_threads(options["threads"]):
            return prediction_columns(fitted, self._inputs(data, options), *wanted)

    def classify(self, text: Any) -> Prediction:
        """Labels one text or, for a model with several columns, one row as a dict."""
        fitted = self.fitted
        if quick := fitted.predict_one(text):
            return tuple.__new__(Prediction, quick)  # quicker than `_make`
        one = fitted.predict(self._one_row(text, "classify", "predict"))
        return Prediction(*fitted.first_answer(one))

    @overload
    def explain(self, text: None = None, *, top: int = 10) -> LabelExplanation: ...

    @overload
    def explain(self, text: str | dict[str, Any]) -> Explanation: ...

    @takes("explain")
    def explain(self, text: Any = None, **options: Any) -> Explanation | LabelExplanation:
        """Returns the words for and against one prediction or, without a text, each label."""
        from sortal.api.explanation import Explanation, LabelExplanation

        if text is None:
            return LabelExplanation.of(self.fitted, options["top"])
        many = "predict_columns(texts, explain=True)"
        return Explanation.of(self.fitted, self._one_row(text, "explain", many))

    @takes("evaluate")
    def evaluate(self, data: Any, labels: Any = None, **options: Any) -> Evaluation:
        """Scores the model on labelled rows, given as they are to `sortal.train`.

        `against` is a `Model`, or a model's file, to compare this one with on each row.
        """
        from sortal.api.against import inputs_of_old
        from sortal.api.evaluation import Evaluation

        against = options["against"]
        outputs = Outputs(options["errors"], options["report"]).checked(data, labels, against)
        fitted, old = self.fitted, _fitted_of(against)
        top = None if options["top"] is None else ranks_to_give(fitted, options["top"])
        with limit_threads(options["threads"]), collecting() as raised:
            dataset = to_measure(labelled_for(fitted, fitted.labels, data, labels, options))
            warn_if_learned(fitted, dataset)
            pair = None
            if old is not None:
                pair = old, inputs_of_old(old, fitted, dataset, data, labels, options)
            return outputs.write(Evaluation.on(fitted, dataset, raised, top, pair))

    @takes("drift")
    def drift(self, data: Any, **options: Any) -> Drift:
        """Says whether unlabelled texts differ from the training ones, and names new topics."""
        from sortal.api.drift import drift_of

        return drift_of(self.fitted, data, options)

    @takes("update")
    def update(self, data: Any, labels: Any = None, **options: Any) -> Update:
        """Learns from new rows in place, without the old ones. Other threads can still predict.

        `holdout` is a table, or a pair of texts and labels, to measure the model again on. With
        `corrections`, the default for one row, each row is made to get its label.
        """
        if self._updating.was_held_at_fork():  # the import of a module may be stuck halfway
            raise SortalError(
                "This process was forked during an update of the model, and cannot update it. "
                'Fork between updates, or start processes with "spawn".'
            )
        with self._updating:
            from sortal.api.updating import next_model

            fitted, result = next_model(self.fitted, data, labels, **options)
            self.run = self.test = self._findings = None  # they were about the old model
            self.fitted, self._raised = fitted, ()
        return result

    def save(self, path: FileName) -> None:
        """Saves the model. If that fails, an older file stays as it was.

        When an updated model first replaces the original, that is kept as `NAME.as-trained.sortal`.
        """
        fitted = self.fitted
        back_up(path, fitted.card)
        file.save(fitted, path)
        refresh_backup(path, fitted.card)

    def export(self, folder: FileName) -> None:
        """Writes the model as WebAssembly with a JavaScript loader, to run without Python.

        If that fails, an older export stays as it was. Other files in the folder are left alone.
        """
        from sortal.export.package import export

        export(self.fitted, folder)

    def save_report(self, path: FileName) -> None:
        """Writes an HTML report on the training run, with samples of the texts."""
        self._training_run().save_report(path, self.test, self.cautions)

    def summary(self) -> str:
        """Returns what `sortal train` prints."""
        tested = ["Test: " + "\n  ".join(self._tested_lines())] if self.test else []
        return "\n".join([*self._training_lines(), *tested])

    def to_dict(self) -> dict[str, Any]:
        test, cautions = self.test and self.test.to_dict(), list(map(plain, self.cautions))
        return description(self.fitted) | {"test": test, "cautions": cautions}

    def __repr__(self) -> str:
        from sortal.report.model_text import describe_model

        return describe_model(self.fitted)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.model_fragment(self.fitted, self.run, self.test, self.cautions)

    def __reduce__(self) -> tuple[Any, ...]:
        fitted = self.fitted
        numbered = replace(fitted, labels=tuple(range(len(fitted.labels))))
        return _unpickle, (file.to_bytes(numbered), fitted.labels)

    def _training_lines(self) -> list[str]:
        from sortal.report.expectation_text import verdict
        from sortal.report.model_text import run_lines

        return run_lines(self.fitted, self.run) if self.run else verdict(self.fitted)

    def _tested_lines(self) -> list[str]:
        from sortal.report.model_text import tested_lines

        return tested_lines(self.fitted.card, self.test) if self.test else []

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

    def _inputs(self, data: Any, options: Options) -> Inputs:
        if isinstance(data, Inputs):
            return data
        return load_inputs(data, self.fitted.schema, reading_from(options))


def load(path: file.ModelSource) -> Model:
    """Opens a saved model from its path, its bytes or an open binary file.

    The file holds no code, and is checked before anything uses it.
    """
    return Model(file.load(path))


def _fitted_of(against: Any) -> FittedModel | None:
    if against is None or is_path(against):
        return None if against is None else file.load(against)
    if not isinstance(against, Model):
        raise SortalError(f"against= takes a Model or its file, not a {type(against).__name__}.")
    return against.fitted


def _unpickle(content: bytes, labels: tuple[Any, ...]) -> Model:
    return Model(replace(file.from_bytes(content), labels=labels))
