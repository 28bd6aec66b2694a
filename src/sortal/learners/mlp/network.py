"""A multi-layer perceptron's weights, laid out for its kernels, and the head that saves them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from sortal.errors import require
from sortal.features.matrix import Matrix, padded
from sortal.learners.base import LinearHead
from sortal.learners.mlp.network_kernels import Net, Trace, score_rows
from sortal.runtime.arrays import Floats
from sortal.runtime.lanes import WIDE
from sortal.runtime.threads import checkpoint, parallel_map

Activation = Literal["relu", "elu"]
ROWS_A_CALL = 1024


class Network:
    """`shape` is the number of features, of each hidden layer's units, and of outputs."""

    def __init__(self, shape: Sequence[int], activation: Activation) -> None:
        self.shape, self.activation = shape, activation
        sizes = np.array([shape[0], *(-(-size // WIDE) * WIDE for size in shape[1:])], np.int64)
        starts = np.append(0, np.cumsum((sizes[:-1] + 1) * sizes[1:]))
        units = np.append(0, np.cumsum(sizes[1:]))
        self.net = Net(padded(starts[-1]), sizes, starts, units, shape[-1], activation == "elu")

    def layers(self, flat: Floats | None = None) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weights and bias, or of the like places in another array."""
        flat = self.net.weights if flat is None else flat
        layers = []
        for number, (start, stop) in enumerate(itertools.pairwise(self.net.starts)):
            table = flat[start:stop].reshape(-1, self.net.sizes[number + 1])
            inputs, size = self.shape[number : number + 2]
            layers.append((table[:inputs, :size], table[-1, :size]))
        return layers

    def trace(self, rows: int) -> Trace:
        size = self.net.units[-1] + WIDE
        values, slopes = (padded(rows * size)[:-WIDE].reshape(rows, size) for _ in range(2))
        values[:, -1] = 1
        return Trace(values, slopes, np.zeros(rows))

    def scores(self, matrix: Matrix) -> Floats:
        if matrix.width != self.shape[0]:
            raise ValueError(f"{self.shape[0]} rows of weights for {matrix.width} features")
        scores = np.empty((len(matrix), self.shape[-1]), np.float32)

        def score(start: int) -> None:
            checkpoint()
            rows = matrix.offsets[start:], matrix.columns, matrix.values
            score_rows(self.net, *rows, self.trace(1), scores[start : start + ROWS_A_CALL])

        parallel_map(score, range(0, len(matrix), ROWS_A_CALL))
        return scores

    def head(self) -> MlpHead:
        head = MlpHead(tuple(LinearHead.of(*layer) for layer in self.layers()), self.activation)
        vars(head)["_network"] = self  # saves a copy of what may be hundreds of megabytes
        return head


@dataclass(frozen=True, eq=False)
class MlpHead:
    layers: tuple[LinearHead, ...]
    activation: Activation

    def scores(self, matrix: Matrix) -> Floats:
        return self._network.scores(matrix)

    def linear(self) -> None:
        return None

    def for_saving(self) -> MlpHead:
        return replace(self, layers=tuple(layer.for_saving() for layer in self.layers))

    def check_shape(self, features: int, outputs: int) -> None:
        require(len(self.layers) > 1)
        for layer in self.layers:
            require(layer.bias.size > 0)
            layer.check_shape(features, layer.bias.size)
            features = layer.bias.size
        require(features == outputs)

    @cached_property
    def _network(self) -> Network:
        shape = [len(self.layers[0].weights), *(len(layer.bias) for layer in self.layers)]
        network = Network(shape, self.activation)
        for (weights, bias), layer in zip(network.layers(), self.layers, strict=True):
            np.multiply(layer.weights, layer.steps, out=weights)
            bias[:] = layer.bias
        return network
