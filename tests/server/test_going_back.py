"""A restored model is served as it is, and the trained one can be had back."""

import os
import shutil
from pathlib import Path

import pytest
from support import TICKETS

import sortal
from sortal.api.serving.journal import Journal
from sortal.api.serving.live_model import LiveModel

TEXT = "I was charged twice"
MISTAKE = {"text": TEXT, "label": "mistake", "new_label": True}


def files_in(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in folder.iterdir()}


def test_a_restored_model_is_served_as_it_is(serve, path, cli):
    trained, calls = path.read_bytes(), [serve(path, token="t"), serve(path, token="t")]
    assert calls[0]("/feedback", MISTAKE).json["predicted"] == "mistake"
    shutil.copy(path.with_name("router.as-trained.sortal"), path)
    for call in [*calls, serve(path, token="t"), serve(path)]:
        call.settle()
        assert call.predicted(TEXT) == "billing" and path.read_bytes() == trained
    assert calls[1]("/feedback", {"text": "zork", "label": "billing"}).json["applied"]
    assert "mistake" not in sortal.load(path).labels
    assert cli("update", path, "router.feedback.jsonl", "--corrections").status == 0
    assert sortal.load(path).predict([TEXT]) == ["mistake"]


def test_a_service_without_a_token_writes_nothing(serve, path, tmp_path):
    Journal(path.with_name("router.feedback.jsonl")).append({"text": "zork", "label": "billing"})
    before = files_in(tmp_path)
    serve(path).settle()
    assert files_in(tmp_path) == before
    serve(path, token="t")  # the correction has waited for this one
    assert sortal.load(path).to_dict()["updates"] == 1


def test_a_crash_before_the_journal_is_marked_is_made_good(path, tmp_path, monkeypatch):
    trained, journal = path.read_bytes(), Journal(tmp_path / "journal.jsonl")
    journal.append({"text": "zork", "label": "billing"})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Journal, "mark_saved", lambda *_: 1 / 0)
        LiveModel(path, journal)
    assert LiveModel(path, journal).current.fitted.card.updates == 1
    path.write_bytes(trained)
    assert LiveModel(path, journal).current.fitted.card.updates == 0


def test_a_journal_without_a_mark_is_not_taught(path, tmp_path):
    journal = Journal(tmp_path / "journal.jsonl")
    journal.path.write_text('{"text": "zork", "label": "billing", "feedback_number": 5}\n')
    live, rows = LiveModel(path, journal), sortal.load(path).fitted.card.rows
    journal.append({"text": "grue", "label": "billing"})
    live.refresh()
    assert sortal.load(path).fitted.card.rows == rows + 1


def test_update_keeps_the_model_as_last_trained(path, cli):
    path.chmod(0o640)
    trained, backup = path.read_bytes(), path.with_name("router.as-trained.sortal")
    Path("new.csv").write_text("text,label\nmy invoice is wrong,billing\n")
    assert "as-trained" not in cli("update", path, "new.csv", "-o", "other.sortal").out
    for _ in range(2):
        assert backup.name in cli("update", path, "new.csv").out
        assert backup.read_bytes() == trained != path.read_bytes()
    assert os.name != "posix" or backup.stat().st_mode & 0o777 == 0o640
    assert cli("train", TICKETS, "--recipe=counts:multinomial", "-o", path).status == 0
    assert backup.read_bytes() == path.read_bytes() != trained
