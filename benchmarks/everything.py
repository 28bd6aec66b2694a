"""Times every command and function, each beside a peer or the cost of merely reading its input.

A case is JOB/INPUT. Name cases with patterns, such as "auto/*" or "*/hindi"; --list shows them.
A name without a wildcard may pair any job with any input. --growth times each job on 100 rows, on
one input and on ten times that. The data folder needs sst2, agnews, 20news, banking77, waimai,
goemotions and sms.
"""

import argparse
import cProfile
import ctypes
import logging
import pstats
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import common
import numpy as np
import peers
import polars as pl
from inputs import INPUTS, ROLES, Frames

import sortal
from sortal.runtime.threads import limit_threads, thread_count

Work = Callable[[], object]

M_PERTURB = -6  # glibc's
READERS = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}
READERS["xlsx"] = pl.read_excel
WRITERS = {"csv": "write_csv", "jsonl": "write_ndjson", "parquet": "write_parquet"}
WRITERS["xlsx"] = "write_excel"


class Input:
    """Rows, and whatever is made from them without being timed. Models predict these same rows."""

    def __init__(self, name: str, read: Frames, scratch: Path) -> None:
        self.name, self.frame, self.scratch = name, INPUTS[name](read), scratch
        self.texts, self.labels = self.frame["text"].to_list(), self.frame["label"].to_list()
        self.rows, self.roles = common.Rows(self.texts, self.labels), ROLES.get(name, {})
        self.data = self.frame if self.roles else self.texts

    def call(self, function: Callable[..., Any], **keywords: Any) -> Any:
        if self.roles:
            return function(self.frame, text="text", label="label", **self.roles, **keywords)
        return function(self.texts, self.labels, **keywords)

    @cached_property
    def model(self) -> sortal.Model:
        return self.call(sortal.train)

    @cached_property
    def saved(self) -> Path:
        self.model.save(path := self.scratch / f"{self.name}.sortal")
        return path

    @cached_property
    def pipeline(self) -> Any:
        return peers.ScikitLearn().fit(self.rows)

    def file(self, suffix: str) -> Path:
        if not (path := self.scratch / f"{self.name}.{suffix}").exists():
            getattr(self.frame, WRITERS[suffix])(path)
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
        words = [named[word]() if word in named else word for word in line.split()]
        return partial(run, "-m", "sortal", *words)

    return prepare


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
    "classify": lambda i: each(i.model.classify, i.texts[:200]),
    "explain": lambda i: each(i.model.explain, i.texts[:200]),
    "explain-labels": lambda i: i.model.explain,
    "evaluate": lambda i: partial(i.model.evaluate, i.data, i.labels),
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
}

UNTUNED = "cyrillic hindi german decomposed emoji html duplicates templated ids books extras groups"
COMMANDS = (
    "cli-train cli-evaluate cli-compare cli-explain cli-audit cli-update cli-info cli-recipes"
)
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
        if not found and not (job in JOBS and name in INPUTS):
            parser.error(f"no case is like {pattern!r}; --list shows them")
        cases += found or [pattern]
    return list(dict.fromkeys(cases))


def measure(case: str, given: Input, clock: Callable[[Work], float]) -> dict[str, str]:
    beside = CASES.get(case, "str.split")
    ours = seconds(JOBS[case.partition("/")[0]](given), clock)
    theirs = seconds(BESIDE[beside](given), clock)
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
        cases = [case for case in cases if not case.startswith("cli-")]
    logging.getLogger("sortal").setLevel(logging.ERROR)

    @cache
    def read(name: str) -> pl.DataFrame:
        path = arguments.data_folder / name / "train.parquet"
        return pl.read_parquet(path, columns=["text", "label"])

    rows, clock = {}, cpu_seconds if alone else common.seconds_of
    threads = 1 if alone else min(common.THREADS, thread_count())
    with tempfile.TemporaryDirectory() as scratch, limit_threads(threads):
        if name := arguments.growth:
            sizes = [Input(size, read, Path(scratch)) for size in ("100-rows", name, f"{name}-x10")]
            jobs = dict.fromkeys(case.partition("/")[0] for case in cases)
            return print(common.markdown_table([growth(job, sizes, clock) for job in jobs]))
        for name in dict.fromkeys(case.partition("/")[2] for case in cases):
            given = Input(name, read, Path(scratch))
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
