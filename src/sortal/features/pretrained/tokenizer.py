"""Cuts texts into a pretrained model's tokens, by its own tokenizer.json."""

from __future__ import annotations

import json

from sortal.errors import SortalError
from sortal.features.pretrained.hub import import_pretrained

_BYTES_A_TOKEN = 64  # text beyond this many for each token wanted is not even read


class Cutter:
    """One text a call, since the library's batches run on threads that obey no limit."""

    def __init__(self, definition: str, tokens: int, longest: int) -> None:
        """`tokens` is how many the model has vectors for."""
        library = import_pretrained("tokenizers", "encoder")
        try:
            self._tokenizer = library.Tokenizer.from_str(definition)
            model = json.loads(definition)["model"]
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(longest)
            named = model.get("unk_token")
            self.unknown = self._tokenizer.token_to_id(named) if named else model.get("unk_id")
            self.marks = len(self._tokenizer.encode("").ids)  # such as [CLS] and [SEP]
        except Exception as error:  # the library raises nothing narrower
            raise SortalError(f"Cannot read the pretrained model's tokenizer: {error}.") from None
        self._tokens, self._longest = tokens, longest

    def cut(self, text: str, *, marked: bool = True) -> tuple[list[int], bool]:
        """The tokens, and whether some were left off."""
        start = text[: self._longest * _BYTES_A_TOKEN]
        found = self._tokenizer.encode(start, add_special_tokens=marked)
        ids: list[int] = found.ids
        if max(ids, default=0) >= self._tokens or len(ids) > self._longest:
            raise SortalError("The pretrained model's tokenizer does not fit its weights.")
        return ids, len(start) < len(text) or bool(found.overflowing)
