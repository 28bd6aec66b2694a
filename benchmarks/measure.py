"""Measure one tool on one data set, in a process of its own."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from common import DataSet, PeakMemory, Rows, median_seconds
from tools import Tool

WARM_UP_ROWS = 300


@dataclass(frozen=True)
class Measurement:
    correct: list[bool]
    """One for each test row."""
    train_seconds: float
    predict_seconds: float
    peak_bytes: int | None
    """Of the first full-size fit, above the imports and the loaded data."""
    model_bytes: int

    @property
    def accuracy(self) -> float:
        return sum(self.correct) / len(self.correct)

    @property
    def texts_a_second(self) -> float:
        return len(self.correct) / self.predict_seconds


def measure(tool: Tool, data: DataSet, budget: float = 4) -> Measurement:
    """A fresh process keeps one tool's heap, threads and imports out of the next one's figures."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "job.pickle").write_bytes(pickle.dumps((tool, data, budget)))
        status = subprocess.call(
            [sys.executable, __file__, scratch], env={**os.environ, **tool.environment}
        )
        if status != 0:
            raise SystemExit(f"{type(tool).__name__} failed on {data.name} (status {status}).")
        return Measurement(**pickle.loads(Path(scratch, "result.pickle").read_bytes()))


def _measure_here(tool: Tool, data: DataSet, budget: float, scratch: Path) -> Measurement:
    tool.warm_up(_small_sample(data.train), scratch)
    fixed = tool.fixed_seconds(data.train, scratch)
    training_input = tool.training_input(data.train, scratch)
    with PeakMemory() as peak:
        start = time.perf_counter()
        model = tool.fit(training_input)
        first_fit = time.perf_counter() - start
    train_seconds = median_seconds(
        lambda: tool.fit(training_input), repeats=9, budget=budget, earlier=[first_fit]
    )

    texts = tool.prediction_input(data.test.texts)
    predicted = tool.labels_of(tool.predict(model, texts))
    predict_seconds = median_seconds(lambda: tool.predict(model, texts), repeats=25, budget=1)

    model_file = scratch / "model"
    tool.save(model, model_file)
    return Measurement(
        correct=[bool(a == b) for a, b in zip(predicted, data.test.labels, strict=True)],
        train_seconds=train_seconds - fixed,
        predict_seconds=predict_seconds,
        peak_bytes=None if tool.uses_worker_processes else peak.bytes,
        model_bytes=model_file.stat().st_size,
    )


def _small_sample(rows: Rows) -> Rows:
    """The first rows of each label: enough of each to be split into folds."""
    quota = max(5, WARM_UP_ROWS // len(set(rows.labels)))
    seen = Counter()
    sample = Rows([], [])
    for text, label in zip(rows.texts, rows.labels, strict=True):
        seen[label] += 1
        if seen[label] <= quota:
            sample.texts.append(text)
            sample.labels.append(label)
    return sample


def _run_job(scratch: Path) -> None:
    job = pickle.loads((scratch / "job.pickle").read_bytes())
    result = _measure_here(*job, scratch)
    # Fields only: the class is __main__.Measurement here, which the parent could not look up.
    (scratch / "result.pickle").write_bytes(pickle.dumps(vars(result)))


if __name__ == "__main__":
    _run_job(Path(sys.argv[1]))
