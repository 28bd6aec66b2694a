"""Calibration and the estimate, as functions of held-out scores that the tests make up."""

from dataclasses import replace

import numpy as np
import pytest
from support import held_out, topical

import sortal
from sortal.training.blending.calibration import Calibration
from sortal.training.blending.objective import BlendObjective

EVEN = held_out(np.arange(2)).targets.totals()


def scores_of(labels, members):
    folds = np.arange(len(labels), dtype=np.int32) % 5
    members = [member.astype(np.float32)[:, None] for member in members]
    return held_out(labels).with_scores(members, folds, np.ones(len(labels), bool))


@pytest.mark.parametrize("members", [3, 14, 15, 40])
def test_the_loss_and_its_derivatives_match_plain_arithmetic(members):
    random = np.random.default_rng(members)
    labels, scores = random.integers(2, size=200), random.normal(size=(members, 200))
    objective = BlendObjective.of(scores_of(labels, scores), EVEN.shares)
    point, gaps = random.normal(0, 0.2, objective.size), objective.gaps[:, 0].astype(float)
    loss, slope, curvature = objective.loss(point)
    wrong = 1 / (1 + np.exp(-gaps @ point))
    assert loss == pytest.approx(-np.log(1 - wrong).sum(), rel=1e-4)
    assert slope == pytest.approx(wrong @ gaps, abs=0.01)
    assert curvature == pytest.approx(gaps.T * (wrong * (1 - wrong)) @ gaps, abs=0.01)


def test_the_one_good_member_of_forty_is_found_wherever_it_stands():
    random = np.random.default_rng(0)
    labels, scores = random.integers(2, size=2000), random.normal(size=(40, 2000))
    scores[37] += 4 * labels - 2
    found = Calibration(scores_of(labels, scores), EVEN, "accuracy")
    assert found.blend.weights.argmax() == 37
    assert found.predictions().score("accuracy") > 0.95


def test_choosing_among_useless_members_does_not_flatter():
    """A blend of sixty noises fits its own rows well above chance."""
    found = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        held = scores_of(random.integers(2, size=200), random.normal(size=(60, 200)))
        found.append(Calibration(held, EVEN, "accuracy").predictions().score("accuracy"))
    assert np.mean(found) == pytest.approx(0.5, abs=0.04)


def test_no_rows_label_reaches_its_own_prediction():
    """Neither through the blend, nor through the shifts that a macro average asks for."""
    random = np.random.default_rng(0)
    labels = (random.random(400) < 0.2).astype(int)
    held = scores_of(labels, labels + random.normal(size=(4, 400)))
    own = held.folds == 0
    flipped = replace(held, targets=held.targets.with_values(np.where(own, 1 - labels, labels)))
    before, after = (
        Calibration(each, held.targets.totals(), "macro_f1").predictions().take(own)
        for each in (held, flipped)
    )
    assert after.logits == pytest.approx(before.logits, abs=0.05)
    assert np.mean(after.predicted == before.predicted) > 0.98


def test_the_rows_that_chose_the_recipes_take_no_part_in_the_estimate(monkeypatch):
    monkeypatch.setattr("sortal.training.schedule._SCREEN_FROM_WORK", 0)
    model = sortal.train(*topical(3100, signal=0.15), accept_precision=0.8)
    held, screened = model.run.held_out, model.run.choice.held.rows
    others = held.take(~np.isin(held.rows, screened))
    assert (len(screened), model.estimate.rows) == (620, 2480)
    assert model.estimate.value == others.score("accuracy") != held.score("accuracy")
