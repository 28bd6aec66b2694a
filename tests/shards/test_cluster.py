import logging
import os
import signal

import numpy as np
import polars as pl
import pytest
from support import arrays_in, topical, write_csv

import sortal
from sortal.runtime.progress import listening
from sortal.runtime.threads import limit_threads
from sortal.training.shards import holdout
from sortal.training.shards.budget import Budget
from sortal.training.shards.workers import start_workers

distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(tmp_path_factory.mktemp("dask")),
        silence_logs=logging.CRITICAL,
    ) as started:
        yield started


@pytest.mark.parametrize(
    "recipe", ["ngrams:svm,tolerance=1e-3", "tfidf:logistic,tolerance=1e-5", "counts:multinomial"]
)
def test_two_workers_reach_the_fit_in_memory(cluster, sorted_file, monkeypatch, recipe):
    monkeypatch.setattr(holdout, "_FEWEST_ROWS", 10**9)
    model = sortal.train(sorted_file, recipe=recipe, cluster=cluster.scheduler_address)
    assert model.sharded_run.machines == 2
    ours, theirs = (m.fitted.members[0] for m in (model, sortal.train(sorted_file, recipe=recipe)))
    assert arrays_in(ours.featurizer) == arrays_in(theirs.featurizer)
    ours, theirs = (m.head.linear().weights * m.head.linear().steps for m in (ours, theirs))
    slack = 0 if "multinomial" in recipe else 0.025
    assert np.linalg.norm(ours - theirs) <= slack * np.linalg.norm(theirs)


def test_predict_keeps_every_row_in_order(cluster, model_file, tmp_path, cli):
    texts = [f'{text}\n"{row}"' * (row % 7 > 0) for row, text in enumerate(topical(3_000)[0])]
    first = write_csv(tmp_path / "a.csv", text=texts, number=range(3_000))
    pl.DataFrame({"text": texts, "other": 1}).write_parquet(second := tmp_path / "b.parquet")
    pl.DataFrame({"text": texts[:9]}).write_ndjson(third := tmp_path / "c.jsonl")
    arguments = "predict", model_file, first, second, third, "--top", 2
    shared = cli(*arguments, "--cluster", cluster.scheduler_address)
    assert (shared.status, shared.out) == (0, cli(*arguments).out)
    assert pl.read_csv(shared.out.encode()).height == 6_009
    assert "c.jsonl here" in shared.err and "a.csv here" not in shared.err


def test_compare(cluster, sorted_file):
    recipes = ["tfidf:svm", "tfidf:multinomial"]
    shared = sortal.compare(sorted_file, recipe=recipes, cluster=cluster.scheduler_address)
    alone = sortal.compare(sorted_file, recipe=recipes, memory="1GB")
    scores = [{r.recipe: r.accuracy for r in found.results} for found in (shared, alone)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    assert "on 3,000 rows" in repr(shared)


def test_a_killed_worker_changes_nothing(cluster, sorted_file):
    moments, killed = ["Counting terms (2 ", "Fitting, round 2"], []

    def kill_a_worker(status):
        if moments and status.startswith(moments[0]):
            cluster.wait_for_workers(2, timeout=60)
            moments.pop(0)
            killed.append(cluster.workers[len(killed)].pid)
            os.kill(killed[-1], signal.SIGKILL)

    undisturbed = sortal.train(sorted_file, cluster=cluster.scheduler_address)
    with listening(kill_a_worker):
        disturbed = sortal.train(sorted_file, cluster=cluster.scheduler_address)
    assert len(killed) == 2
    assert arrays_in(disturbed.fitted) == arrays_in(undisturbed.fitted)


def test_a_local_cluster_listens_on_loopback_only_and_with_tls():
    own = psutil.Process()
    with limit_threads(1), start_workers(Budget.unasked(), "local") as workers:
        [worker] = workers.map(lambda _: os.getpid(), [0])
        [address] = workers.map(lambda _: distributed.get_worker().address, [0])
        sockets = [*own.net_connections(), *psutil.Process(worker).net_connections()]
    assert worker != own.pid and address.startswith("tls://")
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_a_tree_on_groups_and_extra_columns(cluster, tmp_path):
    texts, labels = topical(2_000, 12)
    columns = {"who": np.arange(2_000) % 90, "desk": [f"desk {own[-1]}" for own in labels]}
    path = write_csv(tmp_path / "a.csv", text=texts, label=labels, **columns)
    options = {"recipe": "tfidf:tree,leaf=6", "group": "who", "extra": "desk"}
    shared = sortal.train(path, cluster=cluster.scheduler_address, **options)
    alone = sortal.train(path, memory="1GB", **options)
    assert shared.estimate.rows == alone.estimate.rows
    assert shared.estimate.value == pytest.approx(alone.estimate.value, abs=0.02)
