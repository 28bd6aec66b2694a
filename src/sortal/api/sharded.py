"""`train`, `compare` and `predict` on files that are read in shards."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sortal.api.comparison import Comparison
from sortal.api.evaluation import Evaluation
from sortal.api.large import Sharding
from sortal.api.model import Model
from sortal.api.options import announce, load_test, warn_if_learned
from sortal.api.outputs import FileName
from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.model.recipe import Recipe
from sortal.report.comparison_text import describe_comparison
from sortal.report.layout import shown
from sortal.report.model_text import verdict
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Inputs
from sortal.tables.reading import Reading
from sortal.tables.shards import Mapper
from sortal.tables.wording import counted
from sortal.training.candidates import quick_recipe
from sortal.training.comparing.lineup import Lineup
from sortal.training.comparing.standings import Standings
from sortal.training.settings import Settings
from sortal.training.shards import comparison, spill, trainer
from sortal.training.shards.budget import Budget
from sortal.training.shards.intake import take_in
from sortal.training.shards.job import Job, obstacle
from sortal.training.shards.workers import start_workers

Columns = Callable[[Model, Inputs], Mapping[str, Any]]


class ShardedModel(Model):
    """It differs only in what it tells of its training."""

    sharded_run: trainer.ShardedRun

    def _describe_training(self) -> str:
        if self.fitted.card.updates:
            return super()._describe_training()
        run, recipe = self.sharded_run, shown(self.fitted.members[0].recipe, 80)
        where = f" on {counted(run.machines, 'worker')}" if run.machines else ""
        lines = [
            f"Fitted {recipe} in {run.seconds:.1f} s, in {counted(run.rounds, 'round')}"
            f"{where}. In shards there is no search."
        ]
        if run.held_rows:
            held = counted(run.held_rows, "row")
            then = ", then learned from them too" * run.learned_held
            lines.append(f"  Held out {held} for the estimate{then}.")
            lines.append("  Copies stay on one side, but reworded ones would flatter the estimate.")
        return "\n".join([*lines, "", *verdict(self.fitted, tried_to=run.too_few)])

    def _training_run(self) -> Any:
        raise SortalError(
            "Training in shards keeps no rows, so it has no errors, patterns or report of its "
            "own. Get them on labelled rows, from model.evaluate(data)."
        )


class ShardedComparison(Comparison):
    """Its `dataset` is the held-out rows."""

    def __init__(self, standings: Standings, rows: int, plan: Sharding, reading: Reading) -> None:
        super().__init__(**vars(standings))
        self._rows, self._plan, self._reading = rows, plan, reading

    def refit(self, *, threads: int | None = None) -> Model:
        """Reads the files again."""
        with limit_threads(threads):
            return train(self._plan, self._reading, self.settings)

    def save_report(self, path: FileName) -> None:
        self._plan.refuse(report=path)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "rows": self._rows, "folds": 1, "held_rows": len(self.dataset)}

    def __repr__(self) -> str:
        heading = (
            f"Tried {counted(len(self.results), 'recipe')} in {self.seconds:.1f} s on "
            f"{counted(self._rows, 'row')}: {len(self.dataset):,} held out, with their copies."
        )
        return describe_comparison(self, heading)

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None


def train(plan: Sharding, reading: Reading, settings: Settings, test: Any = None) -> Model:
    started, recipe = time.monotonic(), settings.recipe
    if recipe and (problem := obstacle(recipe)):
        raise plan.error(problem)
    with _job(plan, reading, settings, [recipe or quick_recipe(2)]) as job:
        schema, labelling = job.intake.schema, job.intake.labelling
        known = labelling.labels, labelling.task
        held = None if test is None else load_test(test, reading, schema, *known)
        fitted, sharded_run = trainer.train(job, started)
    _tell_of_cut(sharded_run.cut_terms)
    if held is not None:
        warn_if_learned(fitted, held)
    model = ShardedModel(fitted, None, None if held is None else Evaluation.on(fitted, held))
    model.sharded_run = sharded_run
    return model


def compare(plan: Sharding, reading: Reading, settings: Settings, lineup: Lineup) -> Comparison:
    started = time.monotonic()
    try:
        lineup = comparison.workable(lineup)
    except SortalError as error:
        raise plan.error(str(error)) from None
    with _job(plan, reading, settings, [entry.recipe for entry in lineup.entries]) as job:
        standings, cut_terms = comparison.compare(job, lineup, started)
    _tell_of_cut(cut_terms)
    return ShardedComparison(standings, job.intake.rows, plan, reading)


@contextmanager
def predicting(
    model: Model, columns: Columns, cluster: str
) -> Iterator[tuple[Callable[[Inputs], Mapping[str, Any]], Mapper]]:
    """What `rewrite` needs to have the workers add `columns`."""
    with start_workers(Budget.unasked(), cluster) as workers:
        spill.save(path := workers.folder / "model", model)
        yield partial(_with_shared_model, columns, path), workers.map


def _with_shared_model(columns: Columns, path: Path, inputs: Inputs) -> Mapping[str, Any]:
    return columns(spill.shared(path), inputs)


@contextmanager
def _job(
    plan: Sharding, reading: Reading, settings: Settings, recipes: Sequence[Recipe]
) -> Iterator[Job]:
    plan.refuse(
        **{name: getattr(reading, name) for name in ("extra", "group", "date")},
        **{name: getattr(settings, name) for name in ("vectors", "encoder", "bundle")},
        **{"effort best": settings.effort == "best"},
        time_limit=settings.time_limit,
        max_size=settings.max_size is not None,
    )
    budget = Budget.unasked() if plan.memory is None else Budget(plan.memory)
    if plan.cause:
        logging.getLogger("sortal").warning("%s", plan.cause)
    features, hold_out = [recipe.features for recipe in recipes], settings.effort != "quick"
    if settings.accept_precision is not None:
        features.append(Features())  # the plain words, which tell what is off topic
    with start_workers(budget, plan.cluster) as workers:
        intake = take_in(workers, plan.paths, reading, features, hold_out, settings.seed)
        announce(intake.notices)
        yield Job(workers, intake, settings)


def _tell_of_cut(terms: int) -> None:
    if terms:
        announce([f"Left out the {counted(terms, 'rarest term')} to stay within --memory"])
