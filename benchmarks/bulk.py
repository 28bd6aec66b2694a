"""Times `sortal predict` on a large file of long documents, on one core, beside fastText.

The file repeats a set's test texts, each with an id and nested metadata, as in a crawl. Both tools
copy every column and add three: JSON Lines to JSON Lines, and Parquet to Parquet. Speeds are in
megabytes of text a second. bulk_fasttext.py is fastText's command, and needs orjson and pyarrow.

python benchmarks/bulk.py ../shared/data/20news [--megabytes 200] [--keep FOLDER]
"""

import argparse
import gc
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import deque
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from bulk_fasttext import answers, normalised
from common import DataSet, Rows, announce, load_set, markdown_table, median_seconds, times
from peers import FastText
from tools import Sortal, Tool

import sortal
from sortal.tables.columns.extraction import inputs_for
from sortal.tables.formats.compression import compressing, decompressed
from sortal.tables.formats.files import pieces
from sortal.tables.formats.source import Source, blocks
from sortal.tables.output.streaming import rewrite
from sortal.tables.reading import Reading
from sortal.text.tokeniser import scan

FORMATS = ("jsonl.gz", "jsonl.zst", "parquet")
EFFORTS = ("quick", "auto")
PEER = "fastText"

seconds = partial(median_seconds, repeats=3, budget=3)


class CheapFastText(FastText):
    """Trained on texts as bulk_fasttext.py prepares them."""

    def prediction_input(self, texts: list[str]) -> list[str]:
        return normalised(texts)


def write_corpus(data: DataSet, megabytes: float, stem: Path) -> None:
    generator, rows, size = random.Random(0), [], 0
    while size < megabytes * 1e6:
        for text in generator.sample(data.test.texts, len(data.test.texts)):
            if size >= megabytes * 1e6:
                break
            page = f"https://example.org/{generator.getrandbits(48):x}/{len(rows)}.html"
            quality = {"language": "en", "score": round(generator.random(), 4)}
            metadata = {"url": page, "characters": len(text), "quality": quality}
            text = f"{text}\n{len(rows)}"  # or Parquet would store each repeated text once
            size += len(text.encode())
            key = f"<urn:uuid:{generator.getrandbits(128):032x}>"
            rows.append({"id": key, "text": text, "metadata": metadata})
    lines = "".join(f"{json.dumps(row)}\n" for row in rows).encode()
    stem.with_suffix(".jsonl.gz").write_bytes(gzip.compress(lines, 6))
    with stem.with_suffix(".jsonl.zst").open("wb") as file, compressing(file, ".zst") as packed:
        packed.write(lines)
    pl.DataFrame(rows).write_parquet(stem.with_suffix(".parquet"), row_group_size=10_000)


def prepare(data: DataSet, megabytes: float, folder: Path) -> None:
    """Makes whatever the folder does not hold yet."""
    for name, size in ("large", megabytes), ("tiny", 0.02):
        if not (folder / f"{name}.parquet").exists():
            write_corpus(data, size, folder / name)
    for name, tool in {PEER: CheapFastText(data.name), **{e: Sortal(e) for e in EFFORTS}}.items():
        if not (folder / name).exists():
            announce(f"Training {name}")
            with patch.dict(os.environ, tool.environment), get_context("spawn").Pool(1) as fresh:
                fresh.apply(train, (tool, data.train, folder / name))


def train(tool: Tool, rows: Rows, path: Path) -> None:
    tool.save(tool.fit(tool.training_input(rows, path.parent)), path)


def output_for(file: Path) -> Path:
    return file.with_name("out.parquet" if file.suffix == ".parquet" else "out.jsonl")


def run(tool: str, file: Path) -> None:
    model, output = file.with_name(tool), output_for(file)
    peer = [Path(__file__).with_name("bulk_fasttext.py"), model, file, output]
    own = ["-m", "sortal", "predict", model, file, "-o", output]
    command = [sys.executable, *(peer if tool == PEER else own)]
    subprocess.run(command, check=True, capture_output=True)


def whole_commands(folder: Path, megabytes: float) -> list[dict[str, str]]:
    rows = []
    for ending in FORMATS:
        for tool in (PEER, *EFFORTS):
            announce(f"{tool} on {ending}")
            start, whole = (
                seconds(partial(run, tool, folder / f"{size}.{ending}"))
                for size in ("tiny", "large")
            )
            if tool == PEER:
                peer_start, peer_whole = start, whole
            row = {"Input": ending, "Tool": tool, "Start-up, s": f"{start:.2f}"}
            row |= {"Whole, MB/s": f"{megabytes / whole:.0f}", "Ratio": times(peer_whole / whole)}
            row["After start-up, MB/s"] = f"{megabytes / (whole - start):.0f}"
            rows.append(row | {"Ratio after": times((peer_whole - peer_start) / (whole - start))})
    return rows


def batches(file: Path, model: sortal.Model):
    schema = model.fitted.schema
    tables = pieces(str(file), Reading(), schema, hasty=True)
    return (inputs_for(table, schema, Reading()) for table in tables)


def around_the_model(file: Path, model: sortal.Model) -> dict[str, str]:
    """Each step's time is that of the steps up to it, less that of those before."""

    def unpack() -> None:
        with file.open("rb") as packed, decompressed(packed, Source("", Reading())) as content:
            deque(blocks(content), 0)

    def blank_answers(inputs) -> dict:
        rows = len(inputs)
        return {"predicted": ["a"] * rows, "confidence": np.ones(rows), "accepted": [True] * rows}

    copy = partial(rewrite, [str(file)], output_for(file), model.fitted.schema, Reading())
    unpacking = 0 if file.suffix == ".parquet" else seconds(unpack)
    reading = seconds(lambda: deque(batches(file, model), 0))
    writing = seconds(lambda: copy(blank_answers, "")) - reading
    steps = {"Decompress, s": unpacking, "Parse, s": reading - unpacking, "Write, s": writing}
    return {"Input": file.name.partition(".")[2]} | {k: f"{v:.2f}" for k, v in steps.items()}


def in_memory(folder: Path, data: DataSet, megabytes: float) -> list[dict[str, str]]:
    import fasttext

    models = {effort: sortal.load(folder / effort) for effort in EFFORTS}
    inputs = list(batches(folder / "large.jsonl.zst", models["quick"]))
    texts = [own.texts.slice(n, n + 50) for own in inputs for n in range(0, len(own), 50)]
    found = {effort: model.predict(data.test.texts) for effort, model in models.items()}
    answer = partial(answers, fasttext.load_model(str(folder / PEER)))
    labels = sorted(set(data.train.labels))
    found[PEER] = [labels[int(number)] for number in answer(data.test.texts)[0]]
    jobs = {"tokeniser": (scan, texts), PEER: (answer, list(map(list, texts)))}
    jobs |= {effort: (model.predict_columns, inputs) for effort, model in models.items()}
    rows = []
    for name, (work, items) in jobs.items():
        taken = seconds(lambda work=work, items=items: deque(map(work, items), 0))
        rows.append({"In memory": name, "s": f"{taken:.2f}", "MB/s": f"{megabytes / taken:.0f}"})
        if name in found:
            rows[-1]["Accuracy"] = f"{100 * np.mean(np.equal(found[name], data.test.labels)):.1f}"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("set_folder", type=Path, help="with train.parquet and test.parquet")
    parser.add_argument("--megabytes", type=float, default=200)
    parser.add_argument("--keep", type=Path, help="a folder whose files and models are used again")
    parser.add_argument("--only", choices=["commands", "steps"])
    arguments = parser.parse_args()
    if len(cores := os.sched_getaffinity(0)) > 1:
        os.sched_setaffinity(0, [min(cores)])
        os.execv(sys.executable, sys.orig_argv)  # since polars has counted the cores already
    data = load_set(arguments.set_folder)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=True)
        prepare(data, arguments.megabytes, folder)
        size = pl.read_parquet(folder / "large.parquet")["text"].str.len_bytes().sum() / 1e6
        print(f"{size:.0f} MB of text\n")
        if arguments.only != "steps":
            print(markdown_table(whole_commands(folder, size), text_columns=2), end="\n\n")
        if arguments.only != "commands":
            gc.set_threshold(200_000)  # as the command does
            model = sortal.load(folder / "quick")
            steps = [around_the_model(folder / f"large.{ending}", model) for ending in FORMATS]
            print(markdown_table(steps), markdown_table(in_memory(folder, data, size)), sep="\n\n")


if __name__ == "__main__":
    main()
