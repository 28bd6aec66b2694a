"""The pretrained vectors and encoder that a job asked for, each opened once and only if needed."""

from __future__ import annotations

import logging
import time
from dataclasses import replace

import numpy as np

from sortal.cautions import warn
from sortal.errors import SortalError
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.features.pretrained.block import Pretrained
from sortal.features.pretrained.encoder import SentenceEncoder
from sortal.model.finetuning import FinetuneRecipe
from sortal.model.recipe import Recipe
from sortal.runtime.progress import report
from sortal.runtime.threads import Memo
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.preparation import Preparation
from sortal.training.settings import Settings

ENGLISH = "intfloat/e5-small-v2"  # twice as slow as MiniLM, and far better on sentiment
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Common in English and not in its neighbours. They are about a fifth of its words.
_ENGLISH_WORDS = (
    "the and you that it with this my have be are not can what how from but they at your there "
    "would about been has will why when does if or its his she were which"
)
_LEAST_ENGLISH, _MOST_ACCENTED = 0.06, 0.03  # shares of the words
_SAMPLE = 64  # texts that are timed


class Sources:
    def __init__(self, settings: Settings, corpus: Corpus) -> None:
        self._settings, self._corpus, self._memo = settings, corpus, Memo()

    def attach(self, recipe: Recipe) -> Recipe:
        """The recipe, holding the vectors or the encoder that it asks for."""
        features, name = recipe.features, self._settings.encoder
        if isinstance(recipe, FinetuneRecipe) and name is not None:
            return replace(recipe, learner=replace(recipe.learner, encoder=str(name)))
        if not features.embedding or features.source is not None:
            return recipe
        return replace(recipe, features=replace(features, source=self._source(features)))

    def encoder_in_time(self, share: float, deadline: float | None) -> SentenceEncoder | None:
        """Returns None if embedding that share of the texts would take half of the time left."""
        encoder, texts = (
            self._memo.get(True, lambda: self._encoder(True)),
            self._corpus.inputs.texts,
        )
        if deadline is None:
            return encoder
        sample = list(texts.take(np.arange(0, len(texts), len(texts) // _SAMPLE + 1)))
        start = time.monotonic()
        encoder.embed(sample)
        seconds = (time.monotonic() - start) * share * len(texts) / len(sample)
        if time.monotonic() + 2 * seconds < deadline:
            return encoder
        cause = f"it needs about {seconds:.0f} s, too much of the time limit"
        warn("encoder_left_out", f"The encoder is left out: {cause}")
        return None

    def _source(self, features: Features) -> Pretrained:
        if features.embedding == "encoder":
            return self._memo.get(features.int8, lambda: self._encoder(features.int8))
        return self._memo.get("vectors", self._vectors)

    def _encoder(self, int8: bool) -> SentenceEncoder:
        from sortal.features.pretrained.encoder_files import open_encoder

        name = self._settings.encoder
        if name is None:
            name = ENGLISH if is_english(self._corpus) else MULTILINGUAL
            reason = "" if name == ENGLISH else ", since the texts do not look English"
            logging.getLogger("sortal").info("Encoder: %s%s.", name, reason)
        report("Opening the encoder")
        return open_encoder(str(name), int8=int8, bundle=self._settings.bundle)

    def _vectors(self) -> Pretrained:
        from sortal.features.pretrained.vector_files import COMMON_BYTES, read_vectors

        path, limit = self._settings.vectors, self._settings.max_size
        if path is None:
            raise SortalError("These features need word vectors. Give them with --vectors FILE.")
        room = COMMON_BYTES if limit is None else min(COMMON_BYTES, limit // 4)
        vectors = read_vectors(path, self._corpus.tokens(Preparation()).hashes, room)
        counts = vectors.counts(self._corpus, Preparation())
        if not len(counts.values):
            raise SortalError(
                f"No word of the texts has a vector in {path}. Are they in the same language?"
            )
        line = f"Kept {vectors}"
        if not vectors.tokenizer:
            share = vectors.coverage(self._corpus.tokens(Preparation()))
            line += f", which cover {share:.0%} of the texts' words"
        logging.getLogger("sortal").info("%s.", line)
        return vectors


def is_english(corpus: Corpus) -> bool:
    """Where in doubt, no: a multilingual encoder reads English too, but not the reverse."""
    tokens = corpus.tokens(Preparation())
    counts = np.bincount(tokens.ids, minlength=len(tokens.units))
    words = np.fromiter(map(str.isalpha, tokens.units), np.bool_)
    accented = words & ~np.fromiter(map(str.isascii, tokens.units), np.bool_)
    marks = Index.of(hash_whole(Texts.from_strings(_ENGLISH_WORDS.split())))
    english, total = counts[marks.find(tokens.hashes) >= 0].sum(), counts[words].sum()
    return bool(
        english > _LEAST_ENGLISH * total and counts[accented].sum() < _MOST_ACCENTED * total
    )
