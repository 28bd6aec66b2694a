"""A fine-tuned transformer as plain values and arrays. It needs no other file to score."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.features.pretrained.hub import explained, import_pretrained
from sortal.features.pretrained.raw_text import BYTE_VALUES
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.learners.finetune.limits import LONGEST, SHORTEST, check_config
from sortal.learners.finetune.pieces import Pieces
from sortal.runtime.arrays import Array, Bools, Bytes, Floats
from sortal.runtime.memo import Memo

if TYPE_CHECKING:
    from sortal.learners.finetune.network import Network

_DAMAGED = "The model's transformer is damaged, or does not suit the installed libraries"


@dataclass(frozen=True, eq=False)
class TransformerHead:
    """Scores are a linear function of the mean of the last layer, and of any extra columns."""

    source: str  # the encoder's name and revision, for the record only
    config: str  # JSON
    tokenizer: Bytes  # a tokenizer.json
    length: int
    names: tuple[str, ...]
    weights: tuple[Array, ...]
    pooled: Floats  # hidden units by outputs
    extras: Floats  # extra columns by outputs
    bias: Floats

    def scores(self, matrix: Matrix) -> Floats:
        pieces = self.pieces(matrix)
        with explained(_DAMAGED):
            return self._memo.get("network", self._network).scores(pieces, matrix)

    def knows(self, matrix: Matrix) -> Bools:
        return self.pieces(matrix).known

    def pieces(self, matrix: Matrix) -> Pieces:
        return Pieces.of(matrix, self._memo.get("tokenizer", self._tokenizer))

    def linear(self) -> None:
        return None

    def for_saving(self) -> TransformerHead:
        return self  # rounded when it was made, so that it was measured as it is saved

    def check_shape(self, features: int, outputs: int) -> None:
        """The weights' own shapes need PyTorch, and are checked before the network is built."""
        check_config(json.loads(self.config))
        require(SHORTEST <= self.length <= LONGEST and self.tokenizer.ndim == 1)
        require(len(set(self.names)) == len(self.names) == len(self.weights))
        require(all(array.dtype.name in ("float16", "float32") for array in self.weights))
        require(self.pooled.shape[1:] == self.bias.shape == (outputs,))
        require(self.extras.shape == (features - BYTE_VALUES, outputs))

    @cached_property
    def _memo(self) -> Memo:
        return Memo()

    def _tokenizer(self) -> Tokenizer:
        import_pretrained("tokenizers", "finetune")
        with explained(_DAMAGED):
            tokens = int(json.loads(self.config)["vocab_size"])
            return Tokenizer(self.tokenizer.tobytes().decode(), tokens, self.length)

    def _network(self) -> Network:
        from sortal.learners.finetune.network import Network

        weights = dict(zip(self.names, self.weights, strict=True))
        return Network.saved(json.loads(self.config), weights, self.pooled, self.extras, self.bias)
