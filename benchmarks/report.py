"""The time and size of the training report, beside the time of the training that it describes.

Each run trains afresh, so the report finds its patterns and explains its mistakes anew.
"""

import statistics
import tempfile
from pathlib import Path

from common import (
    THREADS,
    announce,
    chosen_sets,
    data_parser,
    load_set,
    markdown_table,
    megabytes,
    seconds_of,
    times,
)

import sortal
from sortal.runtime.threads import limit_threads

WARM_UP_ROWS = 1_000


def run_once(texts: list[str], labels: list[str], page: Path) -> tuple[float, float]:
    models = []
    training = seconds_of(lambda: models.append(sortal.train(texts, labels)))
    return training, seconds_of(lambda: models[0].save_report(page))


def measure(folder: Path, repeats: int, page: Path) -> dict[str, str]:
    announce(folder.name)
    rows = load_set(folder).train
    step = max(len(rows.texts) // WARM_UP_ROWS, 1)
    run_once(rows.texts[::step], rows.labels[::step], page)  # loads the kernels
    runs = [run_once(rows.texts, rows.labels, page) for _ in range(repeats)]
    training, report = map(statistics.median, zip(*runs, strict=True))
    return {
        "Data": folder.name,
        "Training, s": f"{training:.2f}",
        "Report, s": f"{report:.2f}",
        "Report / training": times(report / training),
        "Page, MB": megabytes(page.stat().st_size),
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, limit_threads(THREADS):
        page, folders = Path(scratch, "report.html"), chosen_sets(parser, arguments)
        print(markdown_table([measure(folder, arguments.repeats, page) for folder in folders]))


if __name__ == "__main__":
    main()
