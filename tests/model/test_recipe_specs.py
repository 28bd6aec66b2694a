"""Every recipe that sortal picks by itself is shown by a name that `--recipe` reads back."""

from dataclasses import replace
from types import SimpleNamespace

import polars as pl
import pytest

import sortal
from sortal.diagnosis.audit import doubts
from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.learners.mlp.learner import Mlp
from sortal.learners.svm import Svm
from sortal.model.recipe import Recipe
from sortal.model.recipe_names import recipe_named
from sortal.text.cleaners import CLEANERS
from sortal.text.preparation import Preparation
from sortal.training import candidates

EMBEDDINGS = ("vectors", "idf-vectors", "encoder")
ENCODER = SimpleNamespace(usual_layers=(2, 4, 6), width=8)


def examples_of(labels, columns):
    rows = range(max(600, 2 * labels))
    frame = pl.DataFrame(
        {
            "subject": [f"s{row}" for row in rows],
            "body": [f"the longer body of row number {row} " * 4 for row in rows],
            "label": [f"l{row % labels}" for row in rows],
        }
    )
    model = sortal.train(frame, text=columns, label="label", effort="quick")
    return model.run.examples


def assert_reads_back(recipe):
    uncapped = replace(recipe.features, top_k=0, sample=1.0, source=None)
    assert recipe_named(str(recipe)) == replace(recipe, features=uncapped), str(recipe)


@pytest.mark.parametrize("columns", [["body"], ["subject", "body"]])
@pytest.mark.parametrize("labels", [3, 1500])
def test_every_candidate_reads_back_from_its_name(labels, columns, monkeypatch):
    examples = examples_of(labels, columns)
    assert examples.targets.task.shortlisted == (labels > 3)
    monkeypatch.setattr(candidates, "common_cleaners", lambda texts: list(CLEANERS))
    recipes = [candidates.first_recipe(examples), *candidates.dense_recipes(EMBEDDINGS)]
    recipes += doubts._recipes(examples)
    for work in (1, 4_000_000, 30_000_000):
        monkeypatch.setattr(candidates, "work", lambda examples, work=work: work)
        tried = candidates.auto_recipes(examples, EMBEDDINGS if work == 1 else ())
        assert len(set(map(str, tried))) == len(tried)
        recipes += tried
    for recipe in recipes:
        assert_reads_back(recipe)


def test_an_encoder_s_layers_read_back():
    recipes = candidates.encoder_recipes(ENCODER, examples_of(3, ["body"]), 0.5)
    assert str(recipes[-1]) == "encoder:svm,c=0.6,tolerance=0.1,layers=2+4+6"
    for recipe in recipes:
        assert_reads_back(recipe)


def test_centroids_are_named_and_say_how_to_get_them():
    recipe = candidates.encoder_recipes(ENCODER, examples_of(1500, ["body"]), 1.0)[0]
    assert str(recipe) == "encoder:centroids,layers=2"
    with pytest.raises(SortalError, match="--effort best"):
        recipe_named(str(recipe))


@pytest.mark.parametrize(
    "features",
    [
        Features(words=(2, 4), min_df=3, idf=False, l2=False),
        Features(words=(), chars=(1, 3), tf="binary", l2=False, svd=7),
        Features(min_df=2, min_word_df=2, preparation=Preparation(("html", "quotes"), "", "de")),
    ],
)
def test_settings_that_no_word_gives_read_back(features):
    assert_reads_back(Recipe(features, Mlp(hidden=(8, 4), weight_decay=1e-7)))


def test_a_name_leaves_out_what_goes_without_saying():
    pairs = replace(candidates.quick_recipe(2), learner=Svm(3))
    assert str(pairs) == "standard+ngrams:svm,c=3"
