"""Builds a `Dataset` from columns, leaving out unusable rows and refusing unlearnable data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from sortal.cautions import Caution
from sortal.errors import SortalError
from sortal.runtime.arrays import Array, Bools, Doubles, Ids
from sortal.tables import limits
from sortal.tables.columns.labels import (
    LabelColumn,
    match_types,
    merge_spellings,
    mixed_type_cautions,
    split_joined,
)
from sortal.tables.dataset import Dataset, Inputs, Label, Origins, Schema, taken
from sortal.tables.names import Spellings, folded
from sortal.tables.texts import Texts
from sortal.tables.wording import counted, listed, places, quoted
from sortal.task import Task
from sortal.task.many import MANY_LABELS


@dataclass(frozen=True, eq=False)
class Draft:
    """A draft holds every row of the input, usable or not."""

    inputs: Inputs
    label_column: LabelColumn
    origins: Origins
    schema: Schema = field(default_factory=Schema)
    weights: Doubles | None = None
    groups: Ids | None = None
    times: Doubles | None = None
    summary: str = ""
    cautions: tuple[Caution, ...] = ()
    unusable: Mapping[str, Bools] = field(default_factory=dict)  # by reason
    denial: str | None = None  # the label that was made for "no", such as "not SPAM"
    random: Bools | None = None  # these two come from the marks of `sortal label`
    by_model: Bools | None = None

    def unlabelled(self) -> Bools:
        """Returns which rows have a text but no label."""
        return self.label_column.blank() & ~self.inputs.texts.blank()

    def keep(self, kept: Bools) -> Draft:
        rows = np.flatnonzero(kept)
        optional = (taken(values, rows) for values in (self.weights, self.groups, self.times))
        inputs, origins = self.inputs.take(rows), self.origins.take(rows)
        draft = Draft(inputs, self.label_column.keep(kept), origins, self.schema, *optional)
        return replace(draft, random=taken(self.random, rows), by_model=taken(self.by_model, rows))


def for_training(draft: Draft) -> Dataset:
    draft = _usable(draft, known=())
    if (draft.inputs.categories or draft.inputs.numbers) and draft.inputs.texts.blank().all():
        raise SortalError(
            f"There is no text in the column {listed(list(map(quoted, draft.schema.text)))}. "
            "Name the right one with --text."
        )
    labels = _sorted_in_use(draft.label_column)
    rows = len(draft.inputs) if draft.random is None else 0  # chosen rows are meant to differ
    check_learnable(labels, rows, len(draft.label_column.codes), draft.schema, flat=False)
    dataset = _finished(draft, labels, len(labels) > MANY_LABELS)
    check_filled_in(dataset.blank_labels, len(dataset))
    return dataset


def beside_pool(draft: Draft, names: Sequence[Label]) -> tuple[Dataset, Inputs]:
    """Returns the labelled rows, which may be none, and the texts that have no label.

    The dataset's labels are `names` and any others that are in use.
    """
    _check_lengths(draft)
    given, pooled = draft.label_column.names, draft.unlabelled()
    meant = zip(map(Spellings(names).find, given), given, strict=True)
    label_column = draft.label_column.renamed([own if n is None else n for n, own in meant])
    pool = draft.inputs if pooled.all() else draft.inputs.take(np.flatnonzero(pooled))
    draft, named = replace(draft, label_column=label_column), set(names)
    draft = _usable(draft, names, pooled) if len(pooled) else draft
    others = [label for label in _sorted_in_use(draft.label_column) if label not in named]
    if draft.random is None:  # the first answers to `sortal label` are meant to differ
        _check_repeats(others, len(draft.inputs), len(draft.label_column.codes), draft.schema)
    check_label_count(len(names) + len(others), draft.schema, flat=True)
    return _finished(draft, _sorted([*names, *others])), pool


def check_filled_in(blank: int, rows: int, aside: str = "") -> None:
    """A sheet that is only partly filled in would teach that labels hardly ever apply."""
    if 2 * blank > rows:
        raise SortalError(
            f"{blank:,} of {counted(rows, 'row')} {'has' if blank == 1 else 'have'} an empty label "
            f"cell{aside}. Delete the rows that nobody checked, "
            "and write [] where no label applies."
        )


def for_known_labels(draft: Draft, known: tuple[Label, ...], task: Task) -> Dataset:
    if draft.denial in draft.label_column.names and folded(draft.denial) not in map(folded, known):
        # To a model of other classes, "not this label" does not say which one is right.
        own = draft.label_column
        rejected = np.zeros(len(own), np.bool_)
        uses = own.codes == own.names.index(draft.denial)
        rejected[uses if own.rows is None else own.rows[uses]] = True
        draft = replace(draft, unusable={**draft.unusable, "rejected": rejected})
    label_column = _single_labels(draft) if task.exclusive else draft.label_column.as_lists()
    if not task.exclusive and draft.origins.files:
        label_column = split_joined(label_column, known)
    draft = _usable(replace(draft, label_column=label_column), known)
    seen = set(known)
    new = [label for label in _sorted_in_use(draft.label_column) if label not in seen]
    if len(new) == np.count_nonzero(draft.label_column.counts()):  # the model knows none of them
        _check_repeats(new, len(draft.inputs), len(draft.label_column.codes), draft.schema)
    check_label_count(len(known) + len(new), draft.schema, flat=not task.shortlisted)
    return _finished(draft, [*known, *new], task.shortlisted)


def without_extras(texts: Texts, schema: Schema) -> Inputs:
    """Returns inputs of these texts alone, with the model's other columns missing."""
    rows = len(texts)
    return Inputs(
        texts,
        {name: Texts.from_strings([""] * rows) for name in schema.categories},
        {name: np.full(rows, np.nan) for name in schema.numbers},
    ).for_model(schema)


def check_text_sizes(texts: Texts, origins: Origins) -> None:
    if texts.size > limits.TEXT_BYTES:
        too_long = np.flatnonzero(np.diff(texts.offsets) > limits.TEXT_BYTES)
        if len(too_long):
            raise SortalError(
                f"A text is over the limit of {limits.TEXT_BYTES // limits.MEGABYTE} MB "
                f"({places(origins, too_long)}). Shorten or split it."
            )


def _check_lengths(draft: Draft) -> None:
    if len(draft.inputs) != len(draft.label_column):
        raise SortalError(
            f"Got {counted(len(draft.inputs), 'text')} but "
            f"{counted(len(draft.label_column), 'label')}. Give one label for each text."
        )


def _usable(draft: Draft, known: Sequence[Label], pooled: Bools | None = None) -> Draft:
    """Leaves out the unusable rows with a caution, and those that are `pooled` without one."""
    _check_lengths(draft)
    if not len(draft.inputs):
        raise SortalError(f"There are no rows in {listed(draft.origins.files) or 'the data'}.")
    check_text_sizes(draft.inputs.texts, draft.origins)
    kept, counts = usable_rows(draft, pooled)
    used, notes = kept if pooled is None else kept | pooled, draft.cautions
    if counts:
        notes += (left_out(counts, places(draft.origins, np.flatnonzero(~used))),)
        if not used.any():
            problem = f"There are no usable rows. {draft.summary}".strip()
            raise SortalError(f"{problem} {notes[-1].message}")
    if not kept.all():
        draft = replace(draft.keep(kept), summary=draft.summary, cautions=notes)
    if draft.origins.files:
        label_column, cautions = merge_spellings(draft.label_column, known)
        return replace(draft, label_column=label_column, cautions=(*draft.cautions, *cautions))
    if known:
        return replace(draft, label_column=match_types(draft.label_column, known))
    cautions = mixed_type_cautions(draft.label_column.names)
    return replace(draft, cautions=(*draft.cautions, *cautions))


def usable_rows(draft: Draft, pooled: Bools | None = None) -> tuple[Bools, dict[str, int]]:
    """Returns which rows to keep, and how many go for each reason."""
    blank = draft.inputs.texts.blank()
    for categories in draft.inputs.categories.values():
        blank &= categories.blank()
    for numbers in draft.inputs.numbers.values():
        blank &= np.isnan(numbers)
    reasons = {
        **draft.unusable,
        "without a label": draft.label_column.unlabelled,
        "without text": blank,
    }
    kept = np.ones(len(draft.inputs), np.bool_) if pooled is None else ~pooled
    counts = {}
    for reason, applies in reasons.items():
        if count := int(np.count_nonzero(applies & kept)):
            counts[reason] = count
            kept &= ~applies
    return kept, counts


def left_out(counts: Mapping[str, int], where: str) -> Caution:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
    return Caution("rows_left_out", f"Left out {sum(counts.values()):,}: {reasons} ({where})")


def _single_labels(draft: Draft) -> LabelColumn:
    label_column = draft.label_column
    if label_column.rows is None:
        return label_column
    named = label_column.codes >= 0
    several = np.flatnonzero(np.bincount(label_column.rows[named]) > 1)
    if len(several):
        raise SortalError(
            f"The model gives each text one label, but the data has several "
            f"({places(draft.origins, several)}). Train on this data for a multi-label model."
        )
    codes = np.full(len(label_column), -1, np.int32)
    codes[label_column.rows[named]] = label_column.codes[named]
    return LabelColumn(label_column.names, codes, codes < 0)


def _sorted_in_use(label_column: LabelColumn) -> list[Label]:
    return _sorted(list(compress(label_column.names, label_column.counts().tolist())))


def _sorted(names: list[Any]) -> list[Label]:
    try:
        return sorted(names)
    except TypeError:  # of mixed types
        return sorted(names, key=lambda name: (type(name).__name__, str(name)))


def check_learnable(
    labels: Sequence[Label], rows: int, uses: int, schema: Schema, flat: bool = True
) -> None:
    if not labels:
        raise SortalError("No row has a label, so there is nothing to learn.")
    if len(labels) == 1:
        raise SortalError(
            f"The only label{_in_column(schema)} is {quoted(labels[0])}. "
            "A classifier needs examples of at least two labels."
        )
    _check_repeats(labels, rows, uses, schema)
    check_label_count(len(labels), schema, flat)


def _check_repeats(labels: Sequence[Label], rows: int, uses: int, schema: Schema) -> None:
    if rows >= 20 and len(labels) > 0.8 * max(rows, uses):
        advice = "Name the right column with --label."
        raise SortalError(
            f"Nearly all labels{_in_column(schema)} are distinct ({len(labels):,} in {rows:,} "
            f"rows, such as {quoted(labels[0])}), so they look like ids or texts. "
            + (advice if schema.label else "Pass the texts first and the labels second.")
        )


def check_label_count(count: int, schema: Schema, flat: bool = False) -> None:
    if count > (most := limits.FLAT_LABELS if flat else limits.LABELS):
        raise SortalError(
            f"There are {count:,} labels{_in_column(schema)}, and the limit is {most:,}. "
            "Check that these are the labels, or merge the rare ones."
            + " Plain `sortal train` on labelled rows takes more."
            * flat
        )


def _in_column(schema: Schema) -> str:
    return f" in the column {quoted(schema.label[0])}" if len(schema.label) == 1 else ""


def check_weight(total: float) -> None:
    if not total:
        raise SortalError("Every weight is 0. Give some rows a weight above 0.")


def no_label_cautions(rows: int) -> list[Caution]:
    message = f"Kept {counted(rows, 'row')} to which no label applies"
    return [Caution("rows_without_labels", message)] if rows else []


def _finished(draft: Draft, labels: Sequence[Label], shortlisted: bool = False) -> Dataset:
    targets = draft.label_column.targets(labels, shortlisted)
    weights = draft.weights if len(targets) else None
    bare = blank = 0
    if (rows := draft.label_column.rows) is not None:
        has_none = targets.bare()
        bare, blank = int(has_none.sum()), int(has_none[np.unique(rows)].sum())
    if weights is not None:
        check_weight(weights.sum())
    return Dataset(
        draft.inputs,
        targets,
        draft.origins,
        draft.schema,
        None if weights is None else (weights / weights.mean()).astype(np.float32),
        None if draft.groups is None else _ranks(draft.groups).astype(np.int32),
        None if draft.times is None else _ranks(draft.times),
        draft.summary,
        (*draft.cautions, *no_label_cautions(bare)),
        blank,
        draft.random,
        draft.by_model is not None and bool(draft.by_model.any()),
    )


def _ranks(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]
