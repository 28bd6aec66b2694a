import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from support import corpus_of, dense, topical

import sortal
from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.learners import LEARNERS
from sortal.learners.mlp.learner import Mlp
from sortal.learners.svm import NbSvm, Svm
from sortal.model import memory
from sortal.model.feature_words import WORDS, features_named
from sortal.model.recipe import Examples, Recipe
from sortal.model.recipe_names import NAMED, recipe_named, recipes_named
from sortal.model.recipe_toml import from_toml, to_toml
from sortal.tables.loading import Reading, load_training
from sortal.text.cleaners import CLEANERS
from sortal.text.preparation import Preparation


@pytest.mark.parametrize(
    ("words", "twin"),
    [
        ("binary", CountVectorizer(binary=True)),
        ("counts", CountVectorizer()),
        ("l2", TfidfVectorizer(use_idf=False)),
        ("tfidf", TfidfVectorizer()),
        ("sublinear", TfidfVectorizer(sublinear_tf=True)),
        ("ngrams", TfidfVectorizer(ngram_range=(1, 2))),
        ("binary+ngrams", CountVectorizer(binary=True, ngram_range=(1, 2))),
        ("l2+binary", TfidfVectorizer(binary=True, use_idf=False)),
        ("counts+punctuation", CountVectorizer(token_pattern=r"\w+|\S")),
        ("counts+top2", CountVectorizer(max_features=2)),
    ],
)
def test_feature_words_mean_what_they_do_in_scikit_learn(words, twin):
    texts = ["red red red fox ---", "red hen, hen!", "blue fox", "old hen"]
    rows = corpus_of(texts).rows()
    ours = dense(features_named(words).fit(rows).transform(rows))
    theirs = twin.fit_transform(texts).toarray()
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, rtol=1e-5)


def test_words_combine_in_any_order():
    words = ["quotes", "html", "lemmas", "sublinear", "svd40", "top900", "stop"]
    preparation = Preparation(("html", "quotes"), "dictionary", "en", True, True)
    for order in itertools.islice(itertools.permutations(words), 0, None, 97):
        assert features_named("+".join(order)) == Features(
            top_k=900, svd=40, preparation=preparation
        )


def test_characters_replace_words_unless_words_are_asked_for():
    spans = {w: features_named(w).words for w in ("chars", "chars+words", "subwords+ngrams")}
    assert spans == {"chars": (), "chars+words": (1, 1), "subwords+ngrams": (1, 2)}


def test_every_cleaner_has_a_word():
    assert {word.sets["cleaners"][0] for word in WORDS.values() if "cleaners" in word.sets} == set(
        CLEANERS
    )


def test_published_recipes_have_their_published_settings():
    lemmas = Preparation(lemmas="spacy", drop_stop_words=True, drop_punctuation=True)
    assert recipe_named("lemma-mlp") == Recipe(
        Features(tf="counts", idf=False, top_k=200, preparation=lemmas),
        Mlp((64,), "relu", 0, 0.005, 0.001, 16, 80, 0, 0, False),
    )
    assert recipe_named("nbsvm") == Recipe(
        Features((1, 2), tf="binary", idf=False, l2=False), NbSvm(beta=0.25)
    )
    assert [(r.learner.name, r.features.svd) for r in recipes_named("textbook")] == [
        ("sgd", 0), ("sgd", 10_000), ("logistic", 0), ("logistic", 10_000),
        ("multinomial", 0), ("gaussian", 10_000),
    ]  # fmt: skip
    assert recipes_named("textbook50")[1].features.svd == 50


def test_settings_follow_a_comma():
    recipe = recipe_named("elu-mlp, hidden=32+8, lazy=no,words=1-3,rate=1e-4,cleaners=html")
    assert (recipe.learner.hidden, recipe.learner.lazy, recipe.learner.rate) == (
        (32, 8),
        False,
        1e-4,
    )
    assert (recipe.features.words, recipe.features.preparation.cleaners) == ((1, 3), ("html",))
    assert recipe_named(recipe.name) == recipe


def test_min_df_holds_for_single_words_too_unless_they_have_their_own():
    assert recipe_named("nbsvm,min_df=3").features.min_word_df == 3
    assert recipe_named("nbsvm,min_word_df=1,min_df=3").features.min_word_df == 1


def test_the_value_tells_a_setting_of_the_features_from_one_of_the_learner():
    recipe = recipe_named("perceptron,l2=0.5,l2=false")
    assert (recipe.learner.l2, recipe.features.l2) == (0.5, False)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tfdif:svm", "Did you mean tfidf"),
        ("tfidf:logisitc", "Did you mean logistic"),
        ("lema-mlp", "Did you mean lemma-mlp"),
        ("binary+sublinear:svm", "binary and sublinear contradict"),
        ("lemmas+wordnet:svm", "lemmas and wordnet contradict"),
        ("top5+top6:svm", "contradict"),
        ("top:svm", "topN"),
        ("topN:svm", "topN"),
        ("svd0:svm", "above 0"),
        ("tfidf+:svm", "word is missing"),
        ("svm", "tfidf:svm"),
        ("stop+tfidf", r"stop\+tfidf:svm"),
        ("svd:multinomial", "negative values"),
        ("naive-bayes,svd=5", "negative values"),
        ("nbsvm,bta=1", "Did you mean beta"),
        ("nbsvm,c=nan", "c should be a number"),
        ("nbsvm,c=1e300", "c is out of range"),
        ("nbsvm,c=1e-300", "c is out of range"),
        ("nbsvm,c=-1", "above 0"),
        ("nbsvm,top_k=1.5", "whole number"),
        (f"nbsvm,top_k={10**30}", "out of range"),
        ("nbsvm,perceptron", "repeat --recipe"),
        ("textbook", "set of 6"),
        ("absent.toml", "Cannot read"),
        (3, "not a int"),
    ],
)
def test_a_slip_is_explained(spec, message):
    with pytest.raises(SortalError, match=message):
        recipe_named(spec)


@pytest.mark.parametrize(
    "spec", [*NAMED, "textbook", *(f"html+negation+chars:{name}" for name in LEARNERS)]
)
def test_toml_round_trips(spec):
    recipes = recipes_named(spec)
    assert from_toml(to_toml(recipes), "mine.toml") == recipes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_needs_only_what_differs(tmp_path, encoding):
    path = tmp_path / "a,b.toml"
    path.write_text('[features]\nwords = [1, 2]\n[learner]\nname = "svm"\nc = 2', encoding)
    assert recipe_named(path) == recipe_named(str(path)) == Recipe(Features((1, 2)), Svm(2.0))
    assert str(recipe_named(path)) == "a,b.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[features", "not valid TOML"),
        ("[features]", "needs a name"),
        ('[lerner]\nname = "svm"', "Did you mean learner"),
        ('learner = "svm"', "should be a table"),
        ('[learner]\nname = "svn"', "Did you mean svm"),
        ('[learner]\nname = "svm"\nalpha = 1', "no setting of svm called 'alpha'"),
        ('[learner]\nname = "svm"\nc = true', "c should be a number, not true"),
        ('[learner]\nname = "svm"\nc = inf', "c should be a number"),
        ('[learner]\nname = "mlp"\nhidden = 64', "should be a list"),
        ('[learner]\nname = "svm"\n[features]\ntopk = 5', "Did you mean top_k"),
        ('[learner]\nname = "svm"\n[features]\nidf = 1', "true or false"),
        ('[learner]\nname = "svm"\n[features]\ntf = "log"', 'one of "binary"'),
        ('[learner]\nname = "svm"\n[features]\nsvd = 2020-01-01', "whole number"),
        ("recipes = [1]", "should be a table"),
        ("recipes = []", "holds only"),
    ],
)
def test_a_bad_file_is_refused_by_name(text, message):
    with pytest.raises(SortalError, match=f"mine.toml.*{message}"):
        from_toml(text, "mine.toml")


def test_train_fits_the_recipe_that_it_is_given(tmp_path):
    model = sortal.train(*topical(150), recipe="binary+top50:logistic,c=3")
    model.save(tmp_path / "m.sortal")
    [member] = sortal.load(tmp_path / "m.sortal").fitted.members
    assert member.featurizer.width == 50
    assert member.recipe == replace(recipe_named("binary+top50:logistic,c=3"), name="")
    assert model.estimate.value > 0.9


def test_a_linear_head_is_saved_without_its_svd_and_scores_the_same():
    texts, labels = topical(150)
    table = {"text": texts, "label": labels, "kind": [text[0] for text in texts]}
    examples = Examples.of(load_training(table, reading=Reading(extra=("kind",))))
    member = recipe_named("svd20:logistic").fit(examples)
    saved = member.for_saving()
    assert saved.featurizer.projection is None
    np.testing.assert_allclose(saved.scores(examples.rows), member.scores(examples.rows), atol=1e-3)


def test_a_fit_too_large_for_memory_is_refused_before_it_starts(monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 100_000)
    texts, labels = topical(200, labels=10)
    with pytest.raises(SortalError, match=r"terms and 10 labels.*top_k"):
        sortal.train(texts, labels, recipe="nbsvm")
    found = sortal.compare(texts, labels, recipe=["nbsvm", "nbsvm,top_k=100"])
    assert (found.best.recipe, found.skipped[0].recipe) == ("nbsvm,top_k=100", "nbsvm")
