"""Holds a frozen transformer of the BERT family as arrays, with no code and no graph."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from sortal.errors import require
from sortal.features.pretrained.quantisation import QuantisedMatrix
from sortal.runtime.arrays import Floats

# Processors without VNNI add two products in 16 bits, which 255 × 64 × 2 just fits.
_LARGEST_WEIGHT = 64
DISTANCE_BUCKETS = 32


@dataclass(frozen=True, eq=False)
class Linear:
    weights: QuantisedMatrix  # outputs by inputs
    bias: Floats

    def check(self) -> None:
        require(self.bias.shape == (len(self.weights),))


@dataclass(frozen=True, eq=False)
class Norm:
    gain: Floats
    bias: Floats

    def check(self) -> None:
        require(self.gain.ndim == 1 and self.bias.shape == self.gain.shape)


@dataclass(frozen=True, eq=False)
class Layer:
    linears: tuple[Linear, ...]  # query, key, value, attention's output, feed-forward up and down
    norms: tuple[Norm, ...]  # after attention, and at the end

    def in_int8(self) -> Layer:
        whole = (replace(own, weights=own.weights.in_int8(_LARGEST_WEIGHT)) for own in self.linears)
        return replace(self, linears=tuple(whole))

    def check_width(self, width: int) -> None:
        require(len(self.linears) == 6 and [len(norm.gain) for norm in self.norms] == [width] * 2)
        inner = len(self.linears[4].weights)
        shapes = [linear.weights.values.shape for linear in self.linears]
        require(shapes == [(width, width)] * 4 + [(inner, width), (width, inner)])


@dataclass(frozen=True, eq=False)
class Transformer:
    tokens: QuantisedMatrix
    positions: Floats  # added to the token at each place
    norm: Norm
    layers: tuple[Layer, ...]
    heads: int
    epsilon: float
    distances: Floats | None = None  # MPNet's bias on attention: buckets by heads

    @property
    def width(self) -> int:
        return self.tokens.width

    def in_int8(self) -> Transformer:
        layers = tuple(layer.in_int8() for layer in self.layers)
        return replace(self, tokens=self.tokens.in_int8(), layers=layers)

    def attention_bias(self, length: int) -> Floats:
        """Returns heads by queries by keys. Near distances have a bucket each; far ones share."""
        assert self.distances is not None
        ahead = np.arange(length) - np.arange(length)[:, None]
        far = 8 + (2 * np.log2(np.maximum(np.abs(ahead), 8) / 8)).astype(np.int64)
        buckets = np.where(np.abs(ahead) < 8, np.abs(ahead), np.minimum(far, 15)) + 16 * (ahead > 0)
        return np.ascontiguousarray(self.distances[buckets].transpose(2, 0, 1))

    def check(self) -> None:
        require(self.positions.shape[1:] == self.norm.gain.shape == (self.width,))
        require(self.heads > 0 and self.width % self.heads == 0 and 0 < self.epsilon < 1)
        require(self.distances is None or self.distances.shape == (DISTANCE_BUCKETS, self.heads))
        require(0 < len(self.layers) <= 100)
        for layer in self.layers:
            layer.check_width(self.width)
