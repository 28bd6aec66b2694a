"""Builds an encoder from a config and weights, with the library's own code and nothing else."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sortal.errors import require
from sortal.features.pretrained.hub import import_pretrained
from sortal.learners.finetune.device import Device, torch
from sortal.learners.finetune.settings import check_config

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
