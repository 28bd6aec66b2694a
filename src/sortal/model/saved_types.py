"""What a model file calls each type and field, and how older formats are brought up to date.

The quoted names are the format, and never change. Classes and attributes may be renamed or moved
at will. A new field needs nothing here, if its default does what was done before it existed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sortal import task
from sortal.features import corpus, extras, featurizer, projection, vocabulary, weighting
from sortal.features.pretrained import block, embedder, encoder, quantisation, transformer, vectors
from sortal.learners import base, gaussian, logistic, naive_bayes, perceptron, sgd, svm
from sortal.learners.centroids import CentroidHead, Centroids
from sortal.learners.finetune.head import TransformerHead
from sortal.learners.finetune.settings import Finetune
from sortal.learners.mlp.learner import Mlp
from sortal.learners.mlp.network import MlpHead
from sortal.learners.tree.head import TreeHead
from sortal.learners.tree.learner import LabelTree
from sortal.model import card, decisions, finetuning, fitted, promises, recipe, repeats, sketch
from sortal.model.cascade import Cascade
from sortal.model.costs import Costs, FalseAlarmCap
from sortal.model.label_clouds import LabelClouds
from sortal.model.profile import Profile, Rate
from sortal.model.taxonomy import Taxonomy
from sortal.tables.dataset import Schema
from sortal.task import many
from sortal.text.preparation import Preparation

Description = dict[str, Any]

TYPES: dict[str, type] = {
    "FittedModel": fitted.FittedModel,
    "DecisionRule": decisions.DecisionRule,
    "Cascade": Cascade,
    "Costs": Costs,
    "FalseAlarmCap": FalseAlarmCap,
    "CostEstimate": card.CostEstimate,
    "LabelEstimate": card.LabelEstimate,
    "Promise": promises.Promise,
    "LabelPromises": promises.LabelPromises,
    "LevelPromise": promises.LevelPromise,
    "RepeatCuts": decisions.RepeatCuts,
    "Taxonomy": Taxonomy,
    "LevelScore": card.LevelScore,
    "Shortfall": promises.Shortfall,
    "Repeats": repeats.Repeats,
    "TextSketch": sketch.TextSketch,
    "Profile": Profile,
    "Rate": Rate,
    "SingleLabel": task.SingleLabel,
    "MultiLabel": task.MultiLabel,
    "OneOfMany": many.OneOfMany,
    "SomeOfMany": many.SomeOfMany,
    "Card": card.Card,
    "Teaching": card.Teaching,
    "Estimate": card.Estimate,
    "SliceScore": card.SliceScore,
    "RepeatsEstimate": card.RepeatsEstimate,
    "Schema": Schema,
    "Member": recipe.Member,
    "LabelClouds": LabelClouds,
    "Recipe": recipe.Recipe,
    "FinetunedMember": finetuning.FinetunedMember,
    "FinetuneRecipe": finetuning.FinetuneRecipe,
    # Features
    "Preparation": Preparation,
    "Ngrams": corpus.Ngrams,
    "Features": featurizer.Features,
    "Featurizer": featurizer.Featurizer,
    "TermBlock": featurizer.TermBlock,
    "Weighting": weighting.Weighting,
    "Vocabulary": vocabulary.Vocabulary,
    "Categories": extras.Categories,
    "Numbers": extras.Numbers,
    "Projection": projection.Projection,
    # Pretrained models
    "DenseBlock": block.DenseBlock,
    "WordVectors": vectors.WordVectors,
    "Table": quantisation.QuantisedMatrix,
    "SentenceEncoder": encoder.SentenceEncoder,
    "Habits": embedder.EncoderConfig,
    "Bundle": encoder.Bundle,
    "Network": transformer.Transformer,
    "Norm": transformer.Norm,
    "Layer": transformer.Layer,
    "Linear": transformer.Linear,
    # Learners
    "Svm": svm.Svm,
    "NbSvm": svm.NbSvm,
    "Multinomial": naive_bayes.Multinomial,
    "Complement": naive_bayes.Complement,
    "Gaussian": gaussian.Gaussian,
    "Logistic": logistic.Logistic,
    "Sgd": sgd.Sgd,
    "Perceptron": perceptron.Perceptron,
    "Mlp": Mlp,
    "LabelTree": LabelTree,
    "Centroids": Centroids,
    "Finetune": Finetune,
    # Heads
    "LinearHead": base.LinearHead,
    "CountsHead": naive_bayes.CountsHead,
    "GaussianHead": gaussian.GaussianHead,
    "TreeHead": TreeHead,
    "CentroidHead": CentroidHead,
    "MlpHead": MlpHead,
    "TransformerHead": TransformerHead,
}

FIELDS: dict[str, dict[str, str]] = {
    "Promise": {"max_novelty": "strangeness"},
    "SentenceEncoder": {"config": "habits"},
    "CountsHead": {"one_vs_rest": "multi_label"},
    "GaussianHead": {"one_vs_rest": "multi_label"},
}
"""By tag, the name in a file of each attribute that is now called something else."""

CODINGS = {
    ("LinearHead", "weights"): "numbers",
    ("Vocabulary", "lengths"): "differences",
    ("Vocabulary", "frequencies"): "differences",
    ("Vocabulary", "spelled"): "differences",
    ("Vocabulary", "parts"): "ranks",
}
"""By tag and field, what is compressed in place of a large array: see the model file's page."""


def _from_format_1(model: Description) -> None:
    """The task, the shifts and the promise became one rule, and fine-tuning a kind of member."""
    for member in model["members"]:
        if member["featurizer"].pop("raw"):
            member["type"], member["recipe"]["type"] = "FinetunedMember", "FinetuneRecipe"
    model["rule"] = {
        "type": "DecisionRule",
        "task": {"type": "MultiLabel" if model.pop("multi_label") else "SingleLabel"},
        "shifts": model.pop("shifts"),
        "promise": model.pop("promise"),
        "needs_known_word": False,
    }


MIGRATIONS: dict[int, Callable[[Description], None]] = {1: _from_format_1}
"""By format version, what rewrites a description of that format, in place, as the next one."""

FORMAT = max(MIGRATIONS) + 1
