"""Draws a sample of the rows into a few new parts, from which a vocabulary is soon counted."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from sortal.runtime.arrays import Doubles, Offsets
from sortal.tables.texts import Texts
from sortal.text.index import Index
from sortal.text.preparation import Preparation
from sortal.text.tokens import Tokens
from sortal.training.shards import spill
from sortal.training.shards.intake import Part, ShardedDataset, save_tokens
from sortal.training.shards.pairs import renumbered
from sortal.training.shards.workers import Workers

_ROWS_A_LABEL = 10_000  # or all that it has, so that a rare label loses no term


def sample_of(
    workers: Workers, data: ShardedDataset, preparation: Preparation, rows: int, folder: Path
) -> ShardedDataset:
    """Returns about so many of the rows that are not withheld. Their parts have only tokens."""
    shares = np.maximum(rows / data.rows, _ROWS_A_LABEL / np.array(data.labelling.rows))
    spill.share(folder / "shares", (data.labelling, shares))
    size = max(data.rows // rows, 1)
    groups = [data.parts[start : start + size] for start in range(0, len(data.parts), size)]
    draw = partial(_draw, folder, preparation, data.held is not None)
    parts = list(chain.from_iterable(workers.each("Drawing a sample", draw, groups)))
    return replace(data, parts=parts, rows=sum(part.rows for part in parts), held=None)


def _draw(folder: Path, preparation: Preparation, holding_out: bool, old: list[Part]) -> list[Part]:
    """Joins the parts' samples, until they are about as large as a part."""
    parts: list[Part] = []
    pieces, units, index, share = [], [], Index(), 0.0
    for part in old:
        tokens, rows = part.corpus().tokens(preparation), _drawn(folder, holding_out, part)
        numbers, firsts = index.add(tokens.hashes)
        pieces.append(renumbered(tokens, rows, numbers))
        units.append(tokens.units.take(firsts))
        share += len(rows) / part.rows
        if part is old[-1] or share + len(rows) / part.rows > 1.1:
            sizes = np.concatenate([np.diff(bounds) for bounds, _ in pieces])
            ids, offsets = np.concatenate([ids for _, ids in pieces]), np.append(0, sizes.cumsum())
            parts.append(new := Part(folder, part.name, len(sizes), (preparation,)))
            save_tokens(
                new.file("tokens0"), Tokens(ids, offsets, Texts.joined(units), index.hashes)
            )
            spill.save(new.file("extras"), ())
            pieces, units, index, share = [], [], Index(), 0.0
    return [part for part in parts if part.rows]


def _drawn(folder: Path, holding_out: bool, part: Part) -> Offsets:
    """Draws each row with the largest share that any of its labels has."""
    labelling, shares = spill.shared(folder / "shares")
    targets = labelling.targets(part.labels()[0])
    chances: Doubles = np.full(part.rows, shares.min())
    rows, labels = targets.task.pairs(targets.values)
    np.maximum.at(chances, rows, shares[labels])
    draws = np.random.default_rng([part.shard_start, part.rows]).random(part.rows)
    return np.flatnonzero((draws < chances) & ~part.withheld(holding_out))
