"""Sortal's sentence encoders against sentence-transformers and SetFit.

    python benchmarks/encoders.py DATA fidelity --sets banking77 --encoders A,B
    python benchmarks/encoders.py DATA speed --sets banking77,agnews
    python benchmarks/encoders.py DATA choice --sets banking77,sst2 --encoders A,B
    python benchmarks/encoders.py DATA few --sets sst2 --setfit-draws 1

The peers come from `pip install sentence-transformers setfit`. `choice` and `few` run on one
thread and give processor time.
"""

import os
import time
from functools import partial
from itertools import product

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

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DRAWS = 3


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
        ours = unit_rows(encoder.embed(texts))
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
        "float32": lambda: exact.embed(texts),
        "default": lambda: usual.embed(texts),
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
    """The estimate of effort best on training rows, so that no test file chooses a default."""
    rows, start = sample(data.train, arguments.rows or 3000), time.process_time()
    with limit_threads(1):
        model = _best(name, rows)
    share, seconds = (
        model.fitted.cascade and model.fitted.cascade.share,
        time.process_time() - start,
    )
    row = {"Accuracy": f"{model.estimate.value:.1%}", "To the encoder": f"{share or 0:.0%}"}
    return [{**row, "Seconds": f"{seconds:.1f}"}]


def few(data: DataSet, name: str, arguments) -> list[dict[str, str]]:
    """Each time includes opening the encoder. SetFit runs on the first draws only."""
    test, table = sample(data.test, 1000), []
    ways = {"best": (partial(_best, name), DRAWS)}
    if arguments.setfit_draws:
        ways["SetFit"] = partial(_setfit, name), arguments.setfit_draws
    _best(name, _draw(data.train, 10, 0)).predict(test.texts[:9])  # loads the kernels
    for count, (way, (fit, draws)) in product(arguments.per_label, ways.items()):
        found = [_timed(fit, _draw(data.train, count, seed), test) for seed in range(draws)]
        scores, seconds, rates = zip(*found, strict=True)
        row = {"Rows a label": str(count), "Method": way}
        row["Each draw"] = ", ".join(f"{100 * score:.1f}" for score in scores)
        row |= {"Training, s": f"{np.mean(seconds):.1f}", "Texts/s": f"{np.mean(rates):,.0f}"}
        table.append(row)
        announce(str(row))
    return table


def _draw(rows: Rows, count: int, seed: int) -> Rows:
    order = np.random.default_rng(seed).permutation(len(rows.labels))
    labels = np.array(rows.labels)[order]
    chosen = np.concatenate([order[labels == own][:count] for own in np.unique(labels)])
    return Rows([rows.texts[at] for at in chosen], [rows.labels[at] for at in chosen])


def _timed(fit, rows: Rows, test: Rows) -> tuple[float, float, float]:
    with limit_threads(1):
        start = time.process_time()
        model = fit(rows)
        fitted = time.process_time()
        score = accuracy(model.predict(test.texts), test)
    return score, fitted - start, len(test.texts) / (time.process_time() - fitted)


def _best(name: str, rows: Rows):
    return sortal.train(rows.texts, rows.labels, effort="best", encoder=name)


def _setfit(name: str, rows: Rows):
    """Its paper's settings: one epoch over 20 iterations of pairs, in batches of 16."""
    import tempfile

    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    torch.set_num_threads(1)
    model = SetFitModel.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, batch_size=16, num_epochs=1, num_iterations=20,
            save_strategy="no", report_to="none",
        )  # fmt: skip
        examples = Dataset.from_dict({"text": rows.texts, "label": rows.labels})
        Trainer(model=model, args=settings, train_dataset=examples).train()
    return model


def main() -> None:
    jobs = {job.__name__: job for job in (fidelity, speed, choice, few)}
    parser = data_parser(__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--encoders", type=comma_separated, default=[MINILM], metavar="A,B")
    parser.add_argument("--rows", type=int, help="for fidelity and choice")
    parser.add_argument("--threads", type=int, default=THREADS, help="1 gives processor time")
    parser.add_argument("--per-label", type=int, nargs="+", default=[10, 50], help="for few")
    parser.add_argument("--setfit-draws", type=int, default=0, help="0 leaves SetFit out")
    os.environ["SORTAL_CACHE"] = "off"
    arguments, table = parser.parse_args(), []
    for data in map(load_set, chosen_sets(parser, arguments)):
        for name in arguments.encoders:
            for row in jobs[arguments.job](data, name, arguments):
                table.append({"Set": data.name, "Encoder": name, **row})
                announce(str(table[-1]))
    print(markdown_table(table, text_columns=2))


if __name__ == "__main__":
    main()
