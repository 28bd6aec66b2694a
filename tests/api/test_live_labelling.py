"""The queue of questions, and the threads that fill it and measure."""

import threading
import time
from contextlib import ExitStack

import pytest

from sortal.api.labelling import live as module
from sortal.api.labelling.labeller import Labeller
from sortal.api.labelling.live import LiveLabeller, StaleError
from sortal.errors import SortalError


@pytest.fixture
def labeller(tickets, tmp_path):
    options = {"names": ["billing", "shipping"], "encoder": "none"}
    with Labeller.open(tickets[0][:40], tmp_path / "labels.csv", options) as opened:
        yield opened


@pytest.fixture
def start(labeller, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0.01)
    with ExitStack() as stack:
        yield lambda: stack.enter_context(LiveLabeller(labeller))


def awaited(live, holds=lambda view: view.question or view.finished):
    for _ in range(12_000):  # Kernels may have to compile.
        if holds(view := live.view()):
            return view
        time.sleep(0.01)
    raise AssertionError(view)


def test_every_text_is_asked_once_and_then_it_finishes(start):
    live, rows = start(), []
    while (view := awaited(live)).question:
        rows.append(view.question.row)
        live.answer(view.turn, ["billing", "shipping", None, "billing"][len(rows) % 4])
    assert sorted(rows) == list(range(40))
    assert (view.finished, view.counts.answered, view.counts.skipped) == (True, 30, 10)
    with pytest.raises(StaleError, match="No text is waiting"):
        live.answer(view.turn, "billing")
    live.undo(view.turn)
    assert (live.view().question.row, live.view().finished) == (rows[-1], False)


def test_answers_do_not_wait_for_a_refit(start, labeller, monkeypatch):
    live, began, may_end, questions = (
        start(),
        threading.Event(),
        threading.Event(),
        labeller.questions,
    )
    awaited(live)

    def held(asked):
        began.set()
        may_end.wait()
        return questions(asked=asked)

    monkeypatch.setattr(labeller, "questions", held)
    try:
        while (view := live.view()).question:
            live.answer(view.turn, "billing")
        assert began.wait(120) and not live.view().finished
    finally:
        may_end.set()
    assert not labeller.is_answered(awaited(live).question.row)


def test_a_second_tab_cannot_answer_or_undo_what_it_has_not_seen(start):
    live = start()
    first = awaited(live)
    with pytest.raises(SortalError, match="nothing to undo"):
        live.undo(first.turn)
    live.answer(first.turn, "billing")
    for late in lambda: live.answer(first.turn, "shipping"), lambda: live.undo(first.turn):
        with pytest.raises(StaleError, match="Nothing was saved"):
            late()
    assert live.view().counts.answered == 1
    live.undo(live.view().turn)
    assert (live.view().question, live.view().counts.answered) == (first.question, 0)


def test_a_failed_refit_is_shown_logged_once_and_tried_again(start, labeller, monkeypatch, caplog):
    tries, questions = [], labeller.questions

    def broken(asked):
        tries.append(asked)
        raise MemoryError

    monkeypatch.setattr(labeller, "questions", broken)
    live = start()
    view = awaited(live, lambda view: view.problems and len(tries) > 2)
    assert view.problems[0].startswith("Choosing texts failed, and will be tried again.")
    assert caplog.text.count("Choosing texts failed with MemoryError") == 1
    monkeypatch.setattr(labeller, "questions", questions)
    awaited(live, lambda view: view.question and not view.problems)


def test_a_new_label_is_soon_suggested(start):
    live = start()
    shown = awaited(live)
    assert live.add_label("returns") == live.add_label("Returns") == "returns"
    assert live.view()[:2] == shown[:2]
    while "returns" not in (view := awaited(live)).question.suggestions:
        live.answer(view.turn, None)
    assert view.counts.skipped <= module.RESERVE + 1  # One more may be a random row.


def test_naming_a_group_answers_each_row_once(start):
    live = start()
    row = awaited(live).question.row
    live.name_group("returns", [row, row])
    live.name_group("billing", [row])
    view = awaited(live)
    assert view.counts.answered == 1 and view.question.row != row
    assert list(view.names) == ["billing", "shipping", "returns"]
