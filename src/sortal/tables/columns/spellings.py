"""Which spellings mean the same label."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from sortal.cautions import Caution
from sortal.tables.columns.labels import LabelColumn
from sortal.tables.dataset import Label
from sortal.tables.names import folded
from sortal.tables.wording import listed, quoted

_SEPARATORS = "|;,"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)([.,]0)?")


def merge_spellings(
    label_column: LabelColumn, known: Sequence[Label], tallied: Sequence[int] = ()
) -> tuple[LabelColumn, list[Caution]]:
    """Give each label of a file the model's spelling or, failing that, its commonest.

    `tallied` is each name's uses, where the label_column do not list them all.
    """
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, count in zip(
        label_column.names, tallied or label_column.counts().tolist(), strict=True
    ):
        uses[folded(name)][str(name).strip()] += count
    chosen: dict[str, Label] = {
        key: max(sorted(counts), key=counts.__getitem__) for key, counts in uses.items()
    }
    chosen |= {key: label for label in known for key in _whole_spellings(label)}
    chosen |= {folded(label): label for label in known}
    exact = {str(label): label for label in known}
    names = [exact.get(str(name), chosen[folded(name)]) for name in label_column.names]

    changes = [
        f"{quoted(old)} as {quoted(new)}"
        for old, new in zip(label_column.names, names, strict=True)
        if old != new and isinstance(new, str)
    ]
    merged = f"Merged spellings of labels: read {listed(changes, 5)}"
    cautions = [Caution("labels_merged", merged)] if changes else []
    for ending, words in (".", "a full stop"), (".0", "a final .0"), (",0", "a final ,0"):
        stems = {key: key.removesuffix(ending) for key in uses}
        twins = [chosen[k] for k, stem in stems.items() if chosen.get(stem, chosen[k]) != chosen[k]]
        if twins:
            kept = f"Kept apart, though only {words} differs: {listed([*map(quoted, twins)], 5)}"
            cautions.append(Caution("similar_labels", kept))
    if label_column.rows is None:
        cautions += _lists_in_disguise({key: chosen[key] for key in uses})
    return label_column.renamed(names), cautions


def split_joined(label_column: LabelColumn, known: Sequence[Label]) -> LabelColumn:
    """For a multi-label model, "a|b" and "a; b" are two labels, however training joined them."""
    keys = set(map(folded, known))
    separators = [mark for mark in _SEPARATORS if not any(mark in key for key in keys)]

    def parts(name: Label) -> list[Label]:
        for mark in separators if isinstance(name, str) else ():
            pieces: list[Label] = [*filter(None, map(str.strip, str(name).split(mark)))]
            if mark in str(name) and (mark == "|" or not keys.isdisjoint(map(folded, pieces))):
                return pieces
        return [name]

    return label_column.split(list(map(parts, label_column.names)))


def match_types(label_column: LabelColumn, known: Sequence[Label]) -> LabelColumn:
    """Let the Python labels 7, 7.0 and True meet the "7" and "true" that a file gave a model."""
    exact = set(known)
    spelled = {key: label for label in known for key in (*_whole_spellings(label), folded(label))}
    written = {str(label): label for label in known}

    def meant(name: Label) -> Label:
        loosely = name if isinstance(name, str) else spelled.get(folded(name), name)
        return name if name in exact else written.get(str(name), loosely)

    return label_column.renamed(list(map(meant, label_column.names)))


def _lists_in_disguise(labels: Mapping[str, Label]) -> list[Caution]:
    """`labels` are keyed by their folded spelling."""
    for separator, (key, label) in product(_SEPARATORS, labels.items()):
        if separator in key and all(part.strip() in labels for part in key.split(separator)):
            advice = f"If it is several, pass --label-separator '{separator}'"
            return [Caution("joined_labels", f"Took {quoted(label)} as one label. {advice}")]
    return []


def _whole_spellings(label: Label) -> list[str]:
    """One empty cell makes pandas write a column's 7 as 7.0."""
    whole = _WHOLE.fullmatch(str(int(label) if isinstance(label, bool) else label))
    return [whole[1], f"{whole[1]}.0", f"{whole[1]},0"] if whole else []
