"""Reads a `Transformer` from a model's config and its weights, in safetensors or ONNX."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from sortal.features.pretrained.hub import import_pretrained
from sortal.features.pretrained.quantisation import QuantisedMatrix
from sortal.features.pretrained.transformer import Layer, Linear, Norm, Transformer
from sortal.runtime.arrays import Array, Floats

# A layer's name, then those of its six linear maps and two norms.
_BERT = (
    "encoder.layer attention.self.query attention.self.key attention.self.value "
    "attention.output.dense intermediate.dense output.dense attention.output.LayerNorm "
    "output.LayerNorm"
)
_DISTILBERT = (
    "transformer.layer attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "ffn.lin1 ffn.lin2 sa_layer_norm output_layer_norm"
)
_MPNET = (
    "encoder.layer attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
    "intermediate.dense output.dense attention.LayerNorm output.LayerNorm"
)
# By `model_type`: the names, and the first position that is used.
FAMILIES = {
    "bert": (_BERT, 0),
    "distilbert": (_DISTILBERT, 0),
    "mpnet": (_MPNET, 2),
    "roberta": (_BERT, 2),
    "xlm-roberta": (_BERT, 2),
}
_TOKENS = "embeddings.word_embeddings.weight"


def is_supported(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in FAMILIES
        and config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and "auto_map" not in config  # which stands for code of the model's own
    )


def read_network(config: Mapping[str, Any], weights: Path) -> Transformer:
    arrays = _named_arrays(weights)
    names, first = FAMILIES[config["model_type"]]
    stack, *parts = names.split()

    def both(name: str) -> tuple[Floats, Floats]:
        return arrays[f"{name}.weight"], arrays[f"{name}.bias"]

    def layer(number: int) -> Layer:
        pairs = [both(f"{stack}.{number}.{part}") for part in parts]
        linears = tuple(Linear(QuantisedMatrix.of(matrix), bias) for matrix, bias in pairs[:6])
        return Layer(linears, tuple(Norm(*pair) for pair in pairs[6:]))

    positions = arrays["embeddings.position_embeddings.weight"][first:]
    if (kinds := arrays.get("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + kinds[0]
    network = Transformer(
        QuantisedMatrix.of(arrays[_TOKENS]),
        positions,
        Norm(*both("embeddings.LayerNorm")),
        tuple(map(layer, range(config.get("num_hidden_layers") or config["n_layers"]))),
        config.get("num_attention_heads") or config["n_heads"],
        float(config.get("layer_norm_eps", 1e-12)),
        arrays["encoder.relative_attention_bias.weight"] if names == _MPNET else None,
    )
    network.check()
    return network


def _named_arrays(path: Path) -> dict[str, Floats]:
    """Loads the weights by name, dropping a task model's prefix and updating older names."""
    arrays = _from_onnx(path) if path.suffix == ".onnx" else safetensors.numpy.load_file(path)
    prefix = next((name for name in arrays if name.endswith(_TOKENS)), "").removesuffix(_TOKENS)
    return {
        name.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): (
            np.asarray(array, np.float32)
        )
        for name, array in arrays.items()
    }


def _from_onnx(path: Path) -> dict[str, Array]:
    """Reads ONNX weights. An export leaves a matrix nameless, so it is named after its bias."""
    onnx = import_pretrained("onnx", "encoder")
    graph = onnx.ModelProto.FromString(path.read_bytes()).graph
    inside = (tensor for tensor in graph.initializer if not tensor.external_data)
    arrays = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in inside}
    matrices = {}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in arrays:  # equal arrays are stored once
            arrays[node.output[0]] = arrays[node.input[0]]
        elif node.op_type == "MatMul" and node.input[1] in arrays:
            matrices[node.output[0]] = arrays[node.input[1]]
        elif node.op_type == "Add":
            for bias, product in node.input, reversed(node.input):
                if bias.endswith(".bias") and product in matrices:
                    arrays[bias.removesuffix("bias") + "weight"] = matrices[product].T
    return arrays
