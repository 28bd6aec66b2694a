"""Groups like texts, and names each group by the words that set it apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features, TermNames
from sortal.features.matrix import Matrix
from sortal.features.pretrained.embedder import unit_rows
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.tables.dataset import Inputs
from sortal.text.preparation import Preparation

_ROUNDS = 8
_TERMS_A_TOPIC = 6
_WORDS = Features(tf="binary", idf=False, l2=False, preparation=Preparation(drop_punctuation=True))


class Topic(NamedTuple):
    terms: tuple[str, ...]
    rows: Offsets  # the most typical first


def k_means(vectors: Floats, count: int, seed: int) -> tuple[Ids, Floats]:
    """Returns each unit vector's group and its cosine to that group's centre. Some may be empty."""
    random, count = np.random.default_rng(seed), min(count, len(vectors))
    centres, distance = np.empty((count, vectors.shape[1]), np.float32), np.ones(len(vectors))
    for number in range(count):  # k-means++, which starts in small groups too
        chances = np.maximum(distance, 0) ** 2 + 1e-12
        centres[number] = vectors[random.choice(len(vectors), p=chances / chances.sum())]
        distance = np.minimum(distance, 1 - vectors @ centres[number])
    for _ in range(_ROUNDS):
        groups = (vectors @ centres.T).argmax(axis=1).astype(np.int32)
        sums = np.zeros_like(centres)
        order = np.argsort(groups, kind="stable")
        used, starts = np.unique(groups[order], return_index=True)
        sums[used] = np.add.reduceat(vectors[order], starts)
        centres = unit_rows(sums)
    return groups, np.einsum("ij,ij->i", vectors, centres[groups])


def typical_rows(vectors: Floats, count: int, seed: int) -> Offsets:
    """Returns the row nearest to the centre of each of at most `count` groups, largest first."""
    if not len(vectors) or count < 1:
        return np.empty(0, np.int64)
    return np.array([rows[0] for rows in members_of(*k_means(vectors, count, seed))])


def find_topics(inputs: Inputs, vectors: Floats, count: int, seed: int) -> list[Topic]:
    """Returns at most `count` topics, largest first."""
    if not len(vectors):
        return []
    groups, likeness = k_means(vectors, count, seed)
    corpus = Corpus(Inputs(inputs.texts))
    block = _WORDS.fit(rows := corpus.rows()).blocks[0]
    matrix: Matrix = block.transform(rows)
    counts = matrix.group_totals(groups, np.ones(len(groups), np.float32), groups.max() + 1)
    names, everywhere = TermNames.of(block, corpus).spell(), counts.sum(axis=1) / len(groups)
    return [
        Topic(telling_terms(names, counts[:, groups[own[0]]] / len(own), everywhere), own)
        for own in members_of(groups, likeness)
    ]


def telling_terms(names: Array, inside: Array, usual: Array) -> tuple[str, ...]:
    """Takes the share of a group's texts that have each term, and the share that usually do."""
    worth = inside * np.log((inside + 1e-3) / (usual + 1e-3)) ** 3
    best = np.argsort(-worth, kind="stable")[:_TERMS_A_TOPIC]
    return tuple(names[best[worth[best] > 0]])


def members_of(groups: Array, likeness: Floats) -> list[Offsets]:
    """Returns each group's rows, the most typical first, and the largest group first."""
    order = np.lexsort((-likeness, groups))
    parts = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return sorted(parts, key=len, reverse=True)
