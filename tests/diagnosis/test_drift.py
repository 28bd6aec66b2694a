"""`drift` is quiet on the traffic that a model knows, and finds what was planted in other."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import ROOT, made_up_words, topical, write_csv

import sortal
from sortal.diagnosis.drift import sample
from sortal.model import file, profile
from sortal.training import profiling

KNOWN = [0.25] * 4 + [0, 0]
TRAIN, SAME = (topical(rows, 6, seed=rows, shares=KNOWN) for rows in (1200, 1000))
MIXED = topical(1000, 6, seed=2, shares=[0.2] * 4 + [0.13, 0.07])


def train(*data, **options):
    return sortal.train(*data or TRAIN, **{"recipe": "tfidf:svm"} | options)


def leaders(found, labels=MIXED[1]):
    """The label that nearly all of each topic's rows have."""
    of_topics = [[labels[row] for row in topic.rows] for topic in found.new_topics]
    return [own[0] if own.count(own[0]) > 0.85 * len(own) else None for own in of_topics]


@pytest.fixture(scope="module")
def model():
    return train(accept_precision=0.99)


def test_the_same_traffic_raises_no_alarm(model):
    found = [model.drift(topical(300 * n, 6, seed=n, shares=KNOWN)[0]) for n in range(1, 11)]
    assert all(own.drifted is False and not own.cautions for own in found)
    assert sum(len(own.new_topics) for own in found) <= 1


def test_copies_are_no_evidence(model):
    texts = SAME[0][:60]
    copies = np.random.default_rng(0).integers(1, 400, len(texts))
    assert model.drift(np.repeat(texts, copies)).drifted is False
    assert (
        model.drift(SAME[0] + [f"{MIXED[0][0]} odd words {n}" for n in range(900)]).drifted is False
    )
    assert model.drift(TRAIN[0]).drifted is False
    others = [text for text, label in zip(*SAME, strict=True) if label != "L00"]
    assert model.drift(SAME[0] + others[:60] * 50).drifted is False


def test_a_small_change_is_no_alarm_however_many_rows_show_it(model):
    rows = topical(20_000, 6, seed=5, shares=[0.26, 0.24, 0.25, 0.25, 0, 0])
    even = {"totals": np.full((2, 4), 300), "cells": np.arange(4) * 5, "counts": np.full(4, 300)}
    known = replace(model.fitted.profile, trials=1e9, **even)
    assert not sortal.Model(replace(model.fitted, profile=known)).drift(rows[0]).drifted


def test_new_labels_are_named_as_topics(model):
    found = model.drift(["", *MIXED[0], MIXED[0][MIXED[1].index("L04")]])
    assert found.reasons == ["accepted", "unsure", "unknown_words", "new_topics"]
    assert leaders(found, [None, *MIXED[1], "L04"]) == ["L04", "L05"]
    first = found.new_topics[0]
    assert set(first.terms) <= set(made_up_words(420)[380:400])
    assert first.examples[0] == MIXED[0][first.rows[0] - 1]
    assert first.rows[first.texts :] == (1001,)
    assert first.share == pytest.approx(0.13, abs=0.03)


def test_rows_are_sampled_and_keep_their_numbers(model, monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 800)
    monkeypatch.setattr(sample, "_MOST_READ", 500)
    found = model.drift(MIXED[0])
    assert (found.rows, found.sampled, leaders(found)) == (1000, 800, ["L04", "L05"])
    assert found.new_topics[0].share == pytest.approx(0.13, abs=0.03)


def test_the_mix_is_corrected_for_confusions():
    model, shares = train(*topical(4000, signal=0.12)), [0.7, 0.25, 0.05]
    found = model.drift(topical(4000, signal=0.12, seed=1, shares=shares)[0])
    mix = sorted(found.mix, key=lambda own: own.label)
    errors = np.abs([[own.share, own.predicted] for own in mix] - np.c_[shares]).sum(axis=0)
    assert found.reasons == ["mix"] and errors[0] < errors[1] / 3
    assert all(
        own.low < true < own.high < own.low + 0.1 for own, true in zip(mix, shares, strict=True)
    )
    assert mix[0].changed and found.mix[0] is mix[0]


def test_the_old_mix_is_that_of_all_rows_though_few_were_held_out(tmp_path):
    texts, labels = topical(600)
    model = sortal.train(write_csv(tmp_path / "old.csv", text=texts, label=labels), memory="1GB")
    found = model.drift(topical(400, seed=3)[0])
    before = {own.label: own.before for own in found.mix}
    assert before == pytest.approx({own: labels.count(own) / 600 for own in labels}, abs=0.01)
    assert found.drifted is False


def test_terms_that_were_pruned_are_not_taken_for_new():
    found = sortal.train(*topical(600), max_size="12kB").drift(topical(400, seed=3)[0])
    assert found.drifted is False and not found.new_topics


def test_a_label_that_cannot_be_told_stays_where_it_was():
    random = np.random.default_rng(0)
    labels = [[label, *["noise"] * (random.random() < 0.02)] for label in TRAIN[1]]
    noise = next(own for own in train(TRAIN[0], labels).drift(SAME[0]).mix if own.label == "noise")
    assert noise.share == pytest.approx(noise.before, abs=0.01) and noise.high > 0.2


def test_rare_labels_share_a_place(monkeypatch):
    monkeypatch.setattr(profiling, "MOST_LABELS", 2)
    model = train()
    assert model.drift(SAME[0]).drifted is False
    found = model.drift(topical(1000, 6, shares=[0.7, 0.1, 0.1, 0.1, 0, 0])[0])
    assert len(found.mix) == 2 and found.reasons == ["mix"]


@pytest.mark.parametrize("kind", ["several", "tree", "several in a tree", "paths"])
def test_other_tasks(kind, monkeypatch):
    labels, options = TRAIN[1], {}
    if "several" in kind:
        labels = [[label, "low"] if label < "L02" else [label] for label in labels]
    if "tree" in kind:
        monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 2)
        options = {"recipe": None}
    if kind == "paths":
        labels = [f"{label < 'L02'} > {label}" for label in labels]
        options = {"level_separator": " > ", "accept_precision": 0.95}
    model = train(TRAIN[0], labels, **options)
    assert model.fitted.task.shortlisted == ("tree" in kind)
    assert model.drift(SAME[0]).drifted is False
    assert leaders(found := model.drift(MIXED[0])) == ["L04", "L05"] and len(found.sheet()) > 150
    moved = model.drift(topical(1000, 6, shares=[0.7, 0.1, 0.1, 0.1, 0, 0])[0]).mix[0]
    assert moved.label.endswith("L00") and moved.changed and moved.low < 0.7 < moved.high


def test_a_model_without_a_profile_says_what_it_cannot_tell():
    updated = train()
    updated.update(*topical(50, 6, seed=7, shares=KNOWN))
    for model in sortal.train(*TRAIN, effort="quick"), updated:
        found = model.drift(SAME[0])
        assert found.drifted is None and [own.kind for own in found.cautions] == ["no_profile"]
        assert found.unsure is None and found.mix[0].share is None
        assert (found := model.drift(MIXED[0])).drifted and leaders(found) == ["L04", "L05"]
    updated.update(*topical(50, 6, seed=8, shares=KNOWN), holdout=SAME)
    assert updated.drift(topical(500, 6, seed=9, shares=KNOWN)[0]).drifted is False


@pytest.mark.parametrize(
    "name",
    [
        "quick",
        "blend-with-promise",
        "pruned",
        "multi-label",
        "naive-bayes",
        "chars-and-cleaners",
        "extra-columns",
    ],
)
def test_a_released_model_is_read(name, tickets):
    model = sortal.load(ROOT / f"tests/fixtures/format1/{name}.sortal")
    assert model.drift(tickets[0]).drifted is not False


def test_few_texts_or_none(model):
    for texts in ["?"], SAME[0][:7], ["!"] * 50:
        assert [own.kind for own in model.drift(texts).cautions] == ["few_rows"]
    assert model.drift(SAME[0][:7]).drifted is None
    with pytest.raises(sortal.SortalError, match="no texts"):
        model.drift(["", " "])


def test_unknown_words_are_foreseen(tickets):
    texts, labels = tickets
    words = train(texts[::2], labels[::2]).drift(texts[1::2]).unknown_words
    assert words.before == pytest.approx(words.share, abs=0.03) and words.share > 0.1


@pytest.mark.parametrize("labels", [2, 40])
def test_a_profile_keeps_to_the_room_reserved_for_it(labels):
    fitted = train(*topical(2000, labels, signal=0.1)).fitted
    added = len(file.to_bytes(fitted)) - len(file.to_bytes(replace(fitted, profile=None)))
    assert added <= profile.profile_bytes(labels)
    assert fitted.profile.confusions().sum(axis=0) == pytest.approx(fitted.profile.totals[1])


@pytest.mark.parametrize("sheet", ["topics.csv", "topics.jsonl"])
def test_the_command_gates_and_its_sheet_is_read_back(cli, tmp_path, sheet):
    write_csv(tmp_path / "old.csv", body=TRAIN[0], queue=TRAIN[1])
    write_csv(tmp_path / "same.csv", body=SAME[0])
    write_csv(tmp_path / "new.csv", id=range(1000), body=[f"<b> {text}" for text in MIXED[0]])
    cli("train", "old.csv", "--recipe", "tfidf:svm", "-o", "m.sortal")
    assert cli("drift", "m.sortal", "same.csv", "--fail-on-drift").status == 0
    assert "The traffic has changed" in (plain := cli("drift", "m.sortal", "new.csv")).out
    flags = "--fail-on-drift", "--json", "-o", sheet, "--report", "page.html"
    gated = cli("drift", "m.sortal", "new.csv", *flags)
    assert (plain.status, gated.status) == (0, 1)
    found, page = json.loads(gated.out), (tmp_path / "page.html").read_text("utf-8")
    assert found["drifted"] is True and found["new_topics"][0]["terms"][0] in page
    assert "&lt;b&gt; " in page and "accuracy" not in gated.out

    is_csv = sheet.endswith("csv")
    rows = (pl.read_csv if is_csv else pl.read_ndjson)(sheet)
    assert rows["row"].to_list() == [row for own in found["new_topics"] for row in own["rows"]]
    rows = rows.with_columns(queue=pl.Series([MIXED[1][row] for row in rows["row"]]))
    (rows.write_csv if is_csv else rows.write_ndjson)(sheet)
    assert cli("drift", "m.sortal", "new.csv", "-o", sheet).status == 2  # it holds work now
    assert cli("train", "old.csv", sheet, "--recipe", "tfidf:svm", "-o", "n.sortal").status == 0
    assert cli("update", "m.sortal", sheet).status == 0
    assert len(sortal.load("n.sortal").labels) == len(sortal.load("m.sortal").labels) == 6
    assert cli("drift", "m.sortal", "same.csv", "--fail-on-drift").status == 2  # no profile now
