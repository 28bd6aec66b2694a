"""Label trees beside Omikuji and napkinXC, from raw text, each in a process of its own.

The peers run with their defaults on two threads over scikit-learn's tf-idf, whose time counts.
Writing Omikuji's input file does not. `--join N` makes long texts of N rows each, and `--generated`
times sortal on separable data with five rows a label instead.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import THREADS, DataSet, Rows, comma_separated, load_set

TOP = 5


def label_lists(rows: Rows) -> list[list[str]]:
    return [own if isinstance(own, list) else [own] for own in rows.labels]


def joined(rows: Rows, count: int) -> Rows:
    """Joins rows that are neighbours in the order of their first labels, so a text has a topic."""
    lists = label_lists(rows)
    order = sorted(range(len(lists)), key=lambda row: lists[row][:1])
    parts = [order[start : start + count] for start in range(0, len(order), count)]
    texts = [" ".join(rows.texts[row] for row in part) for part in parts]
    return Rows(texts, [sorted({label for row in part for label in lists[row]}) for part in parts])


def generated(labels: int, rows_a_label: int, seed: int) -> Rows:
    """Each text has three of its label's four words, and seven of 2,000 common ones."""
    random, codes = np.random.default_rng(seed), np.repeat(np.arange(labels), rows_a_label)
    own = 2_000 + 4 * codes[:, None] + random.random((len(codes), 4)).argsort(axis=1)[:, :3]
    words = random.permuted(np.hstack([own, random.integers(2_000, size=(len(codes), 7))]), axis=1)
    letters = str.maketrans("0123456789", "bcdfghjklm")
    texts = [" ".join(map(str, row)).translate(letters) for row in words.tolist()]
    return Rows(texts, [f"L{code}" for code in codes.tolist()])


def with_sortal(data: DataSet, folder: Path, effort: str = "auto"):
    import sortal

    start = time.perf_counter()
    model = sortal.train(data.train.texts, data.train.labels, effort=effort, threads=THREADS)
    seconds = time.perf_counter() - start
    model.save(folder / "model.sortal")
    return seconds, lambda texts: model.rank(texts, TOP, threads=THREADS).labels


def with_quick(data: DataSet, folder: Path):
    return with_sortal(data, folder, "quick")


def tf_idf(data: DataSet):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import MultiLabelBinarizer

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2, dtype=np.float32)
    labels = MultiLabelBinarizer(sparse_output=True)
    marks = labels.fit_transform(label_lists(data.train))
    return words, labels.classes_, words.fit_transform(data.train.texts), marks


def with_omikuji(data: DataSet, folder: Path):
    import omikuji
    from sklearn.datasets import dump_svmlight_file

    start = time.perf_counter()
    words, names, matrix, marks = tf_idf(data)
    seconds = time.perf_counter() - start
    with (rows := folder / "rows.txt").open("wb") as file:
        file.write(f"{matrix.shape[0]} {matrix.shape[1]} {len(names)}\n".encode())
        dump_svmlight_file(matrix, marks, file, multilabel=True)
    rows.write_bytes(rows.read_bytes().replace(b" \n", b"\n"))
    start = time.perf_counter()
    model = omikuji.Model.train_on_data(str(rows), omikuji.Model.default_hyper_param(), THREADS)
    seconds += time.perf_counter() - start
    rows.unlink()
    model.save(str(folder / "model"))

    def rank(texts):
        found = (
            model.predict(
                list(zip(row.indices.tolist(), row.data.tolist(), strict=True)), top_k=TOP
            )
            for row in words.transform(texts)
        )
        return [[names[label] for label, _ in own] for own in found]

    return seconds, rank


def with_napkinxc(data: DataSet, folder: Path):
    from napkinxc.models import PLT

    start = time.perf_counter()
    words, names, matrix, marks = tf_idf(data)
    model = PLT(str(folder / "model"), threads=THREADS)
    model.fit(matrix, marks.tolil().rows.tolist())
    seconds = time.perf_counter() - start
    return seconds, lambda texts: [names[own] for own in model.predict(words.transform(texts), TOP)]


TOOLS = {
    "sortal": with_sortal,
    "quick": with_quick,
    "omikuji": with_omikuji,
    "napkinxc": with_napkinxc,
}


def measure(tool: str, source: Path | int, join: int) -> str:
    if isinstance(source, int):
        data = DataSet(f"{source:,} labels", generated(source, 5, 0), generated(source, 1, 1))
    else:
        data = load_set(source)
    if join > 1:
        data = DataSet(f"{data.name} by {join}", joined(data.train, join), joined(data.test, join))
    if tool in ("sortal", "quick"):  # so that no kernel is loaded or compiled while it is timed
        with tempfile.TemporaryDirectory() as name:
            TOOLS[tool](DataSet("", generated(600, 5, 0), data.test), Path(name))[1](["b"])
    with tempfile.TemporaryDirectory() as name:
        seconds, rank = TOOLS[tool](data, Path(name))
        size = sum(path.stat().st_size for path in Path(name).rglob("*") if path.is_file())
        texts = data.test.texts
        rank(texts[:10])
        start = time.perf_counter()
        found = list(rank(texts))
        speed = len(texts) / (time.perf_counter() - start)
    pairs = zip(found, label_lists(data.test), strict=True)
    hits = np.array(
        [[own in truth for own in [*best, *[None] * TOP][:TOP]] for best, truth in pairs]
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return (
        f"| {data.name} | {tool} | {100 * hits[:, 0].mean():.1f} | {100 * hits.mean():.1f} "
        f"| {seconds:.1f} | {speed:,.0f} | {size / 1e6:,.1f} | {peak:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="*", help="folders of train and test.parquet")
    parser.add_argument("--tools", type=comma_separated, default=list(TOOLS))
    parser.add_argument("--join", type=int, default=1, metavar="N")
    parser.add_argument("--generated", type=int, nargs="+", default=[], metavar="LABELS")
    arguments = parser.parse_args()
    print("| Set | Tool | Precision at 1 | At 5 | Train s | Texts/s | Model MB | Peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for source in *arguments.sets, *arguments.generated:
        for tool in arguments.tools:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(measure, tool, source, arguments.join).result(), flush=True)


if __name__ == "__main__":
    main()
