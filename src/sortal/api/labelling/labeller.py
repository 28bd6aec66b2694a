"""The `Labeller` chooses the texts to ask about, and keeps the answers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sortal.api.options import announce, reading_from
from sortal.api.outputs import check_apart, paths_in
from sortal.api.saving import locked
from sortal.cautions import warn
from sortal.errors import SortalError
from sortal.options import FileName, Options
from sortal.tables import limits
from sortal.tables.answers.file import AnswerFile
from sortal.tables.answers.inbox import Inbox
from sortal.tables.answers.table import Answers, Counts
from sortal.tables.atomic import check_output
from sortal.tables.columns.marks import CHOSEN, LABEL, PERSON, RANDOM, SKIPPED
from sortal.tables.dataset import Label
from sortal.tables.names import LABELLED_BY, PICK, SUGGESTION
from sortal.tables.pools import among, is_table, read_names
from sortal.tables.values import is_path
from sortal.tables.wording import listed, quoted
from sortal.training.teaching.coach import Coach, Progress, Question
from sortal.training.teaching.topics import Topic

__all__ = ["Counts", "Labeller"]


class Labeller:
    """Threads may share a labeller. Refits read a snapshot, so they never hold up an answer."""

    def __init__(self, inbox: Inbox, output: Path | None, options: Options) -> None:
        self.inbox, self.output, self.options = inbox, output, options
        self.answers = Answers(inbox, inbox.given, inbox.known)
        extras = inbox.schema.categories + inbox.schema.numbers
        self._file = output and AnswerFile(output, inbox.text, extras)
        self._coach: Coach | None = None
        self._asked: frozenset[int] = frozenset()
        self._history: list[Question] = []
        self._changing, self._starting = threading.RLock(), threading.Lock()

    @classmethod
    @contextmanager
    def open(cls, data: Any, output: FileName | None, options: Options) -> Iterator[Labeller]:
        """Reads the data and any earlier answers in `output`, which no one else may then open.

        `data` may also be an earlier labeller, whose answers and embeddings are kept.
        """
        path = None if output is None else _checked(output, data, options)
        names = read_names(options.get("names"))
        with ExitStack() as stack:
            if path:
                busy = f"Another `sortal label` is writing {path}. Stop it first."
                stack.enter_context(locked(path, busy))
            if isinstance(data, Labeller):
                earlier = data.answers
                labeller = cls(
                    data.inbox.continued(earlier.frame, earlier.known, names), path, options
                )
                labeller._coach = data._coach
            else:
                labeller = cls(Inbox.load(data, reading_from(options), names), path, options)
                announce(labeller.inbox.summary, *labeller.inbox.cautions)
            labeller._resume()
            yield labeller

    @property
    def names(self) -> dict[Label, str]:
        return self.answers.known.names

    @property
    def multi_label(self) -> bool:
        return self.answers.multi_label

    def counts(self) -> Counts:
        return self.answers.counts

    def text(self, row: int) -> str:
        return self.inbox.inputs.texts[row]

    def is_answered(self, row: int) -> bool:
        """Returns whether the row was put as a question, even if it was then skipped."""
        return row in self._asked

    def coach(self) -> Coach:
        """Returns the coach. The first call is slow, since it embeds the texts."""
        with self._starting:
            if self._coach is None:
                encoder, seed = self.options.get("encoder"), self.options.get("seed", 0)
                self._coach = Coach(self.inbox.inputs, encoder=encoder, seed=seed)
            return self._coach

    def batch_size(self) -> int:
        return self.coach().batch_size(self.answers.dataset)

    def questions(self, count: int | None = None, asked: Collection[int] = ()) -> list[Question]:
        """Refits, and returns new questions. `asked` is the rows that are waiting in a queue."""
        coach, count = self.coach(), self.batch_size() if count is None else count
        answers, spared = self.answers, {*self._asked, *asked, *self._too_long()}
        return coach.questions(answers.dataset, answers.known.names, count, spared)

    def progress(self) -> Progress:
        answers = self.answers
        return self.coach().progress(answers.dataset, answers.known.names)

    def topics(self) -> list[Topic]:
        return self.coach().topics()

    def record(self, question: Question, answer: Any) -> None:
        """Returns once a person's answer is on disk: a label, a list of them, or None to skip."""
        self.record_all([(question, answer)], PERSON)

    def record_all(
        self, answered: Sequence[tuple[Question, Any]], by: str, new: Sequence[Label] = ()
    ) -> None:
        """Saves all the answers or, if one has a label that is neither known nor `new`, none."""
        if not (questions := [question for question, _ in answered]):
            return

        def change(answers: Answers) -> Answers:
            answers = replace(answers, known=answers.known.adding(new))
            cells = [answers.known.cell(answer) for _, answer in answered]
            who = [SKIPPED if cell is None else by for cell in cells]
            return answers.adding(self._rows(questions, {LABEL: cells}, who))

        with self._changing:
            self._save(change)
            self._history += questions
            self._asked |= {question.row for question in questions}

    def post(self, questions: Sequence[Question]) -> None:
        """Adds the questions as rows with an empty label, for a person to fill in."""
        blanks = [None] * len(questions)
        likeliest = [str(q.suggestions[0]) if q.suggestions else None for q in questions]
        rows = self._rows(questions, {LABEL: blanks, SUGGESTION: likeliest}, blanks)
        with self._changing:
            self._save(lambda answers: answers.adding(rows))
            self._asked |= {question.row for question in questions}

    def add_label(self, name: str) -> Label:
        """Saves a new label. For another spelling of a known label, it returns that label."""
        if not (name := " ".join(name.split())):
            raise SortalError("A label needs a name.")
        with self._changing:
            self._save(lambda answers: replace(answers, known=answers.known.adding([name])))
            return self.answers.known.find(name)

    def undo(self) -> Question | None:
        """Takes back the latest answer since the file was opened, and returns its question."""
        with self._changing:
            if not self._history:
                return None
            row = self._history[-1].row
            self._save(lambda answers: answers.without_last(self.text(row)))
            self._asked -= {row}
            return self._history.pop()

    def detach(self) -> None:
        """Keeps any further answers in memory only, for when the file cannot be written."""
        self._file = self.output = None

    def _rows(self, questions: Sequence[Question], cells: dict[str, Any], by: Sequence[Any]) -> Any:
        picks = [RANDOM if question.random else CHOSEN for question in questions]
        marks = {PICK: picks, LABELLED_BY: by}
        return self.inbox.answers([question.row for question in questions], cells | marks)

    def _resume(self) -> None:
        if not self._reread():
            self._find_asked()
        if self.answers.frame.height:
            self._save(lambda answers: answers)
        others = [label for label in self.names if label not in self.inbox.named]
        if self.inbox.named and others:
            shown = listed(list(map(quoted, others)), 5)
            warn("unknown_labels", f"Some rows have labels that are not among the names: {shown}")

    def _save(self, change: Callable[[Answers], Answers]) -> None:
        """Makes the change on disk first, so that one which fails has not happened."""
        self._reread()
        changed = change(self.answers)
        if self._file:
            self._file.write(changed.to_write(), list(map(str, changed.known.names)))
        self.answers = changed

    def _reread(self) -> bool:
        """Takes in the file if it has changed, since saving would else undo a person's edits."""
        if not self._file or not self._file.changed():
            return False
        stamp = self._file.stamp()
        if table := self._file.read():
            self.answers = Answers.read(self.inbox, table)
        self._file.accept(stamp)
        self._find_asked()
        return True

    def _find_asked(self) -> None:
        found = among(self.inbox.inputs.texts, self.answers.inputs.texts)
        self._asked = frozenset(np.flatnonzero(found).tolist())

    def _too_long(self) -> list[int]:
        """Returns the rows that a workbook's cell might not hold. One would stop every save."""
        if not self.output or self.output.suffix.lower() != ".xlsx":
            return []
        sizes = np.diff(self.inbox.inputs.texts.offsets)
        return list(np.flatnonzero(sizes > limits.CELL_CHARACTERS).tolist())


def _checked(output: FileName, data: Any, options: Options) -> Path:
    if not is_path(output):
        raise SortalError(f"output= takes the name of a file to write, not {output!r:.40}.")
    inputs = paths_in(data if is_table(data) else (), options.get("encoder"))
    inputs += [names] if is_path(names := options.get("names")) else []  # type: ignore[list-item]
    check_output(output, inputs)
    check_apart(output, inputs)
    return Path(output)
