"""The SVM's descent, resumed from a fitted model's weights."""

from __future__ import annotations

import numpy as np

from sortal.features.matrix import Matrix
from sortal.learners.svm import Descent, gain_table, label_blocks
from sortal.runtime.arrays import Bools, Floats
from sortal.runtime.threads import parallel_map


def resume(
    matrix: Matrix,
    positives: Bools,
    costs: Floats,
    settled: Bools,
    weights: Floats,
    gains: Floats,
    bias_gain: float,
    tolerance: float,
    seed: int,
) -> Floats:
    """The penalty is centred on `weights`, whose last row is the bias, and divided by `gains`.

    `costs` is rows by 1. A `settled` row has already had its say in `weights`: it only resists
    a change of its score.
    """
    lanes, blocks = label_blocks(weights.shape[1])
    fitted = np.empty_like(weights)

    def solve_block(block: tuple[int, int]) -> None:
        own, size = slice(*block), block[1] - block[0]
        # The kernel's bias has a gain of 1, so everything else is scaled to suit.
        table, used = gain_table(matrix.width, lanes, size)
        np.divide(gains[:, own], bias_gain, out=used)
        descent = Descent(matrix, positives[:, own], costs * bias_gain, lanes, table)
        descent.weights[:, :size] = weights[:, own]
        descent.settle(matrix @ weights[:-1, own] + weights[-1, own], settled[:, own])
        descent.finish(tolerance, seed, fitted, block)

    parallel_map(solve_block, blocks)
    return fitted
