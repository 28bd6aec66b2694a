"""Splits texts into a pretrained model's tokens, by its own tokenizer.json."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from sortal.cautions import warn
from sortal.errors import require
from sortal.features.pretrained.hub import explained, import_pretrained

_DAMAGED = "The pretrained model's tokenizer is damaged"
_CHARACTERS_A_TOKEN = 64  # text beyond this many for each token wanted is not even read
_MOST_DICTS, _MOST_REPLACEMENTS, _LONGEST_REPLACEMENT = 256, 4, 4
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS, _MOST_UNKNOWN = 500, 200, 0.1


class Tokenizer:
    """Tokenises one text a call, since the library's batches use threads that obey no limit."""

    def __init__(self, definition: str, tokens: int, longest: int) -> None:
        """Loads a tokenizer from its JSON. `tokens` is how many the model has vectors for."""
        library = import_pretrained("tokenizers", "encoder")
        self._tokens, self._longest = tokens, longest
        with explained(_DAMAGED):
            settings = json.loads(definition)
            for stage in "normalizer", "pre_tokenizer", "post_processor":
                _check_steps(settings.get(stage))
            self._tokenizer = library.Tokenizer.from_str(definition)
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(longest)
            self._tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
            model = settings["model"]
            if model.get("dropout"):
                self._tokenizer.model.dropout = None
            named = model.get("unk_token")
            self.unknown = self._tokenizer.token_to_id(named) if named else model.get("unk_id")

    def cut(self, text: str, *, marked: bool = True) -> tuple[list[int], bool]:
        """Returns token ids, and whether it truncated. `marked` adds tokens such as [CLS]."""
        start = text[: self._longest * _CHARACTERS_A_TOKEN]
        with explained(_DAMAGED):
            found = self._tokenizer.encode(start, add_special_tokens=marked)
            ids: list[int] = found.ids
            fits = max(ids, default=0) < self._tokens and len(ids) <= self._longest
            require(fits, "it does not fit the weights")
        return ids, len(start) < len(text) or bool(found.overflowing)

    def count_known(self, ids: list[int]) -> int:
        return len(ids) - ids.count(self.unknown)

    def warn_of_unknown(self, name: str, texts: Sequence[str]) -> None:
        """Warns if many tokens are unknown, as most of Chinese is to an English model."""
        sample = texts[:: len(texts) // _SAMPLED_TEXTS + 1]
        ids = [i for text in sample for i in self.cut(text[:_SAMPLED_CHARACTERS], marked=False)[0]]
        if (share := ids.count(self.unknown) / max(len(ids), 1)) > _MOST_UNKNOWN:
            advice = "Give --encoder one for their language, or a multilingual one."
            warn("unknown_words", f"{name} does not know {share:.0%} of the texts' words. {advice}")


def _check_steps(stage: Any) -> None:
    """Refuses an untrusted model's steps if, by lengthening the text, they could fill memory."""
    tables = list(_dicts_in(stage))
    steps = Counter(table["type"] for table in tables if "type" in table and not _is_spacing(table))
    require(
        len(tables) <= _MOST_DICTS
        and steps.pop("Replace", 0) <= _MOST_REPLACEMENTS
        and all(count == 1 for step, count in steps.items() if step not in ("Sequence", "Split"))
        and all(len(table.get("content", "")) <= _LONGEST_REPLACEMENT for table in tables),
        "it has too many steps",
    )


def _is_spacing(step: dict[str, Any]) -> bool:
    """Returns whether a step only puts spaces around a mark, as Model2Vec has for each one."""
    mark = step.get("content", "").strip()
    return bool(mark) and step.get("pattern") == {"String": mark}


def _dicts_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _dicts_in(inner)
