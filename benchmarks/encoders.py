"""Sortal's sentence encoders against sentence-transformers and SetFit.

    python benchmarks/encoders.py DATA fidelity --sets banking77 --encoders A,B
    python benchmarks/encoders.py DATA speed --sets banking77,agnews
    python benchmarks/encoders.py DATA choice --sets banking77,sst2 --encoders A,B
    python benchmarks/encoders.py DATA few --sets banking77 --setfit-iterations 20

The peers come from `pip install sentence-transformers setfit`. `choice` and `few` run on one
thread and give processor time.
"""

import time

import numpy as np
from common import (
    THREADS,
    DataSet,
    Rows,
    announce,
    chosen_sets,
    comma_separated,
    data_parser,
    load_set,
    markdown_table,
    seconds_of,
    times,
)

import sortal
from sortal.features.pretrained.embedder import unit_rows
from sortal.features.pretrained.encoder_files import open_encoder
from sortal.runtime.threads import limit_threads
from sortal.tables.texts import Texts

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROWS_A_LABEL, DRAWS = 10, 3


def sample(rows: Rows, count: int, seed: int = 0) -> Rows:
    chosen = np.sort(np.random.default_rng(seed).permutation(len(rows.texts))[:count])
    return Rows([rows.texts[at] for at in chosen], [rows.labels[at] for at in chosen])


def accuracy(predicted, rows: Rows) -> float:
    return float(np.mean(np.array(predicted) == np.array(rows.labels)))


def peer_encoder(name: str, threads: int):
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(threads)
    return SentenceTransformer(name.replace("Xenova/", "sentence-transformers/"), device="cpu")


def fidelity(data: DataSet, name: str, arguments) -> list[dict[str, str]]:
    texts = sample(data.train, arguments.rows or 40).texts
    exact, usual = open_encoder(name, int8=False), open_encoder(name)
    theirs = unit_rows(peer_encoder(name, 1).encode(texts, prompt=exact.config.prefix))
    row = {"Precision by default": "int8" if usual.int8 else "float32"}
    for heading, encoder in ("float32", exact), ("default", usual):
        ours = unit_rows(encoder.embed(Texts.from_strings(texts)).vectors)
        row[f"Least cosine, {heading}"] = f"{(ours * theirs).sum(axis=1).min():.5f}"
    return [row]


def speed(data: DataSet, name: str, arguments) -> list[dict[str, str]]:
    """The quickest of three turns each, on distinct texts of about 30,000 characters in all."""
    distinct = list(dict.fromkeys(sample(data.train, 5000).texts))
    texts = distinct[: np.searchsorted(np.cumsum([len(text) for text in distinct]), 30_000)]
    peer = peer_encoder(name, arguments.threads)
    exact, usual = open_encoder(name, int8=False), open_encoder(name)
    runs = {
        "sentence-transformers": lambda: peer.encode(texts),
        "float32": lambda: exact.embed(Texts.from_strings(texts)),
        "default": lambda: usual.embed(Texts.from_strings(texts)),
    }
    clock = seconds_of if arguments.threads > 1 else _processor_seconds
    with limit_threads(arguments.threads):
        turns = [[clock(run) for run in runs.values()] for _ in range(3)]
    rates = len(texts) / np.min(turns, axis=0)
    row = {f"{run}, texts/s": f"{rate:,.0f}" for run, rate in zip(runs, rates, strict=True)}
    return [{**row, "Ratio": times(rates[2] / rates[0])}]


def _processor_seconds(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def choice(data: DataSet, name: str, arguments) -> list[dict[str, str]]:
    """Cross-validated on training rows, so that no test file chooses a default."""
    rows, found = sample(data.train, arguments.rows or 1500), {}
    for heading, int8 in ("default", "true"), ("float32", "false"):
        start, recipe = time.process_time(), f"encoder:svm,c=1,int8={int8}"
        model = sortal.train(rows.texts, rows.labels, recipe=recipe, encoder=name, threads=1)
        found[f"Accuracy, {heading}"] = f"{model.estimate.value:.1%}"
        found[f"Seconds, {heading}"] = f"{time.process_time() - start:.1f}"
        if name != MINILM:  # one encoder shows what rounding costs
            break
    return [found]


def few(data: DataSet, name: str, arguments) -> list[dict[str, str]]:
    """Each time includes opening the encoder. SetFit runs on the first draw only."""
    draws = [_draw(data.train, seed) for seed in range(DRAWS)]
    ways = {"auto": {}, "best": {"effort": "best", "encoder": name}}
    table = []
    for way, options in ways.items():
        sortal.train(draws[0].texts, draws[0].labels, threads=1, **options)  # loads the kernels
        scores, seconds = [], []
        for rows in draws:
            start = time.process_time()
            model = sortal.train(rows.texts, rows.labels, threads=1, **options)
            seconds.append(time.process_time() - start)
            scores.append(accuracy(model.predict(data.test.texts), data.test))
        table.append(_few_row(way, scores, seconds))
        announce(str(table[-1]))
    if arguments.setfit_iterations:
        table.append(_setfit(draws[0], data.test, name, arguments.setfit_iterations))
    return table


def _draw(rows: Rows, seed: int) -> Rows:
    order = np.random.default_rng(seed).permutation(len(rows.labels))
    labels = np.array(rows.labels)[order]
    chosen = np.concatenate([order[labels == own][:ROWS_A_LABEL] for own in np.unique(labels)])
    return Rows([rows.texts[at] for at in chosen], [rows.labels[at] for at in chosen])


def _setfit(rows: Rows, test: Rows, name: str, iterations: int) -> dict[str, str]:
    import tempfile

    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    torch.set_num_threads(1)
    start, model = time.process_time(), SetFitModel.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, batch_size=16, num_epochs=1, num_iterations=iterations,
            save_strategy="no", report_to="none",
        )  # fmt: skip
        examples = Dataset.from_dict({"text": rows.texts, "label": rows.labels})
        Trainer(model=model, args=settings, train_dataset=examples).train()
    seconds = time.process_time() - start
    score = accuracy(model.predict(test.texts), test)
    return _few_row(f"SetFit, {iterations} iterations", [score], [seconds])


def _few_row(way: str, scores: list[float], seconds: list[float]) -> dict[str, str]:
    return {
        "Method": way,
        "Each draw": ", ".join(f"{score:.1%}" for score in scores),
        "Mean": f"{np.mean(scores):.1%}",
        "Seconds": f"{np.mean(seconds):.1f}",
    }


def main() -> None:
    jobs = {job.__name__: job for job in (fidelity, speed, choice, few)}
    parser = data_parser(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--encoders", type=comma_separated, default=[MINILM], metavar="A,B")
    parser.add_argument("--rows", type=int, help="for fidelity and choice")
    parser.add_argument("--threads", type=int, default=THREADS, help="1 gives processor time")
    parser.add_argument("--setfit-iterations", type=int, default=0, help="0 leaves SetFit out")
    arguments, table = parser.parse_args(), []
    for data in map(load_set, chosen_sets(parser, arguments)):
        for name in arguments.encoders:
            for row in jobs[arguments.job](data, name, arguments):
                table.append({"Set": data.name, "Encoder": name, **row})
                announce(str(table[-1]))
    print(markdown_table(table, text_columns=2))


if __name__ == "__main__":
    main()
