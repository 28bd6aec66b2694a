"""The label tree: its clusters, its search, and models of many labels from end to end."""

from dataclasses import replace

import numpy as np
import pytest
from support import made_up_words, topical

import sortal
from sortal.errors import DamagedModelError
from sortal.features.corpus import Corpus
from sortal.features.matrix import Matrix
from sortal.learners.tree.clustering import ordered_labels
from sortal.learners.tree.head import _ADDED_A_SEARCH, SHARPNESS
from sortal.model import memory
from sortal.model.file import to_bytes
from sortal.tables import limits
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.task import MULTI_LABEL
from sortal.task.many import SomeOfMany

LABELS = 600
WORDS = made_up_words(200 + 4 * LABELS)


def many(rows_a_label, seed=0, noise=0.0):
    """A text has three of its label's four words. A share `noise` has another label's."""
    random, codes = np.random.default_rng(seed), np.repeat(np.arange(LABELS), rows_a_label)
    source = np.where(random.random(len(codes)) < noise, random.permutation(codes), codes)
    own = 200 + 4 * source[:, None] + random.random((len(codes), 4)).argsort(axis=1)[:, :3]
    words = WORDS[np.hstack([own, random.integers(200, size=(len(codes), 4))])]
    return [" ".join(row) for row in words], [f"L{code}" for code in codes]


def in_pairs(texts, labels):
    order = np.random.default_rng(len(texts)).permutation(len(texts)).reshape(-1, 2).tolist()
    return [f"{texts[a]} {texts[b]}" for a, b in order], [
        sorted({labels[a], labels[b]}) for a, b in order
    ]


@pytest.fixture(scope="module")
def model():
    return sortal.train(*many(8, noise=0.2), accept_precision=0.7)


def every_score(head, matrix):
    """Walks every path of every tree."""
    weights = np.zeros((matrix.width, len(head.bias)))
    weights[np.repeat(np.arange(matrix.width), head.sizes), head.nodes] = head.weights * head.step
    own = -np.logaddexp(0, -SHARPNESS * (matrix.to_scipy() @ weights + head.bias))
    own[:, head.roots], chances = 0, np.zeros((len(matrix), head.labels))
    for node, (first, count) in enumerate(zip(head.firsts, head.children, strict=True)):
        own[:, first : first + count] += own[:, [node]]
        if not count:
            chances[:, first] += np.exp(own[:, node]) / len(head.roots)
    return np.log(chances)


def test_the_search_finds_what_walking_every_path_finds():
    member = sortal.train(*many(3), recipe="ngrams:tree,trees=2,leaf=8,beam=200").fitted.members[0]
    matrix = member.featurizer.transform(Corpus(Inputs(Texts.from_strings(many(1, 1)[0]))).rows())
    found, expected = member.head.scores(matrix)[:, 0], every_score(member.head, matrix)
    assert np.array_equal(found["label"], expected.argmax(axis=1))
    assert np.allclose(found["score"], expected.max(axis=1), atol=0.02)


def test_common_terms_are_searched_and_rare_ones_added_up_to_the_same_scores():
    texts, labels = many(3)
    texts = [f"{text} common{row % 3}" for row, text in enumerate(texts)]
    recipe = "ngrams:tree,trees=1,beam=2,least=0"
    member = sortal.train(texts, labels, recipe=recipe).fitted.members[0]
    matrix = member.featurizer.transform(Corpus(Inputs(Texts.from_strings(texts[:300]))).rows())
    sizes = member.head.sizes[matrix.columns]
    assert sizes.min() < 2 * _ADDED_A_SEARCH < sizes.max()
    found, expected = member.head.scores(matrix)[:, :5], every_score(member.head, matrix)
    assert np.allclose(found["score"], np.take_along_axis(expected, found["label"], 1), atol=1e-3)


def test_like_labels_become_neighbours():
    groups = np.arange(64) % 4
    centres = np.eye(4)[groups].repeat(5, axis=1) * np.random.default_rng(0).uniform(
        0.5, 1, (64, 20)
    )
    order = ordered_labels(
        Matrix.from_dense(centres / np.linalg.norm(centres, axis=1)[:, None]), 2, 0
    )
    assert all(len(set(quarter)) == 1 for quarter in groups[order].reshape(4, 16))


@pytest.mark.parametrize("effort", ["quick", "auto"])
def test_separable_labels_are_all_learned(effort):
    model, (texts, labels) = sortal.train(*many(5), effort=effort), many(1, seed=1)
    assert model.fitted.task.shortlisted
    assert np.mean(np.array(model.predict(texts)) == labels) >= 0.99


def test_the_estimate_the_confidence_and_the_promise_hold(model):
    texts, labels = many(8, seed=1, noise=0.2)
    answers = model.predict_columns(texts)
    right = np.array(answers["predicted"]) == labels
    assert model.estimate.low < right.mean() < model.estimate.high
    assert abs(answers["confidence"].mean() - right.mean()) < 0.05
    assert answers["accepted"].mean() > 0.5 and right[answers["accepted"]].mean() > 0.7


def test_the_kernel_scores_a_text_as_training_does_and_as_one_alone(model, tmp_path):
    texts = [*many(1, seed=2)[0][:50], "", "?!", "Straße 退款", f"{WORDS[300]}s " * 900]
    fitted, inputs = model.fitted, Inputs(Texts.from_strings(texts))
    own = fitted.members[0].scores(Corpus(inputs).rows())[:, 0]
    found = fitted.scorer.score(inputs)[0][:, 0]
    assert fitted.scorer.all_in_tables and np.array_equal(found["label"], own["label"])
    assert np.allclose(found["score"], fitted.blend[0] * own["score"] + fitted.bias, atol=1e-3)
    model.save(tmp_path / "m.sortal")
    loaded, together = sortal.load(tmp_path / "m.sortal"), model.predict_columns(texts)
    assert list(map(loaded.classify, texts)) == list(zip(*together.values(), strict=True))
    assert np.allclose(model.predict_proba(texts).sum(axis=1), 1)


def test_several_of_many_labels_with_repeats(tmp_path):
    (texts, labels), test = in_pairs(*many(10)), in_pairs(*many(2, seed=1))
    sortal.train(texts + ["hello"] * 400, labels + [["L1", "L7"]] * 400).save(tmp_path / "m.sortal")
    model = sortal.load(tmp_path / "m.sortal")
    score = model.evaluate(*test).micro_f1
    assert score > 0.9 and model.estimate.low < score
    assert model.fitted.rule.repeats and model.classify("hello").predicted == ["L1", "L7"]
    assert np.flatnonzero(model.predict_proba(["hello"])[0] > 0.5).tolist() == [
        model.labels.index(name) for name in ("L1", "L7")
    ]


def test_sets_of_labels_act_as_a_table_of_marks():
    random, sets = np.random.default_rng(0), SomeOfMany()
    marks = random.random((2, 300, 6)) < 0.2
    truth, given = (sets.values_of(*MULTI_LABEL.pairs(own), 300, 6) for own in marks)
    for name, more in ("support", [6]), ("sole_labels", []), ("indicators", [np.array([4, 1])]):
        assert np.array_equal(
            getattr(sets, name)(truth, *more), getattr(MULTI_LABEL, name)(marks[0], *more)
        )
    assert np.array_equal(sets.correct(truth, given), MULTI_LABEL.correct(*marks))
    assert np.array_equal(sets.confusions(truth, given, 6), MULTI_LABEL.confusions(*marks, 6))
    assert np.array_equal(
        sets.pairs(sets.shared(truth, given)), MULTI_LABEL.pairs(marks[0] & marks[1])
    )


def test_a_label_is_found_by_its_own_name():
    texts, labels = many(3)
    texts[0] += " zebra"
    named = ["zebra" if label == "L5" else label for label in labels]
    assert sortal.train(texts, named, effort="quick").predict(["zebra"]) == ["zebra"]
    assert sortal.train(texts, named, recipe="tfidf:tree,names=0").predict(["zebra"]) == ["L0"]


def test_other_learners_still_take_many_labels_and_the_tree_takes_few():
    assert not sortal.train(*many(3), recipe="tfidf:multinomial").fitted.task.shortlisted
    for count in 2, 5:
        model = sortal.train(*topical(300, count), recipe="tfidf:tree,leaf=2")
        assert model.evaluate(*topical(300, count, seed=1)).accuracy > 0.9


def test_a_size_limit_is_kept(tmp_path):
    model = sortal.train(*many(5), max_size="120kB")
    model.save(tmp_path / "m.sortal")
    assert (tmp_path / "m.sortal").stat().st_size <= 120_000
    assert model.estimate.low < model.evaluate(*many(2, seed=1)).accuracy


def test_too_many_labels_or_too_little_memory_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FLAT_LABELS", 550)
    with pytest.raises(sortal.SortalError, match="only the learner `tree`"):
        sortal.train(*many(3), recipe="tfidf:svm")
    monkeypatch.setattr(memory, "usable_bytes", lambda: 100_000)
    with pytest.raises(sortal.SortalError, match="would need about"):
        sortal.train(*many(3), effort="quick")
    monkeypatch.setattr(limits, "LABELS", 550)
    with pytest.raises(sortal.SortalError, match="the limit is 550"):
        sortal.train(*many(3))


@pytest.mark.parametrize("name", ["roots", "firsts", "children", "sizes", "nodes"])
@pytest.mark.parametrize("value", [-1, 1 << 30])
def test_a_damaged_tree_never_reaches_the_kernel(model, name, value):
    member = model.fitted.members[0]
    for place in 0, -1:
        changed = getattr(member.head, name).copy()
        changed[place] = value
        with pytest.raises(DamagedModelError):
            replace(member.head, **{name: changed}).check_shape(member.featurizer.width, 1)


def test_a_size_limit_drops_small_weights_before_terms():
    texts, labels = topical(1500, 100)
    size = len(to_bytes(sortal.train(texts, labels, recipe="tfidf:tree").fitted))
    small = sortal.train(texts, labels, recipe="tfidf:tree", max_size=int(0.7 * size)).fitted
    recipe = small.members[0].recipe
    assert len(to_bytes(small)) <= 0.7 * size and recipe.learner.least > 0.1 and not recipe.keep
