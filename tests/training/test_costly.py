"""A costly recipe is fitted once. A stand-in learner shows that without PyTorch."""

import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest
from support import TICKETS, corpus_of, topical

import sortal
from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.features.pretrained.raw_text import text_in
from sortal.learners import Finetune, Svm
from sortal.model.recipe import Examples, Recipe
from sortal.model.recipe_names import recipe_named
from sortal.training.blending.selection import Selection
from sortal.training.folds import Fold
from sortal.training.search import Search, Trial


@dataclass(frozen=True)
class Dear:
    name, needs_counts = "dear", False
    heads: list = field(default_factory=list, compare=False)

    def fit(self, problem):
        self.heads.append(Svm().fit(problem).for_saving())
        return self.heads[-1]

    def fit_until(self, problem, held, deadline):
        return self.fit(problem)


def trained(texts, labels, **columns):
    recipe, roles = Recipe(Features(), Dear()), {name: name for name in columns}
    frame = {"text": texts, "label": labels, **columns}
    model = sortal.train(frame, text="text", label="label", recipe=recipe, **roles)
    assert recipe.learner.heads == [model.fitted.members[0].head]
    return model, *model.run.split.folds


def test_copies_stay_on_one_side_and_do_not_flatter():
    texts, labels = topical(300, signal=0)
    model, fold = trained(texts * 3, labels * 3)
    assert not set(fold.train % 300) & set(fold.held % 300)
    assert model.estimate.rows == len(fold.held) == 180
    assert model.estimate.value < 0.55


def test_groups_stay_whole():
    model, fold = trained(*topical(300), group=np.arange(300) // 10)
    assert not set(fold.train // 10) & set(fold.held // 10)
    assert model.estimate.split == "groups"


def test_dates_hold_out_the_newest():
    model, fold = trained(*topical(300), date=np.arange(300).astype("datetime64[D]"))
    assert fold.train.tolist() == list(range(270)) and fold.held.tolist() == list(range(270, 300))
    assert model.estimate.split == "newest"


def test_a_label_with_one_row_is_learnt():
    texts, labels = topical(100)
    for seed in range(5):
        _, fold = trained([f"the only one {seed}", *texts[seed:]], ["rare", *labels[seed:]])
        assert 0 in fold.train


def test_rows_too_alike_to_hold_out_give_no_estimate():
    model, *folds = trained(*topical(30), group=[1] * 30)
    assert not folds and model.estimate is None


def test_a_lone_fold_is_calibrated_on_its_other_rows():
    """Scores that are ten times too sure are cooled, which no rows at all could not do."""
    random = np.random.default_rng(0)
    logits = random.normal(0, 0.5, 2000).astype(np.float32)
    labels = (random.random(2000) < 1 / (1 + np.exp(-logits))).astype(int)
    model = sortal.train(topical(2000)[0], labels, effort="quick")
    search, recipe = Search(Examples.of(model.run.dataset)), Recipe(Features(), Svm())
    fold = Fold(np.arange(100), np.arange(100, 2000))
    search.trials[recipe, fold] = Trial(10 * logits[100:, None], np.ones(1900, bool), 0, {})
    held = Selection(search, [recipe], [fold], "accuracy").held_out()
    assert held.rows.tolist() == fold.held.tolist()
    assert held.confidence.mean() == pytest.approx(
        (held.predicted == labels[100:]).mean(), abs=0.03
    )


def test_a_size_limit_is_refused_before_the_work():
    recipe = Recipe(Features(), Dear())
    with pytest.raises(SortalError, match="cannot be pruned"):
        sortal.train(TICKETS, recipe=recipe, max_size="1MB")
    assert not recipe.learner.heads


def test_raw_text_reads_back():
    texts = ["naïve ☃", "", " padded ", "a" + "é" * 10_000]
    rows = corpus_of(texts).rows()
    featurizer = Features(raw=True).fit(rows)
    found = [text_in(featurizer.transform(rows), row) for row in range(len(texts))]
    assert found == [*texts[:2], "padded", "a" + "é" * 8191]
    assert featurizer.knows(rows).tolist() == [True, False, True, True]


@pytest.mark.parametrize("setting", [{"rate": 1.0}, {"length": 2}, {"batch": 0}, {"encoder": " "}])
def test_settings_are_checked(setting):
    with pytest.raises(SortalError, match=next(iter(setting))):
        Finetune(**setting)


@pytest.mark.parametrize("spec", ["tfidf:finetune", "raw:svm", "raw+svd:finetune"])
def test_raw_text_and_finetune_go_together(spec):
    with pytest.raises(SortalError, match="raw text"):
        recipe_named(spec)


def test_an_encoder_keeps_its_capitals():
    assert recipe_named("finetune,encoder=FacebookAI/roberta-base").learner.encoder[:2] == "Fa"


def test_pytorch_is_imported_only_to_fine_tune_and_its_absence_is_explained():
    script = """
import sys, sortal, sortal.api.training
assert not {"torch", "transformers", "tokenizers"} & sys.modules.keys()
sys.modules["torch"] = None
sortal.learners.Finetune().fit(None)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[finetune]"' in done.stderr
