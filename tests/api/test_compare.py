import json

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict, cross_validate
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from support import TICKETS, arrays_in, topical

import sortal
from sortal import SortalError
from sortal.metrics import METRICS
from sortal.model.recipe import Examples
from sortal.model.recipe_names import recipe_named
from sortal.tables.loading import load_training
from sortal.training.comparing.standings import mean_losses, spread_of

TEXTS, LABELS = topical(300, signal=0.15)


def scores_in(comparison):
    return [(r.recipe, r.accuracy, r.train_accuracy, r.p_value) for r in comparison.results]


@pytest.mark.parametrize("labels", [2, 3])
def test_scores_equal_scikit_learns_on_the_same_folds(labels):
    texts, truth = topical(300, labels, signal=0.15)
    found = sortal.compare(texts, truth, recipe="naive-bayes")
    twin = make_pipeline(CountVectorizer(), MultinomialNB())
    folds = [(fold.train, fold.held) for fold in found.folds]
    predicted = cross_val_predict(twin, texts, truth, cv=folds)
    fits = cross_validate(twin, texts, truth, cv=folds, return_train_score=True)["train_score"]
    assert found.best.accuracy == pytest.approx(np.mean(predicted == truth))
    assert found.best.weighted_f1 == pytest.approx(f1_score(truth, predicted, average="weighted"))
    assert found.best.train_accuracy == pytest.approx(fits.mean())


def test_the_default_grid_is_sorted_and_the_same_on_any_number_of_threads():
    one, two = (sortal.compare(TEXTS, LABELS, threads=threads) for threads in (1, 2))
    scores = [result.weighted_f1 for result in one.results]
    assert len(scores) == 12
    assert scores == sorted(scores, reverse=True)
    assert scores_in(one) == scores_in(two)


def test_only_a_clearly_worse_recipe_loses_its_mark():
    found = sortal.compare(TEXTS, LABELS, recipe=["tfidf:svm", "tfidf:svm,c=0.51", "top3:svm"])
    assert [result.tied_with_best for result in found.results] == [True, True, False]
    assert "\n  top3:svm" in str(found)
    assert "\n* tfidf:svm " in str(found)


def test_repeated_texts_do_not_pass_for_skill():
    texts, labels = topical(80, labels=4, signal=0)
    best = sortal.compare(texts * 4, labels * 4, recipe="tfidf:svm").best
    assert best.train_accuracy == 1
    assert best.accuracy < 0.4


def test_a_grid_skips_what_cannot_work_and_says_why():
    found = sortal.compare(TEXTS, LABELS, features="svd10,tfidf", learner="svm,c=2,naive-bayes")
    assert {r.recipe for r in found.results} == {
        "svd10:svm,c=2",
        "tfidf:svm,c=2",
        "tfidf:naive-bayes",
    }
    assert "Skipped svd10:naive-bayes: multinomial needs counts" in str(found)
    with pytest.raises(SortalError, match="needs counts"):
        sortal.compare(TEXTS, LABELS, features="svd10", learner="multinomial")


def test_spread_is_a_two_way_analysis_of_variance():
    cells = [(features, learner) for features in "ab" for learner in "xy"]
    spread = spread_of(cells, [3 + 2 + 1, 3 - 2 - 1, -3 + 2 - 1, -3 - 2 + 1])
    assert list(vars(spread).values()) == pytest.approx([9 / 14, 4 / 14, 1 / 14])
    assert spread_of(cells, [0.5] * 4) is None
    found = sortal.compare(TEXTS, LABELS, features=["top3", "tfidf"], learner=["svm", "logistic"])
    assert found.spread.features > 0.95


def test_vary_draws_a_curve_in_the_order_given():
    found = sortal.compare(TEXTS, LABELS, recipe="binary:svm", vary="top_k=5,50,0")
    [curve] = found.curves
    assert [point.value for point in curve.points] == ["5", "50", "0"]
    assert np.all(np.diff([point.train_accuracy for point in curve.points]) > 0.02)
    alone = sortal.compare(TEXTS, LABELS, recipe="binary+top50:svm").best
    assert curve.points[1].accuracy == alone.accuracy


def test_a_recipe_without_the_setting_stays_as_it_is():
    found = sortal.compare(TEXTS, LABELS, recipe=["nbsvm", "naive-bayes"], vary={"c": [0.1, 1]})
    assert {r.recipe for r in found.results} == {"nbsvm,c=0.1", "nbsvm,c=1", "naive-bayes"}


def test_an_mlp_keeps_its_losses_and_learns_nothing_from_watched_rows():
    spec = "tfidf:mlp,hidden=8,epochs=4,patience=0"
    losses = sortal.compare(TEXTS, LABELS, recipe=spec).best.losses
    assert {name: len(own) for name, own in losses.items()} == {"training": 4, "validation": 4}
    examples = Examples.of(load_training(TEXTS, LABELS))
    train, held = examples.take(np.arange(200)), examples.take(np.arange(200, 300))
    fits = [arrays_in(recipe_named(spec).fit(train, watched=rows)) for rows in (None, held)]
    assert fits[0] == fits[1]
    assert mean_losses([{"a": [1, 2, 3]}, {"a": [3, 4], "b": [1]}]) == {"a": [2, 3]}


def test_groups_dates_weights_and_extras_count():
    rows = np.arange(300)
    table = {"text": TEXTS, "label": LABELS, "who": rows // 10, "day": rows, "hint": LABELS}
    table["worth"] = [float(label == "L00") + 1e-6 for label in LABELS]

    def run(**roles):
        return sortal.compare(table, text="text", label="label", recipe="tfidf:svm", **roles)

    for fold in run(group="who").folds:
        assert not set(fold.train // 10) & set(fold.held // 10)
    assert run(date="day").held.rows.min() >= 200
    assert run(extra="hint").best.accuracy > 0.95 > run().best.accuracy
    assert run(weight="worth").baseline > 0.99


def test_multi_label_recipes_get_a_fair_cut_off():
    (first, a), (second, b) = topical(400, 8, seed=1), topical(400, 8, seed=2)
    texts = [f"{one} {two}" for one, two in zip(first, second, strict=True)]
    labels = [sorted({*pair}) for pair in zip(a, b, strict=True)]
    found = sortal.compare(
        texts, labels, recipe="tfidf:logistic,c=0.1", metric="micro_f1", folds=10
    )
    assert found.best.micro_f1 > 0.7  # by its own cut-off, this timid learner gives no label
    assert found.best.train_accuracy > found.best.accuracy
    assert found.refit().estimate.value == pytest.approx(found.best.micro_f1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"folds": 1}, "from 2 to 100"),
        ({"metric": "auc"}, "no metric"),
        ({"vary": "c"}, "c=0.1,1,10"),
        ({"vary": "hiden=1,2"}, "Did you mean hidden"),
        ({"vary": "c=1,big"}, "should be a number"),
        ({"vary": "c=1,2", "recipe": "naive-bayes"}, "no setting in these recipes"),
        ({"features": "tfidf:svm"}, "whole recipe"),
        ({"features": "bnary"}, "Did you mean binary"),
    ],
)
def test_a_slip_is_refused_before_the_data_is_read(keywords, message):
    with pytest.raises(SortalError, match=message):
        sortal.compare("absent.csv", **keywords)


def test_rows_that_cannot_be_split_are_refused():
    table = {"text": TEXTS, "label": LABELS, "who": ["me"] * 300}
    with pytest.raises(SortalError, match="to hold any out"):
        sortal.compare(table, group="who")


def test_the_command_prints_json_and_saves_the_winner(cli):
    recipes = "--recipe", "top3:svm", "--recipe", "nbsvm"
    outcome = cli("compare", TICKETS, *recipes, "--folds", 3, "--json", "-o", "best.sortal")
    found = json.loads(outcome.out)
    assert (outcome.status, found["folds"], found["results"][0]["recipe"]) == (0, 3, "nbsvm")
    assert found["results"][0].keys() >= {"train_accuracy", "seconds", *METRICS}
    saved = sortal.load("best.sortal").to_dict()
    assert (saved["rows"], saved["members"][0]["recipe"]) == (found["rows"], "nbsvm")


def test_a_printed_recipe_can_be_edited_and_trained(cli, tmp_path):
    assert "lemma-mlp" in cli("recipes").out
    edited = cli("recipes", "naive-bayes").out.replace("top_k = 0", "top_k = 77")
    (tmp_path / "mine.toml").write_text(edited)
    [member] = json.loads(cli("train", TICKETS, "--recipe", "mine.toml", "--json").out)["members"]
    assert (member["recipe"], member["features"]) == ("mine.toml", 77)
    for command in "train", "compare":
        refused = cli(command, TICKETS, "--recipe", "mine.toml", "-o", "mine.toml")
        assert (refused.status, "also an input" in refused.err) == (2, True)
