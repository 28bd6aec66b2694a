"""Holds `sortal.train` and `sortal.compare`."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, cast

from sortal.api.evaluation import Evaluation
from sortal.api.model import Model
from sortal.api.options import announce, bytes_in, load_test, reading_from, warn_if_learned
from sortal.api.outputs import Outputs
from sortal.api.paths import choose_path, has_pool, pool_files
from sortal.cautions import collecting
from sortal.errors import SortalError
from sortal.metrics import metric_named
from sortal.model.evaluation import Overlap, share_of
from sortal.model.fitted import FittedModel
from sortal.model.recipe_names import TEXTBOOK_FOLDS, is_textbook, recipe_named
from sortal.options import Options, takes
from sortal.runtime.threads import limit_threads
from sortal.tables.columns.paths import review_paths
from sortal.tables.dataset import Dataset
from sortal.tables.loading import Reading, load_training
from sortal.training import trainer
from sortal.training.asked_promise import AskedPromise
from sortal.training.blending.false_alarms import check_cap
from sortal.training.settings import Settings
from sortal.training.splitting.duplicates import seen_before

if TYPE_CHECKING:
    from sortal.api.comparison import Comparison
    from sortal.tables.pools import Pool

_FOLDS = 5


@takes("train")
def train(data: Any, labels: Any = None, **options: Any) -> Model:
    """Chooses, fits and measures a classifier.

    Pass texts and their `labels`, or pass a frame, a path or a list of paths as `data`. `test` is
    a frame, a path or a pair of texts and labels.
    """
    recipe, test = options["recipe"], options["test"]
    if hasattr(data, "for_training"):  # what `sortal.label` returns
        options = data.training_options(labels, options)
    settings = _settings_from(options, recipe=None if recipe is None else recipe_named(recipe))
    plan, reading = choose_path("train", data, labels, options), reading_from(options)
    teaches = has_pool(data, options) and not settings.bundle  # so no recipe need use the encoder
    used = replace(settings, encoder=None) if teaches else settings
    used.check_used_by(None if settings.recipe is None else [settings.recipe])
    outputs = Outputs(options["errors"], options["report"])
    sources = recipe, settings.vectors, settings.encoder, settings.costs
    outputs.checked(data, labels, test, *sources, *pool_files(options))
    with limit_threads(options["threads"]), collecting() as raised:
        if plan:
            from sortal.api import sharded

            return outputs.write(sharded.train(plan, reading, settings, test))
        dataset, pool = _load(data, labels, reading, options)
        announce(dataset.summary, *dataset.cautions)
        if pool is None:
            announce("", *review_paths(dataset.targets, dataset.schema.level_separator))
        if dataset.random is not None or (
            settings.recipe and settings.recipe.learner.name != "tree"
        ):
            dataset = dataset.flat()
        if asked := settings.accept_precision:  # refuses an unknown label before the work
            asked.for_labels(dataset.targets.labels, dataset.schema)
        # Read now, so that a wrong name fails before the work; scored after every choice is made.
        known = dataset.schema, dataset.targets.labels, dataset.targets.task
        held = None if test is None else load_test(test, reading, *known)
        if pool is None and dataset.random is None:
            fitted, run = trainer.train(dataset, settings)
        else:
            from sortal.training.teaching import student

            fitted, run = student.train(dataset, pool, settings)
        if fitted.card.estimate is None:
            check_cap(fitted.rule.stakes, None)
        scores = None if held is None else _score_test(fitted, run.dataset, held)
        return outputs.write(Model(fitted, run, scores, raised))


@takes("compare")
def compare(data: Any, labels: Any = None, **options: Any) -> Comparison:
    """Cross-validates recipes, and a grid of `features` by `learner`, on the same folds.

    With none of those it runs a quick grid. `vary` is "c=0.1,1,10" or `{"c": [0.1, 1, 10]}`.
    The data is given as to `sortal.train`.
    """
    from sortal.api.comparison import Comparison
    from sortal.training.comparing import comparer
    from sortal.training.comparing.lineup import as_list, line_up

    specs, features, learners = (as_list(options[n]) for n in ("recipe", "features", "learner"))
    metric, folds = options["metric"], options["folds"]
    metric = None if metric is None else metric_named(metric, comparer.METRIC)
    settings = _settings_from(options, recipe=None, metric=metric)
    lineup = line_up(specs, features, learners, options["vary"], settings.embeddings)
    settings.check_used_by(entry.recipe for entry in lineup.entries)
    plan, reading = choose_path("compare", data, labels, options), reading_from(options)
    if folds is None:
        folds = TEXTBOOK_FOLDS if any(map(is_textbook, specs)) else _FOLDS
    comparer.check_folds(folds)
    outputs = Outputs(report=options["report"])
    outputs.checked(data, labels, specs, settings.vectors, settings.encoder)
    with limit_threads(options["threads"]), collecting() as raised:
        if plan:
            from sortal.api import sharded

            return sharded.compare(plan, reading, settings, lineup)
        dataset = load_training(data, labels, reading).flat()
        announce(dataset.summary, *dataset.cautions)
        standings = comparer.compare(dataset, lineup, folds, settings)
        return outputs.write(Comparison(**vars(standings), raised=tuple(raised)))


def _load(
    data: Any, labels: Any, reading: Reading, options: Options
) -> tuple[Dataset, Pool | None]:
    if not has_pool(data, options):
        return load_training(data, labels, reading), None
    from sortal.tables.pools import load_with_pool

    if reading.levels or reading.level_separator is not None:
        raise SortalError(
            "A taxonomy is learned from labelled rows alone. Leave out the names and the "
            "unlabelled rows, or leave out the levels and let each path be a plain label."
        )
    if hasattr(data, "for_training"):
        return cast("tuple[Dataset, Pool]", data.for_training())
    return load_with_pool(data, labels, reading, options["names"], options["unlabelled"])


def _settings_from(options: Options, **parsed: Any) -> Settings:
    """Returns the options that are named like a field of `Settings`."""
    given = {f.name: options[f.name] for f in fields(Settings) if options.get(f.name) is not None}
    if "max_size" in given:
        given["max_size"] = bytes_in(given["max_size"])
    if "accept_precision" in given:
        given["accept_precision"] = AskedPromise.of(given["accept_precision"])
    return Settings(**given | parsed)


def _score_test(fitted: FittedModel, training: Dataset, test: Dataset) -> Evaluation:
    scores = Evaluation.on(fitted, test, (*test.cautions, *warn_if_learned(fitted, test)))
    assert scores.outcomes is not None
    right, seen = scores.outcomes.right, seen_before(training.inputs.texts, test.inputs.texts)
    overlap = Overlap(int(seen.sum()), share_of(right[seen]), share_of(right[~seen]))
    return replace(scores, overlap=overlap)
