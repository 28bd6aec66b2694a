"""Training in shards: time and peak memory on millions of rows, and accuracy against memory.

`rows` joins the start of one sentence of a data set to the end of another with the same label, as
often as asked, and trains on the result. sortal gets a CSV file sorted by label. fastText gets the
same rows shuffled, lower-cased and tokenised, which is not timed. Both are scored on the set's own
test rows. `parity` trains on the set itself, sorted by label: in memory, streamed and on a cluster.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import THREADS, chosen_sets, data_parser, load_set, markdown_table, megabytes

BLOCK_ROWS = 250_000


def recombined(folder: Path, rows: int, scratch: Path) -> None:
    from peers import FastText

    train, random, halves = load_set(folder).train, np.random.default_rng(0), {}
    for text, label in zip(train.texts, train.labels, strict=True):
        for words in map(str.split, re.split(r"(?<=[.!?])\s+", text)):
            if (middle := len(words) // 2) > 1:
                halves.setdefault(label, []).append(
                    (" ".join(words[:middle]), " ".join(words[middle:]))
                )
    labels = sorted(halves)
    plain = [pl.DataFrame(halves[label], ["start", "end"], orient="row") for label in labels]
    tokenise = FastText().prediction_input
    tokenised = [pl.DataFrame({c.name: tokenise(c.to_list()) for c in own}) for own in plain]
    picks = [random.integers(len(own), size=(2, rows // len(labels))) for own in plain]

    def joined(frame: pl.DataFrame, pick: np.ndarray) -> pl.Series:
        return frame["start"].gather(pick[0]) + " " + frame["end"].gather(pick[1])

    with (scratch / "rows.csv").open("wb") as file:
        for label, frame, pick in zip(labels, plain, picks, strict=True):
            table = pl.DataFrame({"text": joined(frame, pick), "label": label})
            table.write_csv(file, include_header=label == labels[0])
    with (scratch / "rows.txt").open("wb") as file:
        for block in np.array_split(np.arange(rows // len(labels)), rows // BLOCK_ROWS + 1):
            lines = [
                f"__label__{number} " + joined(frame, pick[:, block])
                for number, (frame, pick) in enumerate(zip(tokenised, picks, strict=True))
            ]
            shuffled = pl.concat(lines).shuffle(0).to_frame()
            shuffled.write_csv(file, include_header=False, quote_style="never")


def fasttext_run(folder: Path, scratch: Path) -> None:
    from peers import FastText

    peer, test = FastText(folder.name), pl.read_parquet(folder / "test.parquet")
    start, cpu = time.perf_counter(), time.process_time()
    model = peer.fit(scratch / "rows.txt")
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    peer.labels = sorted(set(test["label"]))
    predicted = peer.labels_of(model.predict(peer.prediction_input(test["text"].to_list())))
    accuracy = (test["label"] == pl.Series(predicted)).mean()
    print(json.dumps({"seconds": seconds, "cpu": cpu, "test": {"accuracy": accuracy}}))


def measured(name: str, *command: object) -> dict[str, str]:
    """Of a whole process, unless it prints times of its own."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    found = {"seconds": time.perf_counter() - start, "cpu": usage.ru_utime + usage.ru_stime}
    found |= json.loads(printed)
    return {
        "Run": name,
        "Seconds": f"{found['seconds']:.1f}",
        "CPU seconds": f"{found['cpu']:.1f}",
        "Peak MB": megabytes(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)),
        "Test accuracy": f"{found['test']['accuracy']:.2%}",
    }


def sortal_run(folder: Path, scratch: Path, flags: str) -> dict[str, str]:
    files = scratch / "rows.csv", "--test", folder / "test.parquet", "-o", scratch / "model.sortal"
    fixed = "--json", "--threads", THREADS
    return measured(f"sortal {flags}", "-m", "sortal", "train", *files, *fixed, *flags.split())


def run(step: str, folder: Path, scratch: Path, rows: int, memory: str) -> list[dict[str, str]]:
    if step == "parity":
        pl.read_parquet(folder / "train.parquet").sort("label").write_csv(scratch / "rows.csv")
        ways = "--effort quick", f"--memory {memory}", "--cluster local"
        return [sortal_run(folder, scratch, flags) for flags in ways]
    # In other processes, since a child's peak memory starts from its parent's.
    again = __file__, folder.parent, "--sets", folder.name, "--rows", rows, "--scratch", scratch
    subprocess.run([sys.executable, *map(str, again), "--step", "write"], check=True)
    return [
        sortal_run(folder, scratch, f"--memory {memory}"),
        sortal_run(folder, scratch, f"--memory {memory} --effort quick"),
        measured("fastText", *again, "--step", "fasttext"),
    ]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--step", choices=["rows", "parity", "write", "fasttext"], default="rows")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--memory", default="1GB")
    parser.add_argument("--scratch", type=Path, help="for the steps write and fasttext")
    parser.set_defaults(sets=["agnews"])
    arguments = parser.parse_args()
    for folder in chosen_sets(parser, arguments):
        if arguments.step == "write":
            recombined(folder, arguments.rows, arguments.scratch)
        elif arguments.step == "fasttext":
            fasttext_run(folder, arguments.scratch)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                found = run(arguments.step, folder, Path(scratch), arguments.rows, arguments.memory)
            print(f"{folder.name}\n\n{markdown_table(found)}\n")


if __name__ == "__main__":
    main()
