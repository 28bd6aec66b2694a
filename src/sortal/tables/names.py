"""What people call their text and label columns. Earlier groups win over later ones."""

import unicodedata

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


def folded(name: object) -> str:
    """Equal for spellings that differ only in case, surrounding spaces or Unicode form."""
    lower = unicodedata.normalize("NFKC", str(name)).casefold()
    return unicodedata.normalize("NFKC", lower).strip()


def is_unnamed(column: str) -> bool:
    return column.startswith("column_") and column[7:].isdigit()
