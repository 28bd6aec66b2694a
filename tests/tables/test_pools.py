"""Names, rows without a label, and the marks of `sortal label` are read as they were meant."""

from pathlib import Path

import pytest
from support import write_csv

import sortal
from sortal import SortalError
from sortal.tables.loading import load_training
from sortal.tables.pools import load_with_pool, read_names
from sortal.tables.reading import Reading

NAMES = {"billing": "charges, refunds: all", "LOC:city": "", "café": "coffee"}
LINES = "billing: charges, refunds: all\n\n LOC:city \ncafé:\tcoffee\n"
TABLE = 'billing,"charges, refunds: all"\nLOC:city,\ncafé,coffee\n'
MARKED = """subject,body,label,sortal_pick,sortal_by,notes
Hi,one two,a,random,person,see this note
Re,three four,b,chosen,model,and see this
Fw,five six,a,,,
Hm,seven eight,,random,skipped,
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(data, labels=None, names=("a", "b"), unlabelled=None, **reading):
    dataset, pool = load_with_pool(data, labels, Reading(**reading), names, unlabelled)
    return dataset, list(pool.inputs.texts)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("names.txt", LINES.encode()),
        ("names.txt", LINES.replace("\n", "\r\n").encode("utf-8-sig")),
        ("names.txt", LINES.encode("utf-16")),
        ("names.txt", f"name: description\n{LINES}".encode()),
        ("names.txt", f"label\n{LINES}".encode()),
        ("names.txt", f"name,description\n{TABLE}".encode()),
        ("names.csv", f"Category,Meaning\n{TABLE}".encode()),
        ("names.csv", TABLE.encode()),
        ("names.txt", f"```text\n{LINES}```\n".encode()),
        (
            "names.csv",
            "Our queues\nId;Description;Name\n1;charges, refunds: all;billing\n2;;LOC:city\n"
            "3;coffee;café\n".encode(),
        ),
    ],
)
def test_names_are_read_however_they_were_saved(name, content):
    Path(name).write_bytes(content)
    assert read_names(name) == NAMES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\n A\n", "line 3: the name 'A' is already at line 1"),
        ("Card: lost\nCard: new\n", "If the colon is part of the name"),
        ("a\n: no name\n", "line 2: the name is blank"),
        ("a, b, c\n", r"has 1 name \('a, b, c'\)"),
        ("", "has 0 names"),
    ],
)
def test_a_bad_names_file_is_refused_with_its_line(content, message):
    Path("names.txt").write_text(content)
    with pytest.raises(SortalError, match=message):
        read_names("names.txt")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", None], "item 1: the name is blank"),
        ([["a"], "b"], "a list of names"),
        ("a,b", "a list"),
    ],
)
def test_bad_names_in_python_are_refused(names, message):
    with pytest.raises(SortalError, match=message):
        read_names(names)


def test_rows_without_a_label_are_the_pool_and_copies_of_labelled_texts_are_not():
    texts = ["one", "two", "three", " ", "four"]
    dataset, pool = load(texts, ["A ", None, "z", None, ""], unlabelled=["one ", "five six"])
    assert (dataset.targets.labels, dataset.targets.answers()) == (("a", "b", "z"), ["a", "z"])
    assert pool == ["two", "four", "five six"]
    assert [caution.message[:11] for caution in dataset.cautions] == ["Left out 1:"]


def test_only_a_column_that_holds_the_names_is_taken_for_the_label():
    columns = {"body": [f"my text {n}" for n in range(4)], "category": ["web", "app"] * 2}
    dataset, pool = load(write_csv(Path("inbox.csv"), **columns))
    assert (len(dataset), len(pool), dataset.cautions) == (0, 4, ())
    dataset, pool = load(write_csv(Path("inbox.csv"), **columns, queue=["", "B", "", ""]))
    assert (dataset.schema.label, dataset.targets.answers()) == (("queue",), ["b"])


def test_an_empty_cell_among_several_labels_is_unlabelled_and_an_empty_list_is_an_answer():
    path = write_csv(Path("rows.csv"), text=["one", "two", "three"], label=["a;b", "", "[]"])
    dataset, pool = load(path, label_separator=";")
    assert (dataset.targets.answers(), pool) == ([["a", "b"], []], ["two"])


def test_files_may_differ_in_having_labels_and_need_not_share_a_format():
    write_csv(Path("some.csv"), text=["one", "two"], label=["a", "b"])
    write_csv(Path("more.csv"), text=["three"])
    Path("rest.txt").write_text("four and five\n")
    assert load(["some.csv", "more.csv"], None, None, ["rest.txt"])[1] == ["three", "four and five"]
    for slip in ["my inbx"], ["more.csv", "my inbx"]:
        with pytest.raises(SortalError, match="no file my inbx"):
            load("some.csv", unlabelled=slip)
    with pytest.raises(SortalError, match="no texts in unlabelled="):
        load("some.csv", unlabelled=[])


def test_marks_say_which_columns_to_read_and_which_rows_are_random():
    Path("out.csv").write_text(MARKED)
    dataset = load_training("out.csv")
    assert (dataset.schema.text, dataset.schema.label) == (("subject", "body"), ("label",))
    assert (dataset.random.tolist(), dataset.model_labelled) == ([True, False, False], True)
    assert load_training(["one", "two"], ["a", "b"]).random is None


def test_shards_refuse_marks_rather_than_measure_on_chosen_rows():
    Path("out.csv").write_text(MARKED)
    with pytest.raises(SortalError, match="only its random rows"):
        sortal.train("out.csv", memory="1GB")
