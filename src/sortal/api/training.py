"""`sortal.train`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from sortal.api.evaluation import Evaluation
from sortal.api.keywords import checks_keywords
from sortal.api.large import sharding
from sortal.api.model import Model
from sortal.api.options import ReadOptions, announce, bytes_in, load_test, reading_from
from sortal.api.outputs import FileName, Outputs
from sortal.model.evaluation import Overlap, share_of
from sortal.model.fitted import FittedModel
from sortal.model.recipe_names import Spec, recipe_named
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Dataset
from sortal.tables.loading import load_training
from sortal.training import trainer
from sortal.training.settings import Settings
from sortal.training.splitting.duplicates import seen_before


@checks_keywords
def train(
    data: Any,
    labels: Any = None,
    *,
    effort: str = "auto",
    recipe: Spec | None = None,
    vectors: FileName | None = None,
    encoder: FileName | None = None,
    bundle: bool = False,
    test: Any = None,
    accept_precision: float | None = None,
    metric: str | None = None,
    balance: bool = False,
    extra: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    date: str | None = None,
    time_limit: float | None = None,
    max_size: int | str | None = None,
    errors: FileName | None = None,
    report: FileName | None = None,
    memory: int | str | None = None,
    cluster: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Unpack[ReadOptions],
) -> Model:
    """Chooses, fits and measures a classifier.

    `data` is texts beside their `labels`, or a frame, a path or a list of paths. `test` is one of
    the latter, or a pair of texts and labels. The keywords are the flags of `sortal train`.
    """
    size = None if max_size is None else bytes_in(max_size)
    precision = None if accept_precision is None else float(str(accept_precision))  # NumPy's too
    fixed = None if recipe is None else recipe_named(recipe)
    settings = Settings(
        effort=effort, recipe=fixed, metric=metric, balance=balance, seed=seed,
        accept_precision=precision, time_limit=time_limit, max_size=size,
        vectors=vectors, encoder=encoder, bundle=bundle,
    )  # fmt: skip
    reading = reading_from(options, extra=extra, weight=weight, group=group, date=date)
    outputs = Outputs(errors, report).for_effort(effort)
    outputs.checked(data, labels, test, recipe, vectors, encoder)
    with limit_threads(threads):
        if plan := sharding(data, labels, memory, cluster):
            from sortal.api import sharded

            plan.refuse(errors=errors, report=report)
            return sharded.train(plan, reading, settings, test)
        dataset = load_training(data, labels, reading)
        announce(dataset.notices)
        # Read now, so that a wrong name fails before the work; scored after every choice is made.
        known = dataset.schema, dataset.targets.labels, dataset.targets.task
        held = None if test is None else load_test(test, reading, *known)
        fitted, run = trainer.train(dataset, settings)
        scores = None if held is None else _score_test(fitted, dataset, held)
        return outputs.write(Model(fitted, run, scores))


def _score_test(fitted: FittedModel, training: Dataset, test: Dataset) -> Evaluation:
    scores = Evaluation.on(fitted, test)
    assert scores.outcomes is not None
    right, seen = scores.outcomes.right, seen_before(training.inputs.texts, test.inputs.texts)
    overlap = Overlap(int(seen.sum()), share_of(right[seen]), share_of(right[~seen]))
    return replace(scores, overlap=overlap)
