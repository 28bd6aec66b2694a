"""What a freshly trained model can tell from its held-out rows. Each part is found on first use."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from sortal.api.evaluation import Evaluation
from sortal.api.outputs import FileName, Outputs, nothing_held_out
from sortal.diagnosis.outcomes import Outcomes
from sortal.model.fitted import FittedModel
from sortal.runtime.threads import limit_threads
from sortal.training.run import Run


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

    def save_report(self, path: FileName, test: Evaluation | None) -> None:
        from sortal.report import html

        Outputs(report=path).checked(self.run.dataset.origins.files)
        patterns = self.evaluation.patterns if self.run.held_out else None
        tested = test.outcomes if test else None
        with limit_threads(self.threads):
            page = html.training_page(self.model, self.run, tested, test, patterns=patterns)
        html.write_page(path, page)
