"""A fine-tuned transformer as plain values and arrays. It needs no other file to score."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.features.pretrained.hub import explained, import_pretrained
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.learners.finetune.pieces import Pieces
from sortal.learners.finetune.settings import LONGEST, SHORTEST, check_config
from sortal.runtime.arrays import Array, Bytes, Floats
from sortal.runtime.forks import generation
from sortal.runtime.threads import Memo

if TYPE_CHECKING:
    from sortal.learners.finetune.network import Classifier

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

    def scores(self, texts: Sequence[str], extras: Matrix) -> Floats:
        pieces = self.pieces(texts)
        with explained(_DAMAGED):
            built_in, network = self._memo.get("network", lambda: (generation(), self._network()))
            if built_in != generation() and network.device.kind != "cpu":
                network = self._memo.get(generation(), self._network)  # a fork loses the GPU
            return network.scores(pieces, extras)

    def pieces(self, texts: Sequence[str]) -> Pieces:
        return Pieces.of(texts, self._memo.get("tokenizer", self._tokenizer))

    def check_shape(self, extra_columns: int, outputs: int) -> None:
        """The weights' own shapes need PyTorch, and are checked before the network is built."""
        check_config(json.loads(self.config))
        require(SHORTEST <= self.length <= LONGEST and self.tokenizer.ndim == 1)
        require(len(set(self.names)) == len(self.names) == len(self.weights))
        require(all(array.dtype.name in ("float16", "float32") for array in self.weights))
        require(self.pooled.shape[1:] == self.bias.shape == (outputs,))
        require(self.extras.shape == (extra_columns, outputs))

    @cached_property
    def _memo(self) -> Memo:
        return Memo()

    def _tokenizer(self) -> Tokenizer:
        import_pretrained("tokenizers", "finetune")
        with explained(_DAMAGED):
            tokens = int(json.loads(self.config)["vocab_size"])
            return Tokenizer(self.tokenizer.tobytes().decode(), tokens, self.length)

    def _network(self) -> Classifier:
        from sortal.learners.finetune.network import Classifier

        weights = dict(zip(self.names, self.weights, strict=True))
        return Classifier.saved(
            json.loads(self.config), weights, self.pooled, self.extras, self.bias
        )
