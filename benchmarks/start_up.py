"""Times whole commands of an installed sortal, beside importing scikit-learn, and the first run.

Run it with the Python of an environment where sortal's wheel is installed, so that it has bytecode.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import markdown_table, times

EXAMPLES = Path(__file__).parent.parent / "examples"
SORTAL = str(Path(sys.executable).with_name("sortal"))
PEER = [sys.executable, "-c", "import sklearn.feature_extraction.text, sklearn.svm"]


def seconds(command: list[str | Path], folder: str) -> float:
    environment, start = {**os.environ, "NUMBA_CACHE_DIR": folder}, time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    train = [SORTAL, "train", EXAMPLES / "tickets.csv"]
    predict = [SORTAL, "predict", "tickets.sortal", "ten.csv"]
    first_runs = {
        "First `train --effort quick`": [*train, "--effort", "quick"],
        "First `train`": train,
        "`sortal compile`": [SORTAL, "compile"],
    }
    later_runs = {
        "Importing scikit-learn's text and SVM modules": PEER,
        "`sortal --help`": [SORTAL, "--help"],
        "`train --effort quick` on the example": [*train, "--effort", "quick"],
        "`train` on the example": train,
        "`predict` of ten of its tickets": predict,
    }
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        lines = (EXAMPLES / "tickets.csv").read_bytes().splitlines(keepends=True)
        Path(folder, "ten.csv").write_bytes(b"".join(lines[:11]))
        seconds(train, folder)
        for name, command in later_runs.items():
            found[name] = statistics.median(seconds(command, folder) for _ in range(7))
    peer = next(iter(found.values()))
    for name, command in first_runs.items():
        with tempfile.TemporaryDirectory() as empty:
            found[name] = seconds(command, empty)
    rows = [
        {"Command": name, "Seconds": f"{taken:.2f}", "Of the import": times(taken / peer)}
        for name, taken in found.items()
    ]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
