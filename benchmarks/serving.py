"""Requests a second under wrk: `sortal serve`, and a scikit-learn pipeline behind the same server.

The pipeline takes the place of one method, `Served.predict`, so both sides share the HTTP, JSON
and metrics code, and both are called without a change of thread. Then the model's file is replaced
20 times under load. Needs wrk, which shares the machine with the server.
"""

import json
import pickle
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from common import chosen_sets, comma_separated, data_parser, load_set, markdown_table, times
from peers import ScikitLearn

import sortal
from sortal.api.serving.served import Answers, Served

CONNECTIONS, SWAPS = 16, 20
PEER = "scikit-learn"

# wrk sends the lines of a file in turn.
SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print(string.format("RESULT %d %d %d %d", summary.requests, summary.duration,
    latency:percentile(99), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


def serve_pipeline(pickled: str) -> None:
    """Runs `sortal serve` with the rest of the command line, and the pipeline inside."""
    import sklearn

    from sortal.cli import main

    pipeline = pickle.loads(Path(pickled).read_bytes())
    # Or SciPy would copy all the weights at each call.
    pipeline[-1].coef_ = np.asfortranarray(pipeline[-1].coef_)
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)

    def predict(self: Served, items: list) -> Answers:
        scores = pipeline.decision_function(list(map(self.columns.text_of, items)))
        scores = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
        confidence = 1 / np.exp(scores - scores.max(axis=1, keepdims=True)).sum(axis=1)
        predicted = pipeline.classes_[scores.argmax(axis=1)]
        return Answers(predicted.tolist(), confidence.tolist(), [True] * len(items))

    Served.predict = predict
    Served.count_words = lambda self, texts: (0, 0)
    del sys.argv[1:3]
    main()


@contextmanager
def serving(model: Path, pipeline: Path | None = None) -> Iterator[str]:
    program = [__file__, "--pipeline", pipeline] if pipeline else ["-m", "sortal"]
    command = [sys.executable, *program, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http\S+", line)))
            yield url
        finally:
            server.terminate()


def start_load(url: str, bodies: Path, seconds: int) -> subprocess.Popen:
    script = bodies.with_name("requests.lua")
    script.write_text(SCRIPT)
    flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", script]
    command = ["wrk", *flags, f"{url}predict", "--", bodies]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


class Outcome(NamedTuple):
    requests: int
    rate: float  # a second
    slow: float  # the 99th percentile, in milliseconds
    errors: int


def outcome(load: subprocess.Popen) -> Outcome:
    requests, duration, slow, errors = map(int, load.communicate()[0].split("RESULT")[1].split())
    return Outcome(requests, requests / duration * 1e6, slow / 1e3, errors)


def write_bodies(path: Path, texts: list[str], size: int) -> Path:
    choose = random.Random(0).choices
    lines = (json.dumps({"texts": choose(texts, k=size)}) for _ in range(3000 // size))
    path.write_text("\n".join(lines))
    return path


def reloads(url: str) -> int:
    with urllib.request.urlopen(f"{url}metrics") as response:
        return int(re.search(rb'reloads_total\{result="loaded"\} (\d+)', response.read())[1])


def swap_under_load(url: str, served: Path, models: list[Path], bodies: Path) -> str:
    load = start_load(url, bodies, 120)
    for swap in range(1, SWAPS + 1):
        shutil.copy(models[swap % len(models)], served.with_suffix(".new")).replace(served)
        while reloads(url) < swap:
            if load.poll() is not None:
                sys.exit(f"wrk ended before swap {swap} did.")
            time.sleep(0.05)
    load.send_signal(signal.SIGINT)  # on which wrk reports
    requests, rate, slow, errors = outcome(load)
    return (
        f"{SWAPS} swaps: {errors} errors in {requests:,} requests, "
        f"{rate:,.0f} a second, 99% within {slow:.1f} ms"
    )


def measure(folder: Path, work: Path, arguments) -> None:
    data, peer = load_set(folder), ScikitLearn()
    peer.save(peer.fit(data.train), pipeline := work / "pipeline.pickle")
    models = {effort: work / f"{effort}.sortal" for effort in arguments.efforts}
    for effort, path in models.items():
        sortal.train(data.train.texts, data.train.labels, effort=effort).save(path)
    bodies = {n: write_bodies(work / f"{n}.jsonl", data.test.texts, n) for n in (1, 100)}
    first, runs = models[arguments.efforts[0]], defaultdict(list)
    with ExitStack() as servers:
        urls = {PEER: servers.enter_context(serving(first, pipeline))}
        urls |= {name: servers.enter_context(serving(path)) for name, path in models.items()}
        for _, size, name in product(range(arguments.repeats), bodies, urls):  # in turns
            runs[name, size].append(outcome(start_load(urls[name], bodies[size], 1)))
    rows = []
    for size, name in product(bodies, urls):
        assert not any(run.errors for run in runs[name, size]), f"{name} failed requests"
        rate, peer_rate = (median(run.rate for run in runs[who, size]) for who in (name, PEER))
        rows.append(
            {
                "Set": data.name,
                "Model": name,
                "Texts a request": str(size),
                "Requests a second": f"{rate:,.0f}",
                "Ratio": times(rate / peer_rate),
                "99% within": f"{median(run.slow for run in runs[name, size]):.1f} ms",
            }
        )
    print(markdown_table(rows, text_columns=2), flush=True)
    if arguments.swap:
        with serving(served := shutil.copy(first, work / "served.sortal")) as url:
            print(swap_under_load(url, served, list(models.values()), bodies[1]))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--efforts", type=comma_separated, default=["quick", "auto"])
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of a second; the median counts"
    )
    parser.add_argument("--no-swap", dest="swap", action="store_false")
    arguments = parser.parse_args()
    if not shutil.which("wrk"):
        parser.error("wrk is not installed")
    for folder in chosen_sets(parser, arguments):
        with tempfile.TemporaryDirectory() as work:
            measure(folder, Path(work), arguments)


if __name__ == "__main__":
    serve_pipeline(sys.argv[2]) if sys.argv[1:2] == ["--pipeline"] else main()
