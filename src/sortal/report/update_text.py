"""What an update did, in words."""

from __future__ import annotations

from sortal.learners.naive_bayes import CountsHead
from sortal.model.fitted import FittedModel
from sortal.report.layout import shown
from sortal.report.model_text import verdict
from sortal.tables.wording import counted, listed


def new_features(old: FittedModel, new: FittedModel) -> int:
    """Of the member that gained most."""
    pairs = zip(old.members, new.members, strict=True)
    return max(after.featurizer.width - before.featurizer.width for before, after in pairs)


def describe_update(old: FittedModel, new: FittedModel, missed: int | None, held: int) -> str:
    """`held` is the number of rows that were given as a holdout."""
    rows, labels = new.card.rows - old.card.rows, new.labels[len(old.labels) :]
    learned = f"Learned from {counted(rows, 'row')}, {new.card.rows:,} in all"
    terms = new_features(old, new)
    lines = [learned + (f", and added {counted(terms, 'term')}." if terms else ".")]
    if labels:
        names = listed([shown(label) for label in labels])
        lines.append(f"New label{'s' * (len(labels) > 1)}: {names}.")
    if missed is not None:
        lines.append(_correction(new, rows, missed))
    if estimate := new.card.estimate:
        if repeats := held - estimate.rows:
            lines.append(f"  Left out of the holdout: {counted(repeats, 'repeat')} of the new rows")
        lines += [f"Measured again, on {counted(estimate.rows, 'held-out row')}.", *verdict(new)]
    else:
        state = "The old estimate is withdrawn" if old.card.estimate else "There is no estimate"
        lines.append(f"{state}. To measure the model, pass --holdout DATA.")
    if old.promise and not new.promise:
        lines.append(f"The promise of {old.promise.precision * 100:g}% precision is dropped.")
    return "\n".join(lines)


def _correction(model: FittedModel, rows: int, missed: int) -> str:
    if not missed:
        return "The text now gets its label." if rows == 1 else "Each text now gets its label."
    if all(isinstance(member.head, CountsHead) for member in model.members):
        cause = "Naive Bayes only counts, and the earlier rows weigh more"
    else:
        cause = "the model has no term that tells it apart"
    subject = "The text" if rows == 1 else f"Of these, {counted(missed, 'text')}"
    return f"{subject} still get{'s' * (missed == 1)} another label: {cause}."
