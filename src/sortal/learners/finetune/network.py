"""Builds an encoder from a config and weights, and puts a linear layer on top, in PyTorch.

It runs the library's own code and nothing else.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from sortal.errors import require
from sortal.features.matrix import Matrix
from sortal.features.pretrained.hub import import_pretrained
from sortal.learners.finetune.device import Device, own_threads, torch
from sortal.learners.finetune.pieces import Pieces
from sortal.learners.finetune.settings import check_config
from sortal.runtime.arrays import Array, Floats, Offsets
from sortal.runtime.threads import checkpoint

transformers = import_pretrained("transformers", "finetune")

_UNUSED = "pooler."  # a layer on the first piece, which many checkpoints lack
_MOST_BUFFER_CELLS = 1 << 22
# Settings that DeBERTa and ModernBERT read, though their config classes do not list them.
_UNLISTED = {
    "attention_head_size",
    "conv_act",
    "conv_groups",
    "conv_kernel_size",
    "embedding_size",
    "head_dim",
    "norm_rel_ebd",
    "position_buckets",
    "share_att_key",
    "talking_head",
}
_ADVICE = "Close other programs that use it."


def plain_config(published: dict[str, Any]) -> dict[str, Any]:
    """A config.json in the library's present terms, and only what shapes the network."""
    with quietly():
        kind = transformers.CONFIG_MAPPING[published["model_type"]]
        return _own_settings(kind(**published).to_dict())


def build(settings: dict[str, Any], weights: Mapping[str, Any]) -> Any:
    """In float32 on the CPU. `weights` may bear a checkpoint's prefixes and extra layers."""
    check_config(settings)
    with Device("cpu").seeded(0), quietly():
        config = transformers.CONFIG_MAPPING[settings["model_type"]](**_own_settings(settings))
        kind = transformers.MODEL_MAPPING[type(config)]
        _check_size(kind, config, sum(tensor.numel() for tensor in weights.values()))
        encoder, loading = kind.from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # to name them here
        )
    unset = {*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])}
    for name in sorted(unset):
        require(name.startswith(_UNUSED), f"its weights have no {name} of the right shape")
    return encoder


def used_weights(encoder: Any) -> dict[str, Any]:
    return {name: p for name, p in encoder.named_parameters() if not name.startswith(_UNUSED)}


@contextmanager
def quietly() -> Iterator[None]:
    """Without the library's progress bars, and its report on the layers that go unused."""
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda _, args, options: logging.EmptyTqdm(*args, **options))
    logging.set_verbosity(logging.CRITICAL)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _own_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that all models share are dropped: among them, those that name code to load."""
    kind = settings["model_type"]
    own = transformers.CONFIG_MAPPING[kind]().to_dict().keys() | _UNLISTED
    own -= transformers.PreTrainedConfig().to_dict().keys()
    kept = {name: value for name, value in settings.items() if name in own and name[0] != "_"}
    return {**kept, "model_type": kind}


def _check_size(kind: Any, config: Any, stored: int) -> None:
    """On the meta device, where a tensor has a shape and takes no memory."""
    with torch.device("meta"):
        outline = kind(config)
    used = sum(tensor.numel() for tensor in used_weights(outline).values())
    whole = sum(tensor.numel() for tensor in outline.parameters())
    buffers = sum(tensor.numel() for tensor in outline.buffers())
    fits = used <= stored and whole <= 2 * used and buffers <= _MOST_BUFFER_CELLS
    require(fits, "its config describes a larger network than its weights")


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
