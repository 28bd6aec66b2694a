"""Explains any member by what its score loses when a word, or a column, is left out."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sortal.diagnosis.explain.linear_credit import margin
from sortal.diagnosis.words import Words
from sortal.features.corpus import Corpus
from sortal.model.recipe import Member
from sortal.runtime.arrays import Array, Bools, Bytes, Doubles, Ids, Offsets, chunks
from sortal.runtime.kernels import kernel
from sortal.runtime.threads import checkpoint, parallel_map
from sortal.tables.dataset import Inputs, taken
from sortal.tables.texts import Texts
from sortal.text.rewriting import BLANK

_FEWEST_COPIES, _MOST_COPIES = 8, 512  # of one text, in one round
_CHUNK_BYTES = 1 << 21
_TRANSFORMER_COST = 32  # times fewer bytes of copies


class Occlusion:
    """Scores copies of texts with words left out, up to `budget` bytes a text in each round."""

    def __init__(
        self, member: Member, inputs: Inputs, pairs: Ids, budget: int, scored: Bools
    ) -> None:
        """`scored` marks the rows that the member has a say in. The others lose nothing."""
        self._member, self._inputs, self._pairs, self._scored = member, inputs, pairs, scored
        self._sizes = np.diff(inputs.texts.offsets)
        budget //= _TRANSFORMER_COST if member.runs_transformer else 1
        self._copies = np.clip(budget // (self._sizes + 1), _FEWEST_COPIES, _MOST_COPIES)
        scores = member.scores(Corpus(inputs).rows(np.flatnonzero(scored)))
        self._whole, self._outputs = np.zeros(len(inputs)), scores.shape[1]
        self._whole[scored] = margin(scores, pairs[scored])

    def of_columns(self) -> dict[str, Array]:
        inputs, rows = self._inputs, len(self._inputs)
        blanks, unknown = Texts.from_strings([""] * rows), np.full(rows, np.nan)
        without = {
            name: replace(inputs, categories={**inputs.categories, name: blanks})
            for name in inputs.categories
        }
        for name in inputs.numbers:
            without[name] = replace(inputs, numbers={**inputs.numbers, name: unknown})
        losses, own = {name: np.zeros(rows) for name in without}, np.flatnonzero(self._scored)
        for name, one in without.items():
            losses[name][own] = self._whole[own] - self._margin(one.take(own), self._pairs[own])
        return losses

    def of_tokens(self, words: Words) -> Doubles:
        """A word goes with all its repeats, which share what is lost.

        A text with more words than it may have copies loses them in groups. Two more rounds
        split the groups that mattered most, the last of them into single words.
        """
        distinct = np.flatnonzero(words.firsts == np.arange(len(words)))
        rows = np.searchsorted(words.offsets, distinct, side="right") - 1
        distinct, rows = distinct[self._scored[rows]], rows[self._scored[rows]]
        counts, copies = np.bincount(rows, minlength=len(self._sizes)), self._copies
        losses = np.zeros(len(words))
        losses[distinct] = self._in_groups(words, distinct, rows)
        crowded = (counts > copies)[rows]
        distinct, rows = distinct[crowded], rows[crowded]
        for most in np.sqrt(counts * copies), copies:
            order = np.lexsort((-np.abs(losses[distinct]), rows))
            kept = np.sort(order[_ranks(rows) < most[rows]])
            distinct, rows = distinct[kept], rows[kept]
            losses[distinct] = self._in_groups(words, distinct, rows)
        repeats = np.bincount(words.firsts, minlength=len(words))
        shares: Doubles = losses[words.firsts] / repeats[words.firsts]
        return shares

    def _in_groups(self, words: Words, chosen: Offsets, rows: Offsets) -> Doubles:
        """Returns, for each chosen word, an even share of what its group's absence costs."""
        if not len(chosen):
            return np.zeros(0)
        counts = np.bincount(rows, minlength=len(self._sizes))
        groups = np.minimum(counts, self._copies)
        group_of = (groups.cumsum() - groups)[rows] + _ranks(rows) * groups[rows] // counts[rows]
        absent_from = np.full(len(words), -1)
        absent_from[chosen] = group_of
        absent_from = absent_from[words.firsts]
        row_of = np.repeat(np.arange(len(groups)), groups)
        others, texts = self._inputs, words.texts

        def score(bounds: tuple[int, int]) -> Array:
            checkpoint()
            own = row_of[slice(*bounds)]
            offsets = np.append(0, self._sizes[own].cumsum())
            data = np.empty(offsets[-1], np.uint8)
            places = words.offsets, words.starts, words.ends, absent_from
            _copy_without(texts.data, texts.offsets, *places, bounds[0], own, data)
            data.flags.writeable = False
            copies = Inputs(
                Texts(data, offsets),
                {name: column.take(own) for name, column in others.categories.items()},
                {name: column[own] for name, column in others.numbers.items()},
                taken(others.cell_sizes, own),
            )
            losses: Array = self._whole[own] - self._margin(copies, self._pairs[own])
            return losses

        costs = np.append(0, (self._sizes[row_of] + self._outputs).cumsum())
        losses = np.concatenate(parallel_map(score, chunks(costs, _CHUNK_BYTES)))
        shares: Doubles = (losses / np.bincount(group_of))[group_of]
        return shares

    def _margin(self, inputs: Inputs, pairs: Ids) -> Array:
        return margin(self._member.scores(Corpus(inputs).rows()), pairs)


def _ranks(rows: Offsets) -> Offsets:
    """Returns each entry's place among those of its row. `rows` is sorted."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


@kernel
def _copy_without(
    data: Bytes,
    bounds: Offsets,
    tokens: Offsets,
    starts: Offsets,
    ends: Offsets,
    absent_from: Offsets,
    first_copy: int,
    rows: Offsets,
    out: Bytes,
) -> None:
    size = 0
    for copy in range(len(rows)):
        row = rows[copy]
        shift = size - bounds[row]
        for at in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            out[np.uint64(size)] = data[at]
            size += 1
        for token in range(tokens[row], tokens[row + 1]):
            if absent_from[token] == first_copy + copy:
                for at in range(starts[token], ends[token]):
                    out[at + shift] = BLANK
