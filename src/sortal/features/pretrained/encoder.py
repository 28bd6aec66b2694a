"""Defines what a model records of a frozen sentence encoder, and fetches it when needed."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from sortal.errors import SortalError, require
from sortal.features.pretrained import hub
from sortal.features.pretrained.embedder import Embedder, EncoderConfig, Layers
from sortal.features.pretrained.embedding_cache import cached
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.features.pretrained.transformer import Transformer
from sortal.features.pretrained.transformer_files import read_network
from sortal.runtime.arrays import Floats
from sortal.runtime.threads import Memo
from sortal.tables.texts import Texts

WeightsFile = Literal["model.safetensors", "onnx/model.onnx", "model.onnx"]
CONFIG, TOKENIZER = "config.json", "tokenizer.json"
FEWEST_TOKENS, MOST_TOKENS = 8, 512  # that an encoder reads of a text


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

    def embedder(self, config: EncoderConfig) -> Embedder:
        tokenizer = Tokenizer(self.tokenizer[0], len(self.network.tokens), config.longest)
        return Embedder(self.network, tokenizer, config)

    def check(self) -> None:
        require(len(self.tokenizer) == 1)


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

    @property
    def embedder(self) -> Embedder:
        def load() -> Embedder:
            return (self.bundle or self._fetch()).embedder(self.config)

        return self.memo.get(Embedder, load)

    @property
    def usual_layers(self) -> Layers:
        """Returns the layers that the search reads: one at the end of each quarter."""
        depth = len(self.embedder.network.layers)
        return tuple(sorted({-(-depth * quarter // 4) for quarter in (1, 2, 3, 4)}))

    def embed(self, texts: Sequence[str], layers: Layers = (), *, keep: bool = False) -> Floats:
        """Embeds distinct texts. With `keep`, they go through the cache on disk."""
        embedder = self.embedder
        if max(layers, default=0) > (depth := len(embedder.network.layers)):
            raise SortalError(f"{self.name} has {depth} layers, so no layer {max(layers)}.")
        if not keep:
            return embedder.embed(texts, layers)
        identity = repr((self.sha256, self.config, self.int8, layers))
        width = self.width * max(len(layers), 1)
        return cached(identity, texts, width, lambda some: embedder.embed(some, layers))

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
