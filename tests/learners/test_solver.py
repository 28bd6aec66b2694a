"""A solver reaches the fit in memory however its rows are cut into batches."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from learners.problems import dense_of, sparse, topics

from sortal.features.matrix import padded
from sortal.learners import LEARNERS, Complement, Logistic, Svm
from sortal.runtime.lanes import WIDE
from sortal.tables.dataset import LabelTotals
from sortal.training.shards.rounds import learner_obstacle


def test_learners_say_whether_they_stream():
    able = {name for name, kind in LEARNERS.items() if not learner_obstacle(kind())}
    assert able == {"svm", "logistic", "multinomial", "complement"}


@pytest.mark.parametrize(
    "learner", [Svm(tolerance=1e-6), Logistic(tolerance=1e-8, passes=300), Complement()]
)
@pytest.mark.parametrize(("labels", "multi_label"), [(2, False), (19, False), (3, True)])
def test_batches_that_are_loaded_afresh_resume_the_fit(learner, labels, multi_label):
    whole, random = topics(labels, multi_label=multi_label), np.random.default_rng(0)
    dense, targets = dense_of(whole), whole.targets
    totals = LabelTotals(targets.task, len(targets), targets.support(), targets.support())
    solvers = learner.solvers(whole, totals)
    out = np.empty((whole.matrix.width + 1, solvers[-1].block[1]), np.float32)
    for solver in solvers:
        table = padded(solver.size - WIDE)
        duals = np.zeros((len(dense), solver.duals_a_row), np.float32)
        for _ in range(solver.most_passes):
            solver.start_pass(table)
            solver, sums = pickle.loads(pickle.dumps(solver)), 0
            for rows in np.split(random.permutation(len(dense)), 2):
                part = replace(whole, matrix=sparse(dense[rows]), targets=targets.take(rows))
                batch = solver.load(part, table)
                batch.duals[:] = duals[rows]
                sums += batch.run(np.arange(len(rows)))
                duals[rows] = batch.duals
            if solver.end_pass(sums) <= 0:
                break
        solver.write(table, sums, out)
    expected = learner.fit(whole).scores(whole.matrix)
    assert solvers[0].head(out).scores(whole.matrix) == pytest.approx(expected, abs=0.02)
