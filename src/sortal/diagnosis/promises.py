"""Works out the promise that training would have made, had it been asked for some precision."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sortal.features.corpus import Corpus, Ngrams
from sortal.features.vocabulary import fit_vocabulary
from sortal.model.decisions import Promise
from sortal.model.fitted import FittedModel
from sortal.model.repeats import MOST
from sortal.runtime.progress import listening
from sortal.training.measuring import measured
from sortal.training.promise import novelty_of
from sortal.training.run import Run
from sortal.training.search import Search
from sortal.training.traffic import as_new_texts, recurring


def promiser(model: FittedModel, run: Run) -> Callable[[float], Promise]:
    """Returns a function from a precision to its promise, by the steps of `--accept-precision`."""
    held, split = run.held_out, run.split
    assert held is not None and split is not None
    examples = replace(run.examples, rows=Corpus(run.dataset.inputs).rows())
    search = Search(run.dataset, examples, split)

    def asking(precision: float) -> FittedModel:
        return replace(model, rule=replace(model.rule, promise=Promise(precision), repeats=None))

    if model.promise is None:  # or training has found which texts are off topic
        novelty = np.zeros(len(run.dataset), np.float32)
        for fold in (own for own in split.folds if np.isin(own.held, held.rows).any()):
            lexicon = fit_vocabulary(examples.take(fold.train).rows, Ngrams())
            novelty[fold.held] = novelty_of(run.dataset.inputs.take(fold.held), lexicon)
        held = replace(held, novelty=novelty[held.rows])
    with listening(None):
        recipes = [member.recipe for member in model.members]
        repeats, edited = recurring(search, asking(0.5), recipes, held, MOST)
    if run.choice and len(run.choice.held) < len(held):  # those rows chose the recipes
        held = held.take(~np.isin(held.rows, run.choice.held.rows))
    new = as_new_texts(search, held, repeats, edited is not None)

    def promise(precision: float) -> Promise:
        with listening(None):
            found = measured(asking(precision), new, repeats, edited).promise
        assert found is not None
        return found

    return promise
