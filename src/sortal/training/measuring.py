"""A model's card and promise: drafted before anything is measured, then from held-out rows."""

from __future__ import annotations

import datetime
import math
import platform
from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.metrics import baseline
from sortal.model.card import Card, RepeatsEstimate, SliceScore
from sortal.model.costs import Costs, Stakes
from sortal.model.decisions import DecisionRule
from sortal.model.evaluation import widened
from sortal.model.familiarity import look_learned
from sortal.model.fitted import FittedModel
from sortal.model.level_scores import level_scores
from sortal.model.linear_kernel import KNOWN_WORD, NOVELTY, REPEAT
from sortal.model.taxonomy import Taxonomy
from sortal.runtime.arrays import Floats
from sortal.runtime.progress import report
from sortal.tables.dataset import Dataset, Label, LabelTotals, Schema
from sortal.training.blending.calibration import Calibration, uncalibrated_task
from sortal.training.blending.false_alarms import check_cap, staked_shifts
from sortal.training.estimate import estimate
from sortal.training.held_out import HeldOut, HeldOutPredictions
from sortal.training.level_promise import HeldOutPaths
from sortal.training.profiling import held_out_unknown, profile_of
from sortal.training.promise import with_thresholds
from sortal.training.settings import Settings
from sortal.training.splitting.duplicates import find_duplicates, seen_before
from sortal.training.stakes_estimates import cost_estimate, label_estimate
from sortal.training.traffic import Traffic
from sortal.version import __version__

_LOWEST_CUT = 0.4  # of the margin, below 0
_TREE_SCALES = {
    True: (1.0, 3.0, 0.0),
    False: (1.0, 0.5, 1.3),
}  # scale, bias and shift, by exclusive


def draft_model(
    labels: tuple[Label, ...],
    schema: Schema,
    rows: int,
    label_rows: tuple[int, ...],
    totals: LabelTotals,
    settings: Settings,
    stakes: Stakes | None,
) -> FittedModel:
    """Returns a model that lacks its one member, whose scores it scales as an SVM's margins."""
    task, metric, balance = uncalibrated_task(totals), settings.aim(totals.task), settings.balance
    outputs = task.outputs(len(labels))
    scale = 1 + 1.5 * math.log(len(labels)) if task.exclusive and outputs > 1 else 3.5
    built = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    versions = {"sortal": __version__, "python": platform.python_version(), "numpy": np.__version__}
    guessing = baseline(metric, totals)
    card = Card(rows, metric, guessing, None, False, built, versions, label_rows, balance=balance)
    blend, bias = np.array([scale], np.float32), np.zeros(outputs, np.float32)
    # An SVM is slow to say yes to a rare label. With no held-out rows, this moves its cut-off.
    rarity = np.maximum(1 - 2 * np.array(label_rows) / rows, 0)
    shifts = (_LOWEST_CUT * scale * rarity * (not (task.exclusive or balance))).astype(np.float32)
    if task.shortlisted:  # a tree's scores are log-probabilities already, if low ones
        blend[0], bias[0], shifts[:] = _TREE_SCALES[task.exclusive]
    asked = settings.accept_precision
    promise = asked.for_labels(labels, schema) if asked else None
    shifts = stakes.shifts() if isinstance(stakes, Costs) else shifts
    rule = DecisionRule(task, shifts, promise, stakes=stakes)
    return FittedModel(labels, (), blend, bias, rule, schema, card)


def calibrated(model: FittedModel, found: Calibration) -> FittedModel:
    """Gives the model the blend and the rule that were found. Its members must be those kept."""
    return replace(
        model,
        blend=found.blend.weights[found.kept],
        bias=found.blend.bias,
        rule=replace(found.rule(), promise=model.promise),
        card=replace(model.card, calibrated=True),
    )


def with_stakes_kept(model: FittedModel, logits: Floats, held: HeldOut) -> FittedModel:
    """Sets the shifts again from other held-out rows, if a cap rests on them."""
    if (rule := model.rule).stakes is None:
        return model
    shifts = staked_shifts(rule.stakes, rule.task, rule.shifts, logits, held)
    return replace(model, rule=replace(rule, shifts=shifts))


def measured(model: FittedModel, traffic: Traffic) -> FittedModel:
    """Gives the model its estimate, its repeats and, if it makes a promise, its thresholds."""
    new, recurrence, edited, last = traffic.new, traffic.recurrence, traffic.edited, traffic.newest
    repeated = np.isin(new.rows, recurrence.repeated if recurrence else [])[new.weights > 0]
    if not len(new := new.take(new.weights > 0)):
        raise SortalError("Every held-out row has a weight of 0, so nothing can be measured.")
    with_logits, new = new, new.without_logits()
    repeats = recurrence.held if recurrence else new.take(new.rows[:0])
    share = recurrence.share if recurrence else 0.0
    profile = profile_of(model, new, repeated, repeats, share, traffic.unknown)
    if edited is not None:
        edited = edited.take(~np.isin(edited.rows, repeats.rows) & (edited.weights > 0))
    expected = estimate(model.card.metric, with_logits)
    expected = replace(expected, weighted=traffic.weighted, near_copies=traffic.unmeasured)
    check_cap(stakes := model.rule.stakes, new)
    found = label_estimate(stakes, new, len(model.labels))
    expected = replace(expected, cost=cost_estimate(stakes, new), found=found)
    if last is not None and (rows := int(np.count_nonzero(last.weights))):
        score = last.score(model.card.metric)
        expected = replace(expected, newest=None if math.isnan(score) else SliceScore(score, rows))
    again = repeats
    if edited is not None:
        again = again.joined(replace(edited.without_logits(), weights=2 * edited.weights))
    if len(again) and not math.isnan(again.score(model.card.metric)):
        own = estimate(model.card.metric, again)
        whole = min(share + 2 * (len(again) - len(repeats)) / model.card.rows, 1)
        expected = replace(expected, repeats=RepeatsEstimate(whole, own.value, own.low, own.high))
    rule = replace(model.rule, repeats=recurrence.table) if recurrence else model.rule
    tree = None
    if separator := model.schema.level_separator:
        tree = Taxonomy.of(new.targets.labels, separator)
        levels = level_scores(tree, model.schema, new.targets, new.predicted, new.weights)
        expected = replace(expected, levels=levels)
    if rule.promise is not None:
        report("Setting the threshold")
        rule = replace(rule, taxonomy=tree and tree.first(len(model.labels)))
        new = _for_thresholds(with_logits, rule, tree)
        edited = None if edited is None else _for_thresholds(edited, rule, tree)
        keys = recurrence.keys if recurrence else None
        rule = with_thresholds(rule, new, repeated, repeats, share, edited, keys)
    return replace(model, rule=rule, card=replace(model.card, estimate=expected), profile=profile)


def _for_thresholds(
    held: HeldOutPredictions, rule: DecisionRule, tree: Taxonomy | None
) -> HeldOutPredictions:
    """`tree` covers the rows' labels, and the rule's own covers only the model's."""
    if tree is None or rule.taxonomy is None:
        return held.without_logits()
    masses = rule.taxonomy.masses(rule.task, held.logits, held.predicted)
    return HeldOutPaths.along(held, masses, tree, rule.taxonomy.trunk)


def measured_again(
    model: FittedModel, holdout: Dataset, learned: Dataset, seed: int
) -> FittedModel:
    """With a new estimate and threshold, from the rows that do not repeat a `learned` one."""
    fair = ~seen_before(learned.inputs.texts, holdout.inputs.texts)
    if not fair.any():
        raise SortalError(
            "Every row of the holdout repeats a row of the update, so it can measure nothing. "
            "Hold out rows that the model never learns from."
        )
    if look_learned(model, holdout.inputs.texts.take(np.flatnonzero(fair))):
        raise SortalError(
            "The holdout seems to be rows that the model was trained on, wholly or in part. "
            "Hold out rows that it never learns from."
        )
    logits, evidence = model.scorer.score(holdout.inputs)
    rows = HeldOut.of(holdout, find_duplicates(Corpus(holdout.inputs)), seed=seed)
    usable = fair & (evidence[:, REPEAT] == 0)
    model = with_stakes_kept(model, logits[usable], rows.take(usable))
    chosen = model.rule.decide(logits, evidence)
    novelty = np.where(evidence[:, KNOWN_WORD] > 0, evidence[:, NOVELTY], np.inf)
    predicted = widened(chosen, holdout.targets)
    held = rows.with_predictions(logits, predicted, chosen.confidence, novelty)
    if not len(held := held.take(usable)):
        raise SortalError(
            "The model recognises every text of the holdout, so that cannot say how it does on new "
            "ones. Hold out some texts that it has never learned from."
        )
    guessing = held.baseline(model.card.metric)
    unknown = held_out_unknown(model, holdout.inputs.texts, held, learned=False)
    traffic = Traffic(held, holdout.weighted, unknown=unknown)
    return measured(replace(model, card=replace(model.card, baseline=guessing)), traffic)
