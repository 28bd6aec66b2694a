"""`sortal.compare`, and its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

from sortal.api.description import plain
from sortal.api.keywords import checks_keywords
from sortal.api.large import sharding
from sortal.api.model import Model
from sortal.api.options import ReadOptions, announce, reading_from
from sortal.api.outputs import FileName, Outputs
from sortal.metrics import METRICS, metric_named
from sortal.model.recipe_names import TEXTBOOK_FOLDS, Spec, is_textbook
from sortal.model.recipe_toml import recipe_values
from sortal.report.comparison_text import describe_comparison
from sortal.runtime.threads import limit_threads
from sortal.tables.loading import load_training
from sortal.training import trainer
from sortal.training.comparing import comparer
from sortal.training.comparing.lineup import Vary, as_list, line_up
from sortal.training.comparing.standings import Standings
from sortal.training.settings import Settings

_FOLDS = 5
_RESULT_KEYS = ("recipe", *METRICS, "train_accuracy", "seconds", "tied_with_best", "p_value")


class Comparison(Standings):
    """`results` holds a row for each recipe, best first."""

    @checks_keywords
    def refit(self, *, threads: int | None = None) -> Model:
        """The best recipe, calibrated and fitted on all rows, as `sortal.train` would give it."""
        with limit_threads(threads):
            return Model(*trainer.train(self.dataset, self.settings))

    def save_report(self, path: FileName) -> None:
        """Writes one HTML page."""
        from sortal.report import html

        Outputs(report=path).checked(self.dataset.origins.files)
        html.write_page(path, html.comparison_page(self))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.dataset),
            "folds": len(self.folds),
            "split": self.held.split,
            "metric": self.metric,
            "baseline": self.baseline,
            "seconds": self.seconds,
            "results": [
                {
                    **{key: getattr(result, key) for key in _RESULT_KEYS},
                    "settings": recipe_values(result.definition),
                    "losses": result.losses,
                }
                for result in self.results
            ],
            "skipped": list(map(plain, self.skipped)),
            "spread": self.spread and plain(self.spread),
            "curves": list(map(plain, self.curves)),
        }

    def __repr__(self) -> str:
        return describe_comparison(self)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.comparison_fragment(self)


@checks_keywords
def compare(
    data: Any,
    labels: Any = None,
    *,
    recipe: Spec | Sequence[Spec] | None = None,
    features: str | Sequence[str] | None = None,
    learner: str | Sequence[str] | None = None,
    vary: Vary | None = None,
    vectors: FileName | None = None,
    encoder: FileName | None = None,
    bundle: bool = False,
    folds: int | None = None,
    metric: str | None = None,
    balance: bool = False,
    extra: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    date: str | None = None,
    report: FileName | None = None,
    memory: int | str | None = None,
    cluster: str | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: Unpack[ReadOptions],
) -> Comparison:
    """Cross-validates recipes, and a grid of `features` by `learner`, on the same folds.

    With none of those it runs a quick grid. `vary` is "c=0.1,1,10" or `{"c": [0.1, 1, 10]}`.
    The data is given as to `sortal.train`, and the keywords are the flags of `sortal compare`.
    """
    specs = as_list(recipe)
    metric = None if metric is None else metric_named(metric, comparer.METRIC)
    settings = Settings(
        metric=metric, balance=balance, seed=seed, vectors=vectors, encoder=encoder, bundle=bundle
    )
    lineup = line_up(specs, as_list(features), as_list(learner), vary, settings.embeddings)
    settings.check_used_by(entry.recipe for entry in lineup.entries)
    if plan := sharding(data, labels, memory, cluster):
        plan.refuse(folds=folds, report=report)
    if folds is None:
        folds = TEXTBOOK_FOLDS if any(map(is_textbook, specs)) else _FOLDS
    comparer.check_folds(folds)
    reading = reading_from(options, extra=extra, weight=weight, group=group, date=date)
    outputs = Outputs(report=report).checked(data, labels, specs, vectors, encoder)
    with limit_threads(threads):
        if plan:
            from sortal.api import sharded

            return sharded.compare(plan, reading, settings, lineup)
        dataset = load_training(data, labels, reading)
        announce(dataset.notices)
        standings = comparer.compare(dataset, lineup, folds, settings)
        return outputs.write(Comparison(**vars(standings)))
