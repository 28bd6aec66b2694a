"""Gives texts vectors in which like texts are near: from encoders, or else from their n-grams."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from importlib.util import find_spec

import numpy as np

from sortal.cautions import warn
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.features.pretrained.embedder import unit_rows
from sortal.features.pretrained.encoder import SentenceEncoder
from sortal.options import FileName
from sortal.runtime.arrays import Floats
from sortal.runtime.progress import report
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.training.sources import ENGLISH, MULTILINGUAL, is_english

NO_ENCODER = "none"
READ_CHARACTERS = 600  # of each text; more of a long text is worth less than more texts
# MiniLM knows topics and E5 sentiment. Together they beat either by several points on intents.
_ENGLISH_PAIR = ("sentence-transformers/all-MiniLM-L6-v2", ENGLISH)
_DEFAULTS = _ENGLISH_PAIR, (MULTILINGUAL,)
_DIMENSIONS = 256
_LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "platformdirs", "tokenizers")

Embed = Callable[[Sequence[str]], Floats]


class Space:
    """A space is fitted to some texts, whose unit `vectors` it holds, and can place others."""

    def __init__(self, corpus: Corpus, encoders: tuple[str, ...]) -> None:
        opened = list(map(_default_encoder if encoders in _DEFAULTS else _encoder, encoders))
        self.encoders = tuple(encoder.name for encoder in opened)  # a folder's path is private
        embeds: list[Embed] = [partial(encoder.embed, keep=True) for encoder in opened]
        self._embeds = embeds or [_by_ngrams(corpus)]
        parts = self._embedded(corpus.inputs.texts)
        self._centres = [part.mean(axis=0) * (len(part) > 1) for part in parts]
        joined = self._joined(parts)
        self._axes = np.linalg.eigh(joined.T @ joined)[1][:, -_DIMENSIONS:]
        self.vectors = unit_rows(joined @ self._axes)

    def place(self, texts: Texts) -> Floats:
        """Returns unit vectors, and zeros for a text of which nothing is known."""
        return unit_rows(self._joined(self._embedded(texts)) @ self._axes)

    def _embedded(self, texts: Texts) -> list[Floats]:
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(text[:READ_CHARACTERS], len(numbers)) for text in texts]
        return [embed(list(numbers))[rows] for embed in self._embeds]

    def _joined(self, parts: list[Floats]) -> Floats:
        pairs = zip(parts, self._centres, strict=True)
        return np.hstack([unit_rows(p - centre) * p.any(1, keepdims=True) for p, centre in pairs])


def encoders_for(corpus: Corpus, asked: FileName | None) -> tuple[str, ...]:
    """Returns the encoders to teach with: the one asked for, or those for the texts' language."""
    if asked is not None:
        return () if asked == NO_ENCODER else (str(asked),)
    if not all(map(find_spec, _LIBRARIES)):
        warn(
            "no_encoder",
            "Without the encoder extra, a name matches only texts that share its words. With it, "
            "public sets of intents score 15 to 25 points more from names alone, and about 10 "
            'more at ten labels a class. Run `pip install ".[encoder]"` in a clone of sortal.',
        )
        return ()
    names = _ENGLISH_PAIR if is_english(corpus) else (MULTILINGUAL,)
    logging.getLogger("sortal").info("Comparing texts with %s.", " and ".join(names))
    return names


def _encoder(name: str) -> SentenceEncoder:
    from sortal.features.pretrained.encoder_files import open_encoder

    report("Opening the encoder")
    return open_encoder(name)


_default_encoder = lru_cache(2)(_encoder)  # labelling and then training open each just once


def _by_ngrams(corpus: Corpus) -> Embed:
    features = Features(subwords=(3, 5), min_df=2, top_k=30_000, svd=_DIMENSIONS)
    featurizer = features.fit(Corpus(Inputs(corpus.inputs.texts)).rows())

    def embed(texts: Sequence[str]) -> Floats:
        assert featurizer.projection is not None
        rows = Corpus(Inputs(Texts.from_strings(texts))).rows()
        vectors = unit_rows(featurizer.projection.project(featurizer.terms(rows)))
        return np.pad(vectors, ((0, 0), (0, 1)))  # so that texts without a word have a width

    return embed
