"""Makes the next model from a model and new rows. The old one stays as it was."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Ngrams
from sortal.learners.base import LinearHead, balancing_weights
from sortal.learners.naive_bayes import CountsHead
from sortal.metrics import baseline
from sortal.model.card import Card
from sortal.model.decisions import DecisionRule
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Examples, Member
from sortal.model.repeats import after_update, keys_of
from sortal.runtime.arrays import Array, Doubles, Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.tables.dataset import Dataset, LabelTotals, Targets
from sortal.task import MultiLabel
from sortal.text.preparation import Preparation
from sortal.training.updates.correction import apply_corrections
from sortal.training.updates.growth import grow, grown_vocabulary
from sortal.training.updates.linear import update_head


def check_updatable(model: FittedModel) -> None:
    for member in model.members:
        if reason := _obstacle(member):
            raise SortalError(
                f"This model cannot be updated, since {reason}. Train again on all the rows. "
                "A linear or Naive Bayes learner on words or characters can be updated."
            )


def updated(model: FittedModel, dataset: Dataset, *, corrections: bool, seed: int) -> FittedModel:
    """Returns the updated model, in which a promise's threshold is out of date.

    `dataset` must list the model's labels first.
    """
    check_updatable(model)
    examples, targets = Examples.of(dataset, seed=seed), dataset.targets
    added = len(targets.labels) - len(model.labels)
    old_rows = _label_rows(model)
    label_rows = np.pad(old_rows, (0, added)) + targets.support()
    label_weights = balancing_weights(label_rows) if model.card.balance else None
    # Two exclusive labels have one score, which a third splits into one for each.
    splits = added > 0 and len(model.bias) < len(model.labels)

    def step(member: Member) -> tuple[Member, Floats | None]:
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
            return replace(member, featurizer=growth.after, head=head), None
        assert isinstance(head, LinearHead)
        start = _split(head) if splits else head
        head, ease = update_head(start, member.recipe.learner, growth, problem, old_rows)
        return replace(member, featurizer=growth.after, head=head), ease

    steps = parallel_map(step, model.members)
    ease = {at: own for at, (_, own) in enumerate(steps) if own is not None}
    blend, bias = model.blend.copy(), model.bias
    if splits:  # the gap between the two is then twice the old score
        blend[list(ease)] /= 2
        bias = np.append(-bias, bias) / np.float32(2)
    alike = np.abs(np.log1p(label_rows[len(old_rows) :, None]) - np.log1p(old_rows)).argmin(axis=1)
    lexicon = model.lexicon
    grown = replace(
        model,
        labels=targets.labels,
        members=tuple(member for member, _ in steps),
        blend=blend,
        bias=np.append(bias, bias[alike]),
        rule=_next_rule(model.rule, examples, alike, corrections),
        card=_next_card(model.card, targets, label_rows),
        lexicon=lexicon and grown_vocabulary(lexicon, examples.rows, Ngrams(), None),
    )
    return apply_corrections(grown, examples, ease) if corrections else grown


def _next_rule(
    rule: DecisionRule, examples: Examples, alike: Array, corrections: bool
) -> DecisionRule:
    """A new label gets the shift of the old one that is most `alike` in size."""
    corpus, task, repeats = examples.rows.corpus, rule.task, rule.repeats
    if repeats or corrections:
        keys = keys_of(corpus.inputs, corpus.tokens(Preparation()))
        repeats = after_update(repeats, *keys, examples.targets, corrections)
    if isinstance(task, MultiLabel) and examples.targets.totals().bare:
        task = replace(task, at_least_one=False)
    return replace(
        rule, task=task, shifts=np.append(rule.shifts, rule.shifts[alike]), repeats=repeats
    )


def _obstacle(member: Member) -> str | None:
    featurizer = member.featurizer
    if not isinstance(member.head, LinearHead | CountsHead):
        return f"{member.recipe} is not linear"
    if featurizer.projection is not None:
        return f"the SVD of {member.recipe} was fitted to the old rows"
    parts = (*featurizer.blocks, *featurizer.extras)
    if not featurizer.blocks or featurizer.width != sum(map(len, parts)):
        return f"{member.recipe} uses a pretrained model"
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
