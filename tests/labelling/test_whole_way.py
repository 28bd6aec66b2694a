"""With the real coach, answers become a model through every door."""

import json
from pathlib import Path

from support import topical, write_csv

import sortal

TEXTS, LABELS = topical(400, signal=0.6)
TRUTH, NEW = dict(zip(TEXTS, LABELS, strict=True)), topical(100, signal=0.6, seed=1)


def test_the_result_and_its_file_train_the_same_good_model(cli):
    inbox = write_csv(Path("inbox.csv"), id=range(400), body=TEXTS)
    labelled = sortal.label(
        inbox,
        names=sorted(set(LABELS)),
        ask=lambda texts: map(TRUTH.get, texts),
        budget=150,
        output="out.csv",
        encoder="none",
    )
    assert len(set(labelled.texts)) == 150
    assert 20 <= sum(labelled.random) == labelled.estimate.rows <= 40
    model = sortal.train(labelled, encoder="none")
    assert model.evaluate(*NEW).accuracy > 0.9

    flags = "--unlabelled", inbox, "--encoder", "none", "--json"
    trained = json.loads(cli("train", "out.csv", *flags).out)
    assert trained["estimate"]["rows"] == sum(labelled.random)
    assert "model_labelled" in [caution["kind"] for caution in trained["cautions"]]
    scores = json.loads(cli("evaluate", "out.sortal", "out.csv", "--json").out)
    assert scores["rows"] == sum(labelled.random)
