"""Writes an exported model as an ES module package: the module, its loader and its types."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import Any

from sortal.errors import SortalError
from sortal.export.module import wasm_of
from sortal.model.fitted import FittedModel
from sortal.tables.atomic import (
    PathLike,
    atomic_path,
    check_output,
    explaining_write_errors,
    scratch_path,
)

MODULE, _LOADER, _TYPES, _MANIFEST = "model.wasm", "index.mjs", "index.d.ts", "package.json"
_MARK = b"// Written by `sortal export`"
_TYPE_NAMES = {str: "string", bool: "boolean", int: "number", float: "number"}


def export(model: FittedModel, folder: PathLike) -> None:
    """Writes the package's four files, and leaves any others in the folder alone."""
    with explaining_write_errors(folder):
        target = _destination(folder)
        manifest = _old_manifest(target) or _manifest(target.name)  # its owner may have edited it
        contents = {
            MODULE: wasm_of(model),
            _LOADER: _static(_LOADER).encode(),
            _TYPES: _types(model).encode(),
            _MANIFEST: (json.dumps(manifest, indent=2) + "\n").encode(),
        }
        if target.exists():
            _replace_files(target, contents)
            return
        with scratch_path(target.parent) as scratch:
            scratch.mkdir()
            _replace_files(scratch, contents, shown_as=folder)
            scratch.rename(target)


def _destination(folder: PathLike) -> Path:
    """Refuses, before any work is done, a place where an export would destroy something else."""
    if not os.fspath(folder) or "\0" in os.fspath(folder):
        raise SortalError(f"{os.fspath(folder)!r} cannot be the name of a folder.")
    target = Path(os.path.realpath(folder))
    if not target.exists():
        check_output(folder)
        return target
    if not target.is_dir():
        raise SortalError(f"Cannot write {folder}: it is a file. Name a folder.")
    there = [name for name in (_MANIFEST, _LOADER, _TYPES, MODULE) if (target / name).exists()]
    for name in there:
        if not _is_exported(target / name, alone=len(there) == 1):
            raise SortalError(
                f"{Path(folder, name)} is not from `sortal export`, and would be replaced. "
                "Choose a new or empty folder."
            )
    return target


def _is_exported(path: Path, alone: bool) -> bool:
    if not path.is_file():
        return False
    if path.name == MODULE:  # the files beside it vouch for it
        return not alone
    if path.name == _MANIFEST:
        return "sortal" in _old_manifest(path.parent)
    return path.read_bytes().startswith(_MARK)


def _replace_files(folder: Path, contents: Mapping[str, bytes], shown_as: PathLike = "") -> None:
    """Writes all the files before it replaces any, and replaces the first of them last."""
    with ExitStack() as replacing:
        for name, content in contents.items():
            temporary = replacing.enter_context(atomic_path(folder / name))
            with explaining_write_errors(Path(shown_as or folder, name)):
                temporary.write_bytes(content)


def _manifest(name: str) -> dict[str, Any]:
    return {
        "name": re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "sortal-model",
        "version": "1.0.0",
        "private": True,  # so that a model is not published by a slip
        "type": "module",
        "types": f"./{_TYPES}",
        "exports": {
            ".": {"types": f"./{_TYPES}", "default": f"./{_LOADER}"},
            f"./{MODULE}": f"./{MODULE}",
        },
        "sideEffects": False,
        "sortal": {"exported": True},
    }


def _old_manifest(folder: Path) -> dict[str, Any]:
    try:
        found = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _types(model: FittedModel) -> str:
    """Returns the declarations, narrowed to this model's kind of labels and of answers."""
    kinds = {
        "string" if type(own) is int and abs(own) >= 2**53 else _TYPE_NAMES[type(own)]
        for own in model.labels
    }
    answer = "Label" if model.task.exclusive else "Label[]"
    general = _static(_TYPES)
    narrowed = general.replace("string | number | boolean;", " | ".join(sorted(kinds)) + ";", 1)
    return narrowed.replace("Label | Label[];", f"{answer};", 1)


def _static(name: str) -> str:
    return (files("sortal.export") / "static" / name).read_text("utf-8")
