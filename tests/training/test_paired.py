import numpy as np
import pytest
from scipy.stats import binomtest
from support import targets_of

from sortal.metrics import METRICS, Tally
from sortal.training.comparing.paired import holm, paired_p, row_gains


def guesses(truth, right, random):
    if not truth.task.exclusive:
        return truth.values ^ (random.random(truth.values.shape) > right)
    wrong = random.integers(len(truth.labels), size=len(truth))
    return np.where(random.random(len(truth)) < right, truth.values, wrong)


def wins_and_losses(wins, losses, repeats=1):
    first = np.repeat([0] * wins + [1] * losses + [0] * 20, repeats)
    second = np.repeat([1] * wins + [0] * losses + [0] * 20, repeats)
    return (
        targets_of(("a", "b"), np.zeros(len(first), np.int32)),
        first,
        second,
        np.ones(len(first)),
    )


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (4, 0), (9, 1), (40, 25), (130, 100)])
def test_on_independent_rows_it_is_mcnemars_test(wins, losses):
    p = paired_p("accuracy", *wins_and_losses(wins, losses), np.arange(wins + losses + 20))
    assert p == pytest.approx(binomtest(wins, wins + losses).pvalue if wins else 1, rel=0.15)


def test_copies_of_a_row_are_no_more_evidence():
    copied, rows = wins_and_losses(6, 3, repeats=30), np.arange(29 * 30)
    assert paired_p("accuracy", *copied, rows) < 0.001
    assert paired_p("accuracy", *copied, rows // 30) == pytest.approx(0.508, abs=0.02)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("metric", METRICS[1:])
def test_the_rows_gains_add_up_to_the_lead(metric, multi_label):
    random = np.random.default_rng(0)
    values = random.random((2000, 4)) < 0.3 if multi_label else random.integers(4, size=2000)
    truth, weights = targets_of(tuple("abcd"), values), random.random(2000)
    first, second = guesses(truth, 0.85, random), guesses(truth, 0.8, random)
    one, other = (Tally.of(truth, guess, weights).score(metric) for guess in (first, second))
    gains = row_gains(metric, truth, first, second, weights)
    assert gains @ weights == pytest.approx(one - other, rel=0.02)


def test_equal_recipes_seldom_differ_significantly():
    random, alarms = np.random.default_rng(0), 0
    truth = targets_of(tuple("abc"), random.choice(3, 600, p=[0.7, 0.2, 0.1]))
    for _ in range(150):
        pair = guesses(truth, 0.7, random), guesses(truth, 0.7, random)
        alarms += paired_p("macro_f1", truth, *pair, np.ones(600), np.arange(600)) < 0.05
    assert 1 <= alarms <= 15


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []
