"""Runs a loaded encoder: tokenises texts, batches them and pools the hidden states."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.features.pretrained.transformer import Transformer
from sortal.features.pretrained.transformer_graph import Session
from sortal.runtime.arrays import Array, Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import Memo, checkpoint, parallel_map

Pooling = Literal["mean", "cls", "max"]
Layers = tuple[int, ...]  # rising from 1; none means the embedding as the model publishes it

_TOKENS_A_BATCH = 256  # larger batches are no quicker, since they leave the cache
_TEXTS_A_SORT = 1 << 14
_MOST_CHARACTERS = 1 << 13
_WORD = re.compile(r"""[("']*[A-Za-z][A-Za-z'-]*[.,:;?!)"']*""")  # no address, number or ruler


@dataclass(frozen=True)
class EncoderConfig:
    """Holds an encoder's configuration: how it reads a text and pools its tokens."""

    pooling: Pooling
    normalise: bool
    prefix: str
    lower_case: bool
    longest: int  # tokens
    words_first: bool = False  # a text that is too long loses all but its words before it is cut


class Embedder:
    def __init__(self, network: Transformer, tokenizer: Tokenizer, config: EncoderConfig) -> None:
        self.network, self.tokenizer, self._config = network, tokenizer, config
        self._sessions = Memo()
        self._fixed_tokens = tokenizer.count_known(self.tokens("")[0])  # special and prefix

    def embed(self, texts: Sequence[str], layers: Layers = ()) -> Floats:
        """Returns each text's layers side by side, or zeros if it has no known token.

        A text's vector does not depend on the other texts.
        """
        network = self.network
        read = layers or (len(network.layers),)
        session = self._sessions.get(read, lambda: Session(network, read))
        vectors = np.zeros((len(texts), len(read) * network.width), np.float32)
        started, done = time.monotonic(), [0]
        sizes = [min(len(text), 4 * self._config.longest) + 8 for text in texts]  # a guess at work
        size = sum(sizes)

        def run(batch: list[tuple[list[int], int]]) -> None:
            ids, rows = zip(*batch, strict=True)
            states = session.states(np.array(ids))
            vectors[list(rows)] = self._layered(states, read) if layers else self._pooled(*states)
            done[0] += sum(sizes[row] for row in rows)
            left = (time.monotonic() - started) * (size / done[0] - 1)
            report(f"Embedding {len(texts):,} texts: {done[0] / size:.0%}, {left:.0f} s left")

        for start in range(0, len(texts), _TEXTS_A_SORT):
            by_length: dict[int, list[tuple[list[int], int]]] = {}
            for row in range(start, min(start + _TEXTS_A_SORT, len(texts))):
                checkpoint()
                ids = self.tokens(texts[row])[0]
                if self.tokenizer.count_known(ids) > self._fixed_tokens:
                    by_length.setdefault(len(ids), []).append((ids, row))
            batches = [
                own[at : at + step]
                for length, own in sorted(by_length.items(), reverse=True)
                for step in [max(1, _TOKENS_A_BATCH // length)]
                for at in range(0, len(own), step)
            ]
            parallel_map(run, batches)
        return vectors

    def tokens(self, text: str) -> tuple[list[int], bool]:
        """Returns the token ids, and whether the text was truncated."""
        ids, cut = self._cut(text)
        if cut and self._config.words_first:
            pieces = text[:_MOST_CHARACTERS].split()
            words = [own for own in pieces if not own.isascii() or _WORD.fullmatch(own)]
            if 4 * len(words) > len(pieces):  # or it is a log or code, whose symbols matter
                ids = self._cut(" ".join(words))[0]
        return ids, cut

    def _cut(self, text: str) -> tuple[list[int], bool]:
        text = (self._config.prefix + text).strip()
        return self.tokenizer.cut(text.lower() if self._config.lower_case else text)

    def _pooled(self, states: Floats) -> Array:
        pooling = self._config.pooling
        pooled = states[:, 0] if pooling == "cls" else getattr(states, pooling)(axis=1)
        return unit_rows(pooled) if self._config.normalise else pooled

    def _layered(self, states: list[Floats], layers: Layers) -> Array:
        """Only the last layer was trained for the model's own pooling. The others are averaged."""
        pooled = (
            self._pooled(own) if layer == len(self.network.layers) else own.mean(axis=1)
            for layer, own in zip(layers, states, strict=True)
        )
        return np.hstack(list(map(unit_rows, pooled)))


def unit_rows(vectors: Array) -> Floats:
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    unit: Floats = vectors / np.maximum(lengths, np.float32(1e-12))
    return unit
