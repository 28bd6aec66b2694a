"""Keeps training texts' embeddings between runs, in a private file that holds no text."""

from __future__ import annotations

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from sortal.errors import import_extra
from sortal.runtime.arrays import Floats

_MOST_BYTES = 2_000_000_000  # past this, the oldest entries go
_TEXTS_A_STEP = 1 << 14  # are saved together, so an interrupted run keeps most of its work
_KEYS_A_QUERY = 500


def cached(
    identity: str, texts: Sequence[str], width: int, embed: Callable[[list[str]], Floats]
) -> Floats:
    """Returns a vector for each distinct text. `identity` must change whenever `embed` would."""
    salt = hashlib.blake2b(identity.encode(), digest_size=32).digest()
    keys = [hashlib.blake2b(text.encode(), digest_size=16, key=salt).digest() for text in texts]
    vectors, found = np.empty((len(texts), width), np.float32), np.zeros(len(texts), np.bool_)
    row_of = {key: row for row, key in enumerate(keys)}
    with _opened() as cache:
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            query = f"SELECT key, vector FROM vectors WHERE key IN ({','.join('?' * len(some))})"
            for key, vector in cache.execute(query, some):
                if isinstance(vector, bytes) and len(vector) == 4 * width:
                    vectors[row_of[key]], found[row_of[key]] = np.frombuffer(vector, "<f4"), True
    missing = np.flatnonzero(~(found & np.isfinite(vectors).all(axis=1)))
    for start in range(0, len(missing), _TEXTS_A_STEP):
        rows = missing[start : start + _TEXTS_A_STEP].tolist()
        vectors[rows] = embed([texts[row] for row in rows])
        _keep([(keys[row], vectors[row].astype("<f4").tobytes()) for row in rows])
    return vectors


def _keep(entries: list[tuple[bytes, bytes]]) -> None:
    with _opened() as cache:
        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", entries)
        cache.execute(
            "DELETE FROM vectors WHERE rowid < (SELECT max(rowid) FROM vectors) - ?",
            [_MOST_BYTES // (len(entries[0][1]) + 4_096)],
        )
        cache.commit()


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    """A cache that fails only costs time, so a failure ends the block and raises nothing."""
    folder = os.environ.get("SORTAL_CACHE")
    if folder is None:
        folder = import_extra("platformdirs", "encoder").user_cache_dir("sortal", appauthor=False)
    cache = sqlite3.connect(":memory:")  # has no table, so its first query fails
    with suppress(OSError, sqlite3.Error):
        if folder not in ("", "off"):
            path = Path(folder, "embeddings.sqlite")
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT, 0o600))
            cache.close()
            cache = sqlite3.connect(path)
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB UNIQUE, vector BLOB)")
    with suppress(sqlite3.Error), closing(cache):
        yield cache
