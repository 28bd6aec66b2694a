"""Effort best among very many labels: a label tree, and an encoder's centroids for hard texts."""

import numpy as np
import pytest
from pretrained import check_alike_alone_and_from_a_file, many_labels, with_cut

import sortal
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.task.shortlists import LISTED, shortlist, weighted_sum

TRAIN, FRESH = many_labels(520 * 12, seed=0), many_labels(1040, seed=1)


@pytest.fixture(scope="module")
def model(tiny_encoder):
    return sortal.train(*TRAIN, effort="best", encoder=tiny_encoder)


def accuracy(model, rows=FRESH):
    return np.mean(np.array(model.predict(rows[0])) == rows[1])


def test_the_encoder_mends_what_the_tree_is_unsure_of(model):
    assert 0.05 < model.fitted.cascade.share < 0.9
    assert accuracy(model) > accuracy(with_cut(model, 0)) + 0.03
    assert accuracy(model) == pytest.approx(model.estimate.value, abs=0.05)


def test_a_text_is_answered_alike_alone_in_a_batch_and_from_a_file(model, tmp_path):
    loaded, texts, predicted = check_alike_alone_and_from_a_file(model, FRESH[0][:40], tmp_path)
    assert [own[0] for own in loaded.rank(texts, 3).labels][:40] == predicted[:40]


def test_an_explanation_follows_the_route(model):
    def weights(one):
        return [one.explain(text).reasons[0].spans for text in FRESH[0][:20]]

    scorer, inputs = model.fitted.scorer, Inputs(Texts.from_strings(FRESH[0][:20]))
    routed = scorer.routed(*scorer.score_quickly(inputs))
    changed = [
        own != tree for own, tree in zip(weights(model), weights(with_cut(model, 0)), strict=True)
    ]
    assert 0 < len(routed) < 20 and np.flatnonzero(changed).tolist() == routed.tolist()


def test_it_learns_new_labels_and_keeps_the_old(tiny_encoder):
    texts, labels = many_labels(530 * 12, seed=2, labels=530)
    is_new = np.arange(len(texts)) % 530 >= 520
    old, new = (
        [np.array(own)[rows].tolist() for own in (texts, labels)] for rows in (~is_new, is_new)
    )
    model = sortal.train(*old, effort="best", encoder=tiny_encoder)
    before = accuracy(model)
    model.update(*new)
    assert model.fitted.members[1].head.counts[-10:].all()
    later = [own[520:530] + own[1050:] for own in many_labels(1060, seed=3, labels=530)]
    assert accuracy(model, later) > 0.8 and accuracy(model) > before - 0.02


def test_several_labels_a_text(tiny_encoder):
    model = sortal.train(TRAIN[0], [[own] for own in TRAIN[1]], effort="best", encoder=tiny_encoder)
    right = [
        np.mean(
            [own == [label] for own, label in zip(one.predict(FRESH[0]), FRESH[1], strict=True)]
        )
        for one in (model, with_cut(model, 0))
    ]
    assert right[0] > right[1] + 0.03


def test_a_blend_of_shortlists_takes_in_the_second_ones_best_and_lists_no_label_twice():
    ranks = np.arange(LISTED, dtype=np.int32)[None]
    first = shortlist(ranks, -ranks)
    second = shortlist(np.array([[99, 31, 0, *[-1] * (LISTED - 3)]], np.int32), 3.0 - ranks)
    (both,) = weighted_sum([1, 100], [first, second], np.ones(1, np.float32))
    assert both[:4].tolist() == [(99, 270), (31, 170), (0, 101), (1, 100)]
    listed = both["label"][both["label"] >= 0]
    assert len(set(listed)) == len(listed)
