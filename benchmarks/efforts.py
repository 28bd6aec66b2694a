"""Accuracy, training time, prediction speed and size for each level of effort.

    python benchmarks/efforts.py DATA --vectors glove.txt --chart efforts.svg \\
        --sample agnews=10000,20news=3000

Everything runs on one thread, and times are processor time. Training includes reading the vectors
or opening the encoder, but no download. `p` is McNemar's exact test against auto.
"""

import math
import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import (
    DataSet,
    announce,
    chosen_sets,
    comma_separated,
    data_parser,
    load_set,
    markdown_table,
    megabytes,
)
from encoders import sample
from scipy.stats import binomtest

import sortal
from sortal.model.file import to_bytes

COLOURS = {"quick": "#8c8c8c", "auto": "#0072b2", "vectors": "#009e73", "best": "#d55e00"}


@dataclass(frozen=True)
class Result:
    right: np.ndarray
    seconds: float
    texts_a_second: float
    size: int


def measure(data: DataSet, options: dict) -> Result:
    start = time.process_time()
    model = sortal.train(data.train.texts, data.train.labels, threads=1, **options)
    seconds = time.process_time() - start
    model.predict(data.test.texts[:2], threads=1)
    start = time.process_time()
    predicted = model.predict(data.test.texts, threads=1)
    rate = len(predicted) / (time.process_time() - start)
    right = np.array(predicted) == np.array(data.test.labels)
    return Result(right, seconds, rate, len(to_bytes(model.fitted)))


def row(name: str, level: str, result: Result, auto: Result) -> dict[str, str]:
    wins, differ = (result.right & ~auto.right).sum(), (result.right != auto.right).sum()
    p = binomtest(wins, differ).pvalue if differ else 1
    return {
        "Set": name,
        "Level": level,
        "Accuracy": f"{100 * result.right.mean():.1f}",
        "p": "" if result is auto else "<0.001" if p < 0.001 else f"{p:.3f}",
        "Training, s": f"{result.seconds:.2f}",
        "Texts/s": f"{float(f'{result.texts_a_second:.2g}'):,.0f}",
        "MB": megabytes(result.size),
    }


def chart(found: dict[str, dict[str, Result]]) -> str:
    """A line for each set, and on it a dot for each level's accuracy."""
    scores = [100 * r.right.mean() for levels in found.values() for r in levels.values()]
    low, bottom = 5 * math.floor(min(scores) / 5), 40 + 26 * len(found)

    def x(score: float) -> str:
        return f"{100 + 440 * (score - low) / (100 - low):.0f}"

    parts = [f'<rect width="570" height="{bottom + 28}" fill="#fff"/>']
    for tick in range(low, 101, 5):
        parts.append(f'<path d="M{x(tick)} 34V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(tick)}" y="{bottom + 18}" text-anchor="middle">{tick}%</text>')
    for place, (level, colour) in enumerate(COLOURS.items()):
        parts.append(f'<circle cx="{106 + 90 * place}" cy="16" r="5" fill="{colour}"/>')
        parts.append(f'<text x="{116 + 90 * place}" y="20">{level}</text>')
    for place, (name, levels) in enumerate(found.items()):
        y = 52 + 26 * place
        parts.append(f'<text x="84" y="{y + 4}" text-anchor="end">{name}</text>')
        for step, (level, result) in enumerate(levels.items()):  # staggered, so that ties show
            centre = f'cx="{x(100 * result.right.mean())}" cy="{y - 4 + 3 * step}"'
            parts.append(f'<circle {centre} r="4.5" fill="{COLOURS[level]}"/>')
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="570" height="{bottom + 28}" role="img" '
        'font-family="sans-serif" font-size="13" fill="#222">\n'
        "<title>Test accuracy by level of effort</title>\n" + "\n".join(parts) + "\n</svg>\n"
    )


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--vectors", help="a file of English word vectors")
    parser.add_argument("--encoder", help="for the English sets, in place of the default")
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    parser.add_argument(
        "--sample", type=comma_separated, default=[], metavar="SET=ROWS,...",
        help="train on only so many rows, and test on 2,000",
    )  # fmt: skip
    arguments, found, table = parser.parse_args(), {}, []
    os.environ["SORTAL_CACHE"] = "off"
    samples = dict(item.split("=") for item in arguments.sample)
    for data in map(load_set, chosen_sets(parser, arguments)):
        if rows := samples.get(data.name):
            data = DataSet(data.name, sample(data.train, int(rows)), sample(data.test, 2000))
        small = DataSet(data.name, sample(data.train, 200), sample(data.test, 5))
        english = np.mean([text.isascii() for text in small.train.texts]) > 0.5
        own = {"quick": {"effort": "quick"}, "auto": {}}
        own |= {"vectors": {"vectors": arguments.vectors}} if arguments.vectors and english else {}
        own["best"] = {"effort": "best", "encoder": arguments.encoder if english else None}
        if not found:  # loads the kernels
            for options in own.values():
                measure(small, options)
        results = found[data.name] = {level: measure(data, how) for level, how in own.items()}
        table += [row(data.name, level, one, results["auto"]) for level, one in results.items()]
        announce(markdown_table(table[-len(results) :], text_columns=2))
    print(markdown_table(table, text_columns=2))
    if arguments.chart:
        arguments.chart.write_text(chart(found))


if __name__ == "__main__":
    main()
