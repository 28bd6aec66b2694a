"""Finds a pretrained model's files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import importlib
import json
import logging
import os
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sortal.errors import SortalError, import_extra
from sortal.runtime.progress import report

FOLDER_ADVICE = ", or give a folder that holds the model."
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_ANNOUNCED: set[str] = set()
_QUIET = "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"  # each is read at import


def import_pretrained(package: str, extra: str) -> Any:
    """Imports a library of the named extra, with its telemetry off."""
    for name in _QUIET:
        os.environ.setdefault(name, "1")
    return import_extra(package, extra)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Whatever a library makes of a model's wrong or damaged files becomes one message."""
    try:
        yield
    except (MemoryError, CancelledError):
        raise
    except Exception as error:
        if type(error) is SortalError:
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise SortalError(
            f"Cannot read the pretrained model {name}: {cause:.200}. Are its files whole?"
        ) from None


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and ".." not in name


@dataclass(frozen=True)
class Source:
    """A model's files. Only those that are asked for are downloaded."""

    name: str  # on the hub; of a folder, its last part only, which gives away no private path
    revision: str  # the hub's commit; empty for a folder
    files: frozenset[str]  # with forward slashes
    folder: Path | None = None  # where all the files are at hand
    extra: str = "encoder"

    def fetch(self, *files: str) -> Path:
        """The folder that holds those of these files that the model has."""
        wanted = [file for file in files if file in self.files]
        if not wanted:
            raise SortalError(f"The model {self.name} has no {' or '.join(files)}.")
        if self.folder is not None:
            return self.folder
        paths = [download(self.name, self.revision, file, self.extra) for file in wanted]
        return paths[0].parents[wanted[0].count("/")]

    def read_json(self, file: str) -> Any:
        """None if the model has no such file."""
        if file not in self.files:
            return None
        try:
            return json.loads((self.fetch(file) / file).read_bytes())
        except (OSError, UnicodeError, json.JSONDecodeError) as error:
            raise SortalError(f"Cannot read {file} of the model {self.name}: {error}.") from None


def locate(name: str, extra: str = "encoder") -> Source:
    """A folder if there is one; else the hub's newest revision or, offline, the cached one."""
    if Path(name).expanduser().is_dir():
        folder = Path(name).expanduser().resolve()
        return Source(folder.name, "", _files_in(folder), folder, extra)
    if not is_hub_name(name):
        raise SortalError(
            f"{name!r} is neither a folder nor the name of a model on the Hugging Face Hub, "
            "such as sentence-transformers/all-MiniLM-L6-v2."
        )
    hub = import_pretrained("huggingface_hub", extra)
    try:
        found = hub.model_info(name, timeout=20)
        return Source(name, found.sha, frozenset(f.rfilename for f in found.siblings), None, extra)
    except Exception as error:  # the errors of its HTTP client have no common base
        # A download by commit leaves no note of which commit is the newest.
        root = importlib.import_module("huggingface_hub.constants").HF_HUB_CACHE
        cache = Path(root, f"models--{name.replace('/', '--')}")
        if not (copies := list(cache.glob("snapshots/*"))):
            raise _failure(name, error) from None
        folder = max(copies, key=lambda copy: copy.stat().st_mtime)
        return Source(name, folder.name, _files_in(folder), folder, extra)


def download(name: str, revision: str, file: str, extra: str = "encoder") -> Path:
    """One file of one commit. If it is in the cache, the network is left alone."""
    hub = import_pretrained("huggingface_hub", extra)
    if isinstance(cached := hub.try_to_load_from_cache(name, file, revision=revision), str):
        return Path(cached)
    if name not in _ANNOUNCED:
        _ANNOUNCED.add(name)
        logging.getLogger("sortal").warning(
            "Downloading files of %s from the Hugging Face Hub, the first time only.", name
        )
    report(f"Downloading {name}")
    try:
        return Path(hub.hf_hub_download(name, file, revision=revision, tqdm_class=_bar(name)))
    except Exception as error:
        raise _failure(name, error) from None


def _bar(name: str) -> Any:
    """A progress bar that draws nothing, and reports as other long work does."""
    base = importlib.import_module("tqdm").tqdm

    class Bar(base):  # type: ignore[misc,valid-type]
        def __init__(self, *_: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.done, self.size = options.get("initial") or 0, options.get("total") or 0

        def update(self, n: int = 1) -> None:
            self.done += n
            report(f"Downloading {name}: {self.done / 1e6:.0f} of {self.size / 1e6:.0f} MB")

    return Bar


def _files_in(folder: Path) -> frozenset[str]:
    """Models keep their files at most one folder down."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return frozenset(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _failure(name: str, error: Exception) -> SortalError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        reason = f"it is not there, or not open to you (HTTP {status}). Check the name"
    else:
        said = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        reason = f"{said}. Check the connection and the disk"
    return SortalError(f"Cannot download {name} from the Hugging Face Hub: {reason}{FOLDER_ADVICE}")
