"""An encoder with a linear layer on top, in PyTorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.features.raw_text import extras_in
from sortal.learners.finetune.architecture import build
from sortal.learners.finetune.device import Device, own_threads, torch
from sortal.learners.finetune.pieces import Pieces
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.threads import checkpoint


class Network:
    def __init__(self, encoder: Any, device: Device, *top: Array) -> None:
        """`top` is the linear layer: as `pooled`, `extras` and `bias` of the head."""
        self.encoder, self.device = encoder.to(device.kind), device
        self.pooled, self.extras, self.bias = (
            torch.tensor(array, dtype=torch.float32, device=device.kind) for array in top
        )

    @classmethod
    def saved(cls, config: dict[str, Any], weights: Mapping[str, Array], *top: Array) -> Network:
        """It scores in float32, so that a text scores the same in any batch."""
        with own_threads(), torch.inference_mode(False):
            tensors = {name: torch.tensor(a, dtype=torch.float32) for name, a in weights.items()}
            return cls(build(config, tensors).eval(), Device.best(mixed=False), *top)

    def tensor(self, array: Array) -> Any:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device.kind)

    def logits(self, pieces: Pieces, matrix: Matrix, rows: Offsets) -> Any:
        checkpoint()
        ids, mask = pieces.padded(rows, self.encoder.config.pad_token_id or 0)
        # On a GPU, an index out of range would spoil every later call too.
        require(ids.max() < self.encoder.config.vocab_size, "its tokenizer is another model's")
        present = self.tensor(mask)
        with self.device.autocast():
            states = self.encoder(input_ids=self.tensor(ids), attention_mask=present)[0]
        mean = (states.float() * present[:, :, None]).sum(1) / present.sum(1, keepdim=True)
        return mean @ self.pooled + self.tensor(extras_in(matrix, rows)) @ self.extras + self.bias


def score(network: Network, pieces: Pieces, matrix: Matrix, rows: Offsets | None = None) -> Floats:
    rows = np.arange(len(matrix)) if rows is None else rows
    scores = np.zeros((len(matrix), len(network.bias)), np.float32)
    with own_threads(), torch.no_grad():
        for run in pieces.runs(rows, network.device.pieces_a_pass // 4):
            scores[run] = network.logits(pieces, matrix, run).cpu().numpy()
    require(np.isfinite(scores).all(), "its scores overflow")
    own: Floats = scores[rows]
    return own
