"""Input is refused past these sizes. Each lies well above what real data needs."""

MEGABYTE = 1_000_000

TEXT_BYTES = 100 * MEGABYTE  # also of one line of a file
LABELS = 1_000_000
FLAT_LABELS = 10_000  # for any learner but the label tree
COLUMNS = 20_000
JSON_DEPTH = 100
WORKBOOK_BYTES = 2_000 * MEGABYTE  # unpacked; a sheet is held in memory whole
SHEET_CELLS = 50_000_000
CELL_CHARACTERS = 32_767  # Excel's own


def unpacked_bytes(packed_bytes: int) -> int:
    """Returns the most that a file may unpack to. Real text packs only 3 to 20 times."""
    return max(250 * MEGABYTE, 100 * packed_bytes)
