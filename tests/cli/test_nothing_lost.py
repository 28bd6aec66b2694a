"""No command replaces a model or a sheet that someone would miss."""

import errno
import os
import sys
from pathlib import Path

import pytest
from support import topical, write_csv

import sortal
from sortal.api.model import Model

TEXTS, LABELS = topical(90)
TRAIN = "train", "rows.csv", "--recipe=tfidf:svm"


@pytest.fixture
def model(cli):
    write_csv(Path("rows.csv"), text=TEXTS, label=LABELS)
    write_csv(Path("new.csv"), text=topical(90, seed=1)[0], label=topical(90, seed=1)[1])
    assert cli(*TRAIN).status == 0
    return Path("rows.sortal").read_bytes()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": TEXTS, "label": ["new", *LABELS[1:]]}, "other labels (it lacks 'new')"),
        ({"body": TEXTS, "label": LABELS}, "other columns (only it has 'text'; it lacks 'body')"),
    ],
)
def test_train_spares_a_model_of_something_else(cli, model, columns, message):
    write_csv(Path("rows.csv"), **columns)
    refused = cli(*TRAIN, "--report=page.html")
    assert (refused.status, message in refused.err, Path("page.html").exists()) == (2, True, False)
    assert Path("rows.sortal").read_bytes() == model
    assert cli(*TRAIN, "-o", "rows.sortal").status == 0


def test_train_replaces_a_model_of_the_same_labels_and_columns(cli, model):
    write_csv(Path("rows.csv"), Label=LABELS[:60], Text=TEXTS[:60])
    assert cli(*TRAIN).status == 0
    assert sortal.load("rows.sortal").fitted.card.rows == 60


@pytest.mark.parametrize(
    "command",
    [
        (*TRAIN, "--errors"),
        ("evaluate", "rows.sortal", "rows.csv", "--errors"),
        ("audit", "rows.csv", "-o"),
    ],
)
def test_an_edited_sheet_is_spared_before_any_work(cli, model, command):
    sheet = Path("sheet.csv")
    assert [cli(*command, sheet).status, cli(*command, sheet).status] == [0, 0]
    sheet.write_text(edited := f"my notes,{sheet.read_text()}")
    os.utime(sheet, (0, 0))
    refused = cli(*command, sheet)
    assert (refused.status, "was edited" in refused.err, "Read" in refused.err) == (2, True, False)
    assert sheet.read_text() == edited


def no_room(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_report_that_fails_leaves_the_old_model(cli, model, monkeypatch):
    monkeypatch.setattr(Model, "save_report", no_room)
    assert cli("train", "new.csv", "-o", "rows.sortal", "--report=page.html").status == 2
    assert Path("rows.sortal").read_bytes() == model


@pytest.mark.parametrize("lines_that_fit", [0, 1])
@pytest.mark.parametrize("command", ["train", "compare", "update"])
def test_the_status_says_whether_the_model_was_replaced(
    cli, model, monkeypatch, command, lines_that_fit
):
    def fill_up(*given, file=None, **options):
        if file is None and next(calls) >= lines_that_fit:
            no_room()

    calls = iter(range(10))
    monkeypatch.setattr("builtins.print", fill_up)
    monkeypatch.setattr(sys.stdout, "fileno", lambda: spare.fileno())
    target = ["rows.sortal"] if command == "update" else ["--recipe=tfidf:svm", "-orows.sortal"]
    with Path("spare").open("w") as spare:
        status = cli(command, *target, "new.csv").status
    kept = Path("rows.sortal").read_bytes() == model
    assert (status, kept) == ((0, False) if lines_that_fit else (2, True))


def test_a_full_temporary_folder_is_not_called_standard_output(cli, model, monkeypatch):
    monkeypatch.setattr(sortal, "train", no_room)
    failed = cli(*TRAIN)
    assert (failed.status, "Set TMPDIR" in failed.err) == (2, True)


def test_a_copy_that_cannot_be_refreshed_does_not_fail_the_run(cli, model, monkeypatch):
    Path("rows.as-trained.sortal").write_bytes(model)
    monkeypatch.setattr("shutil.copymode", no_room)
    done = cli(*TRAIN)
    assert (done.status, "of an earlier model" in done.err) == (0, True)


def test_a_refusal_shows_the_end_of_a_long_path_of_labels(cli, model):
    path = "Sports Equipment > Racquet Sports Equipment > Table Tennis > Paddles"
    write_csv(Path("rows.csv"), text=TEXTS, label=[path, *LABELS[1:]])
    assert "Table Tennis > Paddles')" in cli(*TRAIN).err


def test_a_long_file_name_is_shown_whole(cli, model):
    folder = Path(*["a-long-name-for-a-folder"] * 20)
    folder.mkdir(parents=True)
    assert f"Saved {folder / 'mine.sortal'} (" in cli(*TRAIN, "-o", folder / "mine.sortal").out
