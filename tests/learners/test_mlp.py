from dataclasses import replace

import numpy as np
import pytest
from learners.problems import dense_of, sparse, topics

from sortal.errors import SortalError
from sortal.learners import Mlp
from sortal.learners.mlp import learner as mlp
from sortal.learners.mlp.adam_kernels import BETA_1
from sortal.learners.mlp.learner import Training, split_off
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Targets


def slow_loss(layers, problem, activation, masks=None):
    values = dense_of(problem)
    for number, (weights, bias) in enumerate(layers[:-1]):
        given = values @ weights + bias
        values = np.where(given > 0, given, np.expm1(given) if activation == "elu" else 0)
        values = values * (1 if masks is None else masks[number])
    logits, truth = values @ layers[-1][0] + layers[-1][1], problem.positives()
    if not problem.targets.task.exclusive or problem.outputs == 1:
        losses = np.logaddexp(0, logits) - logits * truth
    else:
        losses = (np.logaddexp.reduce(logits, axis=1, keepdims=True) - logits) * truth
    return (losses * problem.costs()).sum() / len(logits)


def copies(layers):
    return [[part.astype(np.float64) for part in layer] for layer in layers]


def flat(layers):
    return np.concatenate([part.ravel() for layer in layers for part in layer])


def numerical_gradient(layers, *loss_of):
    slopes = []
    for part in (part for layer in layers for part in layer):
        for place in np.ndindex(part.shape):
            part[place] += 1e-7
            up = slow_loss(layers, *loss_of)
            part[place] -= 2e-7
            slopes.append((up - slow_loss(layers, *loss_of)) / 2e-7)
            part[place] += 1e-7
    return np.array(slopes)


def small(labels, multi_label=False, **fields):
    problem = topics(labels, 12, multi_label=multi_label, **fields)
    dense = dense_of(problem)[:, :8] * 4
    dense[:, -1] = 0  # a feature that no batch touches
    return replace(problem, matrix=sparse(dense))


@pytest.mark.parametrize(
    ("labels", "multi_label", "hidden", "activation", "dropout"),
    [
        (2, False, (5,), "relu", 0),
        (3, False, (18,), "elu", 0),
        (17, False, (4, 17), "relu", 0),
        (3, True, (6, 5), "elu", 0),
        (3, False, (7, 6), "elu", 0.4),
    ],
)
def test_gradients_match_finite_differences(labels, multi_label, hidden, activation, dropout):
    row_weights, label_weights = (np.linspace(0.5, 2, n, dtype=np.float32) for n in (12, labels))
    problem = small(labels, multi_label, weights=row_weights, label_weights=label_weights)
    training = Training(Mlp(hidden, activation, dropout, weight_decay=0), problem, np.arange(12))
    before = copies(training.network.layers())
    order = np.random.default_rng(1).permutation(12)
    training.run_pass(order)
    masks = None
    if dropout:  # an ELU is 0 only where it was dropped
        kept = (training.trace.values[np.argsort(order)] != 0) / (1 - dropout)
        starts = training.network.net.units
        masks = [kept[:, start : start + size] for start, size in zip(starts, hidden, strict=False)]
        assert 0.25 < np.mean(np.hstack(masks) == 0) < 0.55
    found = flat(training.network.layers(training.adam.means)) / (1 - BETA_1)
    expected = numerical_gradient(before, problem, activation, masks)
    assert abs(expected).max() > 0.01
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_steps_are_adams_with_weight_decay(lazy):
    problem = small(3)
    training = Training(
        Mlp((4,), "elu", rate=0.01, weight_decay=0.1, lazy=lazy), problem, np.arange(12)
    )
    layers, mean, square = copies(training.network.layers()), 0, 0
    unused = layers[0][0][-1].copy()
    for step in range(1, 6):
        slope = numerical_gradient(layers, problem, "elu") + 0.1 * flat(layers)
        mean, square = 0.9 * mean + 0.1 * slope, 0.999 * square + 0.001 * slope**2
        moves = 0.01 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        for part in (part for layer in layers for part in layer):
            part -= moves[: part.size].reshape(part.shape)
            moves = moves[part.size :]
        training.run_pass(np.arange(12))
    if lazy:
        layers[0][0][-1] = unused
    np.testing.assert_allclose(flat(training.network.layers()), flat(layers), atol=1e-5)


@pytest.mark.parametrize("lazy", [False, True])
def test_threads_that_share_a_step_change_nothing(monkeypatch, lazy):
    monkeypatch.setattr(mlp, "_WORK_A_THREAD", 1)
    settings, fits = Mlp((20, 9), dropout=0.2, batch=50, epochs=3, lazy=lazy), []
    for threads in 1, 3:
        problem = topics(5)
        with limit_threads(threads):
            fits.append((settings.fit(problem).scores(problem.matrix).tolist(), problem.losses))
    assert fits[0] == fits[1]


def test_early_stopping_keeps_the_best_epoch():
    problem, settings = topics(3, signal=0.2), Mlp(rate=0.02, patience=3, validation=0.25)
    head = settings.fit(problem)
    losses = problem.losses["validation"]
    assert len(problem.losses["training"]) == len(losses) == np.argmin(losses) + 4 < 50
    held = split_off(problem.targets, problem.groups, 0.25, problem.seed)[1]
    rows = replace(
        problem, matrix=sparse(dense_of(problem)[held]), targets=problem.targets.take(held)
    )
    layers = [(layer.weights, layer.bias) for layer in head.layers]
    assert slow_loss(layers, rows, "relu") == pytest.approx(min(losses), rel=1e-5)


def test_watched_rows_are_measured_and_steer_nothing():
    settings, watched = Mlp(rate=0.02, epochs=12, patience=0), topics(3, seed=1)
    plain, problem = topics(3), topics(3, watched=watched)
    head = settings.fit(problem)
    assert np.array_equal(head.scores(plain.matrix), settings.fit(plain).scores(plain.matrix))
    assert list(plain.losses) == ["training"] and len(problem.losses["validation"]) == 12
    layers = [(layer.weights, layer.bias) for layer in head.layers]
    expected = slow_loss(layers, watched, "relu")
    assert problem.losses["validation"][-1] == pytest.approx(expected, rel=1e-4)


def test_the_validation_split_keeps_groups_whole_and_labels_in_training():
    groups = (np.arange(240) // 3).astype(np.int32)
    values = np.where(groups < 20, groups, 20).astype(np.int32)  # twenty labels with one group
    problem = replace(topics(2), targets=Targets(tuple(range(21)), values), groups=groups)
    rows, held = split_off(problem.targets, problem.groups, 0.2, problem.seed)
    assert len(held) == 36 and len(rows) == 204
    assert not set(groups[rows]) & set(groups[held])
    assert len(set(values[rows])) == 21


def test_two_rows_train_without_a_validation_split():
    problem = topics(2, 2)
    Mlp(epochs=4).fit(problem)
    assert {name: len(losses) for name, losses in problem.losses.items()} == {"training": 4}


def test_a_network_too_large_is_refused():
    with pytest.raises(SortalError, match="GB"):
        Mlp(hidden=(10**5, 10**5)).fit(topics(2))
