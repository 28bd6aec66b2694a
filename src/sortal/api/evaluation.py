"""Holds the result of `Model.evaluate`, and the like for the rows that training held out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from sortal.api.description import plain
from sortal.api.gates import Minimum, below_minimums, below_old, recall_minimums
from sortal.api.outputs import Outputs, nothing_held_out
from sortal.cautions import Caution, cautions_in
from sortal.diagnosis.against.findings import Against, compare_with
from sortal.diagnosis.outcomes import Outcomes
from sortal.errors import SortalError
from sortal.model.evaluation import Scores
from sortal.model.fitted import FittedModel
from sortal.options import FileName
from sortal.report.against_text import against_lines, describe_against
from sortal.report.scores_text import describe_scores, headlines
from sortal.runtime.threads import limit_threads, thread_count
from sortal.training.run import Run

if TYPE_CHECKING:
    from sortal.api.explanation import Errors, Patterns
    from sortal.tables.dataset import Dataset, Inputs

_TREE_RANKS = 5  # among many labels, a short list to pick from is the usual use


@dataclass(frozen=True, repr=False)
class Evaluation(Scores):
    """The result of `Model.evaluate`, with scores such as `accuracy` and `per_label`."""

    # It holds the model and the texts, so it is neither in `to_dict` nor pickled.
    outcomes: Outcomes | None = field(default=None, compare=False)
    threads: int | None = field(default=None, compare=False)  # for what is worked out later
    raised: tuple[Caution, ...] = field(default=(), compare=False)  # during the work
    against: Against | None = None

    @classmethod
    def on(
        cls,
        model: FittedModel,
        dataset: Dataset,
        raised: Iterable[Caution] = (),
        top: int | None = None,
        old: tuple[FittedModel, Inputs] | None = None,
    ) -> Evaluation:
        """`old` is a model to compare with, and the same rows as it reads them."""
        outcomes = Outcomes.on_new_rows(model, dataset)
        against = old and compare_with(outcomes, *old)
        ranking = outcomes.ranking(top or _TREE_RANKS) if top or model.task.shortlisted else ()
        return replace(
            cls.of_outcomes(outcomes), raised=(*raised,), ranking=ranking, against=against
        )

    @classmethod
    def of_outcomes(cls, outcomes: Outcomes) -> Evaluation:
        scores = cls.of(outcomes.truth, outcomes.chosen, outcomes.model, outcomes.areas)
        return replace(scores, outcomes=outcomes, threads=thread_count())

    @property
    def cautions(self) -> tuple[Caution, ...]:
        return self.raised + cautions_in(headlines(self))

    @cached_property
    def errors(self) -> Errors:
        """The mistakes, with the words behind them."""
        from sortal.api.explanation import Errors

        with limit_threads(self.threads):
            return Errors.of(self._rows())

    @cached_property
    def patterns(self) -> Patterns:
        """What the mistakes have in common."""
        from sortal.api.explanation import Patterns

        with limit_threads(self.threads):
            return Patterns.of(self._rows())

    def save_report(self, path: FileName) -> None:
        """Writes an HTML report, with samples of the texts."""
        from sortal.report import html

        Outputs(report=path).checked(self._rows().dataset.origins.files)
        with limit_threads(self.threads):
            rows, patterns = self._rows(), self.patterns
            page = html.evaluation_page(
                rows, self, patterns=patterns, cautions=self.cautions, against=self.against
            )
        html.write_page(path, page)

    def to_dict(self) -> dict[str, Any]:
        scores = plain(replace(self, outcomes=None))
        del scores["outcomes"], scores["threads"], scores["raised"]
        scores["cautions"] = list(map(plain, self.cautions))
        return scores | (self.patterns.to_dict() if self.outcomes else {})

    def failed_gates(
        self,
        min_accuracy: float | None = None,
        min_macro_f1: float | None = None,
        min_accept_precision: float | None = None,
        min_micro_f1: float | None = None,
        min_recall: Mapping[Any, float] | None = None,
        max_drop: float | None = None,
    ) -> list[str]:
        """Returns a sentence for each minimum that is not met. On training rows, all fail.

        With `against`, being significantly worse is a failure, and so is a drop over `max_drop`.
        """
        accepted = self.accepted.precision, min_accept_precision, "no text was accepted"
        minimums = [
            Minimum("Accuracy", self.accuracy, min_accuracy),
            Minimum("Macro F1", self.macro_f1, min_macro_f1),
            Minimum("Micro F1", self.micro_f1, min_micro_f1),
            Minimum("Precision on accepted texts", *accepted),
            *recall_minimums(self, {} if min_recall is None else min_recall),
        ]
        flattered = any(caution.kind == "training_rows" for caution in self.raised)
        return below_minimums(minimums, flattered) + below_old(self.against, max_drop, flattered)

    def __repr__(self) -> str:
        patterns = f"\n\n{self.patterns!r}" if self.outcomes and self.patterns else ""
        against = f"\n\n{describe_against(self.against)}" if self.against else ""
        return describe_scores(self) + patterns + against

    def _repr_html_(self) -> str:
        from sortal.report import html

        with limit_threads(self.threads):
            own = html.evaluation_fragment(self, self.cautions, self.outcomes)
        return html.update_fragment(against_lines(self.against), ()) + own if self.against else own

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self, outcomes=None))

    def _rows(self) -> Outcomes:
        if self.outcomes is None:
            raise SortalError(
                "A copied or pickled evaluation keeps its scores but not its rows. "
                "Call model.evaluate(data) again."
            )
        return self.outcomes


@dataclass
class HeldOutFindings:
    model: FittedModel
    run: Run
    threads: int

    @cached_property
    def evaluation(self) -> Evaluation:
        if (outcomes := Outcomes.out_of_fold(self.model, self.run)) is None:
            raise nothing_held_out(quick=self.run.split is None)
        with limit_threads(self.threads):
            return Evaluation.of_outcomes(outcomes)

    def save_report(
        self, path: FileName, test: Evaluation | None, cautions: tuple[Caution, ...]
    ) -> None:
        from sortal.report import html

        Outputs(report=path).checked(self.run.dataset.origins.files)
        own = self.evaluation if self.run.held_out else None
        held_out, patterns = (own.outcomes, own.patterns) if own else (None, None)
        about = self.model, self.run, test.outcomes if test else None, test
        with limit_threads(self.threads):
            page = html.training_page(
                *about, held_out=held_out, patterns=patterns, cautions=cautions
            )
        html.write_page(path, page)
