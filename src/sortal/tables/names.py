"""What people call their text and label columns. Earlier groups win over later ones."""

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


def is_unnamed(column: str) -> bool:
    return column.startswith("column_") and column[7:].isdigit()
