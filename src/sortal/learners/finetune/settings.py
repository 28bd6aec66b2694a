"""The settings of fine-tuning, and the limits on a config, which a stranger's file may hold."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from sortal.errors import SortalError, require


@dataclass(frozen=True)
class Finetune:
    name: ClassVar[str] = "finetune"

    encoder: str = "distilbert/distilbert-base-uncased"  # a name on the hub, or a folder
    rate: float = 5e-5
    weight_decay: float = 0.01
    batch: int = 32
    epochs: int = 0  # at most; 0 is 3, or up to 20 where the rows are few
    patience: int = 3  # epochs without a lower validation loss before it stops; 0 never stops
    length: int = 128  # word pieces read of each text
    mixed: bool = True  # train with 16-bit arithmetic where the hardware has it

    def __post_init__(self) -> None:
        for setting, valid, expected in (
            ("encoder", self.encoder.strip(), "a model's name or folder"),
            ("rate", 0 < self.rate <= 0.01, "above 0 and at most 0.01, such as 5e-5"),
            ("weight_decay", 0 <= self.weight_decay <= 1, "from 0 to 1"),
            ("batch", self.batch > 0, "1 or more"),
            ("epochs", self.epochs >= 0, "1 or more, or 0 to go by the number of rows"),
            ("patience", self.patience >= 0, "0 or more"),
            ("length", SHORTEST <= self.length <= LONGEST, f"from {SHORTEST} to {LONGEST:,}"),
        ):
            if not valid:
                given = getattr(self, setting)
                raise SortalError(f"For finetune, {setting} should be {expected}, not {given!r}.")


SHORTEST, LONGEST = 8, 2048  # word pieces of a text

# Each architecture, and how many of its positions are reserved. The list is closed: a few of the
# library's other models fetch and run code, and their configs have sizes that are not bounded here.
FAMILIES = {
    "albert": 0,
    "bert": 0,
    "camembert": 2,
    "deberta": 0,
    "deberta-v2": 0,
    "distilbert": 0,
    "electra": 0,
    "ernie": 0,
    "megatron-bert": 0,
    "modernbert": 0,
    "mpnet": 2,
    "rembert": 0,
    "roberta": 2,
    "roformer": 0,
    "xlm-roberta": 2,
    "xlm-roberta-xl": 2,
}

_MOST_LAYERS = 128
_LARGEST_SIZE, _LARGEST_ID, _MOST_POSITIONS = 1 << 15, 1 << 21, 1 << 16


def check_config(config: Any) -> None:
    """Bounds what building the network, or running it, takes beyond the weights themselves."""
    require(isinstance(config, dict), "its config is not a table")
    require(config.get("model_type") in FAMILIES, "its kind of transformer is unknown")
    for name, value in _settings(config, ""):
        whole = type(value) is int or (type(value) is float and "theta" not in name)
        require(not whole or abs(value) <= _largest(name), f"its {name:.40} is out of range")
    layers = config.get("num_hidden_layers", 1), config.get("num_hidden_groups", 1)
    inner = config.get("inner_group_num", 1)
    require(type(inner) is int and inner * max(layers) <= _MOST_LAYERS, "it has too many layers")


def _largest(name: str) -> int:
    if name == "vocab_size" or name.endswith(("_id", "theta")):
        return _LARGEST_ID
    if name == "max_position_embeddings":
        return _MOST_POSITIONS
    return _MOST_LAYERS if name.endswith(("layers", "heads", "groups")) else _LARGEST_SIZE


def _settings(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Every plain value at any depth, with the nearest name above it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _settings(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from _settings(inner, name)
    else:
        yield name, value
