"""A costly recipe is fitted once. A stand-in learner shows that without PyTorch."""

import subprocess
import sys
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from support import corpus_of, held_out, topical

import sortal
from sortal.errors import SortalError
from sortal.features.featurizer import Features
from sortal.learners import Finetune, Svm
from sortal.model.finetuning import FinetuneRecipe
from sortal.model.recipe import Recipe
from sortal.model.recipe_names import recipe_named
from sortal.training.blending.calibration import Calibration


@dataclass(frozen=True)
class Dear(FinetuneRecipe):
    members: list = field(default_factory=list, compare=False)

    def fit_until(self, examples, held, deadline, losses):
        self.members.append(replace(Recipe(Features(), Svm()).fit(examples), recipe=self))
        return self.members[-1]


def trained(texts, labels, **columns):
    recipe, roles = Dear(Features(raw=True), Finetune()), {name: name for name in columns}
    frame = {"text": texts, "label": labels, **columns}
    model = sortal.train(frame, text="text", label="label", recipe=recipe, **roles)
    assert [member.featurizer for member in recipe.members] == [model.fitted.members[0].featurizer]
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
    alike = np.zeros(2000, np.int32), np.ones(2000, bool)
    scores = held_out(labels).with_scores([10 * logits[:, None]], *alike)
    held = Calibration(scores, scores.targets.totals(), "accuracy").predictions()
    assert held.rows.tolist() == [*range(2000)]
    assert held.confidence.mean() == pytest.approx(held.right.mean(), abs=0.03)


@pytest.mark.parametrize("recipe", ["finetune", "tfidf:mlp", "tfidf:gaussian", "svd5:svm"])
def test_a_size_limit_is_refused_before_the_data_is_read(recipe):
    with pytest.raises(SortalError, match="be pruned"):
        sortal.train("absent.csv", recipe=recipe, max_size="1MB")


def test_a_transformer_reads_the_start_of_each_text():
    texts = ["naïve ☃", "", " padded ", "a" + "é" * 10_000]
    found = recipe_named("finetune").texts(corpus_of(texts).rows())
    assert found == [*texts[:2], "padded", "a" + "é" * 8191]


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
sortal.train(["a b", "c d"], [0, 1], recipe="finetune")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[finetune]"' in done.stderr
