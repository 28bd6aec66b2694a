"""The model file: safetensors arrays, JSON metadata, a format version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy

from sortal.errors import SortalError, require
from sortal.model.codec import Decoder, Encoder, check_labels
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array
from sortal.tables.atomic import atomic_path

FORMAT = 1


def save(model: FittedModel, path: str | os.PathLike[str]) -> None:
    content = to_bytes(model)
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str]) -> FittedModel:
    try:
        with Path(path).open("rb") as file:
            content = file.read() if file.peek(9)[8:9] == b"{" else b""  # it may be a huge table
    except (OSError, ValueError) as error:  # the latter for a name that no file can have
        cause = getattr(error, "strerror", error)
        raise SortalError(f"Cannot read the model {path}: {cause}.") from None
    return from_bytes(content, str(path))


def to_bytes(model: FittedModel) -> bytes:
    check_labels(model.labels)
    encoder = Encoder()
    description = json.dumps(encoder.encode(model), separators=(",", ":"))
    return pack(description, encoder.arrays)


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
    require(version == FORMAT, f"there is no format {version}")
    require(_checksum(metadata["model"], arrays) == metadata["sha256"], "its checksum is wrong")
    model: FittedModel = Decoder(arrays).decode(FittedModel, json.loads(metadata["model"]))
    return model


def _checksum(description: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
