"""Times every command and function, each beside a peer, a plainer job or merely reading.

A case is JOB/INPUT. Name cases with patterns, such as "auto/*" or "*/hindi"; --list shows them.
A name without a wildcard may pair any job with any input. In INPUT+N, the model of INPUT is given
N thousand rows made from the test file. --growth times each job on 100 rows, on one input and on
ten times that. The data folder needs the sets that inputs.py names.
"""

import argparse
import cProfile
import ctypes
import json
import logging
import os
import pstats
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from fnmatch import fnmatch
from functools import cache, cached_property, lru_cache, partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import common
import numpy as np
import peers
import polars as pl
from inputs import EXPORTS, INPUTS, ROLES, grown
from serving import serving

import sortal
from sortal.runtime.threads import limit_threads, thread_count

Work = Callable[[], object]

M_PERTURB = -6  # glibc's
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TOKEN = os.urandom(16).hex()
READERS = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}
READERS["xlsx"] = pl.read_excel
WRITERS = {"csv": "write_csv", "jsonl": "write_ndjson", "parquet": "write_parquet"}
WRITERS["xlsx"] = "write_excel"


class Input(ExitStack):
    """Rows, and whatever is made from them without being timed. Models predict these same rows."""

    def __init__(
        self, name: str, frame: pl.DataFrame, scratch: Path, source: "Input | None" = None
    ) -> None:
        """With a `source`, the model is that input's, so these rows are new to it."""
        super().__init__()
        self.name, self.frame, self.scratch, self.source = name, frame, scratch, source
        self.texts, self.labels = frame["text"].to_list(), frame["label"].to_list()
        self.rows, self.roles = common.Rows(self.texts, self.labels), ROLES.get(name, {})
        self.data = frame if frame.width > 2 else self.texts
        self.taken: dict[str, float] = {}  # the seconds of what is timed already

    def call(self, function: Callable[..., Any], **keywords: Any) -> Any:
        if self.data is self.frame:
            return function(
                self.frame, **{"text": "text", "label": "label"} | self.roles | keywords
            )
        return function(self.texts, self.labels, **self.roles, **keywords)

    @cached_property
    def model(self) -> sortal.Model:
        return self.source.model if self.source else self.call(sortal.train)

    @cached_property
    def plain(self) -> "Input":
        """The same texts and labels, without other columns or options."""
        frame, source = self.frame.select("text", "label"), self.source and self.source.plain
        return self.enter_context(Input(f"plain-{self.name}", frame, self.scratch, source))

    @cached_property
    def items(self) -> list[Any]:
        """The first 1,000 texts, or rows if the model reads several columns."""
        columns = self.model.fitted.schema.text
        return self.frame[columns].head(1000).to_dicts() if columns[1:] else self.texts[:1000]

    @cached_property
    def names(self) -> list[str]:
        return sorted(set(self.labels))

    @cached_property
    def service(self) -> str:
        copy = shutil.copy(self.saved, tempfile.mkdtemp(dir=self.scratch))  # feedback changes it
        return urlsplit(self.enter_context(serving(copy))).netloc

    @cached_property
    def saved(self) -> Path:
        self.model.save(path := self.scratch / f"{self.name}.sortal")
        return path

    @cached_property
    def pipeline(self) -> Any:
        return peers.ScikitLearn().fit(self.rows)

    def file(self, suffix: str) -> Path:
        if not (path := self.scratch / f"{self.name}.{suffix}").exists():
            (EXPORTS.get(suffix) or getattr(pl.DataFrame, WRITERS[suffix]))(self.frame, path)
        return path

    def out(self, suffix: str) -> Path:
        return self.scratch / f"out.{suffix}"


def afresh(use: Callable[[sortal.Model, Input], object]) -> Callable[[Input], Work]:
    """Each run gets the model without what an earlier run worked out or changed."""
    return lambda i: lambda model=i.model: use(sortal.Model(model.fitted, model.run), i)


def in_form(convert: Callable[[pl.DataFrame], Any]) -> Callable[[Input], Work]:
    return lambda i: partial(i.model.predict, convert(i.frame))


def run(*words: object) -> None:
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def command(line: str, suffix: str = "csv") -> Callable[[Input], Work]:
    def prepare(i: Input) -> Work:
        named = {"DATA": lambda: i.file(suffix), "MODEL": lambda: i.saved}
        named |= {"OUT": lambda: i.out(suffix), "NEW": lambda: i.out("sortal")}
        named |= {"PAGE": lambda: i.out("html"), "FOLDER": lambda: i.out("export")}
        i.out("txt").write_text("\n".join(i.names) if "NAMES" in line else "")
        i.frame.select("text").write_parquet(texts := i.out("texts.parquet"))
        named |= {"NAMES": lambda: i.out("txt"), "TEXTS": lambda: texts}
        words = [named[word]() if word in named else word for word in line.split()]
        return lambda: (i.out(suffix).unlink(missing_ok=True), run("-m", "sortal", *words))

    return prepare


def request(route: str, size: int = 1, calls: int = 1, **more: Any) -> Callable[[Input], Work]:
    """Calls a route of the service, with `size` texts each time, or with GET if that is 0."""

    def prepare(i: Input) -> Work:
        key, address = "text" if isinstance(i.items[0], str) else "row", i.service
        if route == "feedback":
            bodies = [{key: i.items[at], "label": i.labels[at]} for at in range(calls)]
        else:
            bodies = [{f"{key}s": i.items[at : at + size], **more} for at in range(calls)]
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}

        def send() -> None:
            with closing(HTTPConnection(address)) as connection:
                for body in bodies:
                    method, content = ("POST", json.dumps(body).encode()) if size else ("GET", None)
                    connection.request(method, f"/{route}", content, headers)
                    response = connection.getresponse()
                    assert (answer := response.read()) and response.status == 200, answer

        return send

    return prepare


def taught(labelled: int, **options: Any) -> Callable[[Input], Work]:
    """Trains from the labels of so many rows, or from their names if that is 0."""

    def prepare(i: Input) -> Work:
        if not labelled:
            return partial(sortal.train, i.texts, names=i.names, **options)
        some = i.frame.sample(labelled, seed=0)
        return partial(sortal.train, some, unlabelled=i.texts, **options)

    return prepare


def labelling(**options: Any) -> Callable[[Input], Work]:
    def prepare(i: Input) -> Work:
        known = dict(zip(i.texts, i.labels, strict=True))
        options["ask"] = lambda texts: list(map(known.get, texts))
        return partial(sortal.label, i.texts, names=i.names, budget=100, **options)

    return prepare


def from_file(suffix: str, i: Input) -> Work:
    label = "Topic" if suffix == "mbox" else None
    return partial(sortal.train, i.file(suffix), label=label, effort="quick")


def embedding(i: Input) -> Work:
    from sortal.features.pretrained.encoder_files import open_encoder

    return partial(open_encoder(ENCODER).embed, i.texts)


def evaluation(**files: str) -> Callable[[Input], Work]:
    return lambda i: partial(
        i.model.evaluate, i.data, i.labels, **{name: i.out(end) for name, end in files.items()}
    )


def vectorizer(**settings: Any) -> Callable[[Input], Work]:
    return lambda i: partial(sortal.TextVectorizer(**settings).fit_transform, i.texts)


def tfidf(i: Input, svd: int = 0) -> Work:
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    words = TfidfVectorizer(sublinear_tf=True, dtype=np.float32)
    return partial(make_pipeline(words, TruncatedSVD(svd) if svd else None).fit_transform, i.texts)


def sgd(i: Input) -> Work:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline

    pipeline = make_pipeline(CountVectorizer(), SGDClassifier(random_state=0))
    return partial(pipeline.fit, i.texts, i.labels)


def fasttext(i: Input) -> Work:
    peer, perturb = peers.FastText(i.name), partial(ctypes.CDLL(None).mallopt, M_PERTURB)
    peer.settings = peer.settings | {"epoch": 1}  # more would not change the time to predict
    perturb(255)  # what `peer.environment` does, for this fit alone
    model = peer.fit(peer.training_input(i.rows, i.scratch))
    perturb(0)
    return partial(model.predict, peer.prediction_input(i.texts))


def copy_table(suffix: str) -> Callable[[Input], Work]:
    def prepare(i: Input) -> Work:
        read = f"import polars; polars.{READERS[suffix].__name__}({str(i.file(suffix))!r})"
        return partial(run, "-c", f"{read}.{WRITERS[suffix]}({str(i.out(suffix))!r})")

    return prepare


def each(function: Callable[[Any], object], items: list[Any]) -> Work:
    return lambda: [function(item) for item in items]


BESIDE: dict[str, Callable[[Input], Work]] = {
    "str.split": lambda i: lambda: sum(len(text.lower().split()) for text in i.texts),
    "sklearn fit": lambda i: partial(peers.ScikitLearn().fit, i.rows),
    "sklearn predict": lambda i: partial(i.pipeline.predict, i.texts),
    "sklearn, 200 calls": lambda i: each(i.pipeline.predict, [[text] for text in i.texts[:200]]),
    "sklearn tf-idf": tfidf,
    "sklearn SVD": partial(tfidf, svd=50),
    "sklearn SGD": sgd,
    "fastText predict": fasttext,
    "embed": embedding,
    "read bytes": lambda i: i.saved.read_bytes,
    "write bytes": lambda i: partial(i.out("bytes").write_bytes, i.saved.read_bytes()),
    **{f"read {suffix}": lambda i, s=suffix: partial(READERS[s], i.file(s)) for suffix in READERS},
    **{f"copy {suffix}": copy_table(suffix) for suffix in READERS},
}

JOBS: dict[str, Callable[[Input], Work]] = {
    "quick": lambda i: partial(i.call, sortal.train, effort="quick"),
    "auto": lambda i: lambda: setattr(i, "model", i.call(sortal.train)),  # later cases use it
    "sgd": lambda i: partial(i.call, sortal.train, recipe="counts:sgd"),
    "predict": lambda i: partial(i.model.predict, i.data),
    "predict_proba": lambda i: partial(i.model.predict_proba, i.data),
    "top": lambda i: partial(i.model.predict_columns, i.data, top=3),
    "explain-rows": lambda i: partial(i.model.predict_columns, i.data, explain=True),
    "classify": lambda i: each(i.model.classify, i.items[:200]),
    "explain": lambda i: each(i.model.explain, i.items[:200]),
    "explain-labels": lambda i: i.model.explain,
    "rank": lambda i: partial(i.model.rank, i.data),
    "probabilities": lambda i: partial(i.model.predict_columns, i.data, probabilities=True),
    "evaluate": evaluation(),
    "evaluate-errors": evaluation(errors="parquet"),
    "evaluate-report": evaluation(report="html"),
    "evaluate-both": evaluation(errors="parquet", report="html"),
    "against": lambda i: partial(i.model.evaluate, i.data, i.labels, against=i.model),
    "drift": lambda i: partial(i.model.drift, i.data),
    "export": lambda i: partial(i.model.export, i.out("export")),
    "auto-roc": lambda i: partial(i.call, sortal.train, metric="roc_auc"),
    "auto-both": lambda i: partial(i.call, sortal.train, errors=i.out("csv"), report=i.out("html")),
    "names": taught(0, encoder="none"),
    "unlabelled": taught(300, encoder="none"),
    "label": labelling(encoder="none"),
    "names-encoder": taught(0, encoder=ENCODER),
    "label-encoder": labelling(encoder=ENCODER),
    **{f"quick-{suffix}": partial(from_file, suffix) for suffix in ("csv", *EXPORTS)},
    **{f"http-{route}": request(route, 0, 200) for route in ("health", "status", "info")},
    "http-one": request("predict", calls=200),
    "http-one-top": request("predict", calls=200, top=3),
    "http-batch": request("predict", 1000),
    "http-top": request("predict", 1000, top=3),
    "http-probabilities": request("predict", 1000, probabilities=True),
    "http-explain": request("explain", 100, 2),
    "http-feedback": request("feedback", calls=3),
    "evaluate-all": afresh(lambda model, i: repr(model.evaluate(i.data, i.labels))),
    "patterns": afresh(lambda model, _: model.patterns),
    "errors": afresh(lambda model, _: model.errors),
    "report": afresh(lambda model, i: model.save_report(i.out("html"))),
    "compare": lambda i: partial(i.call, sortal.compare),
    "refit": lambda i: i.call(sortal.compare).refit,
    "audit": lambda i: partial(i.call, sortal.audit),
    "update": afresh(lambda model, i: model.update(i.texts[::10], i.labels[::10])),
    "save": lambda i: partial(i.model.save, i.out("sortal")),
    "load": lambda i: lambda path=i.saved: sortal.load(path).classify("text"),
    "info": lambda i: lambda path=i.saved: repr(sortal.load(path)),
    "classifier": lambda i: partial(sortal.TextClassifier(effort="quick").fit, i.texts, i.labels),
    "vectorizer": vectorizer(),
    "svd50": vectorizer(svd=50),
    "from-pandas": in_form(pl.DataFrame.to_pandas),
    "from-polars": in_form(pl.DataFrame.clone),
    "from-arrow": in_form(pl.DataFrame.to_arrow),
    **{f"from-{s}": lambda i, s=s: partial(i.model.predict, i.file(s)) for s in READERS},
    **{f"cli-predict-{s}": command("predict MODEL DATA -o OUT", s) for s in READERS},
    "cli-train": command("train DATA -o NEW"),
    "cli-evaluate": command("evaluate MODEL DATA"),
    "cli-compare": command("compare DATA -o NEW"),
    "cli-explain": command("explain MODEL dull"),
    "cli-audit": command("audit DATA"),
    "cli-update": command("update MODEL DATA -o NEW"),
    "cli-info": command("info MODEL"),
    "cli-recipes": command("recipes"),
    "cli-top": command("predict MODEL DATA -o OUT --top 5"),
    "cli-probabilities": command("predict MODEL DATA -o OUT --probabilities"),
    "cli-against": command("evaluate MODEL DATA --against MODEL"),
    "cli-report": command("evaluate MODEL DATA --errors OUT --report PAGE"),
    "cli-drift": command("drift MODEL DATA"),
    "cli-export": command("export MODEL -o FOLDER"),
    "cli-names": command("train TEXTS --names NAMES --encoder none -o NEW"),
    "cli-label": command("label TEXTS --names NAMES --encoder none --next 50 -o OUT"),
}
BESIDE |= JOBS | {f"plain {name}": lambda i, job=job: job(i.plain) for name, job in JOBS.items()}

UNTUNED = "cyrillic hindi german decomposed emoji html duplicates templated ids books extras groups"
COMMANDS = (
    "cli-train cli-evaluate cli-compare cli-explain cli-audit cli-update cli-info cli-recipes"
)
OPTIONS = "taxonomy columns tree-columns costs promises cap"
NEW_ROWS = " ".join(f"{name}+20" for name in OPTIONS.split())
SIZES = "hwu64+1 hwu64+200 jobtitles+1 jobtitles+20"
PREDICT = "cli-predict-csv"
PLAN = [  # jobs, their inputs, and what stands beside them
    ("quick auto", "100-rows sst2 waimai", "sklearn fit"),
    ("quick auto", "sst2-x10 agnews 20news goemotions 1000-labels 1000-labels-x10", "str.split"),
    ("quick", "20news-x10", "str.split"),
    ("quick auto predict evaluate", "1000-tags", "str.split"),
    ("auto predict", UNTUNED, "str.split"),
    ("classifier compare refit audit", "sst2", "sklearn fit"),
    ("sgd", "sst2 banking77", "sklearn SGD"),
    ("vectorizer", "sst2 sst2-x10", "sklearn tf-idf"),
    ("svd50", "sms", "sklearn SVD"),
    ("predict", "sst2 20news", "fastText predict"),
    ("predict predict_proba top evaluate", "100-rows waimai", "sklearn predict"),
    ("predict top evaluate", "sst2-x10 agnews goemotions 1000-labels", "str.split"),
    ("evaluate-all", "sst2 20news", "str.split"),
    ("errors", "agnews decomposed", "str.split"),
    ("classify explain", "sst2", "sklearn, 200 calls"),
    ("explain-rows explain-labels patterns errors report update", "sst2 20news", "str.split"),
    ("explain-rows patterns update audit", "sst2-x10 goemotions 1000-labels", "str.split"),
    ("compare", "sst2-x10 goemotions", "str.split"),
    ("save", "sst2 1000-labels", "write bytes"),
    ("load info", "sst2 20news 1000-labels", "read bytes"),
    ("from-pandas from-polars from-arrow", "sst2-x10", "str.split"),
    *((f"from-{suffix}", "sst2-x10", f"read {suffix}") for suffix in READERS),
    *((f"cli-predict-{suffix}", "sst2-x10", f"copy {suffix}") for suffix in READERS),
    (COMMANDS, "sst2", "copy csv"),
    ("names unlabelled label auto-roc auto-both", "hwu64", "auto"),
    ("names unlabelled label", "hwu64-x10", "auto"),
    ("names-encoder label-encoder", "300-rows", "embed"),
    ("auto predict", "cascade", "embed"),
    ("quick", "jobtitles subjects", "sklearn tf-idf"),
    ("auto update", "jobtitles subjects", "quick"),
    ("auto", OPTIONS, "plain auto"),
    *((job, NEW_ROWS, f"plain {job}") for job in ("predict", "classify", "evaluate")),
    ("rank evaluate drift", f"{SIZES} subjects+20", "predict"),
    ("predict", "jobtitles+20 subjects+20", "str.split"),
    ("probabilities", "hwu64+1 hwu64+200", "predict"),
    ("against", f"{SIZES} subjects+20", "evaluate"),
    ("evaluate-all evaluate-errors", "hwu64+1 hwu64+20 jobtitles+20 subjects+20", "evaluate"),
    ("evaluate-report evaluate-both", "hwu64+20 jobtitles+20", "evaluate"),
    ("export", "hwu64 jobtitles", "save"),
    *((f"quick-{suffix}", "hwu64 hwu64-x10", "quick-csv") for suffix in EXPORTS),
    ("http-status http-info", "hwu64+1 jobtitles+1", "http-health"),
    ("http-one http-one-top", "hwu64+1 jobtitles+1 tree-columns+20", "http-health"),
    ("http-top http-probabilities", "hwu64+1", "http-batch"),
    ("http-explain", "hwu64+1 jobtitles+1", "explain"),
    ("http-feedback", "hwu64+1 jobtitles+1", "save"),
    ("cli-top cli-probabilities cli-evaluate cli-against cli-drift", "hwu64+200", PREDICT),
    ("cli-top cli-against cli-report cli-drift cli-export", "jobtitles+1", PREDICT),
    ("cli-names cli-label", "hwu64", "cli-train"),
]
CASES = {
    f"{job}/{name}": beside
    for jobs, names, beside in PLAN
    for job in jobs.split()
    for name in names.split()
}


def cpu_seconds(work: Work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def seconds(work: Work, clock: Callable[[Work], float]) -> float:
    """The first run loads kernels and libraries, and counts only if it is long."""
    if (first := clock(work)) > 1.5:
        return first
    return statistics.median(clock(work) for _ in range(3 if first < 0.15 else 1))


def profile(work: Work) -> None:
    work()
    profiler = cProfile.Profile(time.process_time)
    profiler.runcall(work)
    pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(15)


def chosen_cases(parser: argparse.ArgumentParser, patterns: list[str]) -> list[str]:
    cases: list[str] = []
    for pattern in patterns:
        job, _, name = pattern.partition("/")
        found = [case for case in CASES if fnmatch(case, pattern)]
        if not found and not (job in JOBS and name.partition("+")[0] in INPUTS):
            parser.error(f"no case is like {pattern!r}; --list shows them")
        cases += found or [pattern]
    return list(dict.fromkeys(cases))


def measure(case: str, given: Input, clock: Callable[[Work], float]) -> dict[str, str]:
    beside = CASES.get(case, "str.split")
    job = case.partition("/")[0]
    ours = given.taken[job] = seconds(JOBS[job](given), clock)
    if beside not in given.taken:
        given.taken[beside] = seconds(BESIDE[beside](given), clock)
    theirs = given.taken[beside]
    common.announce(f"{case}: {ours:.4f} s; {beside}: {theirs:.4f} s")
    row = {"Case": case, "Beside": beside, "Rows": f"{len(given.frame):,}"}
    row |= {"sortal, ms": f"{1000 * ours:,.1f}", "Beside, ms": f"{1000 * theirs:,.1f}"}
    return row | {"Time taken": common.times(ours / theirs)}


def growth(job: str, sizes: list[Input], clock: Callable[[Work], float]) -> dict[str, str]:
    taken = [seconds(JOBS[job](given), clock) for given in sizes]
    common.announce(f"{job}: {', '.join(f'{each:.4f}' for each in taken)} s")
    row = {f"{given.name}, ms": f"{1000 * t:,.1f}" for given, t in zip(sizes, taken, strict=True)}
    return {"Job": job, **row, "Growth": common.times(taken[2] / taken[1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path, help="a subfolder a set, with train.parquet")
    parser.add_argument("cases", nargs="*", default=["*"], metavar="JOB/INPUT")
    parser.add_argument("--list", action="store_true", help="show the cases and stop")
    parser.add_argument("--growth", metavar="INPUT", help="of the jobs of the cases, on this input")
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread; no commands")
    parser.add_argument("--profile", action="store_true", help="profile on one thread")
    arguments = parser.parse_intermixed_args()
    cases = chosen_cases(parser, arguments.cases)
    if arguments.list:
        return print("\n".join(cases))
    if alone := arguments.cpu or arguments.profile:
        cases = [case for case in cases if not case.startswith(("cli-", "http-"))]
    os.environ |= {"SORTAL_TOKEN": TOKEN, "SORTAL_CACHE": "off"}
    logging.getLogger("sortal").setLevel(logging.ERROR)

    @cache
    def read(name: str, part: str = "train") -> pl.DataFrame:
        path = arguments.data_folder / name / f"{part}.parquet"
        return pl.read_parquet(path, columns=["text", "label"])

    @lru_cache(1)
    def source(name: str) -> Input:
        return Input(name, INPUTS[name](read), Path(scratch))

    def made(name: str) -> Input:
        base, _, thousands = name.partition("+")
        if not thousands:
            return source(name)
        frame = INPUTS[base](lambda own: grown(read(own, "test"), 1000 * int(thousands)))
        return Input(name, frame, Path(scratch), source(base))

    rows, clock = {}, cpu_seconds if alone else common.seconds_of
    threads = 1 if alone else min(common.THREADS, thread_count())
    with tempfile.TemporaryDirectory() as scratch, limit_threads(threads):
        if name := arguments.growth:
            sizes = [made(size) for size in ("100-rows", name, f"{name}-x10")]
            jobs = dict.fromkeys(case.partition("/")[0] for case in cases)
            return print(common.markdown_table([growth(job, sizes, clock) for job in jobs]))
        for name in sorted({case.partition("/")[2] for case in cases}):
            with made(name) as given:
                for case in (case for case in cases if case.endswith(f"/{name}")):
                    if arguments.profile:
                        print(case)
                        profile(JOBS[case.partition("/")[0]](given))
                    else:
                        rows[case] = measure(case, given, clock)
    print(common.markdown_table([rows[case] for case in cases if case in rows], text_columns=2))
    return None


if __name__ == "__main__":
    main()
