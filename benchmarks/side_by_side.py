"""Run sortal and its peers on a folder of data sets, and print a Markdown table.

Each tool runs in a fresh process, warmed by a small untimed fit, from a list of raw strings. The
exception favours fastText: its texts are lower-cased and tokenised beforehand, untimed, for both
training and prediction. Times are medians of a few repeats, fewer for slow runs. Peak memory is
that of the first full-size fit, above the imports and the loaded data (Linux only).

On a peer's row, "sortal trains" and "sortal predicts" say how many times as fast sortal is, and
"sortal's memory" is its peak as a multiple of the peer's. "fasttext" has settings chosen for each
set; "fasttext-fixed" has the default ones of fasttext_settings.toml on every set.
"""

import argparse
from pathlib import Path
from statistics import fmean, geometric_mean

from chart import accuracy_against_time
from common import (
    announce,
    chosen_sets,
    comma_separated,
    data_parser,
    load_set,
    markdown_table,
    megabytes,
    times,
)
from measure import Measurement, measure
from peers import PEERS
from scipy.stats import binomtest
from tools import Sortal

TOOLS = ["sortal", "sortal-quick", *PEERS]
DEFAULT_TOOLS = {
    "quick": ["sortal", "scikit-learn", "fasttext"],
    "auto": ["sortal", "sortal-quick", "grid-search", "scikit-learn", "fasttext", "model2vec"],
}

ByTool = dict[str, Measurement]


def mcnemar_p(first: list[bool], second: list[bool]) -> float:
    """The exact two-sided test: on rows that only one of the two gets right, is it a fair coin?"""
    first_wins = [a for a, b in zip(first, second, strict=True) if a != b]
    return binomtest(sum(first_wins), len(first_wins)).pvalue if first_wins else 1.0


def figures(result: Measurement) -> dict[str, str]:
    return {
        "Accuracy %": f"{100 * result.accuracy:.1f}",
        "Train s": f"{result.train_seconds:.3f}",
        "Texts/s": f"{result.texts_a_second:,.0f}",
        "Peak MB": megabytes(result.peak_bytes),
        "Model MB": megabytes(result.model_bytes),
    }


def speed_ratios(pairs: list[tuple[Measurement, Measurement]]) -> dict[str, str]:
    """Geometric means over pairs of sortal's result and a peer's."""
    train = geometric_mean(peer.train_seconds / ours.train_seconds for ours, peer in pairs)
    predict = geometric_mean(peer.predict_seconds / ours.predict_seconds for ours, peer in pairs)
    return {"sortal trains": times(train), "sortal predicts": times(predict)}


def comparison(ours: Measurement, peer: Measurement, *, paired_test: bool) -> dict[str, str]:
    cells = speed_ratios([(ours, peer)])
    cells["sortal's memory"] = times(ours.peak_bytes / peer.peak_bytes) if peer.peak_bytes else ""
    if paired_test:
        cells["McNemar p"] = f"{mcnemar_p(ours.correct, peer.correct):.2g}"
    return cells


def table_by_set(results: dict[str, ByTool], *, paired_test: bool) -> str:
    rows = []
    for set_name, by_tool in results.items():
        for tool, result in by_tool.items():
            row = {"Set": set_name, "Tool": tool, **figures(result)}
            if tool != "sortal" and "sortal" in by_tool:
                row |= comparison(by_tool["sortal"], result, paired_test=paired_test)
            rows.append(row)
    return markdown_table(rows, text_columns=2)


def table_of_means(results: list[ByTool]) -> str:
    rows = []
    for tool in results[0]:
        accuracy = fmean(by_tool[tool].accuracy for by_tool in results)
        row = {"Tool": tool, "Accuracy %": f"{100 * accuracy:.2f}"}
        if tool != "sortal" and "sortal" in results[0]:
            row |= speed_ratios([(by_tool["sortal"], by_tool[tool]) for by_tool in results])
        rows.append(row)
    return markdown_table(rows)


def chart_of_means(results: list[ByTool]) -> str:
    return accuracy_against_time(
        {
            tool: (
                geometric_mean(by_tool[tool].train_seconds for by_tool in results),
                100 * fmean(by_tool[tool].accuracy for by_tool in results),
            )
            for tool in results[0]
        }
    )


def chosen_tools(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> list[str]:
    names = arguments.tools or DEFAULT_TOOLS[arguments.effort]
    for name in names:
        if name not in TOOLS:
            parser.error(f"no tool named {name!r}; there are {', '.join(TOOLS)}")
    if arguments.autotune and "fasttext-autotune" not in names:
        return [*names, "fasttext-autotune"]
    return names


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--effort", choices=DEFAULT_TOOLS, default="quick")
    parser.add_argument(
        "--tools", type=comma_separated, metavar="A,B", help=f"any of {', '.join(TOOLS)}"
    )
    parser.add_argument(
        "--autotune", action="store_true", help="add fastText's autotune: over 2 minutes a set"
    )
    parser.add_argument("--chart", type=Path, help="an SVG file for the means")
    arguments = parser.parse_args()
    tool_names = chosen_tools(parser, arguments)

    results: dict[str, ByTool] = {}
    for data in map(load_set, chosen_sets(parser, arguments)):
        results[data.name] = {}
        for name in tool_names:
            announce(f"{data.name}: {name}")
            effort = {"sortal": arguments.effort, "sortal-quick": "quick"}.get(name)
            tool = Sortal(effort) if effort else PEERS[name](data.name)
            results[data.name][name] = measure(tool, data)

    print(table_by_set(results, paired_test=arguments.effort == "auto"))
    if len(results) > 1:
        print(f"\nMeans over {len(results)} sets, geometric for the ratios:\n")
        print(table_of_means(list(results.values())))
    if arguments.chart:
        arguments.chart.write_text(chart_of_means(list(results.values())))


if __name__ == "__main__":
    main()
