"""Plain-text pieces. Users' text passes through `shown`, so it cannot act on a terminal."""

from __future__ import annotations

import math
from collections.abc import Sequence

from sortal.model.card import Estimate
from sortal.tables.wording import printable

INTERVAL = "95% confidence interval"
LONGEST_RECIPE = 300  # a name that is cut short cannot be given to --recipe


def shown(value: object, width: int = 60) -> str:
    text = printable(str(value))
    # The end of a path is what tells it from its siblings. Sentences are given more room.
    if width <= 60 and len(text) > width and " > " in text:
        end = text[3 - width :]
        whole = end[end.index(" > ") :] if " > " in end else " > " + text.rpartition(" > ")[2]
        return _shortened("..." + whole, width)
    return _shortened(text, width)


def one_line(text: str, width: int = 60) -> str:
    return _shortened(printable(" ".join(text[:400].split())), width)


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def percent(share: float, digits: int = 1) -> str:
    """Never rounds up to 100% or down to 0%."""
    edge = 10 ** -(digits + 2)
    return f"{share if share in (0, 1) else min(max(share, edge), 1 - edge):.{digits}%}"


def figure(value: float, metric: str, digits: int = 1) -> str:
    return percent(value, digits) if metric == "accuracy" else f"{value:.{digits + 2}f}"


def rounded(estimate: Estimate) -> tuple[int, float, float]:
    """The digits that its interval justifies, for `figure`, and its ends rounded outwards."""
    digits = int(estimate.high - estimate.low < 0.03)
    scale = 10 ** (digits + 2)
    low, high = math.floor(estimate.low * scale), math.ceil(estimate.high * scale)
    return digits, low / scale, high / scale


def metric_words(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1").replace("roc auc", "ROC AUC")


def a_metric(metric: str) -> str:
    return f"{'an' if metric.startswith('a') else 'a'} {metric_words(metric)}"


def file_size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 100_000 else f"{size / 1e3:.0f} kB"


def in_words(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns align left, the rest right. Wide characters count as two."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def aligned(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(map(aligned, range(len(row)), row)).rstrip() for row in rows)
