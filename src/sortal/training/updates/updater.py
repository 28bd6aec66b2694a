"""Makes the next model from a model and new rows. The old one stays as it was."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Ngrams
from sortal.learners.base import LinearHead, balancing_weights
from sortal.learners.centroids import CentroidHead
from sortal.learners.naive_bayes import CountsHead
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree
from sortal.metrics import baseline
from sortal.model.card import Card
from sortal.model.costs import Costs
from sortal.model.decisions import DecisionRule
from sortal.model.fitted import FittedModel
from sortal.model.label_clouds import LabelClouds
from sortal.model.recipe import Examples, Member
from sortal.model.repeats import after_update, keys_of
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset, LabelTotals, Targets
from sortal.task import MultiLabel
from sortal.text.preparation import Preparation
from sortal.training.updates.dense import OldRows, update_dense_head
from sortal.training.updates.growth import grow, grown_vocabulary
from sortal.training.updates.linear import update_head
from sortal.training.updates.tree import update_tree

_EVEN_SIZES = 0.1  # labels whose log sizes have a smaller sum of squares show no trend


def check_updatable(model: FittedModel) -> None:
    for member in model.members:
        if reason := _obstacle(member):
            raise SortalError(
                f"This model cannot be updated, since {reason}. Train again on all the rows. "
                "A linear or Naive Bayes learner can be updated, and a tree on words or characters."
            )


def updated(model: FittedModel, dataset: Dataset, *, corrections: bool, seed: int) -> FittedModel:
    """Returns the updated model, in which a promise's threshold is out of date.

    `dataset` must list the model's labels first.
    """
    check_updatable(model)
    # Each update draws other stand-ins, or their errors would add up.
    examples, targets = Examples.of(dataset, seed=seed + model.card.updates), dataset.targets
    added = len(targets.labels) - len(model.labels)
    old_rows, stakes = _label_rows(model), model.rule.stakes
    stakes = stakes.among(targets.labels) if isinstance(stakes, Costs) else stakes
    label_rows = np.pad(old_rows, (0, added)) + targets.support()
    label_weights = balancing_weights(label_rows) if model.card.balance else None
    # Two exclusive labels have one score, which a third splits into one for each.
    splits = added > 0 and len(model.bias) < len(model.labels)

    def step(member: Member) -> Member:
        report(f"Updating {member.recipe}")
        growth = grow(member, examples.rows, added / len(model.labels))
        head = member.head
        problem = replace(examples.problem(growth.after), label_weights=label_weights)
        if isinstance(head, CountsHead):
            head = replace(head, counts=growth.moved(head.counts))
            if label_weights is not None and problem.exclusive:  # the old rows are weighed anew
                ratio = label_weights[: len(old_rows)] / balancing_weights(np.maximum(old_rows, 1))
                head = replace(head, counts=head.counts * ratio, rows=head.rows * ratio)
            head = head.plus(problem)
            return replace(member, featurizer=growth.after, head=head)
        if isinstance(head, TreeHead) and isinstance(learner := member.recipe.learner, LabelTree):
            head = update_tree(head, learner, growth, problem, old_rows)
            return replace(member, featurizer=growth.after, head=head)
        assert isinstance(head, LinearHead)
        start = _split(head) if splits else head
        head = update_head(start, member.recipe.learner, growth, problem, old_rows)
        return replace(member, featurizer=growth.after, head=head)

    def dense_step(member: Member) -> Member:
        report(f"Updating {member.recipe}")
        # A member that learned from a sample takes the same share of these, or they would swamp it.
        share, head = member.recipe.features.sample, member.head
        if not len(some := examples.sampled(share)):  # they had no label, and were not drawn
            return member
        growth = grow(member, some.rows, added / len(model.labels))
        problem = replace(some.problem(growth.after), label_weights=label_weights)
        if isinstance(head, CentroidHead):
            return replace(member, featurizer=growth.after, head=head.plus(problem))
        assert isinstance(head, LinearHead) and member.featurizer.dense is not None
        before = member.clouds or LabelClouds.empty(len(old_rows), len(member.featurizer.dense))
        new = replace(member, featurizer=growth.after).remembering(some)
        past = OldRows(share * model.card.rows, share * old_rows, before, new.clouds or before)
        start = _split(head) if splits else head
        head = update_dense_head(start, member.recipe.learner, growth, problem, past)
        return replace(new, head=head)

    on_terms = [member for member in model.members if member.featurizer.dense is None]
    done = dict(zip(on_terms, parallel_map(step, on_terms), strict=True))
    # The others take turns, since embedding the rows needs every thread.
    members = [done.get(member) or dense_step(member) for member in model.members]
    blend = model.blend.copy()
    if splits:  # the gap between the two is then twice the old score
        blend[[isinstance(member.head, LinearHead) for member in members]] /= 2
    shifts = _follow_sizes(model.rule.shifts, old_rows, label_rows)
    if stakes is not None:  # these shifts owe nothing to the labels' sizes
        kept = np.pad(model.rule.shifts, (0, added))
        shifts = stakes.shifts() if isinstance(stakes, Costs) else kept
    lexicon, cascade = model.lexicon, model.cascade

    def next_bias(bias: Floats) -> Floats:  # in a shortlist, one bias serves all labels
        return bias if model.task.shortlisted else _next_bias(bias, old_rows, label_rows)

    if cascade is not None:  # its cut is a gap between two labels, which a split leaves as it was
        cascade = replace(cascade, shifts=shifts, bias=next_bias(cascade.bias))
    return replace(
        model,
        labels=targets.labels,
        members=tuple(members),
        blend=blend,
        bias=next_bias(model.bias),
        cascade=cascade,
        profile=None,
        rule=_next_rule(replace(model.rule, stakes=stakes), examples, shifts, corrections),
        card=_next_card(model.card, targets, label_rows),
        lexicon=lexicon and grown_vocabulary(lexicon, examples.rows, Ngrams(), None),
    )


def _next_rule(
    rule: DecisionRule, examples: Examples, shifts: Floats, corrections: bool
) -> DecisionRule:
    corpus, task, repeats = examples.rows.corpus, rule.task, rule.repeats
    if repeats or corrections:
        keys = keys_of(corpus.inputs, corpus.tokens(Preparation()))
        repeats = after_update(repeats, *keys, examples.targets, corrections)
    if isinstance(task, MultiLabel) and examples.targets.totals().bare:
        task = replace(task, at_least_one=False)
    return replace(rule, task=task, shifts=shifts, repeats=repeats)


def _follow_sizes(offsets: Array, old_rows: Doubles, label_rows: Doubles) -> Floats:
    """Returns each label's offset to its logit, for the labels' new numbers of rows.

    Training favours a label by how rare it is, as `--balance` or the metric asks. That is a line
    over the logarithm of its rows, and a label moves along the line as it catches up or falls back.
    """
    old = len(old_rows)
    before, after = np.log1p(old_rows), np.log1p(label_rows)
    before, after = before - before.mean(), after - after[:old].mean()
    slope = offsets @ before / (before @ before + _EVEN_SIZES)
    moved = np.append(offsets - slope * before, np.full(len(after) - old, offsets.mean()))
    return np.asarray(moved + slope * after, np.float32)


def _next_bias(bias: Floats, old_rows: Doubles, label_rows: Doubles) -> Floats:
    if len(bias) == len(old_rows):
        return _follow_sizes(bias, old_rows, label_rows)
    each = _follow_sizes(np.append(-bias, bias) / 2, old_rows, label_rows)
    return np.diff(each) if len(label_rows) == 2 else each


def _obstacle(member: Member) -> str | None:
    featurizer = member.featurizer
    if not isinstance(member.head, LinearHead | CountsHead | TreeHead | CentroidHead):
        return f"{member.recipe} is not linear"
    if featurizer.projection is not None:
        return f"the SVD of {member.recipe} was fitted to the old rows"
    if featurizer.dense is not None and isinstance(member.head, TreeHead):
        return f"{member.recipe} is a label tree on embeddings"
    return None


def _label_rows(model: FittedModel) -> Doubles:
    even = np.full(len(model.labels), model.card.rows / len(model.labels))
    return np.array(model.card.label_rows, np.float64) if model.card.label_rows else even


def _split(head: LinearHead) -> LinearHead:
    weights = np.hstack([-head.weights, head.weights])
    return LinearHead(weights, np.tile(head.steps, 2), np.append(-head.bias, head.bias))


def _next_card(card: Card, targets: Targets, label_rows: Array) -> Card:
    rows, guessing = card.rows + len(targets), card.baseline
    if targets.task.exclusive:  # of rows with several labels, too little is remembered
        totals = LabelTotals(targets.task, label_rows.sum(), label_rows, label_rows)
        guessing = baseline(card.metric, totals)
    return replace(
        card,
        rows=rows,
        baseline=guessing,
        estimate=None,
        calibrated=False,
        label_rows=tuple(label_rows.round().astype(int).tolist()),
        updates=card.updates + 1,
    )
