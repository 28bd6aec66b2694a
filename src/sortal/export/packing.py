"""Lists what a module holds of a model, about as small as in the model's own file.

The scorer's tables are several times larger, so the module builds them when it is first used.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sortal.export.layout import Blank, Layout, Many
from sortal.features.vocabulary import Vocabulary
from sortal.features.weighting import curves
from sortal.model.compression import compressed, differences, ranked
from sortal.model.folded_weights import LinearTable, TermWeights
from sortal.model.linear_kernel import GRAM_BASE, GRAMS
from sortal.runtime.arrays import Array
from sortal.text.characters import character_table
from sortal.text.cleaners import CLEANERS
from sortal.text.hashing import hash_whole
from sortal.text.index import Index

_CODES = 1 << 16


def _none(dtype: Any, dimensions: int = 1) -> Array:
    return np.empty((0,) * dimensions, dtype)


class Packer:
    """Turns the scorer's tables into blanks, and into the steps of `unpacking` that fill them."""

    def __init__(self, layout: Layout) -> None:
        self._layout, floats, rows = layout, _none(np.float32), _none(np.float32, 2)
        self._codes = Many((_none(np.uint32), _none(np.uint32), _none(np.int16)), [])
        self._sums = Many((_none(np.int64), _none(np.uint32)), [])
        hashes = _none(np.uint64)
        self._streams = {
            np.dtype(kind): Many((_none(kind), hashes, False), []) for kind in (np.int16, np.int32)
        }
        self._terms = Many((hashes, _none(np.int32), _none(np.int32, 2), hashes), [])
        self._indexes = Many((hashes, hashes, hashes), [])
        self._weights = {
            np.dtype(kind): Many((rows, _none(np.uint8), floats, _none(kind, 2), floats), [])
            for kind in (np.int16, np.float32)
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
        streams, weights = tuple(self._streams.values()), tuple(self._weights.values())
        indexes = self._terms, self._indexes
        return tables, streams, self._codes, self._sums, *indexes, weights, self._words

    def reading(self, table: LinearTable, is_other: bool = False) -> tuple[Any, ...]:
        """Returns a table's column, its cleaners as bits, and its kernels' values."""
        _, _, plan, *_, weights, novelty, _, tree = table.arguments
        known = list(dict.fromkeys(channel.block.vocabulary for channel in table.channels))
        slots, gram_slots, unwanted, repeats = (self._index(own, known) for own in table.indexes)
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
        tallies = self._layout.blank((len(table.indexes[0]),), np.uint16)
        own = self.characters, self._curves, plan, *indexes, *rest, tallies
        return table.preparation.column, cleaners, is_other, own, chars

    def tree(self, tree: Any) -> tuple[Any, ...]:
        """Takes a forest with the scale and the bias of its scores."""
        return tuple(map(self._smaller, tree[0])), *tree[1:]

    def _index(self, index: Index | None, vocabularies: list[Vocabulary]) -> Blank:
        """A term that a vocabulary spells is hashed in the module, from the hashes of its units."""
        if index is None:
            return self._layout.blank((0,), np.uint64)
        slots, keys = (
            self._layout.blank(own.shape, np.uint64) for own in (index.slots, index.hashes)
        )
        lacking = np.append(np.ones(len(index), np.bool_), False)
        for vocabulary in sorted(vocabularies, key=len, reverse=True):
            numbers = index.find(hashes := vocabulary.hashes[vocabulary.spelled])
            new = np.flatnonzero(lacking[numbers])
            new = new[index.hashes[numbers[new]] == hashes[new]]
            if len(new) > len(vocabulary.units):  # or their own hashes take less room
                places, values = ranked(vocabulary.parts[new])
                units = np.append(hash_whole(vocabulary.units), np.uint64(0))[values]
                gaps = self._compressed(numbers[new] - np.arange(len(new), dtype=np.int32), True)
                self._terms.items.append((keys, gaps, self._compressed(places), units))
                lacking[numbers[new]] = False
        self._indexes.items.append((slots, keys, index.hashes[lacking[:-1]]))
        return slots

    def _compressed(self, array: Array, in_runs: bool = False) -> Array | Blank:
        """Takes int16 or int32 numbers. If they come in runs, their differences are stored."""
        stream = compressed(differences(array) if in_runs else array, array.nbytes)
        if stream is None:
            return array
        blank = self._layout.blank(array.shape, array.dtype)
        self._streams[array.dtype].items.append(
            (replace(blank, shape=(array.size,)), stream, in_runs)
        )
        return blank

    def _add_weights(self, rows: Blank, channel: TermWeights) -> None:
        """In the order of the terms' numbers, a bit for each number says all that is needed."""
        assert channel.numbers is not None
        order = np.unique(channel.numbers, return_index=True)[1]
        present = np.packbits(np.bincount(channel.numbers) > 0, bitorder="little")
        scales = self._by_codes(channel.block.weighting.scales(channel.block.vocabulary)[order])
        for weights, factors in channel.summands:
            is_whole = weights.dtype.kind == "i"
            own = weights.take(order, axis=0).astype(np.int16 if is_whole else np.float32)
            stored = self._compressed(own) if is_whole else own
            step = rows, present, scales, stored, factors.astype(np.float32)
            self._weights[own.dtype].items.append(step)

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
        short = codes.astype(np.int16)
        # Scales come in runs. Whole numbers are a tree's, which the model's file leaves plain too.
        stored = self._compressed(short, True) if array.dtype.kind == "f" else short
        self._codes.items.append((blank.viewed(np.uint32), values, stored))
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
