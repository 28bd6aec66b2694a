"""A live model follows its file, and its journal of corrections."""

from __future__ import annotations

import logging
import os
import traceback
from collections import Counter
from pathlib import Path

from sortal.api.saving import locked
from sortal.api.serving.corrections import obstacle, taught
from sortal.api.serving.journal import Journal
from sortal.api.serving.served import Served
from sortal.errors import SortalError
from sortal.model import file
from sortal.tables.atomic import atomic_path
from sortal.tables.wording import counted

Stamp = tuple[int, ...]

_log = logging.getLogger("sortal")


class _ReplacedError(Exception):
    """Someone else wrote the model's file."""


class LiveModel:
    """`current` is the file's model plus the journal's records past that model's own mark.

    The mark is saved with the weights, so whenever a process dies, and whatever else writes the
    file, a model learns each record once. Any thread may read `current`; one calls `refresh`.
    """

    def __init__(self, path: Path, journal: Journal) -> None:
        self.path, self.journal = path, journal
        self.problem: str | None = None  # why the file's model is not the one that is served
        self.loads: Counter[str] = Counter(loaded=0, failed=0)
        self._seen, self._journal_seen = _stamp(path), _stamp(journal.path)
        self._adopt(self._loaded())

    def refresh(self) -> None:
        if (stamp := _stamp(self.path)) != self._seen:
            self._seen = stamp
            self._reload()
        if (stamp := _stamp(self.journal.path)) != self._journal_seen:
            self._journal_seen = stamp
            self._adopt(self.current)

    def _loaded(self) -> Served:
        served = Served(file.load(self.path))
        served.warm_up()
        return served

    def _reload(self) -> None:
        try:
            served = self._loaded()
        except Exception as error:  # whatever a file does, the old model goes on
            self.problem = str(error) or type(error).__name__
            self.loads["failed"] += 1
            _log.warning("Still serving the old model. %s", self.problem)
            return
        self.problem = None
        self._adopt(served)
        self.loads["loaded"] += 1
        _log.info("Now serving the changed %s.", self.path)

    def _adopt(self, served: Served) -> None:
        before = fitted = served.fitted
        try:
            if not obstacle(fitted) and (records := self.journal.after(fitted.card.feedback)):
                fitted = taught(served, records)
        except OSError as error:
            _log.warning("Cannot read %s: %s.", self.journal.path, error.strerror)
        except Exception as error:  # the file's model must be served, or it could be overwritten
            log_failure("Learning the corrections", error)
        self.current = served if fitted is before else Served(fitted)
        if fitted is not before:
            _log.info("Learned %s.", counted(fitted.card.rows - before.card.rows, "correction"))
            if self.problem is None:  # an unreadable file may be a copy in progress
                self._save()

    def _save(self) -> None:
        content = file.to_bytes(self.current.fitted)
        try:
            with locked(self.path), atomic_path(self.path) as temporary:
                with temporary.open("wb") as written:
                    written.write(content)
                    written.flush()
                    os.fsync(written.fileno())  # first, so that little time follows the last look
                ours = _stamp(temporary)
                if _stamp(self.path) != self._seen:
                    raise _ReplacedError
        except _ReplacedError:
            return  # the next refresh loads that model, and teaches it
        except SortalError as error:
            _log.warning("%s The corrections are kept in %s.", error, self.journal.path)
            return
        if (stamp := _stamp(self.path))[:-1] == ours[:-1]:  # renaming changes the last part
            self._seen = stamp


def _stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def log_failure(what: str, error: BaseException) -> None:
    """Without the error's message, which may quote a text."""
    places = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logging.getLogger("sortal").error("%s failed with %s:\n%s", what, type(error).__name__, places)
