"""Reads a published encoder: its config, its tokenizer and its safetensors weights."""

from __future__ import annotations

import importlib
import json
import re
from dataclasses import dataclass
from typing import Any

from sortal.errors import SortalError
from sortal.features.pretrained.hub import ModelFiles, locate, reading
from sortal.features.pretrained.tokenizer import Tokenizer
from sortal.learners.finetune.network import build, plain_config, quietly, transformers
from sortal.learners.finetune.settings import FAMILIES
from sortal.runtime.progress import report

_SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
_VOCABULARIES = "vocab.txt", "vocab.json", "spm.model", "spiece.model", "sentencepiece.bpe.model"


@dataclass(frozen=True, eq=False)
class Published:
    source: str
    config: dict[str, Any]
    definition: str  # a tokenizer.json
    length: int
    tokenizer: Tokenizer
    encoder: Any

    @classmethod
    def load(cls, name: str, length: int) -> Published:
        source = locate(name)
        published, files = _config(source), _weight_files(source)
        definition, folder = _definition(source), source.fetch(*files)
        report(f"Loading {source.name}")
        with reading(source.name):
            config = plain_config(published)
            positions = config["max_position_embeddings"] - FAMILIES[config["model_type"]]
            length = min(length, positions)
            read = importlib.import_module("safetensors.torch").load_file
            weights = {key: value for file in files for key, value in read(folder / file).items()}
            encoder = build(config, weights)
        tokenizer = Tokenizer(definition, config["vocab_size"], length)
        label = f"{source.name} at {source.revision[:8]}" if source.revision else source.name
        return cls(label, config, definition, length, tokenizer, encoder)


def _config(source: ModelFiles) -> dict[str, Any]:
    config = source.read_json("config.json")
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise SortalError(
            f"{source.name} has no config.json with a model_type, so it is not a transformer. "
            "Give an encoder such as distilbert/distilbert-base-uncased."
        )
    if config["model_type"] not in FAMILIES:
        raise SortalError(
            f"{source.name} is of the type {config['model_type']!r:.40}, which finetune does not "
            f"take. Give a text encoder of one of these types: {', '.join(FAMILIES)}."
        )
    return config


def _weight_files(source: ModelFiles) -> list[str]:
    if "model.safetensors" in source.files:
        return ["model.safetensors"]
    if shards := sorted(filter(_SHARD.fullmatch, source.files)):
        return shards
    raise SortalError(
        f"{source.name} has no model.safetensors. ONNX files cannot be trained, and "
        "pytorch_model.bin is a pickle, which could run code. Give a model with safetensors "
        "weights; `save_pretrained` in transformers writes them."
    )


def _definition(source: ModelFiles) -> str:
    if (description := source.read_json("tokenizer.json")) is None:
        source.fetch("tokenizer.json", *_VOCABULARIES)  # or the library would make up an empty one
        folder = source.fetch(*_VOCABULARIES, "merges.txt", "tokenizer_config.json")
        with reading(source.name), quietly():
            loaded = transformers.AutoTokenizer.from_pretrained(
                folder, local_files_only=True, trust_remote_code=False
            )
            description = json.loads(loaded.backend_tokenizer.to_str())
    return json.dumps(description, ensure_ascii=False, separators=(",", ":"))
