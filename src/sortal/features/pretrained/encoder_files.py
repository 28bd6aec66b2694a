"""Opens a sentence encoder by name or folder, and learns from its files how to use it."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from sortal.cautions import warn
from sortal.errors import SortalError
from sortal.features.pretrained import hub
from sortal.features.pretrained.embedder import Embedder, EncoderConfig, Pooling
from sortal.features.pretrained.encoder import (
    CONFIG,
    FEWEST_TOKENS,
    MOST_TOKENS,
    TOKENIZER,
    Bundle,
    SentenceEncoder,
    WeightsFile,
    files_hash,
    import_libraries,
)
from sortal.features.pretrained.transformer import Transformer
from sortal.features.pretrained.transformer_files import FAMILIES, is_supported

_POOLINGS: dict[str, Pooling] = {
    "mean_tokens": "mean", "mean": "mean", "cls_token": "cls", "cls": "cls",
    "max_tokens": "max", "max": "max",
}  # fmt: skip
_TOKENS_READ = 256  # more of a long text costs time, and adds nothing beside the n-grams
_PROMPTS = "config_sentence_transformers.json"

# No setting gives E5's prefix. It is known by a name or, if renamed, by its first biases.
_E5 = re.compile(r"(?<![a-z0-9])e5[-_ ](small|base|large)", re.IGNORECASE)
_E5_BIASES = (
    (0.16748, 0.10767, 0.00783, 0.01295, 0.03983, -0.03275, -0.03851, 0.03879),  # e5-small-v2
    (-0.02817, -0.01275, 0.03561, 0.09393, -0.06171, -0.01131, 0.01868, -0.00975),  # e5-base-v2
)
_BIAS_TOLERANCE = 6e-4  # allows bfloat16; all-MiniLM-L6-v2, a relative, is up to 0.009 away

# Fixed, so that the choice of precision owes nothing to the user's rows.
_PROBES = (
    "The parcel arrived two days late, and the box was crushed.",
    "How do I change the password on my account?",
    "A warm, funny film that never outstays its welcome",
    "Shares fell 4% after the bank cut its forecast for 2019.",
    "error 0x80070057 when installing the printer driver",
    "They scored twice in extra time to reach the final!",
    "no thanks",
    "Die Rechnung stimmt nicht, bitte rufen Sie mich zurück.",
)
_MOST_INT8_ERROR = 0.03  # squared error of int8, as a share of the variance between texts


def open_encoder(name: str, *, int8: bool = True, bundle: bool = False) -> SentenceEncoder:
    """Opens an encoder. A folder's is always bundled: its path is private, and only local."""
    import_libraries()
    source = hub.locate(name)
    with hub.reading(source.name):
        weights = _weights_file(source)
        config = _read_config(source)
        folder = source.fetch(CONFIG, TOKENIZER, weights)
        parts = Bundle.read(folder, weights)
        prefix = config.prefix or ("query: " if _is_e5(source, parts.network) else "")
        longest = min(config.longest, len(parts.network.positions), _TOKENS_READ)
        config = replace(config, prefix=prefix, longest=longest, words_first=True)
        embedder = parts.embedder(config)
        if int8:
            quantised = parts.in_int8()
            quick = Embedder(quantised.network, embedder.tokenizer, config)
            if int8 := _int8_is_accurate(embedder, quick):
                parts, embedder = quantised, quick
        kept = parts if bundle or not source.revision else None
        record = source.name, source.revision, weights, files_hash(folder, weights), config
        encoder = SentenceEncoder(*record, parts.network.width, int8, kept)
        encoder.check()
    encoder.memo.get(Embedder, lambda: embedder)
    return encoder


def _int8_is_accurate(exact: Embedder, quantised: Embedder) -> bool:
    """Returns whether int8 stays close to float32. Some models have outliers beyond 8 bits."""
    first, second = (each.embed(_PROBES) for each in (exact, quantised))
    return bool(np.square(first - second).mean() <= _MOST_INT8_ERROR * first.var(axis=0).mean())


def _weights_file(source: hub.ModelFiles) -> WeightsFile:
    present: list[WeightsFile] = [file for file in get_args(WeightsFile) if file in source.files]
    if not present or not {CONFIG, TOKENIZER} <= source.files:
        raise SortalError(
            f"{source.name} is not a sentence encoder that sortal can read. It needs {CONFIG}, "
            f"{TOKENIZER}, and model.safetensors or onnx/model.onnx."
        )
    config = source.read_json(CONFIG)
    if config.get("model_type") == "model2vec":
        raise SortalError(f"{source.name} is a Model2Vec model. Give its folder with --vectors.")
    if not is_supported(config):
        raise SortalError(
            f"{source.name} is of the type {config.get('model_type')!r:.40}, or has parts of its "
            f"own. The encoders that sortal runs are plain {', '.join(FAMILIES)}."
        )
    return present[0]


def _read_config(source: hub.ModelFiles) -> EncoderConfig:
    described = _original(source)
    modules = {
        module["type"].rpartition(".")[2]: module["path"]
        for module in described.read_json("modules.json") or []
    }
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise SortalError(
            f"{source.name} has a {min(others)} module, which sortal does not run. "
            "Choose an encoder that only pools and normalises."
        )
    if "Pooling" in modules:
        pooling = _pooling(described.read_json(f"{modules['Pooling']}/{CONFIG}"), source.name)
    else:
        pooling = "mean"
        message = f"{source.name} does not say how to pool its tokens, so their mean is taken."
        warn("pooling_guessed", message, indent="")
    own = described.read_json("sentence_bert_config.json") or {}
    longest = own.get("max_seq_length")
    longest = longest or (described.read_json("tokenizer_config.json") or {}).get(
        "model_max_length"
    )
    longest = min(max(int(longest or MOST_TOKENS), FEWEST_TOKENS), MOST_TOKENS)
    lower_case = bool(own.get("do_lower_case"))
    return EncoderConfig(pooling, "Normalize" in modules, _prefix(described), lower_case, longest)


def _original(source: hub.ModelFiles) -> hub.ModelFiles:
    """Finds the origin of an ONNX export, which names it but drops its descriptive files."""
    origin = str(source.read_json(CONFIG).get("_name_or_path"))
    converted = source.revision and not {"modules.json", "model.safetensors"} & source.files
    if converted and "/" in origin and hub.is_hub_name(origin):
        try:
            return hub.locate(origin)
        except SortalError as error:
            if not hub.is_refusal(error.__context__):  # or being offline would change the encoder
                raise
    return source


def _pooling(config: dict[str, Any], name: str) -> Pooling:
    switches = [key for key, on in config.items() if key.startswith("pooling_mode_") and on]
    mode = config.get("pooling_mode") or "+".join(switches).replace("pooling_mode_", "")
    if str(mode) not in _POOLINGS or not config.get("include_prompt", True):
        raise SortalError(
            f"{name} pools its tokens in a way that sortal lacks ({mode}). "
            "It has the mean, the maximum and the first token, of a text with its prefix."
        )
    return _POOLINGS[mode]


def _prefix(source: hub.ModelFiles) -> str:
    # Many models lack this file, so a cached copy without it is not taken for a part.
    config = source.read_json(_PROMPTS) if _PROMPTS in source.files else {}
    prompts = config.get("prompts") or {}
    folded = {key.lower(): text for key, text in prompts.items()}
    default = str(config.get("default_prompt_name"))
    named = folded.get("classification") or prompts.get(default, folded.get(default.lower()))
    return str(named or "")


def _is_e5(source: hub.ModelFiles, network: Transformer) -> bool:
    names = [source.name, str(source.read_json(CONFIG).get("_name_or_path"))]
    if source.folder and source.folder.parent.name == "snapshots":  # in the hub's cache
        names.append(source.folder.parents[1].name)
    if source.folder and "README.md" in source.files:
        card = (source.folder / "README.md").read_text("utf-8", "replace")
        names += re.findall("^#+ .*", card, re.MULTILINE)[:1]  # its title
    first = np.resize(network.norm.bias, len(_E5_BIASES[0]))
    by_weights = np.abs(first - np.array(_E5_BIASES)).max(axis=1).min() < _BIAS_TOLERANCE
    return bool(by_weights) or any(map(_E5.search, names))
