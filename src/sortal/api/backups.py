"""Keeps a copy of a model as it was trained, beside the file that updates change."""

from __future__ import annotations

import json
import logging
import os
import shutil
from pathlib import Path
from typing import Any

import safetensors

from sortal.errors import SortalError
from sortal.model.card import Card
from sortal.tables.atomic import PathLike, atomic_path, check_output, explaining_write_errors


def backup_path(path: PathLike) -> Path:
    """Returns the copy's name. Like the writes to a model, it follows a link."""
    real = Path(os.path.realpath(path) if Path(path).is_symlink() else path)
    return real.with_name(f"{real.stem[:200]}.as-trained{real.suffix[:20]}")


def is_as_trained(path: PathLike, card: Card) -> bool:
    """Returns whether the file holds the card's model from before any update."""
    saved = _card_in(path)
    return saved.get("built") == card.built and not saved.get("updates")


def back_up(path: PathLike, updated: Card) -> bool:
    """Copies the file if an updated model is about to be its first change, and says if it did."""
    if is_first := updated.updates > 0 and is_as_trained(path, updated):
        check_output(path)
        _copy(path)
    return is_first


def refresh_backup(path: PathLike, saved: Card) -> None:
    """Brings an existing copy up to date, if the model just saved is a newly trained one."""
    if not saved.updates and _card_in(backup_path(path)):
        try:
            _copy(path)
        except SortalError as error:  # the model is replaced, so it is too late to fail
            logging.getLogger("sortal").warning("%s That copy is of an earlier model.", error)


def _card_in(path: PathLike) -> dict[str, Any]:
    """Returns a model file's card from its header alone, or nothing for any other path."""
    try:
        if Path(path).is_file():
            with safetensors.safe_open(path, "numpy") as opened:
                return dict(json.loads(opened.metadata()["model"])["card"])
    except (OSError, ValueError, LookupError, TypeError, safetensors.SafetensorError):
        pass
    return {}


def _copy(path: PathLike) -> None:
    backup = backup_path(path)
    with explaining_write_errors(backup):
        backup.touch(0o600)
        shutil.copymode(path, backup)  # which the write below then keeps, from its first byte
    with atomic_path(backup) as temporary:
        temporary.write_bytes(Path(path).read_bytes())
