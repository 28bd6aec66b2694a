"""Compares column names, makes them distinct, and lists the usual ones."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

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
CHOICES_SHEET = "sortal_choices"  # a workbook's hidden sheet, which feeds its drop-downs


def folded(name: object) -> str:
    """Returns a key that ignores case, surrounding spaces and Unicode form."""
    lower = unicodedata.normalize("NFKC", str(name)).casefold()
    return unicodedata.normalize("NFKC", lower).strip()


class Spellings:
    """Finds a label as people, models and spreadsheets respell it, such as 7 for 07."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        self._exact: dict[str, Hashable] = {}
        self._loose: dict[str, Hashable] = {}
        for label in labels:
            self._exact.setdefault(str(label), label)
            self._loose.setdefault(self._key(label), label)

    @property
    def labels(self) -> list[Hashable]:
        """The first spelling of each label."""
        return list(self._loose.values())

    def find(self, name: object) -> Hashable | None:
        exact = self._exact.get(str(name))
        return self._loose.get(self._key(name)) if exact is None else exact

    @staticmethod
    def _key(name: object) -> str:
        return re.sub(r"^0*(\d+)(\.0)?$", r"\1", " ".join(folded(name).split()))


def column_names(cells: Iterable[object]) -> list[str]:
    """Returns distinct names for a header's cells. Empty cells are named by their place."""
    names: dict[str, None] = {}
    for place, cell in enumerate(cells, 1):
        name = str(cell).strip().encode(errors="replace").decode() or f"column_{place}"
        while name in names:
            name += f"_{place}"
        names[name] = None
    return list(names)


def uncompressed_name(file_name: str) -> str:
    return file_name.removesuffix(".gz").removesuffix(".zst")


def is_unnamed(column: str) -> bool:
    return column.startswith("column_") and column[7:].isdigit()


def added_columns(header: Sequence[str]) -> set[str]:
    """Returns the columns that sortal added to the user's own, if it wrote the table."""
    endings = {name: name.rpartition("_")[2] for name in header}
    verdicts, found = {"confidence", "accepted", "flagged"}, set(endings.values())
    marks = {name for name in header if name.strip().lower() in MARKS}
    if "predicted" not in found or verdicts.isdisjoint(found):
        return marks
    added = {n for n in header if endings[n] in {*verdicts, "predicted", "finding", "row"}}
    return marks | added | added_lines(header)


def added_lines(header: Sequence[str]) -> set[str]:
    """Returns an audit sheet's `line` column, known by its place, since users have lines too."""
    endings = [name.rpartition("_")[2] for name in header]
    ours = ["finding", "row", "line"]
    return {header[at] for at in range(2, len(header)) if endings[at - 2 : at + 1] == ours}
