"""Seconds that each cleaner takes over a data set's training texts."""

from functools import partial

import common

from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS


def main() -> None:
    parser = common.data_parser(__doc__)
    rows = []
    for data in map(common.load_set, common.chosen_sets(parser, parser.parse_args())):
        texts = Texts.from_strings(data.train.texts)
        rows.append({"Data": data.name, "MB": common.megabytes(texts.size)})
        for name, cleaner in CLEANERS.items():
            cleaner(texts)  # Loads the kernel.
            seconds = common.median_seconds(partial(cleaner, texts), repeats=7, budget=1)
            rows[-1][name] = f"{seconds:.3f}"
    print(common.markdown_table(rows))


if __name__ == "__main__":
    main()
