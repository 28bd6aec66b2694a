"""Which spellings mean the same label."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

from sortal.tables.dataset import Label
from sortal.tables.labels import Mentions
from sortal.tables.wording import listed, quoted


def folded(name: object) -> str:
    """Equal for spellings that differ only in case, surrounding spaces or Unicode form."""
    lower = unicodedata.normalize("NFKC", str(name)).casefold()
    return unicodedata.normalize("NFKC", lower).strip()


def merge_spellings(
    mentions: Mentions, known: Sequence[Label], tallied: Sequence[int] = ()
) -> tuple[Mentions, list[str]]:
    """Give each label of a file the model's spelling or, failing that, its commonest.

    `tallied` is each name's uses, where the mentions do not list them all.
    """
    uses: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, count in zip(mentions.names, tallied or mentions.counts().tolist(), strict=True):
        uses[folded(name)][str(name).strip()] += count
    chosen: dict[str, Label] = {
        key: max(sorted(counts), key=counts.__getitem__) for key, counts in uses.items()
    }
    chosen |= {key: label for label in known for key in _spellings(label)}
    exact = {str(label): label for label in known}
    names = [exact.get(str(name), chosen[folded(name)]) for name in mentions.names]

    changes = [
        f"{quoted(old)} as {quoted(new)}"
        for old, new in zip(mentions.names, names, strict=True)
        if old != new and isinstance(new, str)
    ]
    notices = [f"Merged spellings of labels: read {listed(changes, 5)}"] if changes else []
    twins = [chosen[key] for key in uses if key.endswith(".") and key[:-1] in chosen]
    if twins:
        notices.append(f"Kept apart, though only a full stop differs: {listed(twins, 5)}")
    if mentions.rows is None:
        notices += _lists_in_disguise(chosen)
    return mentions.renamed(names), notices


def match_types(mentions: Mentions, known: Sequence[Label]) -> Mentions:
    """Let the Python label 7 meet the "7" of a model that was trained on a file."""
    spelled, exact = {str(label): label for label in known}, set(known)
    return mentions.renamed(
        [name if name in exact else spelled.get(str(name), name) for name in mentions.names]
    )


def _lists_in_disguise(labels: Mapping[str, Label]) -> list[str]:
    """`labels` are keyed by their folded spelling."""
    for separator, (key, label) in product("|;,", labels.items()):
        if separator in key and all(part.strip() in labels for part in key.split(separator)):
            advice = f"If it is several, pass --label-separator '{separator}'"
            return [f"Took {quoted(label)} as one label. {advice}"]
    return []


def _spellings(label: Label) -> list[str]:
    if isinstance(label, int) or (isinstance(label, float) and label.is_integer()):
        return [folded(label), f"{int(label)}", f"{int(label)}.0"]
    return [folded(label)]
