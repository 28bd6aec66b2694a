"""Lists what a module holds of a model, about as small as in the model's own file.

The scorer's tables are several times larger, so the module builds them when it is first used.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sortal.export.layout import Blank, Layout, Many
from sortal.features.weighting import curves
from sortal.model.folded_weights import LinearTable, TermWeights
from sortal.model.linear_kernel import GRAM_BASE, GRAMS
from sortal.runtime.arrays import Array
from sortal.text.characters import character_table
from sortal.text.cleaners import CLEANERS
from sortal.text.index import Index

_CODES = 1 << 16


def _none(dtype: Any, dimensions: int = 1) -> Array:
    return np.empty((0,) * dimensions, dtype)


class Packer:
    """Turns the scorer's tables into blanks, and into the steps of `unpacking` that fill them."""

    def __init__(self, layout: Layout) -> None:
        self._layout, floats, rows = layout, _none(np.float32), _none(np.float32, 2)
        self._codes = Many((_none(np.uint32), _none(np.uint32), _none(np.uint16)), [])
        self._sums = Many((_none(np.int64), _none(np.uint32)), [])
        self._indexes = Many((_none(np.uint64), _none(np.uint64)), [])
        self._weights = {
            np.dtype(kind): Many((rows, _none(np.uint8), floats, _none(kind, 2), floats), [])
            for kind in (np.int8, np.int16, np.float32)
        }
        self._words = Many((rows, rows, _none(np.uint64), _none(np.uint8), 0, 0), [])
        self._coded: dict[bytes, Blank] = {}
        self.characters = layout.blank(character_table().shape, np.uint32)
        self._curves = layout.blank(curves().shape, np.float32)

    def steps(self) -> tuple[Any, ...]:
        """Returns the argument of `unpack`."""
        gaps = character_table() - np.arange(len(character_table()), dtype=np.uint32)
        starts = np.flatnonzero(np.append(True, gaps[1:] != gaps[:-1])).astype(np.uint32)
        tables = self.characters, starts, gaps[starts], self._curves
        weights = tuple(self._weights.values())
        return tables, self._codes, self._sums, self._indexes, weights, self._words

    def reading(self, table: LinearTable, is_other: bool = False) -> tuple[Any, ...]:
        """Returns a table's column, its cleaners as bits, and its kernels' values."""
        _, _, plan, *_, weights, novelty, _, tree = table.arguments
        slots, gram_slots, unwanted, repeats = map(self._index, table.indexes)
        chars = Many((0, 0, 0, False, 0, 0), [])
        for row, channel in zip(plan[1:].tolist(), table.channels, strict=True):
            if (block := channel.block).ngrams.unit == "chars":
                span = block.ngrams.shortest, block.ngrams.longest
                chars.items.append(
                    (row[GRAM_BASE], row[GRAMS], block.curve, block.weighting.l2, *span)
                )
        if tree is None:
            whole, weights = weights, self._layout.blank(weights.shape, np.float32)
            for channel in table.channels:
                self._add_weights(weights.part(whole, channel.storage), channel)
            for sums, channel in table.word_sums:
                words = np.frombuffer("\0".join([*table.words, ""]).encode(), np.uint8)
                parts = weights.part(whole, sums), weights.part(whole, channel.storage)
                span = channel.block.ngrams.shortest, channel.block.ngrams.longest
                self._words.items.append((*parts, gram_slots, words, *span))
        else:
            tree = self.tree(tree)
        cleaners = sum(
            1 << at for at, own in enumerate(CLEANERS) if own in table.preparation.cleaners
        )
        indexes = slots, gram_slots, unwanted
        rest = weights, self._by_codes(novelty), repeats, tree
        own = self.characters, self._curves, plan, *indexes, *rest
        return table.preparation.column, cleaners, is_other, own, chars

    def tree(self, tree: Any) -> tuple[Any, ...]:
        """Takes a forest with the scale and the bias of its scores."""
        return tuple(map(self._smaller, tree[0])), *tree[1:]

    def _index(self, index: Index | None) -> Blank:
        slots = self._layout.blank((0,) if index is None else index.slots.shape, np.uint64)
        if index is not None:
            self._indexes.items.append((slots, index.hashes))
        return slots

    def _add_weights(self, rows: Blank, channel: TermWeights) -> None:
        """In the order of the terms' numbers, a bit for each number says all that is needed."""
        assert channel.numbers is not None
        order = np.unique(channel.numbers, return_index=True)[1]
        present = np.packbits(np.bincount(channel.numbers) > 0, bitorder="little")
        scales = self._by_codes(channel.block.weighting.scales(channel.block.vocabulary)[order])
        for weights, factors in channel.summands:
            weights = weights if weights.dtype in self._weights else weights.astype(np.float32)
            step = rows, present, scales, weights[order], factors.astype(np.float32)
            self._weights[weights.dtype].items.append(step)

    def _by_codes(self, array: Array) -> Array | Blank:
        """Stores each distinct value of 4 bytes once, if they are few enough."""
        if (
            found := self._coded.get(key := array.dtype.char.encode() + array.tobytes())
        ) is not None:
            return found
        bits = array.view(np.uint32)
        is_small = bits.max(initial=0) < _CODES  # such a value is its own code
        values, codes = (bits[:0], bits) if is_small else np.unique(bits, return_inverse=True)
        if len(values) > min(_CODES, len(array) // 2):
            return array
        blank = self._coded[key] = self._layout.blank(array.shape, array.dtype)
        self._codes.items.append((blank.viewed(np.uint32), values, codes.astype(np.uint16)))
        return blank

    def _smaller(self, part: Any) -> Any:
        """Takes a part of a forest. The only one of 8 bytes a value is its rising offsets."""
        if not isinstance(part, np.ndarray) or part.itemsize < 4:
            return part
        if part.itemsize == 4:
            return self._by_codes(part)
        blank = self._layout.blank(part.shape, np.int64)
        self._sums.items.append((blank, self._by_codes(np.diff(part).astype(np.uint32))))
        return blank
