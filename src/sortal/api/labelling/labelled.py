"""Holds `sortal.Labelled`, the result of labelling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from sortal.api.description import plain
from sortal.api.labelling.labeller import Counts, Labeller
from sortal.cautions import Caution, cautions_in
from sortal.errors import SortalError
from sortal.model.card import Estimate
from sortal.options import FileName, Options
from sortal.report.labelling_text import caution_lines, counts_line, estimate_lines
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Dataset, Label
from sortal.tables.pools import Pool, without
from sortal.training.teaching.coach import Progress


class Labelled:
    """The answers so far. Pass them to `sortal.train`, or to `sortal.label` to ask more.

    `texts`, `labels` and `random` have an item for each row that has a label, in the order of
    answering. The estimate takes some seconds, and is made when it is first read or printed.
    """

    def __init__(self, labeller: Labeller, raised: Sequence[Caution] = ()) -> None:
        self.labeller, self._raised = labeller, raised
        self._dataset = labeller.answers.dataset

    def __len__(self) -> int:
        return len(self._dataset)

    @property
    def texts(self) -> list[str]:
        return list(self._dataset.inputs.texts)

    @property
    def labels(self) -> list[Any]:
        return self._dataset.targets.answers()

    @property
    def random(self) -> list[bool]:
        """Whether each row was drawn at random. Only those rows give the estimate."""
        return [] if self._dataset.random is None else list(self._dataset.random.tolist())

    @property
    def names(self) -> dict[Label, str]:
        return dict(self.labeller.names)

    @property
    def counts(self) -> Counts:
        return self.labeller.counts()

    @property
    def model_labelled(self) -> bool:
        return self._dataset.model_labelled

    @property
    def estimate(self) -> Estimate | None:
        """The score to expect, or None while the random rows are too few."""
        return self._progress.estimate

    @property
    def cautions(self) -> tuple[Caution, ...]:
        return *self._raised, *cautions_in(caution_lines(self._dataset))

    def save(self, path: FileName) -> None:
        """Writes the answers as `output=` does, adding them to any that the file has."""
        with Labeller.open(self.labeller, path, {}):
            pass

    def training_options(self, labels: Any, options: Options) -> dict[str, Any]:
        # `train` gets the encoder that the labelling used.
        if any(given is not None for given in (labels, options["names"], options["unlabelled"])):
            raise SortalError(
                "The result of sortal.label has its own labels, names and unlabelled rows. To "
                "use others, save it, and train on that file."
            )
        return {**options, "encoder": options["encoder"] or self.labeller.options.get("encoder")}

    def for_training(self) -> tuple[Dataset, Pool]:
        unlabelled = without(self.labeller.inbox.inputs, self._dataset.inputs.texts)
        return self._dataset, Pool(unlabelled, self.names)

    def to_dict(self) -> dict[str, Any]:
        estimate, curve, pays = self._progress
        return {
            **self.counts._asdict(),
            "labels": list(self.names),
            "model_labelled": self.model_labelled,
            "estimate": estimate and plain(estimate),
            "curve": [{"answers": answers, "score": score} for answers, score in curve],
            "pays": pays,
            "output": self.labeller.output and str(self.labeller.output),
            "cautions": list(map(plain, self.cautions)),
        }

    def __repr__(self) -> str:
        return "\n".join(self._lines())

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.update_fragment(self._lines(), self.cautions)

    def _lines(self) -> list[str]:
        measured = estimate_lines(self.counts, len(self.names), self.estimate, self._progress.pays)
        return [counts_line(self.counts), *measured, *caution_lines(self._dataset)]

    @cached_property
    def _progress(self) -> Progress:
        if not self.counts.random:  # then there is no need to embed anything
            return Progress(None, (), None)
        with limit_threads(self.labeller.options.get("threads")):
            return self.labeller.progress()
