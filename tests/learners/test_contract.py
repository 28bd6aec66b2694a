"""What every learner promises."""

import json
from dataclasses import replace

import numpy as np
import pytest
from learners.problems import accuracy, decisions, dense_of, sparse, topics

from sortal.errors import DamagedModelError, SortalError
from sortal.features.matrix import Matrix
from sortal.learners import LEARNERS, Gaussian, Logistic, Mlp, Perceptron, Sgd
from sortal.learners.base import Head, Learner, Problem
from sortal.model.codec import Decoder, Encoder
from sortal.runtime.progress import listening
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Targets

TUNED = {"gaussian": Gaussian(1.0), "mlp": Mlp(rate=0.01), "logistic": Logistic(c=10)}


@pytest.fixture(params=LEARNERS)
def learner(request):
    return TUNED.get(request.param) or LEARNERS[request.param]()


def through_a_file(hint, value):
    encoder = Encoder()
    data = json.loads(json.dumps(encoder.encode(value)))
    return Decoder(encoder.arrays).decode(hint, data)


@pytest.mark.parametrize(
    ("labels", "multi_label"), [(2, False), (3, False), (19, False), (2, True), (18, True)]
)
def test_learns_saves_and_ignores_threads(learner, labels, multi_label):
    problem = topics(labels, 600, multi_label=multi_label)
    fresh = topics(labels, multi_label=multi_label, seed=1)
    with limit_threads(3):
        head = learner.fit(problem)
    assert accuracy(head, fresh) > 0.8
    scores = head.scores(fresh.matrix)
    assert scores.shape == (240, problem.outputs) and scores.dtype == np.float32
    with limit_threads(1):
        np.testing.assert_array_equal(learner.fit(problem).scores(fresh.matrix), scores)

    loaded = through_a_file(Head, head.for_saving())
    loaded.check_shape(problem.matrix.width, problem.outputs)
    np.testing.assert_allclose(loaded.scores(fresh.matrix), scores, atol=1e-3 * abs(scores).max())
    for features, outputs in (1, 0), (0, 1):
        with pytest.raises(DamagedModelError):
            loaded.check_shape(problem.matrix.width + features, problem.outputs + outputs)
    assert through_a_file(Learner, learner) == learner


def test_dense_rows_with_negative_values(learner):
    if learner.needs_counts:
        pytest.skip("takes counts only")
    problem = topics(4)
    problem = replace(problem, matrix=Matrix.from_dense(dense_of(problem) - 0.1))
    assert accuracy(learner.fit(problem), problem) > 0.9


@pytest.mark.parametrize(("labels", "present"), [(4, 3), (3, 1), (2, 1)])
def test_a_label_without_rows_is_not_predicted(learner, labels, present):
    problem = topics(present)
    problem = replace(problem, targets=Targets(tuple(range(labels)), problem.targets.values))
    head = learner.fit(problem)
    assert np.isfinite(head.scores(problem.matrix)).all()
    if learner.name != "complement":  # which has no prior
        assert decisions(head, problem).max() < present


@pytest.mark.parametrize("width", [0, 5])
@pytest.mark.parametrize("labels", [2, 3])
def test_without_features_the_commonest_label_wins(learner, width, labels):
    values = np.array([1] * 180 + [0] * 10 + [labels - 1] * 10, np.int32)
    problem = Problem(sparse(np.zeros((200, width))), Targets(tuple(range(labels)), values))
    head = learner.fit(problem)
    head.check_shape(width, problem.outputs)
    assert np.isfinite(head.scores(problem.matrix)).all()
    if learner.name != "complement":
        assert set(decisions(head, problem)) == {1}


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("field", ["weights", "label_weights"])
def test_weights_settle_a_conflict(learner, labels, field):
    if learner.name == "complement":
        pytest.skip("has no prior")
    problem = replace(topics(labels), matrix=sparse(np.ones((240, 2))))
    for favourite in range(labels):
        of_label = np.where(np.arange(labels) == favourite, 2, 0.02).astype(np.float32)
        weights = of_label[problem.targets.values] if field == "weights" else of_label
        head = learner.fit(replace(problem, **{field: weights}))
        assert set(decisions(head, problem)) == {favourite}


@pytest.mark.parametrize("kind", [Logistic, Sgd, Perceptron, Gaussian, Mlp])
def test_a_fit_can_be_interrupted(kind):
    def interrupt(status):
        raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        kind().fit(topics(3))


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        (Logistic, "c", 0),
        (Sgd, "alpha", float("nan")),
        (Perceptron, "decay_every", 0),
        (Perceptron, "l2", -1),
        (Gaussian, "smoothing", 0),
        (Mlp, "hidden", ()),
        (Mlp, "hidden", (8, 0)),
        (Mlp, "activation", "tanh"),
        (Mlp, "dropout", 1),
    ],
)
def test_a_bad_setting_is_named(kind, setting, value):
    with pytest.raises(SortalError, match=setting):
        kind(**{setting: value})
