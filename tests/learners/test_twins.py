"""The learners beside scikit-learn's, or beside a slow and obvious twin."""

from dataclasses import replace

import numpy as np
import pytest
from learners.problems import decisions, dense_of, sparse, topics
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB

from sortal.features.matrix import Matrix
from sortal.learners import Gaussian, Logistic, Perceptron, Sgd
from sortal.tables.dataset import Targets
from sortal.task import MULTI_LABEL, SINGLE_LABEL

WEIGHTS = np.random.default_rng(2).choice([0, 0.5, 1, 3], 240).astype(np.float32)


@pytest.mark.parametrize("labels", [2, 5, 17])
@pytest.mark.parametrize(("c", "scale"), [(1, 1), (1e-3, 1), (2, 10)])
def test_logistic_reaches_scikit_learns_optimum(labels, c, scale):
    problem = topics(labels, signal=0.4, weights=WEIGHTS)
    dense = dense_of(problem) * scale
    problem = replace(problem, matrix=sparse(dense))
    peer = LogisticRegression(C=c, tol=1e-9, max_iter=5000)
    expected = peer.fit(dense, problem.targets.values, WEIGHTS).predict_proba(dense)
    head = Logistic(c, tolerance=1e-9, passes=1500).fit(problem)
    found = SINGLE_LABEL.probabilities(head.scores(problem.matrix))
    np.testing.assert_allclose(found, expected, atol=3e-3)


def test_logistic_is_close_at_its_defaults_with_several_labels_a_row():
    problem = topics(3, multi_label=True, label_weights=np.array([1, 4, 0.5], np.float32))
    found = MULTI_LABEL.probabilities(Logistic().fit(problem).scores(problem.matrix))
    for label, weight in enumerate(problem.label_weights):
        peer = LogisticRegression(class_weight={False: 1, True: weight})
        peer.fit(dense_of(problem), problem.targets.values[:, label])
        expected = peer.predict_proba(dense_of(problem))[:, 1]
        np.testing.assert_allclose(found[:, label], expected, atol=0.02)


def test_logistic_fits_each_of_many_labels_as_it_would_alone():
    problem = topics(19, multi_label=True, weights=WEIGHTS)
    truth, dense = problem.targets.values.copy(), dense_of(problem)
    truth[:, 4], truth[:, 18] = False, True
    dense[:4] *= 1000
    problem = replace(problem, matrix=sparse(dense), targets=replace(problem.targets, values=truth))
    learner = Logistic(tolerance=1e-6, passes=200)
    found = MULTI_LABEL.probabilities(learner.fit(problem).scores(problem.matrix))
    for label, answers in enumerate(truth.T.astype(np.int32)):
        one = replace(problem, targets=Targets((0, 1), answers))
        alone = SINGLE_LABEL.probabilities(learner.fit(one).scores(problem.matrix))[:, 1]
        np.testing.assert_allclose(found[4:, label], alone[4:], atol=0.01)


@pytest.mark.parametrize("labels", [2, 3])
def test_logistic_survives_a_huge_row(labels):
    problem = topics(labels)
    dense = dense_of(problem)
    dense[:4] *= 60_000
    head = Logistic().fit(replace(problem, matrix=sparse(dense)))
    assert np.mean(decisions(head, problem) == problem.targets.values) > 0.9


@pytest.mark.parametrize("labels", [2, 18])
@pytest.mark.parametrize("dense", [False, True])
def test_sgd_takes_scikit_learns_steps(labels, dense):
    problem = topics(labels, weights=WEIGHTS)
    rows = problem.matrix.to_scipy().astype(np.float64)
    if dense:
        problem, rows = replace(problem, matrix=Matrix.from_dense(rows.toarray())), rows.toarray()
    random = np.random.default_rng(problem.seed)
    order = np.concatenate([random.permutation(240) for _ in range(3)])
    peer = SGDClassifier(max_iter=1, tol=None, shuffle=False)
    peer.fit(rows[order], problem.targets.values[order], sample_weight=WEIGHTS[order])
    head = Sgd(epochs=3).fit(problem)
    np.testing.assert_allclose(head.weights, peer.coef_.T, atol=1e-3)
    np.testing.assert_allclose(head.bias, peer.intercept_, atol=1e-3)


@pytest.mark.parametrize("labels", [2, 5])
def test_gaussian_agrees_with_scikit_learn(labels):
    problem, fresh = topics(labels, signal=0.3, weights=WEIGHTS), topics(labels, seed=1)
    peer = GaussianNB().fit(dense_of(problem), problem.targets.values, WEIGHTS.astype(float))
    found = SINGLE_LABEL.probabilities(Gaussian().fit(problem).scores(fresh.matrix))
    np.testing.assert_allclose(found, peer.predict_proba(dense_of(fresh)), atol=1e-4)


def slow_perceptron(settings, problem):
    rows = dense_of(problem)
    typical = np.median([row @ row for row in rows if row.any()])
    weights = np.zeros((rows.shape[1] + 1, len(problem.targets.labels)))
    history, random = [], np.random.default_rng(problem.seed)
    for epoch in range(settings.epochs):
        rate = settings.rate * settings.decay ** (epoch // settings.decay_every)
        for number in random.permutation(len(rows)):
            row, label = rows[number], problem.targets.values[number]
            scores = row @ weights[:-1] + weights[-1]
            own, scores[label] = scores[label], -np.inf
            if own - scores.max() <= settings.margin * settings.rate * typical:
                for column, sign in (label, 1), (scores.argmax(), -1):
                    shrink = settings.l2 * weights[:-1, column] * (row != 0)
                    weights[:-1, column] += rate * (sign * row - shrink)
                    weights[-1, column] += rate * sign * 0.01 * typical
            history.append(weights.copy())
    return np.mean(history, axis=0) if settings.average else weights


@pytest.mark.parametrize("labels", [2, 3, 18])
@pytest.mark.parametrize(("margin", "average"), [(0, False), (0, True), (3, False)])
def test_perceptron_follows_its_rule(labels, margin, average):
    problem = topics(labels, signal=0.2)
    dense = dense_of(problem)
    dense[:, -1] = np.random.default_rng(0).normal(size=240)  # no ties, which rounding would settle
    problem = replace(problem, matrix=sparse(dense))
    settings = Perceptron(l2=30, epochs=4, decay_every=2, margin=margin, average=average)
    head = settings.fit(problem)
    expected = slow_perceptron(settings, problem)[:, -problem.outputs :]
    np.testing.assert_allclose(np.vstack([head.weights, head.bias]), expected, atol=1e-7)
