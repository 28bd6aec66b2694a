"""Texts to an encoder's word pieces, and those to batches with little padding."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sortal.errors import SortalError
from sortal.features.matrix import Matrix
from sortal.features.pretrained.hub import import_pretrained
from sortal.features.raw_text import texts_in
from sortal.learners.finetune.limits import check_tokenizer
from sortal.runtime.arrays import Bools, Ids, Offsets
from sortal.runtime.threads import checkpoint

_ROWS_A_CALL = 256


@contextmanager
def explained(what: str) -> Iterator[None]:
    """The libraries answer a bad model with any kind of error, and with Rust's panics."""
    try:
        yield
    except BaseException as error:
        kind = type(error).__name__
        if kind == "CancelledError" or not (isinstance(error, Exception) or "Panic" in kind):
            raise
        said = str(error).strip().partition("\n")[0].rstrip(".") or kind
        raise SortalError(f"{what}: {said:.300}.") from error


@dataclass(frozen=True, eq=False)
class Pieces:
    ids: list[Ids]
    sizes: Offsets
    known: Bools  # whether a text has a piece that is neither a marker nor unknown
    cut: Bools

    def padded(self, rows: Offsets, filler: int) -> tuple[Offsets, Offsets]:
        """Ids and the attention mask, rows by the longest of them."""
        sizes = self.sizes[rows]
        mask = np.arange(max(sizes.max(), 1)) < sizes[:, None]
        ids = np.full(mask.shape, filler, np.int64)
        ids[mask] = np.concatenate([self.ids[row] for row in rows])
        mask[:, 0] = True  # a tokenizer without markers gives an empty text nothing to attend to
        return ids, mask.astype(np.int64)

    def runs(self, rows: Offsets, most: int) -> Iterator[Offsets]:
        """The rows, longest first, in runs of about `most` pieces with their padding."""
        rows = rows[np.argsort(-self.sizes[rows], kind="stable")]
        while len(rows):
            count = max(1, most // max(int(self.sizes[rows[0]]), 1))
            yield rows[:count]
            rows = rows[count:]


class Splitter:
    def __init__(self, description: str, length: int) -> None:
        """`description` is the content of a tokenizer.json."""
        settings = json.loads(description)
        check_tokenizer(settings)
        settings.update(padding=None, truncation=None)
        if "dropout" in (model := settings["model"]):
            model["dropout"] = None
        library = import_pretrained("tokenizers", "finetune")
        self._tokenizer = library.Tokenizer.from_str(json.dumps(settings))
        self._tokenizer.enable_truncation(length)
        self._tokenizer.encode_special_tokens = True  # "[SEP]" in a text is text
        self._length = length
        unknown = self._tokenizer.token_to_id(model.get("unk_token") or "")
        self._unknown = model.get("unk_id", unknown)

    def split(self, matrix: Matrix) -> Pieces:
        ids, known, cut = [], [], []
        for start in range(0, len(matrix), _ROWS_A_CALL):
            checkpoint()
            # One by one: `encode_batch` starts a pool of threads, which warns after a fork.
            for text in map(self._tokenizer.encode, texts_in(matrix, start, start + _ROWS_A_CALL)):
                ids.append(np.array(text.ids[: self._length], np.int32))
                marked = zip(text.ids, text.special_tokens_mask, strict=True)
                known.append(any(piece != self._unknown and not mark for piece, mark in marked))
                cut.append(bool(text.overflowing))
        sizes = np.fromiter(map(len, ids), np.int64, len(ids))
        return Pieces(ids, sizes, np.array(known, np.bool_), np.array(cut, np.bool_))
