"""Works out the promise that training would have made, had it been asked for some precision."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from sortal.features.corpus import Corpus
from sortal.model.fitted import FittedModel
from sortal.model.promises import Promise
from sortal.runtime.progress import listening
from sortal.training.measuring import measured
from sortal.training.run import Run
from sortal.training.search import Search
from sortal.training.traffic import traffic_of


def promiser(model: FittedModel, run: Run) -> Callable[[float], Promise]:
    """Returns a function from a precision to its promise, by the steps of `--accept-precision`."""
    held, split = run.held_out, run.split
    assert held is not None and split is not None

    def asking(precision: float) -> FittedModel:
        return replace(model, rule=replace(model.rule, promise=Promise(precision), repeats=None))

    if (traffic := run.traffic) is None:
        examples = replace(run.examples, rows=Corpus(run.dataset.inputs).rows())
        with listening(None):
            search = Search(run.dataset, examples, split)
            traffic = traffic_of(search, asking(0.5), held, run.screened, None)

    def promise(precision: float) -> Promise:
        with listening(None):
            found = measured(asking(precision), traffic).promise
        assert found is not None
        return found

    return promise
