"""Shortens labels for a chart, keeping the words that tell them apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import eq

from rich.cells import cell_len

from sortal.tables.wording import printable

# A word with the marks after it. Chinese and Japanese have no spaces, so each character is one.
_WORD = re.compile(r"(?:[\u3040-\u9fff]|[^\s_./:>\-\u3040-\u9fff]{1,14}|^)[\s_./:>\-]{0,3}|.")


def short_names(labels: Iterable[object], width: int) -> list[str]:
    """Returns a different name for each label, of about `width` narrow characters at most."""
    split = [list(filter(None, _WORD.findall(printable(str(label))))) for label in labels]
    names, seen = [], Counter[str]()
    for words in split:
        name = "".join(words)
        if cell_len(name) > width:
            name = _shortened(words, split, width)
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def _shortened(words: list[str], every: Sequence[list[str]], width: int) -> str:
    """Keeps each word at which another label parts from this one, then the words around those."""
    shared = (sum(takewhile(bool, map(eq, words, other))) for other in every if other != words)
    forks = sorted({min(count, len(words) - 1) for count in shared}, reverse=True) or [0]
    kept = {forks[0]}
    for run in forks, range(forks[0], len(words)), range(forks[0], -1, -1):
        for at in run:
            if cell_len(_joined(words, kept | {at})) > width:
                break
            kept.add(at)
    return _joined(words, kept)


def _joined(words: list[str], kept: set[int]) -> str:
    pieces = ["…" * (at > 0 and at - 1 not in kept) + words[at] for at in sorted(kept)]
    return "".join(pieces) + "…" * (len(words) - 1 not in kept)
