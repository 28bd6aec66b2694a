"""Runs a `Transformer` with onnxruntime, on a graph that is written here.

Published int8 graphs scale a whole batch by its largest value, so a text's score depends on its
neighbours. This one scales each token by itself. A batch holds texts of one length, unpadded.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sortal.features.pretrained.hub import import_pretrained
from sortal.features.pretrained.transformer import Layer, Linear, Norm, Transformer
from sortal.runtime.arrays import Array, Floats

_FUSED = "com.microsoft"  # the domain of onnxruntime's own operators
_ZERO = np.array(128, np.uint8)  # the zero point of quantised values


class Session:
    """Runs a network on no threads of its own, since callers run batches in parallel."""

    def __init__(self, network: Transformer, layers: tuple[int, ...]) -> None:
        """`layers` count from 1, and rise. Those past the last of them are not run."""
        self.network = network
        runtime = import_pretrained("onnxruntime", "encoder")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it would keep a plan for each shape of batch
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        graph = _Graph(network).serialised(layers)
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def states(self, ids: Array) -> list[Floats]:
        """Maps ids (texts by tokens) to each layer's hidden states (texts by tokens by width)."""
        network, length = self.network, ids.shape[1]
        start = network.tokens[ids] + network.positions[:length]
        inputs = {"start": start.reshape(-1, network.width), "shape": np.array(start.shape)}
        inputs["zeros"] = np.full(ids.size, _ZERO)
        if network.distances is not None:
            inputs["distances"] = network.attention_bias(length)[None]
        return [states.reshape(start.shape) for states in self._session.run(None, inputs)]


class _Graph:
    """Builds the ONNX graph. Its values are tokens by width, except inside attention."""

    def __init__(self, network: Transformer) -> None:
        self._onnx, self._network = import_pretrained("onnx", "encoder"), network
        helper = self._onnx.helper
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED, 1)]
        self._model = self._onnx.ModelProto(ir_version=8, opset_import=versions)
        self._graph = self._model.graph
        self._quantised: dict[str, tuple[str, str]] = {}

    def serialised(self, layers: tuple[int, ...]) -> bytes:
        network, kinds = self._network, self._onnx.TensorProto
        inputs = {"start": kinds.FLOAT, "shape": kinds.INT64, "zeros": kinds.UINT8}
        inputs |= {} if network.distances is None else {"distances": kinds.FLOAT}
        values = [self._normalised("start", network.norm)]
        for layer in network.layers[: layers[-1]]:
            values.append(self._layer(values[-1], layer))
        declare = self._onnx.helper.make_tensor_value_info
        self._graph.input.extend(declare(name, kind, None) for name, kind in inputs.items())
        self._graph.output.extend(declare(values[at], kinds.FLOAT, None) for at in layers)
        return bytes(self._model.SerializeToString())

    def _layer(self, value: str, layer: Layer) -> str:
        """Adds one transformer layer. Each product's bias is added by the operator after it."""
        *qkv, output, up, down = layer.linears
        attended = self._add(
            "MultiHeadAttention",
            *(self._add("Reshape", self._product(value, own), "shape") for own in qkv),
            np.concatenate([own.bias for own in qkv]),
            *([] if self._network.distances is None else ["", "distances"]),
            domain=_FUSED,
            num_heads=self._network.heads,
        )
        attended = self._add("Flatten", attended, axis=2)
        value = self._residual(value, attended, output, layer.norms[0])
        wide = self._add("BiasGelu", self._product(value, up), up.bias, domain=_FUSED)
        return self._residual(value, wide, down, layer.norms[1])

    def _residual(self, skipped: str, value: str, linear: Linear, norm: Norm) -> str:
        """Adds bias, residual and norm: fused SkipLayerNormalization is several times slower."""
        output = self._add("Add", self._product(value, linear), linear.bias)
        return self._normalised(self._add("Add", output, skipped), norm)

    def _normalised(self, value: str, norm: Norm) -> str:
        epsilon = self._network.epsilon
        return self._add("LayerNormalization", value, norm.gain, norm.bias, epsilon=epsilon)

    def _product(self, value: str, linear: Linear) -> str:
        weights = linear.weights
        if not weights.is_int8:
            return self._add("MatMul", value, weights[np.arange(len(weights))].T)
        if value not in self._quantised:
            largest = self._add("ReduceMax", self._add("Abs", value), axes=[1])
            step = self._add("Div", self._add("Max", largest, np.float32(1e-20)), np.float32(127))
            steps = self._add("Reshape", step, np.array([-1]))
            whole = self._add("QuantizeLinear", value, steps, "zeros", axis=0)
            self._quantised[value] = whole, step
        whole, step = self._quantised[value]
        inputs = whole, weights.values.T, np.float32(1), weights.steps, _ZERO
        return self._add("Mul", self._add("MatMulIntegerToFloat", *inputs, domain=_FUSED), step)

    def _add(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        name = f"value{len(self._graph.node)}"
        self._graph.node.append(self._onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, array: ArrayLike) -> str:
        name = f"constant{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(np.asarray(array), name))
        return name
