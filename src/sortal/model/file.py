"""Reads and writes model files: safetensors arrays, JSON, a format version and a checksum."""

from __future__ import annotations

import hashlib
import io
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

from sortal.errors import SortalError, require
from sortal.model.codec import Decoder, Encoder, UnknownPartError, check_labels
from sortal.model.fitted import FittedModel
from sortal.model.saved_types import FORMAT, MIGRATIONS
from sortal.runtime.arrays import Array
from sortal.tables.atomic import PathLike, atomic_path, check_output

ModelSource = PathLike | bytes | bytearray | memoryview | IO[bytes]


def save(model: FittedModel, path: PathLike) -> None:
    content = to_bytes(model)
    check_destination(path)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def check_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Runs `check_output`, and lets a model replace only a model: `-o x.xlsx` is an easy slip."""
    check_output(path, inputs)
    target = Path(path)
    if target.is_file() and target.suffix.lower() != ".sortal" and os.access(target, os.R_OK):
        with target.open("rb") as file:
            if (start := file.read(9)) and not _starts_a_model(start):
                raise SortalError(
                    f"{path} exists and is not a model. Choose a name that ends with .sortal."
                )


def _starts_a_model(start: bytes) -> bool:
    """Checks for a safetensors start: a header length far below 4 GB, then an opening brace."""
    return start[4:9] == b"\0\0\0\0{"


def load(source: ModelSource) -> FittedModel:
    if isinstance(source, str | os.PathLike):
        return from_bytes(read(source), str(source))
    content = _read_open(source) if hasattr(source, "read") else source
    if not isinstance(content, bytes | bytearray | memoryview):
        raise SortalError(
            f"A model is loaded from a path, bytes or an open file, not a {type(source).__name__}."
        )
    name = getattr(source, "name", None)
    return from_bytes(bytes(content), name if isinstance(name, str) else "The data")


def _read_open(file: Any) -> Any:
    if isinstance(file, io.TextIOBase):
        raise SortalError('The model\'s file is open as text. Open it with the mode "rb".')
    try:
        return file.read()
    except (OSError, ValueError) as error:  # the latter if it is closed
        raise SortalError(f"Cannot read the model: {str(error).rstrip('.')}.") from None


def read(path: PathLike) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read() if _starts_a_model(file.peek(9)) else b""  # or a huge table
    except (OSError, ValueError) as error:  # the latter for a name that no file can have
        cause = getattr(error, "strerror", error)
        raise SortalError(f"Cannot read the model {path}: {cause}.") from None


def to_bytes(model: FittedModel, *, compress: bool = True) -> bytes:
    check_labels(model.labels)
    encoder = Encoder()
    description = encoder.encode(model)
    if compress:
        encoder.compress()
    return pack(json.dumps(description, separators=(",", ":")), encoder.arrays)


def pack(description: str, arrays: Mapping[str, Array]) -> bytes:
    metadata = {
        "sortal_format": str(FORMAT),
        "sha256": _checksum(description, arrays),
        "model": description,
    }
    return safetensors.numpy.save(dict(arrays), metadata)


def from_bytes(content: bytes, name: str = "The data") -> FittedModel:
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    if not header.startswith(b'{"__metadata__"') and b'"sortal_format"' not in header:
        raise SortalError(f"{name} is not a sortal model. `sortal train DATA` makes one.")
    try:
        return _unpack(content, json.loads(header)["__metadata__"], name)
    except _RefusalError:
        raise
    except Exception as error:  # whatever a wrong description makes of the decoder
        cause = error if isinstance(error, SortalError) else "it is cut short or was altered"
        raise SortalError(
            f"{name} is damaged: {cause}. Copy it again, or train a new model."
        ) from error


class _RefusalError(SortalError):
    """The file is whole, but not for this program."""


def _unpack(content: bytes, metadata: dict[str, str], name: str) -> FittedModel:
    if "sortal_format" not in metadata:
        raise _RefusalError(f"{name} is a safetensors file, but not a sortal model.")
    version = int(metadata["sortal_format"])
    if version > FORMAT:
        raise _RefusalError(
            f"{name} has model format {version}, and this sortal reads up to {FORMAT}. "
            "Upgrade sortal to use it."
        )
    arrays = safetensors.numpy.load(content)
    require(version == FORMAT or version in MIGRATIONS, f"there is no format {version}")
    require(_checksum(metadata["model"], arrays) == metadata["sha256"], "its checksum is wrong")
    description = json.loads(metadata["model"])
    for older in range(version, FORMAT):
        MIGRATIONS[older](description)
    try:
        model: FittedModel = Decoder(arrays).decode(FittedModel, description)
    except UnknownPartError as part:  # the checksum is right, so it was written that way
        raise _RefusalError(
            f"{name} has a part that this sortal does not know, {part}. Upgrade sortal to use it."
        ) from None
    return model


def _checksum(description: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
