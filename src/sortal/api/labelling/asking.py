"""Holds `sortal.label`, in which a function answers, and the sheet that a person fills in."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import Any

from sortal.api.labelling.labelled import Labelled
from sortal.api.labelling.labeller import Labeller
from sortal.cautions import collecting
from sortal.errors import SortalError
from sortal.options import FileName, Options, takes
from sortal.runtime.progress import report
from sortal.runtime.threads import limit_threads
from sortal.tables.columns.marks import MODEL, PERSON
from sortal.tables.wording import counted, quoted
from sortal.training.teaching.coach import Question

Ask = Callable[[list[str]], Iterable[Any]]


@takes("label")
def label(
    data: Any,
    *,
    ask: Ask,
    budget: int,
    output: FileName | None = None,
    by_person: bool = False,
    **options: Any,
) -> Labelled:
    """Asks `ask` to label the most informative texts, up to `budget` texts in all.

    `data` is texts, a frame, a path, or an earlier result to continue. `ask` takes a list of
    texts and gives, for each, a label, a list of labels, or None to skip it. Its answers count as
    model-labelled unless `by_person` is true. Without `names`, any answer is a label.

    `output` is a table that gains each batch as it comes, and from which the same call resumes.
    Any exception has the answers so far as its attribute `labelled`.
    """
    if not callable(ask):
        raise SortalError(f"ask= takes a function from texts to labels, not {ask!r:.40}.")
    if not isinstance(budget, Integral) or budget < 0:
        raise SortalError(f"budget= takes the number of texts to ask about, not {budget!r:.40}.")
    data = data.labeller if isinstance(data, Labelled) else data
    opening = Labeller.open(data, output, options)
    with limit_threads(options["threads"]), collecting() as raised, opening as labeller:
        try:
            while (left := budget - labeller.counts().answered - labeller.counts().skipped) > 0:
                report(f"Asked about {budget - left:,} of {budget:,}")
                if not (questions := labeller.questions(min(left, labeller.batch_size()))):
                    break
                _put(questions, ask, labeller, PERSON if by_person else MODEL)
        except BaseException as error:  # Ctrl-C too must not waste what was paid for.
            vars(error)["labelled"] = kept = Labelled(labeller, raised)
            where = labeller.output or "This exception's `labelled` attribute"
            way = "Make the same call" if labeller.output else "Pass it to sortal.label"
            error.add_note(f"{where} has {counted(len(kept), 'answer')}. {way} to go on.")
            raise
        return Labelled(labeller, raised)


def next_sheet(data: Any, output: FileName, count: int, options: Options) -> tuple[Labelled, int]:
    """Reads back what was filled in, and adds up to `count` rows. Also returns how many it did."""
    opening = Labeller.open(data, output, options)
    with limit_threads(options.get("threads")), collecting() as raised, opening as labeller:
        if questions := labeller.questions(count) if count else []:
            labeller.post(questions)
        return Labelled(labeller, raised), len(questions)


def _put(questions: Sequence[Question], ask: Ask, labeller: Labeller, by: str) -> None:
    texts = [labeller.text(question.row) for question in questions]
    given, answers = ask(list(texts)), []
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise _unmatched(f"gave {given!r:.60}", texts, given)
    try:
        for answer in given:
            answers.append(answer)
    except BaseException:  # A generator's answers so far are in order, and so are usable.
        _record(list(zip(questions, answers, strict=False)), labeller, by)
        raise
    if len(answers) != len(texts):
        raise _unmatched(f"gave {counted(len(answers), 'answer')}", texts, answers)
    if refused := _record(list(zip(questions, answers, strict=True)), labeller, by):
        question, problem = refused[0]
        raise _with_batch(
            f"`ask` gave an unknown answer for {len(refused):,} of {counted(len(texts), 'text')}, "
            f"such as {quoted(labeller.text(question.row))}: {problem} Give one of the names, or "
            "None to skip. The other answers were kept.",
            texts,
            answers,
        )


def _record(
    answered: Sequence[tuple[Question, Any]], labeller: Labeller, by: str
) -> list[tuple[Question, SortalError]]:
    """Saves the usable answers, and returns the other questions, each with its problem."""
    known, usable, refused = labeller.answers.known, [], []
    for question, answer in answered:
        try:
            if not labeller.inbox.named:
                known = known.adding(known.parts(answer) or ())
            known.cell(answer)
        except SortalError as problem:
            refused.append((question, problem))
        else:
            usable.append((question, answer))
    try:
        labeller.record_all(usable, by, list(known.names))
    except SortalError:  # The file cannot be written, but the exception can still hand them over.
        labeller.detach()
        labeller.record_all(usable, by, list(known.names))
        raise
    return refused


def _unmatched(what: str, texts: list[str], answers: Any) -> SortalError:
    return _with_batch(
        f"`ask` was given {counted(len(texts), 'text')} but {what}, so they cannot be matched. "
        "Return a list with one answer for each text, in order, and None for one to skip. This "
        "exception's `batch` attribute has these texts and answers.",
        texts,
        answers,
    )


def _with_batch(message: str, texts: list[str], answers: Any) -> SortalError:
    error = SortalError(message)
    vars(error)["batch"] = texts, answers
    return error
