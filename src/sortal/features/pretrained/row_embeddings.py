"""Embeds the rows of a column of texts when they are first needed, and each distinct text once."""

from __future__ import annotations

import weakref

import numpy as np

from sortal.cautions import warn
from sortal.features.pretrained.embedder import Layers
from sortal.features.pretrained.encoder import SentenceEncoder
from sortal.runtime.arrays import Floats, Offsets
from sortal.runtime.forks import ProcessLock
from sortal.tables.texts import Texts

_SAMPLED = 1_000  # texts, to tell how many are too long


def embedded(encoder: SentenceEncoder, texts: Texts, rows: Offsets, layers: Layers) -> Floats:
    """Returns some rows' vectors. They are kept while the texts live, so a report reuses them."""
    return _store(encoder, texts, layers).of(encoder, texts, rows, layers)


def embed_for_training(
    encoder: SentenceEncoder, texts: Texts, rows: Offsets, layers: Layers
) -> None:
    """Embeds rows ahead of the fits that would wait for them, through the cache on disk."""
    if layers and set(layers) <= set(encoder.usual_layers):  # one entry then serves any depth
        layers = encoder.usual_layers
    if not (store := _store(encoder, texts, layers)).keep:
        store.keep = True
        _warn_of_unread(encoder, texts)
    store.fill(encoder, texts, rows)


class _Store:
    def __init__(self, rows: int, width: int, layers: Layers) -> None:
        self.layers, self.keep, self._lock = layers, False, ProcessLock()
        self._places = np.full(rows, -1)
        self._table = np.empty((0, max(len(layers), 1), width), np.float32)

    def has(self, layers: Layers) -> bool:
        return set(layers) <= set(self.layers) and bool(layers) == bool(self.layers)

    def of(self, encoder: SentenceEncoder, texts: Texts, rows: Offsets, layers: Layers) -> Floats:
        self.fill(encoder, texts, rows)
        read = [self.layers.index(layer) for layer in layers] or [0]
        found: Floats = self._table[self._places[rows][:, None], read]
        return found.reshape(len(rows), len(read) * encoder.width)

    def fill(self, encoder: SentenceEncoder, texts: Texts, rows: Offsets) -> None:
        with self._lock:
            if not len(missing := rows[self._places[rows] < 0]):
                return
            numbers: dict[str, int] = {}
            places = [numbers.setdefault(text, len(numbers)) for text in texts.take(missing)]
            vectors = encoder.embed(list(numbers), self.layers, keep=self.keep)
            start, vectors = len(self._table), vectors.reshape(-1, *self._table.shape[1:])
            self._table = np.concatenate([self._table, vectors]) if start else vectors
            self._places[missing] = np.add(places, start)


def _store(encoder: SentenceEncoder, texts: Texts, layers: Layers) -> _Store:
    every: weakref.WeakKeyDictionary[Texts, list[_Store]]
    every = encoder.memo.get(Texts, weakref.WeakKeyDictionary)
    stores = every.setdefault(texts, [])
    if not any(store.has(layers) for store in stores):
        stores.append(_Store(len(texts), encoder.width, layers))
    return next(store for store in stores if store.has(layers))


def _warn_of_unread(encoder: SentenceEncoder, texts: Texts) -> None:
    sample = list(texts.take(np.arange(0, len(texts), len(texts) // _SAMPLED + 1)))
    encoder.embedder.tokenizer.warn_of_unknown(encoder.name, sample)
    if share := np.mean([encoder.embedder.tokens(text)[1] for text in sample]):
        some, most = f"{max(share, 0.01):.0%} of the texts", encoder.config.longest
        warn("texts_cut", f"{some} are longer than {most} tokens, and the encoder reads no more")
