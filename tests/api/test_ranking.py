"""The best few labels of a text, and the scores of such lists."""

import json

import numpy as np
import pytest
from sklearn.metrics import ndcg_score
from support import TICKETS, topical

import sortal
from sortal.metrics import rank_scores
from sortal.tables.dataset import Targets
from sortal.task.many import task_for


@pytest.mark.parametrize("shortlisted", [False, True])
def test_the_scores_equal_scikit_learns_and_the_definitions(shortlisted):
    random, task = np.random.default_rng(0), task_for(False, shortlisted)
    due, scores = random.random((200, 12)) < 0.2, random.random((200, 12))
    truth = Targets(tuple(range(12)), task.values_of(*np.nonzero(due), 200, 12), task)
    ranked = np.argsort(-scores, axis=1)
    found = rank_scores(truth, ranked[:, :5])
    assert [own.k for own in found] == [1, 2, 3, 4, 5]
    for own in found:
        hits = np.take_along_axis(due, ranked[:, : own.k], axis=1).sum(axis=1)
        assert own.precision == pytest.approx(hits.mean() / own.k)
        assert own.recall == pytest.approx(np.mean(hits / np.maximum(due.sum(axis=1), 1)))
        assert own.ndcg == pytest.approx(ndcg_score(due, scores, k=own.k))


@pytest.mark.parametrize("labels", [2, 5])
@pytest.mark.parametrize("several", [False, True])
def test_ranks_are_the_highest_probabilities(labels, several):
    texts, answers = topical(200, labels)
    if several:
        answers = [[own, "all"] if at % 2 else [own] for at, own in enumerate(answers)]
    model = sortal.train(texts, answers, effort="quick")
    new = topical(30, labels, seed=1)[0]
    ranked, every = model.rank(new, 4), model.predict_proba(new)
    order = np.argsort(-every, axis=1, kind="stable")[:, :4]
    assert ranked.labels == np.array(model.labels)[order].tolist()
    assert ranked.probabilities == pytest.approx(np.take_along_axis(every, order, 1), abs=1e-5)
    assert model.rank([], 1).labels == []


def test_a_corrected_text_ranks_its_label_first():
    model = sortal.train(TICKETS, effort="quick")
    model.update(["I was charged twice"], ["app"], corrections=True)
    ranked = model.rank(["I was charged twice"], 2)
    assert ranked.labels == [["app", "billing"]]
    assert ranked.probabilities[0, 0] == model.classify("I was charged twice").confidence


@pytest.mark.parametrize(("k", "message"), [(0, "1 or more"), (1.5, "k= takes a whole number")])
def test_a_wrong_k_is_refused(quick_model, k, message):
    with pytest.raises(sortal.SortalError, match=message):
        quick_model.rank(["hello"], k)


def test_evaluate_scores_ranks_on_request(cli, model_file):
    assert json.loads(cli("evaluate", model_file, TICKETS, "--json").out)["ranking"] == []
    found = json.loads(cli("evaluate", model_file, TICKETS, "--top", 9, "--json").out)
    first, *_, last = found["ranking"]
    assert first["precision"] == first["ndcg"] == pytest.approx(found["accuracy"])
    assert (last["k"], last["recall"]) == (6, 1)
    assert "Best 2" in cli("evaluate", model_file, TICKETS, "--top", 2).out
