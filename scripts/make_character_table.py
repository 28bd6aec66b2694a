"""Writes the tokeniser's character table from this Python's Unicode data.

The table is committed, so that a model splits text alike under every Python. Making it again with
newer Unicode data changes what saved models see of the characters added since.
"""

import itertools
import unicodedata
from pathlib import Path

from sortal.text import characters as table

UNSPACED_SCRIPTS = (
    *("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "IDEOGRAPHIC", "BOPOMOFO", "YI "),
    *("THAI", "LAO ", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)
APOSTROPHES = "'’ʼ´`"
ZERO_WIDTH_SPACE = "\u200b"


def kind(character):
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in APOSTROPHES:
        return table.APOSTROPHE
    if character == table.NEGATED:
        return table.PREFIX
    if category[0] == "Z" or category in ("Cc", "Cs") or character == ZERO_WIDTH_SPACE:
        return table.SPACE
    if category == "Cf" or "VARIATION SELECTOR" in name or "EMOJI MODIFIER" in name:
        return table.IGNORED
    if category[0] == "M":
        return table.MARK
    if category == "Nd" or (category[0] in "LN" and not name.startswith(UNSPACED_SCRIPTS)):
        return table.LETTER
    return table.SINGLE  # unassigned ones too: most new characters are emoji and ideographs


def composing_characters():
    """Those that NFC may merge into the character before them."""
    found = set(map(chr, [*range(0x1161, 0x1176), *range(0x11A8, 0x11C3)]))  # Hangul jamo
    for character in map(chr, range(table.LAST)):
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and not parts[0].startswith("<"):
            found.add(chr(int(parts[1], 16)))
    return found


def describe(character, composing):
    folded = "'" if character in APOSTROPHES else table.fold(character)
    needs_context = (
        len(folded) != 1
        or character in composing
        or not unicodedata.is_normalized("NFC", character)
    )
    flags = table.NEEDS_FOLDING * needs_context | table.REORDERS * (
        unicodedata.combining(character) > 0
    )
    shift = ord(folded) - ord(character) if len(folded) == 1 else 0
    return kind(character), flags, shift


def main():
    composing = composing_characters()
    rows = [describe(chr(code), composing) for code in range(table.LAST)]
    lines = [f"# Unicode {unicodedata.unidata_version}: run length, kind, flags, shift to fold by"]
    lines += [
        " ".join(map(str, (len(list(run)), *row)))
        for row, run in itertools.groupby([*rows, (table.IGNORED, 0, 0)])
    ]
    Path(table.__file__).with_suffix(".txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
