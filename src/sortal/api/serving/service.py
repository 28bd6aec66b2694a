"""Everything that `sortal serve` does, without HTTP."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from sortal.api.description import description
from sortal.api.serving.corrections import obstacle, record_of
from sortal.api.serving.fields import fields
from sortal.api.serving.journal import FEEDBACK_ENDING, Journal
from sortal.api.serving.live_model import LiveModel, log_failure
from sortal.api.serving.served import Answers, Details, Items, Row, Served
from sortal.api.serving.traffic import Traffic
from sortal.errors import SortalError
from sortal.runtime.threads import limit_threads, thread_count
from sortal.tables.atomic import PathLike, check_output

POLL_SECONDS = 0.2
PATIENCE_SECONDS = 5.0  # for a recorded correction to reach the model, before it is acknowledged


class NotRecordedError(Exception):
    """A correction could not be put on disk."""


@dataclass(frozen=True)
class Receipt:
    applied: bool  # whether the running model has learned it yet
    file: str  # the name of the file that holds it
    predicted: Any  # what the model now says of the text
    note: str | None
    model: str  # the id of the model that said so


@dataclass(frozen=True)
class Status:
    file: str
    model: str  # the id of the model that is served
    since: str
    problem: str | None  # why that is not the model in the file


class Service:
    """Warm once built. Inside a `with` block, it follows the model's file and corrections.

    Without `feedback` it serves the file as it is, and writes nothing.
    """

    def __init__(
        self, path: PathLike, *, feedback: bool = False, feedback_folder: PathLike | None = None
    ) -> None:
        path = Path(path)
        folder = path.parent if feedback_folder is None else Path(feedback_folder)
        # Two files, so that what the user teaches with `update` is never taught here again.
        self.journal = Journal(folder / f"{path.stem}{FEEDBACK_ENDING}")
        self.pending = Journal(folder / f"{path.stem}.pending.jsonl")
        self.live = LiveModel(path, self.journal if feedback else None)
        self.live.current.explain(["A first text"])
        if feedback:
            self._prepare_journals()
        self.takes_feedback, self.threads = feedback, thread_count()
        self.traffic = Traffic()
        self.corrections: Counter[str] = Counter(journal=0, pending=0)
        self._wake, self._progress = threading.Event(), threading.Condition()
        self._rounds, self._stopping = 0, False
        self._keeper = threading.Thread(target=self._keep, name="sortal-keeper", daemon=True)

    def __enter__(self) -> Self:
        self._keeper.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self._wake.set()
        self._keeper.join(PATIENCE_SECONDS)

    def predict(self, served: Served, items: Items) -> Answers:
        answers = served.predict(items)
        self.traffic.add(served, items, answers)
        return answers

    def predict_in_detail(
        self, served: Served, items: Items, top: int, probabilities: bool
    ) -> tuple[Answers, list[Details]]:
        answers, details = served.predict_in_detail(items, top, probabilities)
        self.traffic.add(served, items, answers)
        return answers, details

    def info(self) -> dict[str, Any]:
        served = self.live.current
        note = obstacle(served.fitted) if self.takes_feedback else None
        feedback = "off" if not self.takes_feedback else "recorded" if note else "applied"
        more = {"feedback": feedback, "feedback_note": note, "fields": fields(served)}
        return description(served.fitted) | {"serving": asdict(self.status(served)) | more}

    def status(self, served: Served) -> Status:
        return Status(self.live.path.name, served.id, served.since, self.live.problem)

    def correct(
        self, served: Served, item: str | Row, label: Any, *, new_label: bool = False
    ) -> Receipt:
        """The correction is on disk when this returns."""
        record = record_of(served, item, label, new_label=new_label)
        note = obstacle(served.fitted)
        journal = self.pending if note else self.journal
        try:
            number = journal.append(record, served.fitted.card.feedback)
        except (OSError, SortalError) as error:
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            logging.getLogger("sortal").warning("Cannot write %s: %s.", journal.path, cause)
            raise NotRecordedError("The correction could not be stored. Send it again.") from None
        with self._progress:
            self.corrections["pending" if note else "journal"] += 1
        if not note:
            self._await_round()
        now = self.live.current
        applied = not note and now.fitted.card.feedback >= number
        if not applied and not note:
            note = "The model has not learned it yet. Do not send it again."
        asked = now if now.columns == served.columns else served
        predicted = asked.predict([item]).predicted[0]
        return Receipt(applied, journal.path.name, predicted, note, asked.id)

    def _prepare_journals(self) -> None:
        for journal in self.journal, self.pending:
            try:
                check_output(journal.path)
            except SortalError as error:
                logging.getLogger("sortal").warning(
                    "%s Feedback will fail; name a folder for it with --feedback-folder.", error
                )
                return
            with suppress(OSError):  # the next append tries again
                journal.mend()

    def _await_round(self) -> None:
        """Waits for a whole round of the keeper. The count is odd during one."""
        with self._progress:
            goal = self._rounds + 2 + self._rounds % 2
            self._wake.set()
            self._progress.wait_for(lambda: self._rounds >= goal, PATIENCE_SECONDS)

    def _keep(self) -> None:
        while not self._stopping:
            self._wake.wait(POLL_SECONDS)
            with self._progress:
                self._wake.clear()
                self._rounds += 1
            try:
                with limit_threads(1):
                    self.traffic.count_words(self.live.current)
                    self.traffic.age(time.monotonic())
                    self.live.refresh()
            except Exception as error:
                log_failure("Following the model", error)
            with self._progress:
                self._rounds += 1
                self._progress.notify_all()
