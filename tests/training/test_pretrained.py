"""Word vectors and encoders, through the public functions."""

import shutil

import numpy as np
import pytest
from pretrained import WORDS, FakeHub, needs_download, write_encoder, write_vectors
from support import TICKETS, corpus_of, topical, weights_of

import sortal
from sortal.training import sources
from sortal.training.sources import is_english

TEXTS, LABELS = topical(60, signal=0.2)
FIRST_HALVES = [WORDS[300 + 20 * label : 310 + 20 * label] for label in range(3)]


@pytest.fixture(params=["vectors", "encoder"])
def given(request, tmp_path):
    """The keyword for a pretrained model in a private folder."""
    path = tmp_path / "private/tiny"
    path.parent.mkdir()
    write_vectors(path) if request.param == "vectors" else write_encoder(path)
    return {request.param: path}


def accuracy(model):
    return model.evaluate(*topical(400, signal=0.2, seed=1)).accuracy


def test_the_search_gains_and_the_file_needs_nothing_else(given, tmp_path):
    model = sortal.train(TEXTS, LABELS, **given)
    assert accuracy(model) > accuracy(sortal.train(TEXTS, LABELS)) + 0.03
    assert weights_of(sortal.train(TEXTS, LABELS, threads=1, **given)) == weights_of(model)
    model.save(tmp_path / "m.sortal")
    shutil.rmtree(tmp_path / "private")
    assert b"private" not in (tmp_path / "m.sortal").read_bytes()
    loaded = sortal.load(tmp_path / "m.sortal")
    assert np.array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))
    assert loaded.predict_proba(TEXTS[:1]) == pytest.approx(model.predict_proba(TEXTS)[:1])
    assert loaded.predict_columns(["", "жж", WORDS[0]])["accepted"].tolist() == [0, 0, 1]


def test_words_that_training_lacked_are_known_and_explained(given):
    texts = [f"{word} {WORDS[at]}" for words in FIRST_HALVES for at, word in enumerate(words)]
    texts += [f"{WORDS[at + 20]} {word}" for words in FIRST_HALVES for at, word in enumerate(words)]
    recipe = f"{next(iter(given))}:logistic,c=10"
    model = sortal.train(texts, list("a" * 10 + "b" * 10 + "c" * 10) * 2, recipe=recipe, **given)
    assert model.predict([WORDS[315], WORDS[335], WORDS[355]]) == ["a", "b", "c"]
    explanation = model.explain(f"{WORDS[40]} {WORDS[335]} {WORDS[41]}")
    assert explanation.reasons[0].words[0].text == WORDS[335]
    for own, words in zip(model.explain(top=3), FIRST_HALVES, strict=True):
        assert len(own.terms) == 3
        assert {term.text for term in own.terms} <= set(words)


def test_compare_errors_and_the_report(given, tmp_path):
    kind = next(iter(given))
    found = sortal.compare(TEXTS, LABELS, **given)
    assert kind in found.best.recipe
    assert f"{kind}:multinomial" in [skip.recipe for skip in found.skipped]
    assert accuracy(found.refit()) > 0.8
    model = sortal.train(TEXTS, LABELS, **given)
    assert "Misled by" in str(model.errors)
    model.save_report(tmp_path / "report.html")
    assert "private" not in (tmp_path / "report.html").read_text("utf-8")


def test_several_labels_extra_columns_and_terms_beside_an_embedding(given, tmp_path):
    senders = ["x", "y"] * 30
    labels = [[label, sender] for label, sender in zip(LABELS, senders, strict=True)]
    frame = {"text": TEXTS, "sender": senders, "label": labels}
    recipe = f"words+svd20+{next(iter(given))}:svm"
    sortal.train(frame, extra="sender", recipe=recipe, **given).save(tmp_path / "m.sortal")
    new = {"text": [" ".join(WORDS[320:326])] * 2, "sender": ["x", "y"]}
    assert sortal.load(tmp_path / "m.sortal").predict(new) == [["L01", "x"], ["L01", "y"]]


def test_a_size_limit_keeps_fewer_vectors(tmp_path):
    path = write_vectors(tmp_path / "v.txt", vectors=np.random.default_rng(0).random((360, 300)))
    texts, labels = [" ".join(WORDS[n : n + 3]) for n in range(30)], [0] * 15 + [1] * 15
    model = sortal.train(texts, labels, recipe="vectors:svm", vectors=path, max_size="40kB")
    model.save(tmp_path / "m.sortal")
    assert 10_000 < (tmp_path / "m.sortal").stat().st_size <= 40_000


def test_only_best_downloads_and_info_does_not(monkeypatch, tmp_path, cli):
    hub = FakeHub(monkeypatch, tmp_path)
    monkeypatch.setattr(sources, "MULTILINGUAL", hub.name)
    sortal.train(TEXTS, LABELS)
    assert hub.downloads == []
    for name, bundle in ("named", False), ("bundled", True):
        sortal.train(TEXTS, LABELS, effort="best", bundle=bundle).save(name)
    shutil.rmtree(hub.cache)
    hub.online = False
    assert "encoder:svm" in cli("info", "named").out
    assert ",L01," in cli("predict", "bundled", stdin=" ".join(WORDS[320:326])).out
    failed = cli("predict", "named", stdin=WORDS[320])
    assert (failed.status, "Cannot download maker/tiny" in failed.err) == (2, True)


def test_a_time_limit_leaves_the_encoder_out(tmp_path, caplog):
    write_encoder(tmp_path)
    assert "embeddings" not in repr(sortal.train(TEXTS, LABELS, encoder=tmp_path, time_limit=1e-9))
    assert "The encoder is left out" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effort": "quick", "vectors": "v.txt"}, "quick takes no --vectors"),
        ({"recipe": "tfidf:svm", "vectors": "v.txt"}, "No recipe here uses the vectors"),
        ({"recipe": "tfidf:svm", "encoder": "a/b"}, "No recipe here uses the encoder"),
        ({"recipe": "vectors:svm"}, "Give them with --vectors"),
        ({"recipe": "encoder:multinomial"}, "needs counts"),
        ({"bundle": True}, "no encoder to bundle"),
        ({"vectors": {"a": [1]}}, "should be a name or a path"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(sortal.SortalError, match=message):
        sortal.train(TEXTS, LABELS, **options)


def test_vectors_of_another_language_are_refused(tmp_path):
    with pytest.raises(sortal.SortalError, match="No word of the texts has a vector"):
        sortal.train(TICKETS, vectors=write_vectors(tmp_path / "v.txt"))


def test_the_language_chooses_the_encoder(tickets):
    assert is_english(corpus_of(tickets[0]))
    for text in (
        "Wo ist meine Karte? Ich warte seit einer Woche",
        "Mijn pakket is nog niet bezorgd, wat kan ik doen",
        "¿Dónde está mi tarjeta?",
        "送餐太慢了 the app",
        "",
    ):
        assert not is_english(corpus_of([text]))


@needs_download
def test_best_with_a_published_encoder(cli):
    name = "Xenova/all-MiniLM-L6-v2"
    assert cli("train", TICKETS, "--effort", "best", "--encoder", name).status == 0
    model = sortal.load("tickets.sortal")
    assert model.estimate.value > 0.85
    assert model.predict(["money was taken two times"]) == ["billing"]


def test_audit_info_and_the_estimator(given):
    plain = sortal.audit(TEXTS, LABELS).agreement
    assert sortal.audit(TEXTS, LABELS, **given).agreement > plain + 0.05
    model = sortal.TextClassifier(**given).fit(TEXTS, LABELS).model_
    assert [(p["kind"], p["name"]) for p in model.to_dict()["pretrained"]] == [(*given, "tiny")]
    assert "tiny" in repr(model)
