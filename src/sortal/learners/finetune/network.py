"""An encoder with a linear layer on top, in PyTorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.learners.finetune.architecture import build
from sortal.learners.finetune.device import Device, own_threads, torch
from sortal.learners.finetune.pieces import Pieces
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.threads import checkpoint

_ADVICE = "Close other programs that use it."


class Classifier:
    def __init__(self, encoder: Any, device: Device, *top: Array) -> None:
        """`top` is the linear layer: as `pooled`, `extras` and `bias` of the head."""
        self.encoder, self.device = encoder.to(device.kind), device
        self.pooled, self.extras, self.bias = (
            torch.tensor(array, dtype=torch.float32, device=device.kind) for array in top
        )

    @classmethod
    def saved(cls, config: dict[str, Any], weights: Mapping[str, Array], *top: Array) -> Classifier:
        """It scores in float32, so that a text scores the same in any batch."""
        device = Device.best(mixed=False)
        with device.explaining(_ADVICE), own_threads(), torch.inference_mode(False):
            tensors = {name: torch.tensor(a, dtype=torch.float32) for name, a in weights.items()}
            return cls(build(config, tensors).eval(), device, *top)

    def tensor(self, array: Array) -> Any:
        """On the weights' own GPU, since each thread has its own current one."""
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.bias.device)

    def logits(self, pieces: Pieces, extras: Matrix, rows: Offsets) -> Any:
        checkpoint()
        ids, mask = map(self.tensor, pieces.padded(rows))
        with self.device.autocast():
            states = self.encoder(input_ids=ids, attention_mask=mask)[0]
        mean = (states.float() * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)
        logits = mean @ self.pooled + self.bias
        if len(self.extras):  # several operations abort on an empty tensor on Apple's GPUs
            logits = logits + self.tensor(extras.take(rows).to_scipy().toarray()) @ self.extras
        return logits

    def scores(self, pieces: Pieces, extras: Matrix, rows: Offsets | None = None) -> Floats:
        rows = np.arange(len(extras)) if rows is None else rows
        scores = np.zeros((len(extras), len(self.bias)), np.float32)
        with self.device.explaining(_ADVICE), own_threads(), torch.no_grad():
            for run in pieces.runs(rows, self.device.pieces_a_pass // 4):
                scores[run] = self.logits(pieces, extras, run).cpu().numpy()
        require(np.isfinite(scores).all(), "its scores overflow")
        own: Floats = scores[rows]
        return own
