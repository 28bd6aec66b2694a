"""Show how the time and peak memory of `--effort quick` grow with ten times the rows.

The added rows recombine sentences within a label. They bring no new words, so the vocabulary grows
less than it would with ten times as much real text.
"""

import math
import random
import re
from collections import defaultdict
from dataclasses import replace

from common import (
    DataSet,
    Rows,
    announce,
    chosen_sets,
    data_parser,
    load_set,
    markdown_table,
    megabytes,
    times,
)
from measure import Measurement, measure
from tools import Sortal

FACTOR = 10
SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？])(?=.)")


def recombined(rows: Rows, factor: int) -> Rows:
    """The rows, then `factor - 1` rounds in which each label's sentences are dealt out afresh.

    A new row has as many sentences as its original and each round uses every sentence once, so the
    amount of text grows by the same factor as the rows.
    """
    sentences = [SENTENCE_BREAK.split(text) for text in rows.texts]
    decks = defaultdict(list)
    for parts, label in zip(sentences, rows.labels, strict=True):
        decks[label].extend(part.removeprefix(" ") for part in parts)

    generator = random.Random(0)
    texts = list(rows.texts)
    for _ in range(factor - 1):
        shuffled = {label: generator.sample(deck, len(deck)) for label, deck in decks.items()}
        texts.extend(
            " ".join(shuffled[label].pop() for _ in parts)
            for parts, label in zip(sentences, rows.labels, strict=True)
        )
    return Rows(texts, rows.labels * factor)


def table_row(data: DataSet, result: Measurement) -> dict[str, str]:
    return {
        "Set": data.name,
        "Rows": f"{len(data.train.texts):,}",
        "Train s": f"{result.train_seconds:.3f}",
        "Peak MB": megabytes(result.peak_bytes),
    }


def growth(small: Measurement, large: Measurement) -> dict[str, str]:
    return {
        "Time": times(large.train_seconds / small.train_seconds),
        "Memory": times(large.peak_bytes / small.peak_bytes) if small.peak_bytes else "",
    }


def main() -> None:
    parser = data_parser(__doc__)
    rows = []
    for data in map(load_set, chosen_sets(parser, parser.parse_args())):
        announce(data.name)
        enlarged = replace(data, train=recombined(data.train, FACTOR))
        # Without a limit on time, so that both are medians of as many fits.
        small, large = (measure(Sortal("quick"), each, math.inf) for each in (data, enlarged))
        rows += [table_row(data, small), table_row(enlarged, large) | growth(small, large)]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
