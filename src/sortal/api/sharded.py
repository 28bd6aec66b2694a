"""Runs `train`, `compare` and `predict` on files that are read in shards."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from sortal.api.comparison import Comparison
from sortal.api.evaluation import Evaluation, HeldOutFindings
from sortal.api.model import Model
from sortal.api.options import announce, load_test, warn_if_learned
from sortal.api.paths import Sharding
from sortal.cautions import collecting, warn
from sortal.errors import SortalError
from sortal.model.recipe import Recipe
from sortal.options import FileName, takes
from sortal.report.comparison_text import describe_comparison
from sortal.report.expectation_text import verdict
from sortal.report.layout import LONGEST_RECIPE, shown
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Inputs
from sortal.tables.reading import Reading
from sortal.tables.shards import Mapper
from sortal.tables.wording import counted
from sortal.training.candidates import quick_recipe
from sortal.training.comparing.lineup import Lineup
from sortal.training.settings import Settings
from sortal.training.shards import comparison, spill, trainer
from sortal.training.shards.budget import Budget
from sortal.training.shards.intake import take_in
from sortal.training.shards.job import Job, obstacle
from sortal.training.shards.workers import start_workers

Columns = Callable[[Model, Inputs], Mapping[str, Any]]


class ShardedModel(Model):
    """A sharded model differs only in what it tells of its training."""

    sharded_run: trainer.ShardedRun

    def _training_lines(self) -> list[str]:
        if (run := self.run) is None:
            return super()._training_lines()
        done, recipe = self.sharded_run, shown(self.fitted.members[0].recipe, LONGEST_RECIPE)
        how = f", in {counted(done.rounds, 'round')}" if done.rounds else ""
        where = f" on {counted(done.machines, 'worker')}" if done.machines else ""
        lines = [
            f"Fitted the recipe {recipe} in {run.seconds:.1f} s{how}{where}. "
            "Training in shards tries only one recipe."
        ]
        if run.held_out is not None:
            then = ", then learned from them too" * done.learned_held
            lines.append(f"  Held out {counted(len(run.dataset), 'row')} for the estimate{then}.")
        return [*lines, "", *verdict(self.fitted, tried_to=run.split is not None)]

    def _training_run(self) -> HeldOutFindings:
        """Mistakes are explained by the fit that made them. The last has learned their labels."""
        if self.run is not None and self.run.held_out is not None and self._findings is None:
            self._findings = HeldOutFindings(self.sharded_run.measured, self.run, self._threads)
        return super()._training_run()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ShardedComparison(Comparison):
    """A sharded comparison's `dataset` is the held-out rows."""

    _rows: int
    _plan: Sharding
    _reading: Reading

    @takes("refit")
    def refit(self, **options: Any) -> Model:
        """Reads the files again, and fits the best recipe on them."""
        with limit_threads(options["threads"]):
            return train(self._plan, self._reading, self.settings)

    def save_report(self, path: FileName) -> None:
        self._plan.refuse("--report")

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "rows": self._rows, "folds": 1, "held_rows": len(self.dataset)}

    def __repr__(self) -> str:
        heading = (
            f"Tried {counted(len(self.results), 'recipe')} in {self.seconds:.1f} s on "
            f"{counted(self._rows, 'row')}: {len(self.dataset):,} held out, with their duplicates."
        )
        return describe_comparison(self, heading)

    def _repr_html_(self) -> None:  # type: ignore[override]
        return None


def train(plan: Sharding, reading: Reading, settings: Settings, test: Any = None) -> Model:
    started, recipe = time.monotonic(), settings.recipe
    if recipe and (problem := obstacle(recipe)):
        raise plan.error(problem)
    recipes, flat = [recipe or quick_recipe(2)], bool(recipe and recipe.learner.name != "tree")
    with collecting() as raised, _job(plan, reading, settings, recipes, flat) as job:
        schema, labelling = job.intake.schema, job.intake.labelling
        known = labelling.labels, labelling.task
        held = None if test is None else load_test(test, reading, schema, *known)
        fitted, sharded_run = trainer.train(job, started)
        _warn_of_cut(sharded_run.cut_terms)
        _warn_of_cut(sharded_run.cut_weights, "smallest weight")
        learned = () if held is None else warn_if_learned(fitted, held)
    scores = None if held is None else Evaluation.on(fitted, held, (*held.cautions, *learned))
    model = ShardedModel(fitted, sharded_run.run, scores, raised)
    model.sharded_run = sharded_run
    return model


def compare(plan: Sharding, reading: Reading, settings: Settings, lineup: Lineup) -> Comparison:
    started = time.monotonic()
    try:
        lineup = comparison.workable(lineup)
    except SortalError as error:
        raise plan.error(str(error)) from None
    recipes = [entry.recipe for entry in lineup.entries]
    with collecting() as raised, _job(plan, reading, settings, recipes, flat=True) as job:
        standings, cut_terms = comparison.compare(job, lineup, started)
        _warn_of_cut(cut_terms)
    return ShardedComparison(
        **vars(standings), raised=(*raised,), _rows=job.intake.rows, _plan=plan, _reading=reading
    )


@contextmanager
def predicting(
    model: Model, columns: Columns, cluster: str
) -> Iterator[tuple[Callable[[Inputs], Mapping[str, Any]], Mapper]]:
    """Yields what `rewrite` needs to have the workers add `columns`."""
    with start_workers(Budget.unasked(), cluster) as workers:
        spill.share(path := workers.folder / "model", model)
        yield partial(_with_shared_model, columns, path), workers.map


def _with_shared_model(columns: Columns, path: Path, inputs: Inputs) -> Mapping[str, Any]:
    return columns(spill.shared(path), inputs)


@contextmanager
def _job(
    plan: Sharding, reading: Reading, settings: Settings, recipes: Sequence[Recipe], flat: bool
) -> Iterator[Job]:
    budget = Budget.unasked() if plan.memory is None else Budget(plan.memory)
    if plan.cause:
        warn("read_in_shards", plan.cause, indent="")
    features, hold_out = [recipe.features for recipe in recipes], settings.effort != "quick"
    with start_workers(budget, plan.cluster) as workers:
        intake = take_in(workers, plan.paths, reading, features, hold_out, settings.seed, flat)
        announce(intake.summary, *intake.cautions)
        yield Job(workers, intake, settings)


def _warn_of_cut(count: int, what: str = "rarest term") -> None:
    if count:
        warn("terms_cut", f"Left out the {counted(count, what)} to stay within --memory")
