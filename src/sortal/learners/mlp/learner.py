"""A multi-layer perceptron on sparse rows, trained by Adam on the cross-entropy."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import ClassVar, get_args

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import padded
from sortal.learners.base import Problem
from sortal.learners.mlp.adam_kernels import ROWS, WEIGHTS, Adam, Transpose, run_steps
from sortal.learners.mlp.network import ROWS_A_CALL, Activation, MlpHead, Network
from sortal.learners.mlp.network_kernels import Data, trace_rows
from sortal.runtime.arrays import Floats, Ids, Offsets
from sortal.runtime.lanes import WIDE
from sortal.runtime.progress import report
from sortal.runtime.threads import checkpoint, parallel_map, thread_count
from sortal.tables.dataset import Targets

# Work is counted in weights read or moved.
_WORK_A_THREAD = 1 << 21  # in a step; with less, waking the thread costs more than it saves
_WORK_A_CALL = 1 << 28  # between chances to answer Ctrl-C
_MOST_WEIGHTS = 1 << 30  # 16 GB with Adam's two moments and the best epoch's copy
_ROWS_A_DRAW = 8192

_Block = tuple[Floats, float, np.random.Generator]


@dataclass(frozen=True)
class Mlp:
    name: ClassVar[str] = "mlp"
    needs_counts: ClassVar[bool] = False

    hidden: tuple[int, ...] = (64,)
    activation: Activation = "relu"
    dropout: float = 0.0
    rate: float = 0.003
    weight_decay: float = 1e-6
    batch: int = 64
    epochs: int = 50  # at most
    patience: int = 5  # epochs without a lower validation loss before it stops; 0 never stops
    validation: float = 0.1  # the share of rows set aside to decide that
    lazy: bool = True  # move only the first-layer weights of the features in a batch

    def __post_init__(self) -> None:
        for setting, valid, expected in (
            ("hidden", min(self.hidden, default=0) > 0, "one or more sizes, such as [64]"),
            ("activation", self.activation in get_args(Activation), "relu or elu"),
            ("dropout", 0 <= self.dropout < 1, "0 or more and below 1"),
            ("rate", self.rate > 0, "above 0"),
            ("weight_decay", self.weight_decay >= 0, "0 or more"),
            ("batch", self.batch > 0, "1 or more"),
            ("epochs", self.epochs > 0, "1 or more"),
            ("patience", self.patience >= 0, "0 or more"),
            ("validation", 0 <= self.validation < 1, "0 or more and below 1"),
        ):
            if not valid:
                given = getattr(self, setting)
                raise SortalError(f"The MLP's {setting} should be {expected}, not {given!r}.")

    def fit(self, problem: Problem) -> MlpHead:
        """With early stopping, it keeps the weights that had the lowest validation loss."""
        share = self.validation if self.patience else 0
        rows, held = split_off(problem.targets, problem.groups, share, problem.seed)
        training = Training(self, problem, rows)
        weights, best = training.network.net.weights, None
        losses = problem.losses["training"] = []
        checks: list[float] = []
        for epoch in range(self.epochs):
            report(f"Fitting the MLP, epoch {epoch + 1} of {self.epochs}")
            losses.append(training.run_epoch())
            if not np.isfinite(losses[-1]):
                raise SortalError(
                    f"The MLP's loss overflowed in epoch {epoch + 1}. "
                    f"Try a rate below {self.rate}, or normalised features."
                )
            if len(held):
                checks.append(training.loss(problem, held))
                since_best = epoch - int(np.argmin(checks))
                if since_best >= self.patience:
                    break
                if not since_best:
                    best = np.empty_like(weights) if best is None else best
                    best[:] = weights
            elif problem.watched is not None and len(problem.watched.matrix):
                watched = np.arange(len(problem.watched.matrix))
                checks.append(training.loss(problem.watched, watched))
        if checks:
            problem.losses["validation"] = checks
        if best is not None:
            weights[:] = best
        return training.network.head()


def split_off(
    targets: Targets, groups: Ids | None, share: float, seed: int
) -> tuple[Offsets, Offsets]:
    """Returns training rows and validation rows. Groups stay whole, and no label loses all."""
    groups = np.arange(len(targets), dtype=np.int32) if groups is None else groups
    _, firsts, group_of = np.unique(groups, return_index=True, return_inverse=True)
    strata = targets.values[firsts] if targets.task.exclusive else np.zeros(len(firsts))
    order = np.random.default_rng(seed).permutation(len(firsts))
    order = order[np.argsort(strata[order], kind="stable")]
    chosen = np.zeros(len(firsts), np.bool_)
    chosen[order] = np.diff(np.floor(np.arange(len(order) + 1) * share)) > 0
    lost = np.flatnonzero(targets.take(~chosen[group_of]).support() == 0)
    chosen[group_of[targets.having(lost)]] = False
    held = chosen[group_of]
    if 2 * held.mean() > 1 + share:  # a giant group would leave too little to learn from
        held[:] = False
    return np.flatnonzero(~held), np.flatnonzero(held)


class Training:
    """This is the state of a fit. Each epoch resumes from the network's weights."""

    def __init__(self, settings: Mlp, problem: Problem, rows: Offsets) -> None:
        matrix, first = problem.matrix, settings.hidden[0]
        shape = [matrix.width, *settings.hidden, problem.outputs]
        sizes = [(inputs + 1) * size for inputs, size in itertools.pairwise(shape)]
        if sum(sizes) > _MOST_WEIGHTS:
            raise SortalError(
                f"An MLP of shape {shape} needs {sum(sizes) * 16 / 1e9:,.0f} GB to train. "
                "Try fewer hidden units, or fewer features with min_df or top_k."
            )
        self.network = Network(shape, settings.activation)
        self._rows, self._data, self._steps = rows, _data(problem), 0
        self._random = np.random.default_rng(problem.seed)
        self._draw_weights()
        batch = max(1, min(settings.batch, len(rows)))
        moments = (padded(len(self.network.net.weights) - WIDE) for _ in range(2))
        rule = float(settings.rate), float(settings.weight_decay), float(settings.dropout)
        noise = int(self._random.integers(1 << 62))
        self.adam = Adam(next(moments), next(moments), *rule, batch, settings.lazy, noise)
        self.trace = self.network.trace(batch)
        entries = int(np.sort(np.diff(matrix.offsets))[-batch:].sum())
        self._transpose = Transpose(
            np.zeros(matrix.width, np.int32),
            np.zeros(entries + 1, np.int32),
            np.zeros(entries + 1, np.int64),
            np.empty(entries, np.int32),
            np.empty(entries, np.float32),
        )
        a_row = len(matrix.columns) * first // max(len(matrix), 1) + sum(sizes[1:])
        self._work = batch * a_row + (0 if settings.lazy else sizes[0])

    def run_epoch(self) -> float:
        return self.run_pass(self._random.permutation(self._rows))

    def run_pass(self, order: Offsets) -> float:
        """Returns the mean loss that the batches met, dropout included."""
        parts = max(1, min(thread_count(), self._work // _WORK_A_THREAD))
        phases = (ROWS, WEIGHTS) if parts > 1 else (ROWS | WEIGHTS,)
        batches = 1 if parts > 1 else _WORK_A_CALL // self._work + 1
        state = self.network.net, self._data, self.adam, self.trace, self._transpose
        self.trace.losses[:] = 0
        for start in range(0, len(order), batches * self.adam.batch):
            checkpoint()
            rows = order[start : start + batches * self.adam.batch]
            for phase in phases:
                run = functools.partial(run_steps, *state, rows, self._steps, phase, parts=parts)
                parallel_map(run, range(parts))
            self._steps += -(-len(rows) // self.adam.batch)
        return _mean(self.trace.losses.sum(), self._data, order)

    def loss(self, problem: Problem, rows: Offsets) -> float:
        data = self._data if problem.matrix.offsets is self._data.offsets else _data(problem)

        def loss_from(start: int) -> float:
            checkpoint()
            batch = rows[start : start + ROWS_A_CALL]
            trace = self.network.trace(len(batch))
            trace_rows(self.network.net, data, batch, 0, len(batch), trace, 0.0, 0)
            return float(trace.losses.sum())

        return _mean(sum(parallel_map(loss_from, range(0, len(rows), ROWS_A_CALL))), data, rows)

    def _draw_weights(self) -> None:
        """Draws uniformly within 1 / sqrt(inputs), as PyTorch starts a linear layer."""
        blocks: list[_Block] = []
        for weights, bias in self.network.layers():
            views = [*np.array_split(weights, len(weights) // _ROWS_A_DRAW + 1), bias]
            bound = max(len(weights), 1) ** -0.5
            blocks += zip(views, [bound] * len(views), self._random.spawn(len(views)), strict=True)

        def draw(block: _Block) -> None:
            checkpoint()
            view, bound, random = block
            whole = random.bit_generator.random_raw(view.size // 4 + 1).view(np.int16)
            np.multiply(whole[: view.size].reshape(view.shape), np.float32(bound / 2**15), out=view)

        parallel_map(draw, blocks)


def _data(problem: Problem) -> Data:
    matrix, softmax = problem.matrix, problem.softmax
    positives = np.ascontiguousarray(problem.positives())
    costs = np.ascontiguousarray(problem.costs())
    return Data(matrix.offsets, matrix.columns, matrix.values, positives, costs, softmax)


def _mean(loss: float, data: Data, rows: Offsets) -> float:
    weight = data.costs[rows].sum(dtype=np.float64) / data.costs.shape[1]
    return float(loss / weight) if weight else 0.0
