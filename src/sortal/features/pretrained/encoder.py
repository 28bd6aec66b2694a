"""Embeds texts with a frozen sentence encoder, and defines what a model records of it."""

from __future__ import annotations

import hashlib
import json
import re
import time
import weakref
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sortal.cautions import warn
from sortal.errors import SortalError, require
from sortal.features.pretrained import hub
from sortal.features.pretrained.embedding_cache import cached
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.features.pretrained.transformer import Transformer
from sortal.features.pretrained.transformer_files import read_network
from sortal.features.pretrained.transformer_graph import Session
from sortal.runtime.arrays import Array, Bools, Floats
from sortal.runtime.progress import report
from sortal.runtime.threads import Memo, checkpoint, parallel_map
from sortal.tables.texts import Texts

Pooling = Literal["mean", "cls", "max"]
WeightsFile = Literal["model.safetensors", "onnx/model.onnx", "model.onnx"]
CONFIG, TOKENIZER = "config.json", "tokenizer.json"
FEWEST_TOKENS, MOST_TOKENS = 8, 512  # that an encoder reads of a text

_TOKENS_A_BATCH = 256  # larger batches are no quicker, since they leave the cache
_TEXTS_A_SORT = 1 << 14


@dataclass(frozen=True, eq=False)
class Embedded:
    vectors: Floats
    known: Bools  # whether the text has a token that has a vector


@dataclass(frozen=True)
class EncoderConfig:
    """Holds an encoder's configuration: how it reads a text and pools its tokens."""

    pooling: Pooling
    normalise: bool
    prefix: str
    lower_case: bool
    longest: int  # tokens


@dataclass(frozen=True, eq=False)
class Bundle:
    network: Transformer
    tokenizer: Texts  # one text: its JSON

    @classmethod
    def read(cls, folder: Path, weights: WeightsFile) -> Bundle:
        network = read_network(json.loads((folder / CONFIG).read_bytes()), folder / weights)
        return cls(network, Texts.from_strings([(folder / TOKENIZER).read_text("utf-8")]))

    def in_int8(self) -> Bundle:
        return Bundle(self.network.in_int8(), self.tokenizer)

    def check(self) -> None:
        require(len(self.tokenizer) == 1)


class Embedder:
    """Runs a loaded encoder: tokenises texts, batches them and pools the hidden states."""

    def __init__(self, network: Transformer, tokenizer: Tokenizer, config: EncoderConfig) -> None:
        self._session, self.tokenizer, self._config = Session(network), tokenizer, config
        self._fixed_tokens = tokenizer.count_known(self._tokens("")[0])  # special and prefix

    @classmethod
    def of(cls, bundle: Bundle, config: EncoderConfig) -> Embedder:
        tokenizer = Tokenizer(bundle.tokenizer[0], len(bundle.network.tokens), config.longest)
        return cls(bundle.network, tokenizer, config)

    def embed(self, texts: Sequence[str]) -> tuple[Embedded, Bools]:
        """Returns embeddings, each independent of the rest, and which texts were truncated."""
        vectors = np.zeros((len(texts), self._session.network.width), np.float32)
        known, cut = np.zeros((2, len(texts)), np.bool_)
        started, done = time.monotonic(), [0]
        sizes = [min(len(text), 4 * self._config.longest) + 8 for text in texts]  # a guess at work
        size = sum(sizes)

        def run(batch: list[tuple[list[int], int]]) -> None:
            ids, rows = zip(*batch, strict=True)
            vectors[list(rows)] = self._pooled(self._session.states(np.array(ids)))
            done[0] += sum(sizes[row] for row in rows)
            left = (time.monotonic() - started) * (size / done[0] - 1)
            report(f"Embedding {len(texts):,} texts: {done[0] / size:.0%}, {left:.0f} s left")

        for start in range(0, len(texts), _TEXTS_A_SORT):
            by_length: dict[int, list[tuple[list[int], int]]] = {}
            for row in range(start, min(start + _TEXTS_A_SORT, len(texts))):
                checkpoint()
                ids, cut[row] = self._tokens(texts[row])
                known[row] = self.tokenizer.count_known(ids) > self._fixed_tokens
                if known[row]:
                    by_length.setdefault(len(ids), []).append((ids, row))
            batches = [
                own[at : at + step]
                for length, own in sorted(by_length.items(), reverse=True)
                for step in [max(1, _TOKENS_A_BATCH // length)]
                for at in range(0, len(own), step)
            ]
            parallel_map(run, batches)
        return Embedded(vectors, known), cut

    def _tokens(self, text: str) -> tuple[list[int], bool]:
        text = (self._config.prefix + text).strip()
        return self.tokenizer.cut(text.lower() if self._config.lower_case else text)

    def _pooled(self, states: Floats) -> Array:
        pooling = self._config.pooling
        pooled = states[:, 0] if pooling == "cls" else getattr(states, pooling)(axis=1)
        return unit_rows(pooled) if self._config.normalise else pooled


@dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """Records an encoder. Unless bundled, it is fetched at first use and must match `sha256`."""

    name: str
    revision: str
    weights: WeightsFile
    sha256: str  # see `files_hash`
    config: EncoderConfig
    width: int
    int8: bool
    bundle: Bundle | None

    def __str__(self) -> str:
        revision = f" at {self.revision[:8]}" if self.revision else ""
        where = "in this file" if self.bundle else "fetched when first needed"
        return f"{self.name}{revision}, {'int8' if self.int8 else 'float32'}, {where}"

    def to_dict(self) -> dict[str, Any]:
        facts = {key: getattr(self, key) for key in ("name", "revision", "sha256", "width", "int8")}
        return {"kind": "encoder", **facts, **asdict(self.config), "bundled": bool(self.bundle)}

    @cached_property
    def memo(self) -> Memo:
        return Memo()

    def embed(self, texts: Texts, *, announce: bool = False) -> Embedded:
        """Embeds texts, and caches the result while they live, so a report can reuse it."""
        memos: weakref.WeakKeyDictionary[Texts, Memo]
        memos = self.memo.get(Texts, weakref.WeakKeyDictionary)
        return memos.setdefault(texts, Memo()).get(Embedded, lambda: self._embed(texts, announce))

    def embed_for_training(self, texts: Sequence[str]) -> Floats:
        """Embeds distinct texts, through the cache on disk. An unknown text gets zeros."""
        identity = repr((self.sha256, self.config, self.int8))
        return cached(
            identity, texts, self.width, lambda some: self._embedder.embed(some)[0].vectors
        )

    @property
    def _embedder(self) -> Embedder:
        return self.memo.get(
            Embedder, lambda: Embedder.of(self.bundle or self._fetch(), self.config)
        )

    def _embed(self, texts: Texts, announce: bool) -> Embedded:
        numbers: dict[str, int] = {}
        rows = np.fromiter((numbers.setdefault(t, len(numbers)) for t in texts), np.int64)
        embedder = self._embedder
        if announce:
            embedder.tokenizer.warn_of_unknown(self.name, list(numbers))
        distinct, cut = embedder.embed(list(numbers))
        if announce and cut.any():
            some, most = f"{cut[rows].sum():,} of {len(rows):,} texts", self.config.longest
            message = f"{some} are longer than {most} tokens, and the encoder reads only that far"
            warn("texts_cut", message)
        return Embedded(distinct.vectors[rows], distinct.known[rows])

    def _fetch(self) -> Bundle:
        import_libraries()
        advice = ". This model needs that encoder; one trained with --bundle carries it."
        folder = hub.download(self.name, self.revision, (CONFIG, TOKENIZER, self.weights), advice)
        if files_hash(folder, self.weights) != self.sha256:
            raise SortalError(
                f"The files of {self.name} in {folder} are not those that the model was trained "
                "with. Delete that folder to download them again, or train a new model."
            )
        with hub.reading(self.name):
            bundle = Bundle.read(folder, self.weights)
            self._check_fit(bundle.network)
        return bundle.in_int8() if self.int8 else bundle

    def check(self) -> None:
        require(FEWEST_TOKENS <= self.config.longest <= MOST_TOKENS and self.width > 0)
        require(re.fullmatch("[0-9a-f]{64}", self.sha256))
        if self.bundle is None:
            require(hub.is_hub_name(self.name) and re.fullmatch("[0-9a-f]{40}", self.revision))
        else:
            self._check_fit(self.bundle.network)

    def _check_fit(self, network: Transformer) -> None:
        require(network.width == self.width and len(network.positions) >= self.config.longest)


def import_libraries() -> None:
    """Imports the libraries, so that no download is wasted. onnx also gives NumPy bfloat16."""
    for package in "onnxruntime", "onnx", "tokenizers":
        hub.import_pretrained(package, "encoder")


def files_hash(folder: Path, weights: WeightsFile) -> str:
    """Returns a hash of the SHA-256 digests of the config, the tokenizer and the weights."""
    whole = hashlib.sha256()
    for name in CONFIG, TOKENIZER, weights:
        with (folder / name).open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def unit_rows(vectors: Array) -> Floats:
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    unit: Floats = vectors / np.maximum(lengths, np.float32(1e-12))
    return unit
