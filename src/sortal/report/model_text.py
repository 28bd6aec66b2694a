"""A model, and the run or the update that made it, in words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from sortal.cautions import caution_line
from sortal.features.featurizer import Features
from sortal.metrics import LabelScores, Tally, confusions, label_scores
from sortal.model.card import Card
from sortal.model.evaluation import Scores
from sortal.model.finetuning import FinetunedMember
from sortal.model.fitted import FittedModel
from sortal.report.expectation_text import falls_short, verdict
from sortal.report.layout import LONGEST_RECIPE, in_words, percent, shown, table
from sortal.report.promise_text import promised
from sortal.report.scores_text import headlines
from sortal.tables.wording import counted, listed, some_of
from sortal.training.held_out import HeldOutPredictions
from sortal.training.run import Run

_ROWS_TO_JUDGE = 5  # a label
_RARE = 5  # times fewer rows than the commonest label


def describe_model(model: FittedModel) -> str:
    schema, card = model.schema, model.card
    labels = some_of([shown(label) for label in model.labels], 20)
    several = "" if model.task.exclusive else ", any number a text"
    tuned = [member for member in model.members if isinstance(member, FinetunedMember)]
    weights = [
        f"{weight:.2f} × {shown(member.recipe, LONGEST_RECIPE)}"
        for member, weight in zip(model.members, model.blend, strict=True)
    ]
    facts = [
        (
            "Labels",
            f"{len(model.labels):,}{several}: {labels}",
        ),
        ("Trained on", counted(card.labelled_rows, "labelled row" if card.teaching else "row")),
        ("Inferred labels", _taught(card)),
        ("Updates", f"{card.updates:,}" if card.updates else ""),
        ("Text columns", listed([shown(name) for name in schema.text])),
        ("Extra columns", listed([shown(name) for name in schema.categories + schema.numbers])),
        *(("" if place else "Recipe", line) for place, line in enumerate(weights)),
        *(("Pretrained", shown(source, 200)) for source in model.sources),
        ("Cascade", _routed(model)),
        *(("Fine-tuned from", shown(member.head.source, 200)) for member in tuned),
        ("Built", shown(card.built)),
        ("Versions", shown(", ".join(map(" ".join, card.versions.items())), 100)),
    ]
    return "\n".join([table([fact for fact in facts if fact[1]], 2), "", *verdict(model)])


def _routed(model: FittedModel) -> str:
    if model.cascade is None:
        return ""
    if model.cascade.share > 0.99:
        return "The n-grams are too unsure to answer alone, so the encoder reads every text."
    share = f"{max(model.cascade.share, 0.01):.0%}"
    return f"About {share} of new texts go on to the encoder; the n-grams are sure of the rest."


def _taught(card: Card) -> str:
    if not (own := card.teaching) or not own.unlabelled:
        return ""
    sources = counted(own.labelled, "labelled row") if own.labelled else "the label names"
    teacher = shown(" and ".join(own.encoders), 200) or "n-grams"
    return f"{counted(own.unlabelled, 'unlabelled row')} from {sources}, using {teacher}"


def run_lines(model: FittedModel, run: Run) -> list[str]:
    lines = verdict(model, run.split is not None, run)
    return [*_search(model, run), "", *lines, *_weak_spots(run, model)]


def tested_lines(card: Card, test: Scores) -> list[str]:
    lines = headlines(test)
    if falls_short(card, test.score(card.metric), test.rows):
        rest = "is clearly below the estimate. The test rows may be from another time or source"
        if card.estimate and card.estimate.split == "random":
            rest += (
                ", or the training rows may come in groups. Training with --date COLUMN "
                "or --group COLUMN allows for that"
            )
        lines.append(caution_line("below_estimate", f"That {rest}.", f"The test score {rest}."))
    return lines


def _search(model: FittedModel, run: Run) -> list[str]:
    lines = [f"Inferred labels for {taught}."] if (taught := _taught(model.card)) else []
    if run.split is not None and not run.split.taught:
        sizes = np.bincount(run.split.duplicates)
        if repeats := int((sizes - 1).sum()):
            repeated = counted(repeats, "duplicate or near-duplicate text")
            lines.append(f"  Found {repeated}. Validation keeps copies together.")
    names = [shown(member.recipe, LONGEST_RECIPE) for member in model.members]
    if len(run.tried) == 1:
        lines.append(f"Fitted the recipe {names[0]} in {run.seconds:.1f} s.")
    else:
        read = _read([member.recipe.features for member in model.members])
        kept = f"an ensemble of {len(names)}" if len(names) > 1 else "the best one"
        kept += f", which uses {in_words(read)}"
        lines.append(f"Tried {len(run.tried)} recipes in {run.seconds:.1f} s. Kept {kept}.")
    if routed := _routed(model):
        lines.append(f"  {routed}")
    if run.out_of_time:
        lines.append(caution_line("time_limit", "  The time limit cut the search short."))
    if keep := model.members[0].recipe.keep:
        lines.append(
            f"  Pruned to {counted(keep, 'term')} with 8-bit weights, to fit the size limit."
        )
    return lines


def _read(features: Sequence[Features]) -> list[str]:
    """Says in plain words what the features are made of."""
    longest = max((length for own in features for length in own.words), default=0)
    kinds = {
        "words": longest,
        "word pairs": longest > 1,
        "word triples": longest > 2,
        "character n-grams": any(own.chars or own.subwords for own in features),
        "word vectors": any(own.embedding.endswith("vectors") for own in features),
        "a sentence encoder": any(own.embedding == "encoder" for own in features),
    }
    return [kind for kind, used in kinds.items() if used]


def weakest_label(scores: Iterable[LabelScores]) -> LabelScores | None:
    """The one that is missed most. One with too few rows to tell counts only if no other is."""
    missed = (own for own in scores if own.support and own.recall < 1)
    return min(
        missed,
        key=lambda own: (own.support < _ROWS_TO_JUDGE, own.recall, -own.support),
        default=None,
    )


def neglected_label(scores: Sequence[LabelScores], metric: str) -> LabelScores | None:
    """A rare label that is mostly missed, which a metric over rows does not mind."""
    most = max(own.support for own in scores)
    rare = (own for own in scores if 0 < _RARE * own.support <= most and own.recall < 0.5)
    return None if metric.startswith("macro") else weakest_label(rare)


def as_traffic(run: Run) -> HeldOutPredictions | None:
    """Returns the held-out rows as the model would answer them: repeats from their own labels."""
    if run.held_out is None:
        return None
    held = run.held_out.without_logits()
    if not run.repeats:
        return held
    return held.take(~np.isin(held.rows, run.repeats.rows)).joined(run.repeats)


def _weak_spots(run: Run, model: FittedModel) -> list[str]:
    if (held := as_traffic(run)) is None:
        return []
    truth, predicted = held.targets, held.predicted
    parts, scores = [], label_scores(Tally.of(truth, predicted), truth.labels)
    found = model.card.estimate and model.card.estimate.found  # which has a line of its own
    if (weakest := weakest_label(scores)) and not (
        found and weakest.label == model.labels[found.label]
    ):
        few = f" of {counted(weakest.support, 'row')}" * (weakest.support < _ROWS_TO_JUDGE)
        parts.append(f"Lowest recall: {shown(weakest.label)} ({percent(weakest.recall, 0)}{few}).")
    if len(truth.labels) > 2 and (cells := confusions(truth, predicted)) and cells[0].rows > 1:
        parts.append(
            f"Commonest mistake: {shown(cells[0].label)} predicted as {shown(cells[0].predicted)}."
        )
    lines = [" ".join(parts)] if parts else []
    if model.rule.stakes is None and (rare := neglected_label(scores, model.card.metric)):
        missed = f"It misses most texts of rare labels, such as {shown(rare.label)}."
        advice = "If they matter, add rows of them, or train with --metric macro_f1."
        lines.append(caution_line("neglected_label", f"{missed} {advice}"))
    return lines


def new_features(old: FittedModel, new: FittedModel) -> int:
    """Of the member that gained most."""
    pairs = zip(old.members, new.members, strict=True)
    return max(after.featurizer.width - before.featurizer.width for before, after in pairs)


def update_lines(old: FittedModel, new: FittedModel, missed: int | None, held: int) -> list[str]:
    """`held` is the number of rows that were given as a holdout."""
    rows, labels = new.card.rows - old.card.rows, new.labels[len(old.labels) :]
    learned = f"Learned from {counted(rows, 'row')}, {new.card.labelled_rows:,} in all"
    terms = new_features(old, new)
    lines = [learned + (f", and added {counted(terms, 'term')}." if terms else ".")]
    if labels:
        names = some_of([shown(label) for label in labels])
        lines.append(f"New label{'s' * (len(labels) > 1)}: {names}.")
    if missed is not None:
        lines.append(_correction(rows, missed))
    if estimate := new.card.estimate:
        if repeats := held - estimate.rows:
            line = f"  Left out of the holdout: {counted(repeats, 'repeat')} of the new rows"
            lines.append(caution_line("rows_left_out", line))
        lines += [f"Measured again, on {counted(estimate.rows, 'held-out row')}.", *verdict(new)]
    else:
        state = (
            "The old estimate does not apply any more"
            if old.card.estimate
            else "There is no estimate"
        )
        line = f"{state}. To measure the model, pass --holdout DATA."
        lines.append(caution_line("no_estimate", line))
    if old.promise and not new.promise:
        line = f"The promise of {promised(old)} is dropped."
        lines.append(caution_line("promise_dropped", line))
    return lines


def _correction(rows: int, missed: int) -> str:
    if not missed:
        return "The text now gets its label." if rows == 1 else "Each text now gets its label."
    subject = "The text" if rows == 1 else f"Of these, {counted(missed, 'text')}"
    line = f"{subject} still get{'s' * (missed == 1)} another label"
    return caution_line("correction_missed", f"{line}: a later row corrects the same text.")
