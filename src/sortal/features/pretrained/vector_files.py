"""Reads word vectors: GloVe, word2vec and fastText text files, and Model2Vec folders."""

from __future__ import annotations

import bz2
import gzip
import logging
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

from sortal.errors import SortalError
from sortal.features.pretrained import hub
from sortal.features.pretrained.encoder import TOKENIZER
from sortal.features.pretrained.quantisation import QuantisedMatrix
from sortal.features.pretrained.vectors import NEGATIONS, WordVectors
from sortal.runtime.arrays import Floats, Hashes
from sortal.runtime.forks import check_polars_usable
from sortal.runtime.progress import report
from sortal.tables.texts import Texts
from sortal.tables.wording import counted
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.tokens import tokenise

COMMON_BYTES = 16_000_000  # for the file's first words, which are its commonest
_BYTES_A_WORD = 16  # besides its vector: a hash, a step and a weight
_BLOCK_BYTES, _LONGEST_LINE = 1 << 23, 1 << 20
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_EXPECTED = "Each line should be a word and its numbers, with spaces between."


def read_vectors(
    path: str | os.PathLike[str], wanted: Hashes, room: int = COMMON_BYTES
) -> WordVectors:
    """Keeps `room` bytes of the first words, and of the later ones those whose hash is `wanted`."""
    path = Path(path).expanduser()
    if path.is_dir():
        return _read_model2vec(path.resolve())
    check_polars_usable()
    wanted = np.append(wanted, hash_whole(NEGATIONS))
    try:
        with ExitStack() as stack:
            return _read_lines(_unpacked(path, stack), path.name, Index.of(wanted), room)
    except SortalError as error:
        raise SortalError(f"Cannot read the vectors {path}: {error}") from None
    # zipfile raises RuntimeError for a password, and for a method of compression that it lacks.
    except (
        OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile
    ) as error:  # fmt: skip
        cause = getattr(error, "strerror", None) or error
        raise SortalError(f"Cannot read the vectors {path}: {cause}.") from None


def _unpacked(path: Path, stack: ExitStack) -> IO[bytes]:
    file = stack.enter_context(path.open("rb"))
    start = file.peek(8)
    if start.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(file))
        files = archive.infolist()
        largest = max(files, key=lambda one: (not one.filename.endswith(".bin"), one.file_size))
        if len(files) > 1:
            logging.getLogger("sortal").info("Using %s from %s.", largest.filename, path.name)
        return stack.enter_context(archive.open(largest))
    for magic, opener in _OPENERS.items():
        if start.startswith(magic):
            unpacked: IO[bytes] = stack.enter_context(opener(file))
            return unpacked
    return file


def _read_lines(stream: IO[bytes], name: str, wanted: Index, room: int) -> WordVectors:
    """Reads a text file, parsing numbers for kept words only. Of two spellings, the first wins."""
    seen, hashes, tables = Index(), [], []
    width = common = 0
    for first, lines in _blocks(stream):
        report(f"Reading {name}: {first - 1:,} words")
        width = width or _width(lines)
        words = [line[: line.find(b" ")].decode(errors="replace") for line in lines]
        tokens = tokenise(Texts.from_strings(words))
        places = np.flatnonzero(np.diff(tokens.offsets) == 1)  # no text could match the others
        own = tokens.hashes[tokens.ids[tokens.offsets[places]]]
        free = max(room // (width + _BYTES_A_WORD) - common, 0)
        useful = slice(None) if free else wanted.find(own) >= 0
        places, own = places[useful], own[useful]
        whole = np.array(
            [_is_whole(lines[at], width, first + at) for at in places.tolist()], np.bool_
        )
        places, own = places[whole], own[whole]
        new = seen.add(own)[1]
        kept = new[(np.arange(len(new)) < free) | (wanted.find(own[new]) >= 0)]
        common += min(free, len(new))
        if len(kept):
            hashes.append(own[kept])
            numbers = _numbers([lines[at] for at in places[kept]], first + places[kept])
            tables.append(QuantisedMatrix.of(numbers).in_int8())
    if not tables:
        raise SortalError(f"it holds no words. {_EXPECTED}")
    values, steps = np.vstack([t.values for t in tables]), np.hstack([t.steps for t in tables])
    table = QuantisedMatrix(values, steps)
    no_tokenizer = Texts.from_strings([])
    return WordVectors(
        name, table, common, np.concatenate(hashes), no_tokenizer, splits_contractions=True
    )


def _blocks(stream: IO[bytes]) -> Iterator[tuple[int, list[bytes]]]:
    """Yields lines, and the first one's number. It skips some formats' header of two counts."""
    number = 1
    while block := stream.read(_BLOCK_BYTES):
        if number == 1 and b"\0" in block:
            raise SortalError(
                "it is a binary file. Give the text form, which often ends in .txt or .vec."
            )
        lines = (block + stream.readline(_LONGEST_LINE)).removesuffix(b"\n").split(b"\n")
        if number == 1:
            lines[0] = lines[0].removeprefix(b"\xef\xbb\xbf")
            if list(map(bytes.isdigit, lines[0].split())) == [True, True]:
                number, lines = 2, lines[1:]
        if lines:
            yield number, [line.rstrip() for line in lines]
        number += len(lines)


def _width(lines: list[bytes]) -> int:
    if (width := lines[0].count(b" ")) < 2:
        raise SortalError(f"it starts with {lines[0].decode(errors='replace')!r:.50}. {_EXPECTED}")
    return width


def _is_whole(line: bytes, width: int, number: int) -> bool:
    """Returns False for a word with spaces in it, of which GloVe has a few."""
    if (found := line.count(b" ")) < width:
        raise SortalError(
            f"line {number:,} has {counted(found, 'number')}, and the first has {width}. "
            "Is it cut short?"
        )
    return found == width


def _numbers(lines: list[bytes], line_numbers: Any) -> Floats:
    import polars as pl

    content = b"\n".join(line.partition(b" ")[2] for line in lines)
    schema = {str(column): pl.Float32 for column in range(lines[0].count(b" "))}
    numbers: Floats = pl.read_csv(
        content, has_header=False, separator=" ", quote_char=None, schema=schema,
        ignore_errors=True, encoding="utf8-lossy",
    ).to_numpy(order="c")  # fmt: skip
    for row in np.flatnonzero(~(np.abs(numbers) < 1e9).all(axis=1)):
        raise SortalError(f"line {line_numbers[row]:,} has a value that is no number. {_EXPECTED}")
    return numbers


def _read_model2vec(folder: Path) -> WordVectors:
    """Reads a whole Model2Vec model, since its subword pieces can spell any word."""
    if not all((folder / file).is_file() for file in (TOKENIZER, "model.safetensors")):
        raise SortalError(
            f"{folder} is not a Model2Vec model, which has {TOKENIZER} and model.safetensors. "
            "For GloVe, word2vec or fastText vectors, give the file."
        )
    with hub.reading(folder.name):
        arrays = safetensors.numpy.load_file(folder / "model.safetensors")
        if (values := arrays.get("embeddings", arrays.get("embedding.weight"))) is None:
            raise SortalError(f"{folder} is not a Model2Vec model. Is it for --encoder?")
        table = QuantisedMatrix.of(values[arrays.get("mapping", slice(None))]).in_int8()
        table.steps[:] *= arrays.get("weights", 1)
        tokenizer = Texts.from_strings([(folder / TOKENIZER).read_text("utf-8")])
        table.check()
    return WordVectors(folder.name, table, len(table), np.zeros(0, np.uint64), tokenizer)
