"""The table of answers is whole after every step, and survives what people do to it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import write_csv

from sortal import SortalError
from sortal.api.labelling.labeller import Counts, Labeller
from sortal.tables.loading import load_training
from sortal.tables.output.writing import write_table
from sortal.training.teaching.coach import Question

pytestmark = pytest.mark.usefixtures("coach")
HEADER = ["text", "label", "sortal_pick", "sortal_by"]
AWKWARD = [
    *("=SUM(A1)", "'=quoted", "- a list", "007", 'say "hi", twice', "two\r\nlines", "a\rb"),
    *("\ttabbed ", "naïve 你好 🙂", "\x1b[31mred", "_x0041_", "semi;colon|bar", "NA"),
]


def opened(output="out.csv", data="inbox.csv", **options):
    return Labeller.open(data, output, {"names": "names.txt"} | options)


def answer(labeller, *answers):
    for question, given in zip(labeller.questions(len(answers)), answers, strict=True):
        labeller.record(question, given)


def test_each_step_is_in_the_file_when_it_returns(rows):
    with opened() as labeller:
        answer(labeller, " Billing", None, "LOST  parcel", "billing")
        assert labeller.undo().row == 3
        assert rows() == [
            HEADER,
            ["text 0", "billing", "chosen", "person"],
            ["text 1", "", "chosen", "skipped"],
            ["text 2", "lost parcel", "random", "person"],
        ]
        assert labeller.counts() == Counts(answered=2, skipped=1, random=1, pool=12)
        assert [question.row for question in labeller.questions()] == [3, 4, 5, 6]
        with pytest.raises(SortalError, match=r"'biling' is not one of .* nearest is 'billing'"):
            answer(labeller, "biling")
        assert len(rows()) == 4


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
def test_every_format_keeps_awkward_texts_and_several_labels(suffix):
    output, given = f"out.{suffix}", [["billing", "lost parcel"], [], None, *["billing"] * 10]
    with opened(output, [*AWKWARD, "the last"]) as labeller:
        answer(labeller, "billing")
        labeller.undo()
    with opened(output, [*AWKWARD, "the last"]) as labeller:
        answer(labeller, *given)
    dataset = load_training(output)
    assert list(dataset.inputs.texts) == AWKWARD[:2] + AWKWARD[3:]
    assert dataset.targets.answers() == [*given[:2], *[["billing"]] * 10]
    assert dataset.random.nonzero()[0].tolist() == [4, 7, 10]
    with opened(output, ["the last", *AWKWARD[::-1]]) as labeller:
        assert labeller.multi_label
        assert [labeller.text(question.row) for question in labeller.questions()] == ["the last"]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_loses_nothing_and_leaves_no_lock(rows):
    script = """if True:
        import os
        from sortal.api.labelling.labeller import Labeller, Question
        with Labeller.open("inbox.csv", "out.csv", {"names": "names.txt"}) as labeller:
            labeller.record(Question(5, True, ()), "billing")
            os.fsync = lambda _: os.kill(os.getpid(), 9)
            labeller.record(Question(6, False, ()), "billing")
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert rows() == [HEADER, ["text 5", "billing", "random", "person"]]
    with opened() as labeller:
        assert (labeller.is_answered(5), labeller.is_answered(6)) == (True, False)


def test_a_new_label_is_kept_even_before_it_has_a_row(rows):
    with opened() as labeller:
        assert labeller.add_label(" Spam ") == labeller.add_label("SPAM") == "Spam"
        with pytest.raises(SortalError, match="A label cannot be"):
            labeller.add_label("a|b")
    with opened() as labeller:
        assert labeller.names == {"billing": "charges", "lost parcel": "", "Spam": ""}
        answer(labeller, "spam")
    assert rows() == [HEADER, ["text 0", "Spam", "chosen", "person"]]


def test_labels_in_the_data_are_kept_once_and_are_not_random(rows):
    write_csv(Path("some.csv"), body=["a b", "c d", "e f"], queue=["", "Billing", ""])
    with opened(data="some.csv") as labeller:
        answer(labeller, None)
    write_csv(Path("some.csv"), body=["e f", "c d", "a b"], queue=["", "billing", "lost parcel"])
    with opened(data="some.csv") as labeller:
        assert labeller.counts() == Counts(0, skipped=1, random=0, pool=1, given=2)
    assert [row[:3] for row in rows()[1:]] == [
        ["c d", "billing", "given"],
        ["a b", "", "chosen"],
        ["a b", "lost parcel", "given"],
    ]


def test_text_and_extra_columns_travel_with_the_rows(rows):
    frame = {"id": [1, 2], "to": ["a", "b"], "subject": ["Hi", "Re"], "body": ["x y", "z w"]}
    with opened(data=frame, text=["subject", "body"], extra=["to", "id"]) as labeller:
        answer(labeller, "billing", "lost parcel")
        inputs = labeller.answers.dataset.inputs
    assert (list(inputs.categories["to"]), inputs.numbers["id"].tolist()) == (["a", "b"], [1, 2])
    assert rows()[0] == ["subject", "body", *HEADER[1:], "to", "id"]
    assert list(load_training("out.csv").inputs.texts) == ["Hi\nx y", "Re\nz w"]
    with pytest.raises(SortalError, match="has no column 'text'"), opened():
        pass


def test_edits_made_meanwhile_and_a_spreadsheets_way_of_saving_are_kept(rows):
    with opened(data=["café\r\nau lait", "second one", "third one"]) as labeller:
        answer(labeller, "billing")
        saved = (
            'Note;Text;Label;sortal_pick;sortal_by\r\nok;"café\nau lait";LOST PARCEL;chosen;person'
        )
        Path("out.csv").write_bytes(f"{saved}\r\n;;;;\r\n".encode("utf-8-sig"))
        labeller.record(Question(2, True, ()), "billing")
        assert [question.row for question in labeller.questions()] == [1]
    assert rows() == [
        ["text", "label", "Note", "sortal_pick", "sortal_by"],
        ["café\nau lait", "lost parcel", "ok", "chosen", "person"],
        ["third one", "billing", "", "random", "person"],
    ]


def test_threads_lose_no_answer(rows):
    with opened() as labeller, ThreadPoolExecutor(4) as threads:
        list(threads.map(labeller.record, labeller.questions(12), ["billing"] * 12))
    assert len({row[0] for row in rows()[1:]}) == 12


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("inbox.csv", "is also an input"),
        ("names.txt", "is also an input"),
        ("mine.csv", "did not write it"),
        ("out.csv", "Another `sortal label` is writing"),
        ("out.docx", "Cannot tell a format"),
    ],
)
def test_no_other_file_is_overwritten(output, message):
    write_csv(Path("mine.csv"), text=["some words"], label=["billing"])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with opened(), pytest.raises(SortalError, match=message), opened(output):
        pass
    assert {path: path.read_bytes() for path in before} == before


def test_no_other_command_replaces_the_answers():
    with opened() as labeller:
        answer(labeller, "billing")
    with pytest.raises(SortalError, match="may hold your corrections"):
        write_table({"predicted": ["billing"]}, "out.csv")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no texts"),
        ([" ", ""], "no usable rows"),
        ({"text": ["a b"], "label": ["billing"]}, "has a label already"),
    ],
)
def test_an_empty_pool_is_refused(data, message):
    with pytest.raises(SortalError, match=message), opened(data=data):
        pass
    assert not Path("out.csv").exists()
