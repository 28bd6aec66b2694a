"""What is estimated, predicted and advised where some labels have few rows."""

import numpy as np
from support import held_out, topical

import sortal
from sortal.training.estimate import estimate


def interval(metric, truth, predicted):
    return estimate(metric, held_out(truth).with_predictions(None, predicted, None))


def test_a_label_that_is_never_found_leaves_macro_f1_in_doubt():
    """A model that finds a third scores 0.75, and may well miss three of three."""
    found = interval("macro_f1", np.repeat([0, 1], [297, 3]), np.zeros(300, np.int32))
    assert found.value < 0.5 < 0.7 < found.high


def test_a_few_rows_never_give_a_narrow_interval():
    truth = np.ones((8, 2), np.bool_)
    found = interval("micro_f1", truth, np.eye(2, dtype=np.bool_)[[0] * 7 + [1]])
    assert found.high - found.low > 0.5


def test_a_neglected_label_is_pointed_out_until_the_metric_minds_it(tmp_path):
    rows = topical(400, 2, signal=0.05, shares=[0.95, 0.05])
    assert "such as L01" in sortal.train(*rows, report=tmp_path / "r.html").summary()
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Decide how much the rare labels matter" in page
    assert "It can take about" not in page
    balanced = sortal.train(*rows, balance=True)
    assert balanced.estimate.metric == "macro_f1"
    assert "--metric" not in balanced.summary()


def test_quick_gives_rare_tags_about_as_often_as_they_apply():
    texts, labels = topical(1600, 20, signal=0.25)
    model = sortal.train(texts[:800], [[label] for label in labels[:800]], effort="quick")
    assert 0.6 < np.mean(list(map(len, model.predict(texts[800:])))) < 1.4
