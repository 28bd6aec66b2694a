"""A changed file and corrections."""

import http.client
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support import TICKETS, topical

import sortal
from sortal.api.serving.journal import NUMBER, Journal
from sortal.api.serving.live_model import LiveModel

TEXT = "I was charged twice"


@pytest.fixture(scope="module")
def other_model():
    return sortal.train([TEXT, "sunny day"] * 3, ["other", "weather"] * 3, effort="quick")


@pytest.fixture
def wrong(quick_model):
    """A label that the model does not give `TEXT`."""
    return next(label for label in quick_model.labels if label != "billing")


def rows_in(path):
    return sortal.load(path).fitted.card.rows


def test_twenty_swaps_drop_no_request(serve, path, quick_model, other_model):
    call, done = serve(path), threading.Event()

    def ask():
        seen = set()
        while not done.is_set():
            seen.add(call.predicted(TEXT))
        return seen

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            for model, label in [(other_model, "other"), (quick_model, "billing")] * 10:
                model.save(path)
                call.settle()
                assert call.predicted(TEXT) == label
        finally:
            done.set()
    assert asking.result() == {"billing", "other"}
    assert call.metric("model_reloads_total", result="loaded") == 20


def test_a_damaged_file_leaves_the_old_model_serving(serve, path, other_model, wrong):
    call, whole = serve(path, token="t"), path.read_bytes()
    flipped = whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]
    for content in None, b"", flipped, whole[:-100]:
        path.unlink() if content is None else path.write_bytes(content)
        call.settle()
        assert call.predicted(TEXT) == "billing" and call.metric("model_stale") == 1
    assert "damaged" in call("/info").json["serving"]["problem"]
    assert call("/feedback", {"text": TEXT, "label": wrong}).json["applied"]
    assert path.read_bytes() == whole[:-100]  # it may be a copy in progress
    path.write_bytes(whole)
    call.settle()
    assert call.predicted(TEXT) == wrong and call.metric("model_stale") == 0
    other_model.save(path)  # which lacks that label
    call.settle()
    assert call.predicted(TEXT) == "other" and rows_in(path) == 6


def test_a_correction_is_learned_once(serve, path, wrong, cli):
    call, before = serve(path, token="t"), rows_in(path)
    receipt = call("/feedback", {"text": TEXT, "label": f" {wrong.upper()}"}).json
    assert receipt["applied"] and receipt["predicted"] == call.predicted(TEXT) == wrong
    journal = path.with_name(receipt["file"])
    assert os.name != "posix" or journal.stat().st_mode & 0o077 == 0
    assert sortal.load(path).classify(TEXT).predicted == wrong and rows_in(path) == before + 1

    path.with_name("new.csv").write_text("text,label\nmy invoice is wrong,billing\n")
    assert cli("update", path, "new.csv").status == 0
    journal.unlink()  # the model's mark must not hide the next file's lines
    assert call("/feedback", {"text": "zork", "label": "games", "new_label": True}).json["applied"]
    assert call.predicted("zork") == "games"
    assert call("/info").json["rows"] == serve(path)("/info").json["rows"] == before + 3


def test_bad_corrections_are_not_recorded(serve, path):
    call = serve(path, token="t")
    for body, status in [
        ({"text": TEXT, "label": "biling"}, 409),
        ({"text": TEXT, "label": ["billing"]}, 409),
        ({"text": TEXT, "label": " ", "new_label": True}, 409),
        ({"text": " ", "label": "billing"}, 409),
        ({"label": "billing"}, 422),
        ({"text": TEXT}, 422),
    ]:
        assert call("/feedback", body).status == status
    assert not list(path.parent.glob("*.jsonl"))


def test_what_is_not_on_disk_is_not_acknowledged(serve, path, wrong, monkeypatch):
    call = serve(path, token="t")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert call("/feedback", {"text": TEXT, "label": wrong}).status == 503
    assert call.service.journal.path.read_bytes() == b""


def test_rows_are_learned(serve, columns_model, caplog):
    caplog.set_level("INFO", "sortal")
    call = serve(columns_model, token="t")
    row = {"subject": "urgent outage", "body": None, "plan": "free", "amount": 2}
    assert call("/feedback", {"row": row, "label": "gold desk"}).json["predicted"] == "gold desk"
    assert call("/feedback", {"text": "a lone text", "label": "free desk"}).json["applied"]
    first, kept, second = (line for line in caplog.messages if "Compiling" not in line)
    assert first == second == "Learned 1 correction." and "served.as-trained.sortal" in kept


def test_a_multi_label_model_learns_a_list(serve):
    texts, labels = topical(100)
    call = serve(sortal.train(texts, [[label] for label in labels], effort="quick"), token="t")
    receipt = call("/feedback", {"text": "new words", "label": ["L02", "l00"]}).json
    assert receipt["predicted"] == ["L00", "L02"]


def test_for_a_promise_it_is_only_recorded_for_update(serve, promised, wrong, cli):
    call, content, before = serve(promised, token="t"), promised.read_bytes(), rows_in(promised)
    receipt = call("/feedback", {"text": TEXT, "label": wrong}).json
    assert not receipt["applied"] and "--holdout" in receipt["note"]
    call.settle()
    assert promised.read_bytes() == content and call.predicted(TEXT) == "billing"
    assert cli("update", promised, receipt["file"], "--drop-promise").status == 0
    call.settle()
    assert call.predicted(TEXT) == wrong and call("/info").json["rows"] == before + 1


def test_two_services_share_one_file(serve, path):
    calls, before = [serve(path, token="t"), serve(path, token="t")], rows_in(path)

    def send(number):
        return calls[number % 2]("/feedback", {"text": f"word{number}", "label": "billing"}).json

    with ThreadPoolExecutor(4) as pool:
        assert all(receipt["applied"] for receipt in pool.map(send, range(12)))
    for call in calls * 2:
        call.settle()
    assert {rows_in(path), *(call("/info").json["rows"] for call in calls)} == {before + 12}


def test_a_model_written_during_a_correction_is_kept(path, tmp_path, monkeypatch):
    live = LiveModel(path, journal := Journal(tmp_path / "journal.jsonl"))
    retrained, fsync = sortal.train(TICKETS, recipe="counts:multinomial"), os.fsync
    journal.append({"text": "zork", "label": "billing"})

    def write_meanwhile(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        retrained.save(path)

    monkeypatch.setattr(os, "fsync", write_meanwhile)
    live.refresh()
    live.refresh()
    for fitted in live.current.fitted, sortal.load(path).fitted:
        assert fitted.members[0].recipe == retrained.fitted.members[0].recipe
        assert fitted.card.rows == retrained.fitted.card.rows + 1


def test_a_new_model_is_served_even_if_learning_fails(path, other_model, tmp_path, monkeypatch):
    live = LiveModel(path, journal := Journal(tmp_path / "journal.jsonl"))
    journal.append({"text": "zork", "label": "other"})
    other_model.save(path)
    monkeypatch.setattr("sortal.api.serving.live_model.taught", lambda *_: 1 / 0)
    live.refresh()
    assert list(live.current.fitted.labels) == other_model.labels


def test_the_journal_outlives_a_torn_line_and_a_clock_set_back(tmp_path, monkeypatch):
    journal, texts = Journal(tmp_path / "journal.jsonl"), ["a\u2028é\n" * 30_000, "b", "c"]
    first = journal.append({"text": texts[0]})
    monkeypatch.setattr("time.time_ns", lambda: 0)
    journal.path.write_bytes(journal.path.read_bytes() + b'{"text": "to')
    assert len(journal.after(0)) == 1 and journal.append({"text": texts[1]}) == first + 1
    journal.path.write_bytes(journal.path.read_bytes().rstrip())
    journal.append({"text": texts[2]})
    lines = list(map(json.loads, journal.path.read_bytes().splitlines()))
    assert (
        lines == journal.after(0) == [{"text": t, NUMBER: first + n} for n, t in enumerate(texts)]
    )
    assert journal.after(first) == lines[1:]


def test_acknowledged_corrections_survive_kill_9_exactly_once(launch, path):
    before, acknowledged, enough = rows_in(path), [], threading.Event()
    call = launch(path, token="t")

    def send(sender):
        with suppress(OSError, http.client.HTTPException):
            for number in range(1_000):
                text = f"word{sender}x{number}"
                assert call("/feedback", {"text": text, "label": "billing"}).status == 200
                acknowledged.append(text)
                if len(acknowledged) >= 10:
                    enough.set()

    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, sender) for sender in range(4)]
        enough.wait(120)
        call.process.kill()
    assert [sender.result() for sender in senders] and enough.is_set()
    journal = Journal(path.with_name("router.feedback.jsonl"))
    journal.append({"text": "unlearned", "label": "billing"})  # as if killed before it was learned
    recorded = [record["text"] for record in journal.after(0)]
    assert set(acknowledged) < set(recorded) and len(set(recorded)) == len(recorded)
    path.with_name("token").write_text("t\n")
    again = launch(path, "--token-file", path.with_name("token"))
    assert again("/info").status == 401
    assert again("/info", authorization="Bearer t").json["rows"] == before + len(recorded)
    assert LiveModel(path, journal).current.fitted.card.rows == before + len(recorded)
