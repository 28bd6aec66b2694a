"""Run sortal and its peers on a folder of data sets, and print a Markdown table.

Each tool runs in a fresh process, warmed by a small untimed fit, from a list of raw strings. The
exception favours fastText: its texts are lower-cased and tokenised beforehand, untimed, for both
training and prediction. Times are medians of a few repeats, fewer for slow runs. Peak memory is
that of the first full-size fit, above the imports and the loaded data (Linux only).

Every tool trains and predicts on one thread, and fastText's time on ten rows is taken off its
training. With `--threads 2` its time is left whole, and includes up to 0.1 s of waiting.

Speeds are multiples of the speed of "fasttext", which has settings chosen for each set.
"fasttext-fixed" has the default ones of fasttext_settings.toml on every set. The means are given
apart for the sets on which sortal's defaults were chosen, and for the others.
"""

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
DEFAULT_TOOLS = ["sortal", "sortal-quick", "grid-search", "scikit-learn", "fasttext"]
TUNED_ON = {"20news", "agnews", "banking77", "sms", "sst2", "waimai"}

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


def speed_ratios(results: list[ByTool], tool: str) -> dict[str, str]:
    """Geometric means, over some sets, of a tool's speed as a multiple of fastText's."""
    pairs = [(own[tool], own["fasttext"]) for own in results if "fasttext" in own]
    if not pairs:
        return {}
    train = geometric_mean(peer.train_seconds / own.train_seconds for own, peer in pairs)
    predict = geometric_mean(peer.predict_seconds / own.predict_seconds for own, peer in pairs)
    return {"Training speed": times(train), "Prediction speed": times(predict)}


def table_by_set(results: dict[str, ByTool]) -> str:
    rows = []
    for set_name, by_tool in results.items():
        for tool, result in by_tool.items():
            row = {"Set": set_name, "Tool": tool, **figures(result)}
            row |= speed_ratios([by_tool], tool)
            if tool != "sortal" and "sortal" in by_tool:
                row["McNemar p"] = f"{mcnemar_p(by_tool['sortal'].correct, result.correct):.2g}"
            rows.append(row)
    return markdown_table(rows, text_columns=2)


def table_of_means(results: list[ByTool]) -> str:
    rows = []
    for tool in results[0]:
        accuracy = fmean(by_tool[tool].accuracy for by_tool in results)
        row = {"Tool": tool, "Accuracy %": f"{100 * accuracy:.2f}"}
        rows.append(row | speed_ratios(results, tool))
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


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument(
        "--tools",
        type=comma_separated,
        default=DEFAULT_TOOLS,
        metavar="A,B",
        help=f"any of {', '.join(TOOLS)}",
    )
    parser.add_argument("--threads", type=int, default=1, help="for training")
    parser.add_argument("--chart", type=Path, help="an SVG file for the means of all the sets")
    arguments = parser.parse_args()
    if unknown := set(arguments.tools) - set(TOOLS):
        parser.error(f"no tool named {min(unknown)!r}; there are {', '.join(TOOLS)}")

    results: dict[str, ByTool] = {}
    for data in map(load_set, chosen_sets(parser, arguments)):
        results[data.name] = {}
        for name in arguments.tools:
            announce(f"{data.name}: {name}")
            effort = {"sortal": "auto", "sortal-quick": "quick"}.get(name)
            tool = Sortal(effort) if effort else PEERS[name](data.name)
            tool.threads = arguments.threads
            results[data.name][name] = measure(tool, data)

    print(table_by_set(results))
    for title, tuned in ("Sets that sortal was tuned on", True), ("Other sets", False):
        if names := [name for name in results if (name in TUNED_ON) == tuned]:
            print(f"\n{title} ({', '.join(names)}):\n")
            print(table_of_means([results[name] for name in names]))
    if arguments.chart:
        arguments.chart.write_text(chart_of_means(list(results.values())))


if __name__ == "__main__":
    main()
