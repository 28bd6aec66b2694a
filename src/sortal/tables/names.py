"""Compares column names, makes them distinct, and lists the usual ones."""

import unicodedata
from collections.abc import Iterable, Sequence

# Earlier groups win over later ones.
TEXT_NAMES = (
    frozenset({"text", "texts"}),
    frozenset(
        """abstract body comment comments content description document feedback headline message
        messages narrative post query question review reviews sentence subject summary title tweet
        utterance""".split()  # noqa: SIM905
    ),
)
LABEL_NAMES = (
    frozenset({"label", "labels"}),
    frozenset(
        """categories category class classes intent sentiment tag tags target topic
        topics""".split()  # noqa: SIM905
    ),
)
USUAL_NAMES = frozenset[str]().union(*TEXT_NAMES, *LABEL_NAMES)
# The columns that `sortal label` writes beside each text and its label.
PICK, LABELLED_BY, SUGGESTION = MARKS = ("sortal_pick", "sortal_by", "sortal_suggestion")


def folded(name: object) -> str:
    """Returns a key that ignores case, surrounding spaces and Unicode form."""
    lower = unicodedata.normalize("NFKC", str(name)).casefold()
    return unicodedata.normalize("NFKC", lower).strip()


def column_names(cells: Iterable[object]) -> list[str]:
    """Returns distinct names for a header's cells. Empty cells are named by their place."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells, 1):
        name = str(cell).strip().encode(errors="replace").decode() or f"column_{place}"
        while name in names:
            name += f"_{place}"
        names[name] = None
    return list(names)


def is_unnamed(column: str) -> bool:
    return column.startswith("column_") and column[7:].isdigit()


def added_columns(header: Sequence[str]) -> set[str]:
    """Returns the columns that sortal added to the user's own, if it wrote the table."""
    endings = {name: name.rpartition("_")[2] for name in header}
    verdicts, found = {"confidence", "accepted", "flagged"}, set(endings.values())
    marks = {name for name in header if name.strip().lower() in MARKS}
    if "predicted" not in found or verdicts.isdisjoint(found):
        return marks
    return marks | {n for n in header if endings[n] in {*verdicts, "predicted", "finding", "row"}}
