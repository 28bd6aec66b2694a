import json
import logging
import os
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest
from support import arrays_in, corpus_of, dense, topical, write_csv

import sortal
from sortal.api import paths
from sortal.features.featurizer import Features
from sortal.model.recipe_names import recipe_named
from sortal.text.preparation import Preparation
from sortal.training.shards import budget, features, holdout, sample, trainer
from sortal.training.shards.pairs import WordPairs

pytestmark = pytest.mark.usefixtures("scratch")
NEW_TEXTS, NEW_LABELS = topical(1_000, signal=0.2, seed=1)


def members(path, **options):
    models = (sortal.train(path, memory=memory, **options) for memory in ("1GB", "all"))
    return [model.fitted.members[0] for model in models]


def assert_same_weights(ours, theirs, within):
    ours, theirs = (member.head.linear() for member in (ours, theirs))
    weights = theirs.weights * theirs.steps
    assert np.linalg.norm(ours.weights * ours.steps - weights) < within * np.linalg.norm(weights)
    assert ours.bias == pytest.approx(theirs.bias, abs=0.05)


@pytest.mark.parametrize("spec", ["ngrams,min_df=2", "ngrams+top700", "words+subwords+stop"])
def test_the_vocabulary_is_the_one_fitted_in_memory(sorted_file, none_held, spec):
    words, _, setting = spec.partition(",")
    ours, theirs = members(sorted_file, recipe=f"{words}:multinomial{',' * bool(setting)}{setting}")
    assert arrays_in(ours.featurizer) == arrays_in(theirs.featurizer)
    assert {block.vocabulary.rows for block in ours.featurizer.blocks} == {3_000}


@pytest.mark.parametrize(
    "recipe", ["ngrams:svm,tolerance=1e-4", "tfidf:logistic,tolerance=1e-7", "counts:complement"]
)
@pytest.mark.parametrize("kind", ["two", "three", "several"])
def test_rounds_reach_the_fit_in_memory(sorted_file, none_held, recipe, kind):
    frame = pl.read_csv(sorted_file).with_columns(weight=1 + pl.int_range(pl.len()) % 3)
    if kind == "two":
        frame = frame.head(1_300)
    if kind == "several":
        frame = frame.with_columns(pl.col("label").replace("L02", "L00|L02"))
    frame.write_csv(sorted_file)
    separator = "|" if kind == "several" else None
    options = {"label_separator": separator, "weight": "weight", "balance": kind == "two"}
    assert_same_weights(*members(sorted_file, recipe=recipe, **options), within=0.015)


def test_one_round_on_a_sorted_file_forgets_no_label(sorted_file, monkeypatch):
    monkeypatch.setattr(trainer, "_ENOUGH_VISITS", 1)
    model = sortal.train(sorted_file, memory="1GB", effort="quick")
    assert (model.sharded_run.rounds, model.estimate) == (1, None)
    whole = sortal.train(sorted_file, effort="quick").evaluate(NEW_TEXTS, NEW_LABELS).accuracy
    assert model.evaluate(NEW_TEXTS, NEW_LABELS).accuracy > whole - 0.04


def test_among_very_many_rows_the_held_out_get_no_round_of_their_own(sorted_file, monkeypatch):
    assert "then learned from them too" in sortal.train(sorted_file, memory="1GB").summary()
    monkeypatch.setattr(trainer, "_ENOUGH_VISITS", 3_000)
    assert "then learned from them too" in sortal.train(sorted_file, memory="1GB").summary()
    monkeypatch.setattr(trainer, "_FEW_WITHHELD", 0.15)
    model = sortal.train(sorted_file, memory="1GB")
    assert model.sharded_run.rounds == 1 and "rows for the estimate.\n" in model.summary()
    assert model.estimate.low < model.evaluate(NEW_TEXTS, NEW_LABELS).accuracy < model.estimate.high
    model.update(NEW_TEXTS, NEW_LABELS)
    assert "Held out" not in model.summary()


def test_a_term_of_one_text_is_not_spelled_though_shards_hold_copies(tmp_path):
    texts, labels = topical(3_000)
    for row in range(0, 3_000, 500):
        texts[row] = "my card is zq4111x"
    texts[1], texts[2_999] = "first sharedword", "sharedword again"
    path = write_csv(tmp_path / "rows.csv", text=texts, label=labels)
    model = sortal.train(path, memory="1GB", effort="quick")
    vocabulary = model.fitted.members[0].featurizer.blocks[0].vocabulary
    assert "sharedword" in set(vocabulary.units)
    assert "zq4111x" not in set(vocabulary.units)
    assert vocabulary.frequencies[~vocabulary.spelled].tolist().count(6) == 7


def test_copies_do_not_flatter_the_estimate(tmp_path):
    texts, labels = topical(800, signal=0)
    copies = [*texts, *map(str.upper, texts), *(f"{text} !" for text in texts)]
    model = sortal.train(write_csv(tmp_path / "a.csv", text=copies, label=labels * 3), memory="1GB")
    assert model.estimate.rows % 3 == 0
    assert model.estimate.low < 1 / 3 < model.estimate.high
    assert model.evaluate(texts, labels).accuracy > 0.95  # the held-out rows were learned too


def test_held_out_rows_are_counted_once(sorted_file):
    ours, theirs = members(sorted_file, recipe="counts:multinomial")
    assert ours.head.rows.tolist() == theirs.head.rows.tolist()
    assert ours.head.counts.sum() == theirs.head.counts.sum()


@pytest.mark.parametrize("recipe", [None, "tfidf+stop:logistic"])
def test_the_model_is_an_ordinary_one(sorted_file, tmp_path, recipe):
    test = NEW_TEXTS, NEW_LABELS
    model = sortal.train(sorted_file, memory="1GB", recipe=recipe, accept_precision=0.9, test=test)
    model.save(tmp_path / "model.sortal")
    loaded = sortal.load(tmp_path / "model.sortal")
    scores = loaded.evaluate(*test).to_dict()
    assert loaded.estimate.low < scores["accuracy"] == model.test.accuracy < loaded.estimate.high
    assert scores["calibration_error"] < 0.06
    assert scores["accepted"]["precision"] > 0.9 and scores["accepted"]["share"] > 0.3
    whole = sortal.train(sorted_file, effort="quick").fitted.card
    card = loaded.fitted.card
    assert (card.rows, card.label_rows) == (whole.rows, whole.label_rows)
    assert card.baseline == pytest.approx(whole.baseline)


def test_threads_change_nothing_and_few_rows_are_held(sorted_file, monkeypatch):
    monkeypatch.setattr(holdout, "_MOST_ROWS", 40)
    one, two = (sortal.train(sorted_file, memory="1GB", threads=threads) for threads in (1, 2))
    assert one.estimate.rows == 40
    assert arrays_in(one.fitted) == arrays_in(two.fitted)


def test_notices_are_those_of_reading_whole(sorted_file, caplog):
    lines = sorted_file.read_text().splitlines()
    lines[1:600] = [line.replace("L00", "l00 ") for line in lines[1:600]]
    lines[601:700] = [line.replace("L00", "l00") for line in lines[601:700]]
    lines[5], lines[1_500], lines[2_900] = "no label,", " ,L01", "text,label"
    sorted_file.write_text("\n".join(lines))
    caplog.set_level(logging.INFO, "sortal")
    told = []
    for memory in "1GB", "all":
        caplog.clear()
        labels = sortal.train(sorted_file, memory=memory, effort="quick").labels
        told.append([line for line in caplog.messages if "Compiling" not in line])
        assert labels == ["L01", "L02", "l00"]
    assert told[0][0] == told[1][0] and told[0][2] == told[1][2]
    assert told[0][1].endswith("(lines 6, 1501, 2901)")
    assert all(f"1 {why}" in told[0][1] for why in ("without a label", "without text", "repeat"))


def test_a_small_memory_keeps_the_commonest_terms(sorted_file, monkeypatch, caplog):
    monkeypatch.setattr(budget, "_BYTES_A_TERM", 1_000_000)
    model = sortal.train(sorted_file, memory="1GB")
    assert model.fitted.members[0].featurizer.width == 371
    assert "rarest terms to stay within --memory" in caplog.text


def test_a_file_too_large_is_sharded_unasked(sorted_file, monkeypatch, cli):
    monkeypatch.setattr(paths, "usable_bytes", lambda: 1_000_000)
    done = cli("train", sorted_file)
    assert "so it is read in shards" in done.err and "tries only one recipe" in done.out
    refused = cli("train", sorted_file, "--time-limit", "9")
    assert refused.status == 2
    assert "in shards. But --time-limit needs" in refused.err and "--memory all" in refused.err
    assert "shards" not in cli("train", sorted_file, "--memory", "all", "--effort", "quick").out


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("train --time-limit 9 --levels label", "--time-limit and --levels need all rows"),
        ("train --group label --label label", "--group needs 2 groups"),
        ("train --effort best", "--effort best needs"),
        ("compare --report a.html", "--report needs"),
        ("train --recipe tfidf:mlp", "mlp needs all rows in memory"),
        ("train --recipe svd:svm", "SVD and embeddings need"),
        ("train --memory 100MB", "600MB or more"),
        ("train --cluster remote", "local, or a Dask scheduler's address"),
        ("train --label missing", "no column 'missing'"),
        ("compare --folds 3", "--folds needs"),
        ("compare --learner sgd", "sgd needs all rows"),
    ],
)
def test_refusals(sorted_file, cli, arguments, complaint):
    command, *flags = arguments.split()
    done = cli(command, sorted_file, "--memory", "1GB", *flags)
    assert done.status == 2 and complaint in done.err


def test_data_that_cannot_be_learned(tmp_path):
    for rows, complaint in [
        ("", "no rows in"),
        ("some text,\n", "no usable rows"),
        ("some text,a\nmore text,A\n", "The only label"),
    ]:
        (path := tmp_path / "rows.csv").write_text(f"text,label\n{rows}")
        with pytest.raises(sortal.SortalError, match=complaint):
            sortal.train(path, memory="1GB")
    with pytest.raises(sortal.SortalError, match="in memory already"):
        sortal.train(["a", "b"], ["x", "y"], memory="1GB")


def test_compare_scores_as_train_does(sorted_file, cli):
    grid = "--features", "counts,tfidf", "--learner", "svm,multinomial,mlp"
    done = cli("compare", sorted_file, "--memory", "1GB", *grid, "--json", "-o", "best.sortal")
    found = json.loads(done.out)
    assert (found["rows"], len(found["results"]), len(found["skipped"])) == (3_000, 4, 2)
    best, model = found["results"][0], sortal.load("best.sortal")
    assert model.fitted.members[0].recipe == recipe_named(best["recipe"])
    assert model.estimate.rows == found["held_rows"]
    assert model.estimate.value == pytest.approx(best["accuracy"], abs=0.015)


def test_the_folder_is_private_and_goes_when_the_process_is_killed(scratch):
    code = (
        "from sortal.training.shards.spill import private_folder\n"
        "with private_folder() as folder: (folder / 'a').touch(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as process:
        process.stdout.readline()
        [folder] = scratch.iterdir()
        assert folder.stat().st_mode & 0o077 == 0
        process.kill()
    deadline = time.monotonic() + 30
    while folder.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not folder.exists()


def test_rows_kept_as_words_are_read_back_as_the_featurizer_gives_them():
    texts = [*topical(400, length=30)[0], "", "alone", "twice twice twice", "a b " * 3_000]
    corpus, wanted = corpus_of(texts), Features(words=(1, 2), min_df=2, phrases=0.5)
    featurizer = wanted.fit(corpus.rows(np.append(np.arange(200), [402, 402, 403, 403])))
    assert WordPairs.suit(featurizer)
    pairs, order = WordPairs.of(featurizer.blocks[0]), np.arange(len(texts))[::-1].copy()
    ours = pairs.matrix(*pairs.numbered(corpus.tokens(Preparation()), order))
    assert dense(ours) == pytest.approx(dense(featurizer.transform(corpus.rows(order))), abs=1e-6)


def test_a_sampled_vocabulary_has_all_the_rows_of_a_rare_label(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_ENOUGH_VISITS", 3_000)
    monkeypatch.setattr(features, "_VOCABULARY_ROWS", 600)
    monkeypatch.setattr(sample, "_ROWS_A_LABEL", 50)
    monkeypatch.setattr(budget, "_BYTES_A_TERM", 620_000)
    texts, labels = topical(3_000)
    texts[900:930], labels[900:930] = [f"rareword {text[:9]}" for text in texts[:30]], ["Z"] * 30
    path = write_csv(tmp_path / "a.csv", text=texts, label=labels)
    model = sortal.train(path, memory="1GB", effort="quick")
    vocabulary = model.fitted.members[0].featurizer.blocks[0].vocabulary
    spellings = vocabulary.spell(np.arange(len(vocabulary)))
    assert 550 < vocabulary.rows < 750 and vocabulary.frequencies[spellings.index("rareword")] == 30
    assert model.predict(["rareword"]) == ["Z"]
    assert model.evaluate(*topical(1_000, seed=1)).accuracy > 0.97
