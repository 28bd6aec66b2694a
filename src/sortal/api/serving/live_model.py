"""A live model follows its file, and its journal of corrections."""

from __future__ import annotations

import logging
import os
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from sortal.api.backups import back_up, backup_path
from sortal.api.saving import locked
from sortal.api.serving.corrections import obstacle, taught
from sortal.api.serving.journal import Journal
from sortal.api.serving.served import Served, file_id
from sortal.errors import SortalError
from sortal.model import file
from sortal.tables.atomic import atomic_path
from sortal.tables.wording import counted

Stamp = tuple[int, ...]

_UNSEEN: Stamp = (0,)  # no file has it
_log = logging.getLogger("sortal")


class _ReplacedError(Exception):
    """Someone else wrote the model's file."""


class LiveModel:
    """`current` is the file's model plus the journal's records that no file has held yet.

    A model's own mark is saved with its weights, so it learns each record once, whenever a process
    dies. The journal's mark follows, so that a model which is put back learns none of them again.
    Without a journal nothing is written. Any thread may read `current`; one calls `refresh`.
    """

    def __init__(self, path: Path, journal: Journal | None) -> None:
        self.path, self.journal = path, journal
        self.problem: str | None = None  # why the file's model is not the one that is served
        self.loads: Counter[str] = Counter(loaded=0, failed=0)
        self._seen, self._journal_seen = _stamp(path), _stamp(journal.path) if journal else ()
        self._passed = 0  # the journal's mark when the file was loaded
        self._adopt(self._loaded())

    def refresh(self) -> None:
        if (stamp := _stamp(self.path)) != self._seen:
            self._seen = stamp
            self._reload()
        if self.journal and (stamp := _stamp(self.journal.path)) != self._journal_seen:
            self._journal_seen = stamp
            self._adopt(self.current)

    def _loaded(self) -> Served:
        passed = self.journal.saved() if self.journal else 0  # first, as it is written last
        content = file.read(self.path)
        served = Served(file.from_bytes(content, str(self.path)), file_id(content))
        del content
        served.warm_up()
        self._passed = passed
        if self.journal and served.fitted.card.feedback > passed and self.journal.path.exists():
            with suppress(SortalError):  # whoever saved it may have died before marking
                self.journal.mark_saved(served.fitted.card.feedback)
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
        if (journal := self.journal) is None:
            self.current = served
            return
        before, content = served.fitted, b""
        start = max(before.card.feedback, self._passed)
        try:
            records = [] if obstacle(before) else journal.after(start)
            if records and (fitted := taught(served, records)) is not before:
                content = file.to_bytes(fitted)
        except OSError as error:
            _log.warning("Cannot read %s: %s.", journal.path, error.strerror)
        except Exception as error:  # the file's model must be served, or it could be overwritten
            log_failure("Learning the corrections", error)
        self.current = Served(fitted, file_id(content)) if content else served
        if content:
            _log.info("Learned %s.", counted(fitted.card.rows - before.card.rows, "correction"))
            if self.problem is None:  # an unreadable file may be a copy in progress
                self._save(journal, start, content)

    def _save(self, journal: Journal, start: int, content: bytes) -> None:
        """Saves the current model, which has just learned the records after `start`."""
        card = self.current.fitted.card
        try:
            with locked(self.path):
                if journal.saved() > start:  # another service saved them, whatever the file is now
                    self._seen = _UNSEEN
                    raise _ReplacedError
                if back_up(self.path, card):
                    _log.info("The model as it was trained is kept as %s.", backup_path(self.path))
                self._replace_file(content)
                journal.mark_saved(card.feedback)
        except _ReplacedError:
            pass  # the next refresh loads the file's model, and teaches it what is still unsaved
        except SortalError as error:
            _log.warning("%s The corrections are kept in %s.", error, journal.path)

    def _replace_file(self, content: bytes) -> None:
        with atomic_path(self.path) as temporary:
            with temporary.open("wb") as written:
                written.write(content)
                written.flush()
                os.fsync(written.fileno())  # first, so that little time follows the last look
            ours = _stamp(temporary)
            if _stamp(self.path) != self._seen:
                raise _ReplacedError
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
