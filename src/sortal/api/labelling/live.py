"""Keeps questions ready for a person, while other threads refit and measure."""

from __future__ import annotations

import contextvars
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, Self

from sortal.api.labelling.labeller import Counts, Labeller
from sortal.api.serving.live_model import log_failure
from sortal.errors import SortalError
from sortal.runtime.threads import limit_threads
from sortal.tables.columns.marks import PERSON
from sortal.tables.dataset import Label
from sortal.training.teaching.coach import Progress, Question

RESERVE = 6  # questions in hand when a refit starts; more would be chosen by an older model
RETRY_SECONDS = 5.0
_REST = 3  # Measuring rests this many times as long as it worked, to leave the cores to refits.
_CLOSING_SECONDS = 1.0  # Nothing is lost with a refit, so Ctrl-C need not wait for its end.


class StaleError(SortalError):
    """The request was made on a view that no longer holds, as in a second tab."""


class View(NamedTuple):
    turn: int  # which a change must quote, and which every change replaces
    question: Question | None
    finished: bool  # whether `question` is None for good, and not just for now
    names: dict[Label, str]
    counts: Counts
    progress: Progress | None
    by_model: bool  # whether a model gave some of the answers that `progress` rests on
    problems: tuple[str, ...]  # of the work in the background


class LiveLabeller:
    """Serves one question at a time. No method waits for a refit."""

    def __init__(self, labeller: Labeller) -> None:
        self.labeller = labeller
        self._changed = threading.Condition()
        self._queue: deque[Question] = deque()
        self._turn = secrets.randbits(48)  # A tab left from an earlier run must not match it.
        self._measured_turn: int | None = None
        self._progress: Progress | None = None
        self._problems: dict[str, str] = {}
        self._outdated = self._dry = self._by_model = False
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self._start("Choosing texts", self._refill, self._is_low)
        self._start("Measuring", self._measure, lambda: self._measured_turn != self._turn)
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(_CLOSING_SECONDS)

    def view(self) -> View:
        with self._changed:
            return View(
                self._turn,
                self._queue[0] if self._queue else None,
                self._dry and not self._queue,
                dict(self.labeller.names),
                self.labeller.counts(),
                self._progress,
                self._by_model,
                tuple(self._problems.values()),
            )

    def answer(self, turn: int, labels: Label | list[Label] | None) -> None:
        """Returns once the answer is on disk. If it cannot be written, the question stays."""
        with self._changed:
            self._check(turn)
            if not self._queue:
                raise StaleError("No text is waiting for an answer.")
            self.labeller.record(self._queue[0], labels)
            self._queue.popleft()
            self._advance()

    def undo(self, turn: int) -> None:
        with self._changed:
            self._check(turn)
            if (question := self.labeller.undo()) is None:
                raise SortalError("There is nothing to undo since the command started.")
            self._queue.appendleft(question)
            self._advance()

    def add_label(self, name: str) -> Label:
        with self._changed:
            label = self.labeller.add_label(name)
            self._choose_again(keep=RESERVE)
            return label

    def name_group(self, name: str, rows: Sequence[int]) -> Label:
        """Makes the label, and gives it to those of the rows that have no answer yet."""
        with self._changed:
            label = self.labeller.add_label(name)
            fresh = [row for row in dict.fromkeys(rows) if not self.labeller.is_answered(row)]
            self.labeller.record_all([(Question(row, False, ()), label) for row in fresh], PERSON)
            self._choose_again(keep=0)
            self._advance()
            return label

    def _choose_again(self, keep: int) -> None:
        """Drops the questions that were chosen, and given suggestions, without a new label."""
        self._queue = deque(islice(self._queue, keep))
        self._outdated, self._dry = True, False
        self._changed.notify_all()

    def _check(self, turn: int) -> None:
        if turn != self._turn:
            raise StaleError(
                "Nothing was saved: this tab was behind another tab, or a restart. "
                "It is up to date now."
            )

    def _advance(self) -> None:
        self._turn += 1
        self._changed.notify_all()

    def _is_low(self) -> bool:
        return self._outdated or (len(self._queue) <= RESERVE and not self._dry)

    def _refill(self) -> None:
        with self._changed:
            asked, self._outdated = {question.row for question in self._queue}, False
        questions = self.labeller.questions(asked=asked)
        with self._changed:
            if not self._outdated:
                # An undo may have put one of these rows in the queue meanwhile.
                queued = {question.row for question in self._queue}
                self._queue += [new for new in questions if new.row not in queued]
                self._dry = not questions

    def _measure(self) -> None:
        turn, start = self._turn, time.monotonic()
        with limit_threads(1):
            self._by_model = self.labeller.answers.dataset.model_labelled
            self._progress = self.labeller.progress()
        self._measured_turn = turn
        self._closed.wait(max(1.0, _REST * (time.monotonic() - start)))

    def _start(self, what: str, work: Callable[[], None], is_due: Callable[[], bool]) -> None:
        def loop() -> None:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._closed.is_set() or is_due())
                if self._closed.is_set():
                    return
                self._attempt(what, work)

        context = contextvars.copy_context()  # which holds the limit on threads
        self._threads.append(threading.Thread(target=context.run, args=(loop,), daemon=True))
        self._threads[-1].start()

    def _attempt(self, what: str, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            if self._closed.is_set():  # Python is ending, and has taken its thread pools away.
                return
            cause = str(error) if isinstance(error, SortalError) else "The terminal says where."
            if what not in self._problems and not isinstance(error, SortalError):
                log_failure(what, error)
            with self._changed:
                self._problems[what] = f"{what} failed, and will be tried again. {cause}"
            self._closed.wait(RETRY_SECONDS)
        else:
            with self._changed:
                self._problems.pop(what, None)
