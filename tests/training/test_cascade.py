"""Effort best: n-grams answer what they are sure of, and an encoder helps with the rest."""

import stat
from dataclasses import replace

import numpy as np
import pytest
from pretrained import check_alike_alone_and_from_a_file, with_cut
from support import topical

import sortal
from sortal.features.corpus import Corpus
from sortal.features.pretrained.embedder import Embedder
from sortal.model.file import to_bytes
from sortal.model.recipe import Examples
from sortal.tables.dataset import Inputs, Targets
from sortal.tables.texts import Texts
from sortal.training import cascading

TRAIN, FRESH = topical(200, signal=0.1, seed=1), topical(1500, signal=0.1, seed=9)


@pytest.fixture(scope="module")
def model(tiny_encoder):
    return sortal.train(*TRAIN, effort="best", encoder=tiny_encoder)


@pytest.fixture
def embedded(monkeypatch):
    """Lists the texts of made-up words that reach an encoder."""
    seen, plain = [], Embedder.embed

    def embed(self, texts, *layers):
        seen.extend(text for text in texts if len(text.split()) == 12 and text.islower())
        return plain(self, texts, *layers)

    monkeypatch.setattr(Embedder, "embed", embed)
    return seen


def accuracy(model):
    return np.mean(np.array(model.predict(FRESH[0])) == FRESH[1])


def test_the_share_that_it_states_is_embedded_and_next_to_nothing_is_lost(model, embedded):
    score, share = accuracy(model), model.fitted.cascade.share
    assert 0.1 < share < 0.8 and len(embedded) / len(FRESH[0]) == pytest.approx(share, abs=0.12)
    assert accuracy(with_cut(model, 0)) + 0.03 < score > accuracy(with_cut(model, 1e9)) - 0.015
    assert model.estimate.low < score < model.estimate.high
    assert f"About {share:.0%} of new texts go on to the encoder" in repr(model)


def test_a_text_takes_the_same_route_alone_in_a_batch_and_from_a_file(model, tmp_path):
    check_alike_alone_and_from_a_file(model, FRESH[0][:40], tmp_path)


def test_a_text_without_a_known_word_goes_to_the_encoder(model, embedded):
    with_cut(model, 0).predict([FRESH[0][0], strange := " ".join("q" * 12)])
    assert embedded == [strange]


def test_the_estimate_is_of_the_routed_whole(tiny_encoder, model, monkeypatch):
    plain = cascading.Router._cascade
    monkeypatch.setattr(cascading.Router, "_cascade", lambda *given: replace(plain(*given), cut=0))
    hasty = sortal.train(*TRAIN, effort="best", encoder=tiny_encoder)
    alone = sortal.train(*TRAIN).run.held_out.logits
    assert np.array_equal(hasty.run.held_out.logits, alone)
    changed = (model.run.held_out.logits != alone).any(axis=1)
    assert changed.mean() == pytest.approx(model.fitted.cascade.share)


def test_an_explanation_follows_the_route(model, embedded):
    fitted = model.fitted
    quick = fitted.scorer.score_quickly(Inputs(Texts.from_strings(FRESH[0])))
    order = np.argsort(fitted.cascade.margins(quick[0]))
    (sure,) = model.explain(FRESH[0][order[-1]]).reasons
    assert not embedded
    assert sure.bias + sum(span.weight for span in sure.spans) == pytest.approx(sure.score, 1e-3)
    model.explain(FRESH[0][order[0]])
    assert FRESH[0][order[0]] in embedded


def test_an_encoder_that_adds_nothing_is_not_kept(tiny_encoder):
    texts = topical(200)[0]
    hidden = [f"{text} mark{at % 2}" for at, text in enumerate(texts)]
    model = sortal.train(hidden, [at % 2 for at in range(200)], effort="best", encoder=tiny_encoder)
    assert model.fitted.cascade is None and not model.fitted.sources


@pytest.mark.parametrize("kind", ["binary", "several"])
def test_other_tasks_are_routed_too(tiny_encoder, kind):
    def data(rows, seed):
        texts, labels = topical(rows, signal=0.1, seed=seed)
        return texts, [
            own == "L00" if kind == "binary" else [own][: own != "L02"] for own in labels
        ]

    model, (texts, truth) = (
        sortal.train(*data(250, 1), effort="best", encoder=tiny_encoder),
        data(1500, 9),
    )
    right = [
        np.mean([a == b for a, b in zip(own.predict(texts), truth, strict=True)])
        for own in (with_cut(model, 0), model, with_cut(model, 1e9))
    ]
    assert right[0] + 0.005 < right[1] > right[2] - 0.015 and model.fitted.cascade.share < 0.95


def test_large_data_embeds_a_sample_and_a_grown_file_only_new_rows(
    tiny_encoder, embedded, monkeypatch, tmp_path
):
    for name, value in ("_FIRST_TEXTS", 300), ("_TEXTS_A_LABEL", 1), ("_FEWEST_HELD", 100):
        monkeypatch.setattr(cascading, name, value)
    monkeypatch.setenv("SORTAL_CACHE", str(tmp_path))
    texts, labels = FRESH
    sortal.train(texts[:1200], labels[:1200], effort="best", encoder=tiny_encoder)
    assert 200 < len(embedded) < 700
    embedded.clear()
    sortal.train(texts, labels, effort="best", encoder=tiny_encoder)
    assert embedded and set(embedded) <= set(texts[1200:])
    (cache,) = tmp_path.iterdir()
    assert stat.S_IMODE(cache.stat().st_mode) == 0o600
    assert not any(text[:20].encode() in cache.read_bytes() for text in embedded)


def test_the_sample_grows_while_the_head_gains(tiny_encoder, embedded, monkeypatch):
    for name, value in ("_FIRST_TEXTS", 100), ("_TEXTS_A_LABEL", 1), ("_FEWEST_HELD", 100):
        monkeypatch.setattr(cascading, name, value)
    monkeypatch.setattr(cascading, "_LEAST_GAIN", -10)
    sortal.train(*FRESH, effort="best", encoder=tiny_encoder)
    assert len(embedded) == len(FRESH[0])


def test_a_sample_keeps_a_rare_labels_rows_and_the_mix():
    values = (np.arange(1500) < 30).astype(np.int32)
    rows = Corpus(Inputs(Texts.from_strings(FRESH[0]))).rows()
    some = Examples(rows, Targets(("usual", "rare"), values)).sampled(0.2)
    assert some.targets.support()[1] == 30 and 250 < len(some) < 400
    assert np.average(some.targets.values, weights=some.weights) == pytest.approx(0.02, abs=0.004)


def test_a_size_limit_counts_the_encoder(tiny_encoder, model):
    limit = len(to_bytes(model.fitted)) - 2_000
    small = sortal.train(*TRAIN, effort="best", encoder=tiny_encoder, max_size=limit)
    assert small.fitted.cascade and len(to_bytes(small.fitted)) <= limit
    tiny = sortal.train(*TRAIN, effort="best", encoder=tiny_encoder, max_size=20_000)
    assert not tiny.fitted.sources and "encoder_left_out" in [own.kind for own in tiny.cautions]
