import base64
import hashlib
import json
import math
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import topical

import sortal
from sortal.api.serving.served import Answers, Served
from sortal.api.serving.traffic import RECENT_SECONDS, Traffic

PRIVATE = "private-4929"
TEXTS = ["I was charged twice", "the app crashes, 好 café", "qqqq", ""]


def assert_same(reply, model, items):
    expected = [model.classify(item).to_dict() for item in items]
    for one in expected:
        one["confidence"] = pytest.approx(one["confidence"], rel=1e-5)
    assert reply.json["predictions"] == expected


@pytest.mark.parametrize("name", ["quick_model", "auto_model"])
def test_answers_are_the_models_own(serve, request, name):
    call = serve(model := request.getfixturevalue(name))
    for texts in [], TEXTS[:1], TEXTS[2:3], TEXTS, TEXTS * 700:  # the last goes to a thread
        assert_same(call("/predict", {"texts": texts}), model, texts)
    assert_same(call("/predict", {"rows": [{"text": t, "id": [1]} for t in TEXTS]}), model, TEXTS)
    assert_same(call("/predict", {"texts": ["charged twice \ud83d"]}), model, ["charged twice ?"])
    explained = call("/explain", {"texts": TEXTS}).json["explanations"]
    assert explained == [json.loads(json.dumps(model.explain(text).to_dict())) for text in TEXTS]
    assert call("/info").json["labels"] == model.labels


def test_the_best_labels_and_every_probability(serve, quick_model, monkeypatch):
    call, labels = serve(quick_model), quick_model.labels
    for texts in TEXTS[:1], TEXTS, TEXTS * 700:
        plain = call("/predict", {"texts": texts, "probabilities": False}).json["predictions"]
        found = call("/predict", {"texts": texts, "top": 2, "probabilities": True}).json[
            "predictions"
        ]
        ranked, chances = quick_model.rank(texts, 2), quick_model.predict_proba(texts)
        for row in {0, len(texts) - 1}:
            best = zip(ranked.labels[row], ranked.probabilities[row], strict=True)
            assert found[row].pop("top") == [{"label": n, "probability": p} for n, p in best]
            assert found[row].pop("probabilities") == dict(zip(labels, chances[row], strict=True))
            sure = pytest.approx(plain[row]["confidence"], rel=1e-5)
            assert found[row] == plain[row] | {"confidence": sure}
    assert call.metric("predictions_total") == 2 * (1 + 4 + 2_800)
    assert (
        call("/predict", {"texts": [], "top": 1, "probabilities": True}).json["predictions"] == []
    )
    [one] = call("/predict", {"texts": ["hello"], "top": 99}).json["predictions"]
    assert len(one["top"]) == len(labels) and "probabilities" not in one
    monkeypatch.setattr("sortal.api.serving.served.MOST_PROBABILITIES", 7)
    assert "up to 3 texts" in call("/predict", {"texts": TEXTS, "top": 2}).json["detail"]


def test_a_label_tree_gives_its_best_labels_only(serve, monkeypatch):
    monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 2)
    call = serve(sortal.train(*topical(150), effort="quick"))
    asked = {"top": 3}, {"top": 33}, {"probabilities": True}
    assert [call("/predict", {"texts": TEXTS} | own).status for own in asked] == [200, 409, 409]


def test_what_it_does_not_know_is_refused(serve, path):
    call, body = serve(path), {"texts": ["hello"]}
    for more in {"top_k": 2}, {"top": 0}, {"top": "2"}, {"probabilities": 1}:
        assert call("/predict", body | more).status == 422
    assert call("/explain", body | {"top": 2}).status == 422
    assert call("/predict?top=2", body).status == call("/info?top=2").status == 400
    assert call("/health?from=proxy").status == call("/?from=chat").status == 200


def test_answers_name_the_models_file(serve, path, auto_model):
    call, body, ids = serve(path, token="t"), {"texts": ["hello"]}, []

    def note_id():
        call.settle()
        ids.append(hashlib.sha256(path.read_bytes()).hexdigest()[:12])
        assert (
            call("/predict", body).json["model"] == call("/explain", body).json["model"] == ids[-1]
        )
        assert call("/info").json["serving"]["model"] == ids[-1]

    note_id()
    receipt = call("/feedback", {"text": "hello", "label": "billing"}).json
    note_id()
    auto_model.save(path)
    note_id()
    assert len(set(ids)) == 3 and receipt["model"] == ids[1]


def test_rows_with_several_columns(serve, columns_model):
    call = serve(columns_model)
    rows = [{"subject": "help", "body": None, "plan": p, "amount": 3} for p in ("gold", "free")]
    assert_same(reply := call("/predict", {"rows": rows}), columns_model, rows)
    assert [one["predicted"] for one in reply.json["predictions"]] == ["gold desk", "free desk"]
    lacking = call("/predict", {"rows": [{"subject": "help"}]}).json["detail"]
    assert lacking == "`rows[0]` lacks the column `body`. Send null if it has no value."
    wrong = call("/predict", {"rows": [rows[0] | {"amount": PRIVATE}]})
    assert wrong.status == 409 and "amount" in wrong.text and PRIVATE not in wrong.text


def test_columns_that_were_of_no_use_are_pointed_out(serve, dated_model):
    call, row = serve(dated_model), {"message": "help", "amount": None, "opened": None}
    for route in "/predict", "/explain":
        [caution] = call(route, {"texts": ["help"]}).json["cautions"]
        assert caution["kind"] == "missing_columns"
        assert caution["columns"] == ["plan", "amount", "opened"]
        assert "`plan`, `amount`, `opened` as missing" in caution["message"]
        assert "cautions" not in call(route, {"rows": [row | {"plan": "gold"}]}).json
    reply = call("/explain", {"rows": [row | {"plan": p} for p in (" GOLD", None, PRIVATE)]})
    [caution] = reply.json["cautions"]
    assert (caution["kind"], caution["columns"], caution["row"]) == (
        "unknown_category",
        ["plan"],
        2,
    )
    assert PRIVATE not in caution["message"]


def test_errors_name_the_field_and_row(serve, dated_model):
    call = serve(dated_model, token="t")
    row = {"message": "help", "plan": "gold", "amount": "$3", "opened": "2026-03-02"}
    bad = row | {"opened": PRIVATE}
    for route, body, start in [
        (
            "/predict",
            {"rows": [row] * 5 + [bad, row | {"amount": "?!"}]},
            "`rows[5].opened` cannot",
        ),
        ("/explain", {"rows": [row, row | {"amount": "3 kg"}]}, "`rows[1].amount` cannot"),
        ("/feedback", {"row": bad, "label": "gold desk"}, "`row.opened` cannot"),
        ("/feedback", {"row": row}, "The body lacks `label`."),
        (
            "/predict",
            {"rows": [row | {"message": 1}]},
            "`rows[0].message` must be a string or null,",
        ),
        ("/predict", {"texts": ["a", None]}, "`texts[1]` must be a string, not null."),
        ("/predict", {"texts": [""] * 10_001}, "`texts` must have at most 10,000 items."),
        ("/predict", {"texts": [], "top": 0}, "`top` must be at least 1."),
        ("/predict", "[]", "The body must be an object, not a list."),
    ]:
        assert call(route, body).json["detail"].startswith(start)


def test_a_whole_number_finds_a_label_with_a_decimal_point(serve):
    model = sortal.train(["red apple", "blue sky"] * 3, [1.0, 1.5] * 3, effort="quick")
    assert serve(model, token="t")("/feedback", {"text": "red", "label": 1}).json["predicted"] == 1


def test_labels_keep_their_type_and_may_be_lists(serve):
    texts, labels = topical(200)
    call = serve(model := sortal.train(texts, [[int(n[1:]), 7] for n in labels], effort="quick"))
    assert call.predicted(texts[0]) == model.predict(texts[:1])[0] == [int(labels[0][1:]), 7]
    assert call.metric("predicted_labels_total", label="7") == 1


def test_bad_bodies_are_refused_without_an_echo(serve, path):
    call = serve(path, max_body=200_000)
    for body, status in [
        (PRIVATE, 400),
        (b"", 400),
        (b'{"texts": ["\xff"]}', 400),
        ('{"rows": [{"text": "", "x": ' + "[" * 100_000, 400),
        ('{"texts": ["\\ud83d", ' + "[" * 100_000, 400),
        (f'["{PRIVATE}"]', 422),
        ({}, 422),
        ({PRIVATE: 1}, 422),
        ({"texts": PRIVATE}, 422),
        ({"texts": [PRIVATE, None]}, 422),
        ({"texts": [], "rows": []}, 422),
        ({"rows": [{PRIVATE: PRIVATE}]}, 422),
        ({"texts": [""] * 10_001}, 422),
        ({"texts": [PRIVATE * 20_000]}, 413),
        (iter([b'{"texts": ["', b"a" * 200_000, b'"]}']), 413),  # chunked, of no stated size
    ]:
        reply = call("/predict", body)
        assert (reply.status, PRIVATE in reply.json["detail"]) == (status, False), str(body)[:50]
    assert call("/predict", b"", content_length=str(10**12)).status == 413  # before it is sent
    assert call("/explain", {"texts": [""] * 101}).status == 422


def test_another_sites_page_can_neither_read_nor_drive_it(serve, path):
    call, body = serve(path), {"texts": ["hello"]}
    for host in "localhost:1", "LOCALHOST.", "127.0.0.1", "[::1]:8000":
        assert call("/info", host=host).status == 200
    for host in "example.test", "localhost.example.test", "127.0.0.1.example.test", "":
        assert call("/info", host=host).status == call("/predict", body, host=host).status == 403
    for kind in None, "text/plain", "text/plain; application/json", "multipart/form-data":
        assert call("/predict", body, content_type=kind).status == 415
    assert call("/predict", body, content_type="Application/JSON; charset=utf-8").status == 200
    asked = {"origin": "http://example.test", "access_control_request_method": "POST"}
    for reply in call("/predict", method="OPTIONS", **asked), call("/info", **asked):
        assert not [name for name in reply.headers if name.lower().startswith("access-control")]
    assert call("/feedback", {"text": "hello", "label": "billing"}).status == 403
    assert call("/docs").status == call("/redoc").status == 404
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_token_guards_everything_but_health(serve, path):
    call = serve(path, token="s3cret")
    routes = dict.fromkeys(
        ["/", "/info", "/status", "/metrics", "/openapi.json", "/nowhere", "/health/"]
    )
    routes |= dict.fromkeys(["/predict", "/explain", "/feedback"], "{}")
    for wrong in None, "Bearer s3cre", "Bearer s3cret2", "Bearer", "s3cret", "Basic é", "Basic a":
        assert {call(*route, authorization=wrong).status for route in routes.items()} == {401}
        assert call("/health", authorization=wrong).json == {"status": "ok"}
    for right in "bearer s3cret", f"Basic {base64.b64encode(b'any:s3cret').decode()}":
        assert call("/info", authorization=right).status == 200


def test_slow_work_neither_stalls_health_nor_queues_without_end(serve, path, monkeypatch):
    call, started, release = serve(path), threading.Event(), threading.Event()

    def slow(self, items):
        started.set()
        assert release.wait(60)
        return Answers(["late"], [1.0], [True])

    monkeypatch.setattr(Served, "predict", slow)
    monkeypatch.setattr("sortal.server.gate.MOST_WAITING", 1)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(call.predicted, "long " * 10_000)
        assert started.wait(60) and call("/health").status == 200
        assert call("/predict", {"texts": ["long " * 10_000]}).status == 503
        assert not answer.done()
        release.set()
    assert answer.result() == "late"


def test_only_fused_models_are_scored_on_the_event_loop(quick_model):
    slow = sortal.train(*topical(60), recipe="tfidf:mlp")
    assert Served(quick_model.fitted).is_quick(100) and not Served(slow.fitted).is_quick(1)


def test_a_failure_is_logged_without_its_text(serve, path, monkeypatch, caplog):
    call = serve(path)
    monkeypatch.setattr(Served, "predict", lambda self, items: {}[items[0]])
    reply = call("/predict", {"texts": [PRIVATE]})
    assert reply.status == 500 and "KeyError" in caplog.text
    assert PRIVATE not in caplog.text + reply.text


def test_metrics_show_drift(serve):
    odd = 'say "hi"\\\n} 1'
    call = serve(sortal.train(["red apple", "blue sky"] * 3, [odd, "b"] * 3, effort="quick"))
    assert math.isnan(call.metric("accepted_share"))
    call("/predict", {"texts": ["Red, red apple!", "blue ocean", "zebra"]})
    call("/predict", {"texts": ["apple"]})
    call(f"/{PRIVATE}")
    call.settle()
    assert call.metric("predictions_total") == 4 and call.metric("accepted_share") == 3 / 4
    assert call.metric("words_total") == 7 and call.metric("unknown_words_share") == 2 / 7
    assert call.metric("predicted_labels_total", label=odd) in (2, 3)  # "zebra" is a toss-up
    assert call.metric("request_seconds_bucket", route="/predict", le="+Inf") == 2
    assert call.metric("requests_total", route="other", status="404") == 1


def test_labels_in_metrics_are_bounded_and_shares_are_recent(quick_model):
    traffic, labels = Traffic(), [f"{n}{'x' * 500}" for n in range(600)]
    traffic.add(Served(quick_model.fitted), [""] * 600, Answers(labels, [], [True] * 600))
    named, others = traffic.labels()
    assert (len(named), max(map(len, named)), others) == (500, 100, 100)
    traffic.age(1e12)
    assert traffic.recent.texts == 600
    traffic.age(1e12 + RECENT_SECONDS)
    assert (traffic.recent.texts, traffic.totals.texts) == (0, 600)


def test_the_command_explains_what_stops_it(cli, path, tmp_path, monkeypatch):
    pytest.importorskip("uvicorn")
    monkeypatch.delenv("SORTAL_TOKEN", raising=False)
    (tmp_path / "empty").write_text("\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in [
            ((path, "--port", taken.getsockname()[1]), "is in use"),
            (("missing.sortal", "--port", 0), "Cannot read the model"),
            ((path, "--token-file", "empty"), "is empty"),
            ((path, "--token-file", "missing"), "Cannot read the token"),
            ((path, "--feedback-folder", "missing"), "no folder"),
        ]:
            outcome = cli("serve", *arguments)
            assert outcome.status == 2 and words in outcome.err
    monkeypatch.setenv("SORTAL_TOKEN", "")
    assert "SORTAL_TOKEN is empty" in cli("serve", path).err
    monkeypatch.setitem(sys.modules, "msgspec", None)
    assert ".[serve]" in cli("serve", path).err


def test_the_command_checks_hosts_and_logs_no_text(launch, path):
    call = launch(path, "--allow-host", "router.test")
    assert call.predicted(f"I was charged twice {PRIVATE}") == "billing"
    assert call(f"/predict?text={PRIVATE}", PRIVATE).status == 400
    assert [call("/", host=host).status for host in ("router.test", "other.test")] == [200, 403]
    call.process.terminate()
    assert call.process.communicate(timeout=60)[1] == ""
