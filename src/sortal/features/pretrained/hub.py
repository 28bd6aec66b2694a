"""Finds a pretrained model's files, in a folder or on the Hugging Face Hub."""

from __future__ import annotations

import contextvars
import importlib
import json
import logging
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sortal.errors import SortalError, import_extra
from sortal.runtime.progress import report

_FOLDER_ADVICE = ", or give a folder that holds the model."
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_ANNOUNCED: set[str] = set()
_TELEMETRY_OFF = "HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"  # each is read at import


def import_pretrained(package: str, extra: str) -> Any:
    """Imports a library of the named extra, with its telemetry off."""
    for name in _TELEMETRY_OFF:
        os.environ.setdefault(name, "1")
    return import_extra(package, extra)


@contextmanager
def explained(what: str, advice: str = "") -> Iterator[None]:
    """Raises `SortalError` for what libraries raise on a bad model: any error, or a Rust panic."""
    try:
        yield
    except (MemoryError, CancelledError):
        raise
    except BaseException as error:
        panic = type(error).__name__ == "PanicException"
        if type(error) is SortalError or not (panic or isinstance(error, Exception)):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise SortalError(f"{what}: {cause:.300}.{advice}") from error


def reading(name: str) -> AbstractContextManager[None]:
    return explained(f"Cannot read the pretrained model {name}", " Are its files whole?")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def is_hub_name(name: str) -> bool:
    return bool(_HUB_NAME.fullmatch(name)) and ".." not in name


@dataclass(frozen=True)
class ModelFiles:
    """Lists a model's files, and downloads only those that are asked for."""

    name: str  # on the hub; of a folder, its last part only, which gives away no private path
    revision: str  # the hub's commit; empty for a folder
    files: frozenset[str]  # with forward slashes
    folder: Path | None = None  # where all the files are at hand
    complete: bool = True  # False where `files` are only those that happen to be cached

    def fetch(self, *files: str) -> Path:
        """Returns the folder that holds those of these files that the model has."""
        wanted = [file for file in files if file in self.files]
        if not wanted:
            raise SortalError(f"The model {self.name} has no {' or '.join(files)}.")
        return self.folder or download(self.name, self.revision, wanted)

    def read_json(self, file: str) -> Any:
        """Parses one of the model's JSON files, or returns None if it has no such file."""
        if file not in self.files:
            if self.complete or (_cache(self.name) / ".no_exist" / self.revision / file).exists():
                return None
            raise SortalError(
                f"The Hugging Face Hub cannot be reached, and the cached copy of {self.name} may "
                f"be only a part: it lacks {file}. Run this once with a connection{_FOLDER_ADVICE}"
            )
        with explained(f"Cannot read {file} of the model {self.name}"):
            return json.loads((self.fetch(file) / file).read_bytes())


def locate(name: str) -> ModelFiles:
    """Finds a folder of that name; else the hub's newest revision or, offline, the cached one."""
    path = Path(name).expanduser()
    if path.is_dir():
        folder = path.resolve()
        return ModelFiles(folder.name, "", _files_in(folder), folder)
    if path.is_file():
        raise SortalError(f"{name} is a file. Give the folder that holds all the model's files.")
    if not is_hub_name(name):
        raise SortalError(
            f"{name!r} is neither a folder nor the name of a model on the Hugging Face Hub, "
            "such as sentence-transformers/all-MiniLM-L6-v2."
        )
    hub = import_pretrained("huggingface_hub", "encoder")
    try:
        found = hub.model_info(name, timeout=20)
    except Exception as error:  # the errors of its HTTP client have no common base
        if cached := _cached(name):
            return cached
        raise _failure(name, error, _FOLDER_ADVICE) from None
    files = sorted(file.rfilename for file in found.siblings or ())
    with suppress(OSError):  # a cache that cannot be written
        _listing(name, found.sha).parent.mkdir(parents=True, exist_ok=True)
        _listing(name, found.sha).write_text(json.dumps(files))
    return ModelFiles(name, found.sha, frozenset(files))


def is_refusal(error: BaseException | None) -> bool:
    """Returns whether the hub answered that a model is not there, or not open to the user."""
    return _status(error) in (401, 403, 404)


def _cached(name: str) -> ModelFiles | None:
    """Returns the newest cached commit, and prefers one whose files were listed while online."""
    # A download by commit leaves no note of which commit is the newest.
    copies = sorted(_cache(name).glob("snapshots/*"), key=lambda copy: -copy.stat().st_mtime)
    for copy in copies:
        with suppress(OSError, ValueError):
            files = json.loads(_listing(name, copy.name).read_bytes())
            return ModelFiles(name, copy.name, frozenset(files))
    if not copies:
        return None
    return ModelFiles(name, copies[0].name, _files_in(copies[0]), copies[0], complete=False)


def _cache(name: str) -> Path:
    root = importlib.import_module("huggingface_hub.constants").HF_HUB_CACHE
    return Path(root, f"models--{name.replace('/', '--')}")


def _listing(name: str, revision: str) -> Path:
    """Returns where the list of a commit's files is kept. The cache holds only those fetched."""
    return _cache(name) / ".sortal" / f"{revision}.json"


def download(name: str, revision: str, files: Sequence[str], advice: str = _FOLDER_ADVICE) -> Path:
    """Returns the folder with these files of one commit. Cached files need no request."""
    paths = [_download(name, revision, file, advice) for file in files]
    return paths[0].parents[files[0].count("/")]


def _download(name: str, revision: str, file: str, advice: str) -> Path:
    hub = import_pretrained("huggingface_hub", "encoder")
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
        raise _failure(name, error, advice) from None


def _bar(name: str) -> Any:
    """Returns a progress bar class that draws nothing, and reports as other long work does."""
    base = importlib.import_module("tqdm").tqdm
    # Large files come with two bars at once, which are updated from the downloader's own threads.
    caller, furthest = contextvars.copy_context(), [0]

    class Bar(base):  # type: ignore[misc,valid-type]
        def __init__(self, *_: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.done, self.size = options.get("initial") or 0, options.get("total") or 0

        def update(self, n: int = 1) -> None:
            self.done += n
            furthest[0] = max(furthest[0], self.done)
            status = f"Downloading {name}: {furthest[0] / 1e6:.0f} of {self.size / 1e6:.0f} MB"
            caller.copy().run(report, status)

    return Bar


def _files_in(folder: Path) -> frozenset[str]:
    """Lists the files at most one folder down, which is as deep as models keep them."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return frozenset(path.relative_to(folder).as_posix() for path in paths if path.is_file())


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _failure(name: str, error: Exception, advice: str) -> SortalError:
    if is_refusal(error):
        reason = f"it is not there, or not open to you (HTTP {_status(error)}). Check the name"
    else:
        said = first_line(error.__cause__ or error).partition(". ")[0]  # the rest is advice
        reason = f"{said}. Check the connection and the disk"
    return SortalError(f"Cannot download {name} from the Hugging Face Hub: {reason}{advice}")
