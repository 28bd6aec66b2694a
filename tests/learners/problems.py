"""Small made-up problems for the learners' tests."""

import numpy as np
from support import targets_of

from sortal.features.matrix import Matrix
from sortal.learners.base import Problem
from sortal.task import SINGLE_LABEL


def sparse(dense):
    rows, columns = np.nonzero(dense)
    offsets = np.searchsorted(rows, np.arange(len(dense) + 1))
    values = dense[rows, columns].astype(np.float32)
    return Matrix(offsets, columns.astype(np.int32), values, dense.shape[1])


def topics(labels, rows=240, *, multi_label=False, signal=0.8, seed=0, **fields):
    """Each label has three terms of its own, and all share 30 that mean nothing."""
    random = np.random.default_rng(seed)
    values = (np.arange(rows) % labels).astype(np.int32)
    truth = random.random((rows, labels)) < 0.3 if multi_label else np.eye(labels)[values]
    chances = np.hstack([np.repeat(truth, 3, axis=1) * signal + 0.02, np.full((rows, 30), 0.1)])
    dense = (random.random(chances.shape) < chances) * random.uniform(0.3, 0.7, chances.shape)
    targets = targets_of(tuple(range(labels)), truth if multi_label else values)
    return Problem(sparse(dense), targets, **fields)


def dense_of(problem):
    return problem.matrix.to_scipy().toarray().astype(np.float64)


def decisions(head, problem):
    scores = head.scores(problem.matrix)
    return (
        scores > 0
        if not problem.targets.task.exclusive
        else SINGLE_LABEL.label_logits(scores).argmax(1)
    )


def accuracy(head, problem):
    return np.mean(decisions(head, problem) == problem.targets.values)
