"""The SVM, NB-SVM and Naive Bayes against scikit-learn."""

import functools

import numpy as np
import pytest
from learners.problems import topics
from scipy.special import log_softmax
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.svm import LinearSVC
from support import corpus_of, targets_of, topical

from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.learners import Complement, Multinomial, NbSvm, Svm
from sortal.learners.base import Problem
from sortal.task import SINGLE_LABEL

ROWS = 600
WEIGHTS = np.random.default_rng(1).choice([0, 0.3, 1, 3], ROWS).astype(np.float32)


@functools.cache
def sample(labels):
    texts, names = topical(ROWS, labels, signal=0.15)
    rows = corpus_of(texts).rows()
    names, values = np.unique(names, return_inverse=True)
    return Features().fit(rows).transform(rows), targets_of(tuple(names), values.astype(np.int32))


def marks(count):
    """A multi-label problem."""
    matrix, targets = sample(count)
    values = targets.values[:, None] == np.arange(count)
    return matrix, targets_of(targets.labels, values | np.roll(values, 1, axis=0))


def liblinear(x, positive, c, costs):
    peer = LinearSVC(C=c, dual=False, tol=1e-7).fit(x, positive, sample_weight=costs)
    return peer.coef_[0], peer.intercept_[0]


def objective(x, positive, c, costs, weights, bias):
    losses = np.maximum(0, 1 - np.where(positive, 1, -1) * (x @ weights + bias)) ** 2
    return (weights @ weights + bias**2) / 2 + c * (costs * losses).sum()


def assert_near_the_optimum(problem, c, costs):
    """`costs` is rows by outputs."""
    head, x = Svm(c).fit(problem), problem.matrix.to_scipy().astype(np.float64)
    ours = theirs = 0
    for output, positive in enumerate(problem.positives().T):
        task = x, positive, c, costs[:, output]
        ours += objective(*task, head.weights[:, output], head.bias[output])
        theirs += objective(*task, *liblinear(*task))
    assert theirs * 0.9999 <= ours <= theirs * 1.01


@pytest.mark.parametrize("c", [0.05, 0.7, 10])
@pytest.mark.parametrize("labels", [2, 3, 5, 17, 40])  # every width of vector
@pytest.mark.parametrize("weighted", [False, True])
def test_svm_objective_is_within_one_per_cent_of_liblinears(labels, c, weighted):
    matrix, targets = sample(labels)
    by_label = np.linspace(0.5, 2, labels, dtype=np.float32)
    problem = Problem(matrix, targets, *([WEIGHTS, by_label] if weighted else []))
    costs = WEIGHTS * by_label[targets.values] if weighted else np.ones(ROWS)
    assert_near_the_optimum(problem, c, np.tile(costs[:, None], problem.outputs))


@pytest.mark.parametrize("labels", [2, 40])
def test_svm_reaches_the_same_optimum_where_the_bias_moves_slowly(labels):
    problem = topics(labels, rows=4000)
    assert_near_the_optimum(problem, 0.5, np.ones((4000, problem.outputs)))
    head = Svm(0.5, 1e-7).fit(problem)
    bias = liblinear(problem.matrix.to_scipy(), problem.positives()[:, 0], 0.5, None)[1]
    assert head.bias[0] == pytest.approx(bias, abs=2e-3)


def test_multi_label_svm_weighs_only_a_labels_own_rows_up():
    matrix, targets = marks(6)
    by_label = np.arange(1, 7, dtype=np.float32)
    costs = WEIGHTS[:, None] * np.where(targets.values, by_label, 1)
    assert_near_the_optimum(Problem(matrix, targets, WEIGHTS, by_label), 0.5, costs)


@pytest.mark.parametrize(("labels", "beta"), [(2, 0.25), (5, 1), (20, 0.5)])
def test_nbsvm_is_an_svm_on_log_count_ratios(labels, beta):
    problem = Problem(*sample(labels))
    scores = NbSvm(0.5, 1e-6, alpha=0.5, beta=beta).fit(problem).scores(problem.matrix)
    x = problem.matrix.to_scipy().astype(np.float64)
    for output, positive in enumerate(problem.positives().T):
        rest, own = MultinomialNB(alpha=0.5).fit(x > 0, positive).feature_log_prob_
        scaled = x.multiply(own - rest).tocsr()
        weights, bias = liblinear(scaled, positive, 0.5, None)
        mixed = (1 - beta) * np.abs(weights).mean() + beta * weights
        assert scores[:, output] == pytest.approx(scaled @ mixed + beta * bias, abs=0.01)


@pytest.mark.parametrize("labels", [2, 5, 40])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("learner", "peer"), [(Multinomial, MultinomialNB), (Complement, ComplementNB)]
)
def test_naive_bayes(learner, peer, labels, weights):
    matrix, targets = sample(labels)
    head, x = learner(0.3).fit(Problem(matrix, targets, weights)), matrix.to_scipy()
    expected = peer(alpha=0.3).fit(x, targets.values, weights).predict_log_proba(x)
    for form in head, head.for_saving():
        ours = log_softmax(SINGLE_LABEL.label_logits(form.scores(matrix)), axis=1)
        assert np.abs(ours - expected).max() < 1e-3


def test_multi_label_naive_bayes_is_one_against_the_rest():
    matrix, targets = marks(4)
    scores, x = Multinomial(0.3).fit(Problem(matrix, targets)).scores(matrix), matrix.to_scipy()
    for own, positive in zip(scores.T, targets.values.T, strict=True):
        rest, expected = MultinomialNB(alpha=0.3).fit(x, positive).predict_log_proba(x).T
        assert own == pytest.approx(expected - rest, abs=1e-3)


@pytest.mark.parametrize("learner", [Svm(), NbSvm(), Multinomial()], ids=lambda it: it.name)
def test_a_label_without_rows_has_a_finite_score_and_never_wins(learner):
    matrix, targets = sample(5)
    problem = Problem(matrix, targets_of((*targets.labels, "absent"), targets.values))
    scores = learner.fit(problem).scores(matrix)
    assert np.isfinite(scores).all()
    assert 5 not in scores.argmax(axis=1)


@pytest.mark.parametrize(("dtype", "error"), [(np.int16, 1e-3), (np.int8, 0.05)])
def test_saved_weights_score_nearly_the_same(dtype, error):
    matrix, targets = sample(5)
    head = Svm().fit(Problem(matrix, targets))
    saved = head.for_saving(dtype)
    assert saved.weights.dtype == dtype
    assert np.abs(saved.scores(matrix) - head.scores(matrix)).max() < error


@pytest.mark.parametrize(
    ("learner", "setting"), [(Svm, {"c": 0}), (NbSvm, {"beta": 2}), (Multinomial, {"alpha": 0})]
)
def test_impossible_settings_are_refused(learner, setting):
    with pytest.raises(SortalError, match=next(iter(setting))):
        learner(**setting)
