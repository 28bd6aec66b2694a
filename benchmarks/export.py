"""Exported models in Node: parity with Python, speed beside fastText, size, load and export time.

python benchmarks/export.py DATA --sets banking77,sms --fasttext-wasm FOLDER

FOLDER is where `npm install fasttext.wasm.js` was run. fastText is timed on single-label sets, and
is given tokenised texts, as in peers.py. Every prediction runs on one thread.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import polars as pl
from common import (
    THREADS,
    announce,
    comma_separated,
    data_parser,
    load_set,
    markdown_table,
    seconds_of,
    single_label_sets,
    times,
)
from measure import measure
from peers import FastText

import sortal

FASTTEXT_WASM = "node_modules/fasttext.wasm.js/dist/main/node.mjs"


def in_node(scratch, **job):
    (scratch / "job.json").write_text(json.dumps(job))
    script = Path(__file__).with_suffix(".mjs")
    return json.loads(subprocess.check_output(["node", script, scratch / "job.json"]))


def fasttext_speeds(folder, npm_folder, scratch):
    """Texts a second, by the name of the build."""
    data, peer = load_set(folder), FastText(folder.name)
    peer.copy = scratch / "fasttext.bin"
    speeds = {"fastText": measure(peer, data).texts_a_second}
    if npm_folder:
        rows, library = peer.prediction_input(data.test.texts), npm_folder.resolve() / FASTTEXT_WASM
        found = in_node(scratch, library=str(library), file=str(peer.copy), rows=rows)
        speeds["fastText wasm"] = len(rows) / found["batch"]
    return speeds


def measured(folder, effort, arguments, peers, scratch):
    train = pl.read_parquet(folder / "train.parquet")
    if len(train) > arguments.rows:
        train = train.sample(arguments.rows, seed=0)
    texts = pl.read_parquet(folder / "test.parquet")["text"].to_list()
    options = {"effort": effort, "threads": THREADS}
    if effort != "quick" and arguments.accept_precision:
        options["accept_precision"] = arguments.accept_precision
    if train["label"].dtype == pl.String and train["label"].str.contains(" > ").all():
        options["level_separator"] = " > "
    file, package = scratch / "model.sortal", scratch / "package"
    sortal.train(train["text"].to_list(), train["label"].to_list(), **options).save(file)
    sortal.load(file).export(package)  # The first export may compile.
    export_seconds = seconds_of(lambda: sortal.load(file).export(package))

    model, found = sortal.load(file), in_node(scratch, folder=str(package), rows=texts)
    columns = model.predict_columns(texts)
    expected = zip(model.predict(texts), columns["accepted"], columns["confidence"], strict=True)
    differing, gap = 0, 0.0
    for own, (predicted, accepted, confidence) in zip(found["answers"], expected, strict=True):
        differing += (own["predicted"], own["accepted"]) != (predicted, accepted)
        gap = max(gap, abs(own["confidence"] - confidence))
    speed = len(texts) / found["batch"]
    return {
        "Set": folder.name,
        "Effort": effort,
        "Rows that differ": f"{differing:,} of {len(texts):,}",
        "Confidence gap": f"{gap:.0e}",
        "Texts a second": f"{speed:,.0f}",
        **{f"To {name}": times(speed / theirs) for name, theirs in peers.items()},
        "One text, µs": f"{1e6 * found['singly'] / len(texts):,.1f}",
        "Model, kB": f"{file.stat().st_size / 1e3:,.0f}",
        "Export, kB": f"{(package / 'model.wasm').stat().st_size / 1e3:,.0f}",
        "Load, ms": f"{1e3 * found['load']:,.0f}",
        "Export, s": f"{export_seconds:.2f}",
    }


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--efforts", type=comma_separated, default=["quick", "auto"])
    parser.add_argument("--rows", type=int, default=120_000, help="train on a sample of this many")
    parser.add_argument("--accept-precision", type=float, help="a promise, for all but quick")
    parser.add_argument("--fasttext-wasm", type=Path, metavar="FOLDER")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    every = sorted(test.parent.name for test in arguments.data_folder.glob("*/test.parquet"))
    if unknown := set(arguments.sets or []) - set(every):
        parser.error(f"no set named {unknown.pop()!r}; there are {', '.join(every)}")
    compared = {} if arguments.no_peers else single_label_sets(arguments.data_folder)
    table = []
    for name in arguments.sets or every:
        with tempfile.TemporaryDirectory() as temporary:
            folder, scratch, peers = arguments.data_folder / name, Path(temporary), {}
            if name in compared:
                peers = fasttext_speeds(folder, arguments.fasttext_wasm, scratch)
            for effort in arguments.efforts:
                table.append(measured(folder, effort, arguments, peers, scratch))
                announce(" ".join(table[-1].values()))
    print(markdown_table(table, text_columns=2))


if __name__ == "__main__":
    main()
