"""Keeps a model's file small: rounds its weights, and prunes its members to fit a size limit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from sortal.errors import SortalError
from sortal.features.corpus import Ngrams
from sortal.features.featurizer import TermBlock
from sortal.features.vocabulary import Vocabulary, fit_vocabulary
from sortal.learners.base import LinearHead
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree
from sortal.model.file import to_bytes
from sortal.model.fitted import FittedModel
from sortal.model.profile import profile_bytes
from sortal.model.recipe import Examples, Member, Recipe
from sortal.model.repeats import MOST
from sortal.model.sketch import MOST_TEXTS, TextSketch
from sortal.runtime.progress import report
from sortal.runtime.threads import parallel_map
from sortal.text.preparation import Preparation

Refit = Callable[[Member, Recipe], Member]

_RESERVE, _SHORTFALL = 1_200, 70  # bytes, for what measuring adds afterwards, and for each label
_FEWEST_TERMS = 20
_MOST_LEAST = 0.35  # beyond that, dropping terms costs less
_TERMS_A_MEMBER = 5_000  # with less room than this for each, the first members do better alone
# A limit allows one of each for so many bytes, which leaves nearly all of it to the weights.
_BYTES_A_WORD, _BYTES_A_SKETCHED_TEXT, _BYTES_A_REPEAT = 100, 250, 500
# Rounding to this many logits moves a member's share of a logit by about 0.01. The final model
# differs far more than that from the folds' models, on which the estimate and the promises rest.
_SPACING = 0.04
_FEW_WEIGHTS = 1 << 17  # in a model, which is then too small to gain by rounding


def lexicon_of(examples: Examples, limit: int | None) -> Vocabulary:
    return fit_vocabulary(examples.rows, Ngrams(), top_k=most_words(limit))


def most_words(limit: int | None) -> int:
    return limit // _BYTES_A_WORD + 1 if limit else 0


def sketch_of(examples: Examples, limit: int | None) -> TextSketch:
    most = MOST_TEXTS if limit is None else min(limit // _BYTES_A_SKETCHED_TEXT, MOST_TEXTS)
    return TextSketch.of(examples.rows.corpus.tokens(Preparation()).fingerprints, most)


def most_repeats(limit: int | None) -> int:
    return MOST if limit is None else min(limit // _BYTES_A_REPEAT, MOST)


def rounded(model: FittedModel) -> FittedModel:
    """Returns the calibrated model with its terms' weights no more precise than its logits need."""

    def round_member(pair: tuple[Member, float]) -> Member:
        (member, weight), head = pair, pair[0].head
        if not isinstance(head, LinearHead) or not member.featurizer.foldable:
            return member
        length = sum(map(_squared_length, member.featurizer.blocks)) ** 0.5
        return replace(member, head=head.rounded(_SPACING / max(abs(weight) * length, 1e-6)))

    if sum(member.featurizer.width for member in model.members) * len(model.bias) < _FEW_WEIGHTS:
        return model
    pairs = list(zip(model.members, model.blend.tolist(), strict=True))
    return replace(model, members=tuple(parallel_map(round_member, pairs)))


def _squared_length(block: TermBlock) -> float:
    """Returns about that of a text's features, by which the errors of rounding are multiplied."""
    weighting, vocabulary = block.weighting, block.vocabulary
    if weighting.l2:
        return weighting.factor**2
    squares = vocabulary.frequencies * (weighting.factor * weighting.scales(vocabulary)) ** 2
    return float(squares.sum()) / vocabulary.rows


def fit_within(
    model: FittedModel, examples: Examples, limit: int, refit: Refit | None = None
) -> FittedModel:
    """Returns the model, pruned if it is too large. Pruned recipes record the terms they keep.

    Where the `examples` are only a sample, `refit` fits a member again by a changed recipe.
    """
    refit = refit or partial(_refit, examples)
    later = _RESERVE + bool(model.promise) * _SHORTFALL * len(model.labels)
    later += model.card.calibrated * most_repeats(limit) * (17 + _answer_bytes(examples, limit))
    later += model.card.calibrated * profile_bytes(len(model.labels))
    if file_size(model) + later <= limit:
        return model
    if isinstance(model.members[0].recipe.learner, LabelTree):
        model = _with_fewer_weights(model, refit, limit - later)
        if file_size(model) + later <= limit:
            return model
    term_bytes = len(model.bias) + 10
    members = model.members[: max(1, limit // (_TERMS_A_MEMBER * term_bytes))]
    keep = limit // (len(members) * term_bytes)
    while True:
        report(f"Pruning to {keep:,} terms")
        prune = partial(_pruned, refit, max(keep, _FEWEST_TERMS))
        pruned = tuple(parallel_map(prune, members))
        small = replace(model, members=pruned, blend=model.blend[: len(pruned)])
        # How well it compresses would change with an update, or if the blend dropped a member.
        if (size := file_size(small, compress=False) + later) <= limit:
            return small
        if keep <= _FEWEST_TERMS:
            raise SortalError(
                f"No useful model fits in {limit:,} bytes: the smallest takes {size:,}."
            )
        keep = int(keep * 0.98 * limit / size)


def _refit(examples: Examples, member: Member, recipe: Recipe) -> Member:
    only_prunes = recipe.keep and recipe.learner == member.recipe.learner
    return member.pruned(examples, recipe.keep) if only_prunes else recipe.fit(examples)


def _pruned(refit: Refit, keep: int, member: Member) -> Member:
    return refit(member, replace(member.recipe, keep=keep))


def _with_fewer_weights(model: FittedModel, refit: Refit, limit: int) -> FittedModel:
    """Drops a tree's small weights, which costs far less than dropping rare labels' terms."""
    member = model.members[0]
    head, tree = member.head, member.recipe.learner
    assert isinstance(head, TreeHead) and isinstance(tree, LabelTree)
    sizes = np.abs(head.weights).astype(np.uint8)
    spare = 1.1 * (file_size(model) - limit) / (1 + np.min_scalar_type(len(head.bias)).itemsize)
    steps = np.searchsorted(np.bincount(sizes, minlength=1).cumsum(), spare) + 0.5
    least = max(min(round(float(steps * head.step), 3), _MOST_LEAST), tree.least)
    recipe = replace(member.recipe, learner=replace(tree, least=least))
    return replace(model, members=(refit(member, recipe),), blend=model.blend[:1])


def _answer_bytes(examples: Examples, limit: int) -> int:
    """Returns the most that the answer to a repeat takes, on average."""
    targets = examples.targets
    if targets.task.exclusive:
        return 4
    if not targets.task.shortlisted:
        return len(targets.labels)
    sizes = np.bincount(targets.task.pairs(targets.values)[0], minlength=len(targets))
    return int(4 + 4 * np.sort(sizes)[-most_repeats(limit) :].mean())  # a list of label numbers


def file_size(model: FittedModel, *, compress: bool = True) -> int:
    # Labels that a file cannot hold are refused when it is saved, not here.
    return len(to_bytes(replace(model, labels=tuple(map(str, model.labels))), compress=compress))
