"""What a user may write for a recipe: a name, a TOML file, or `features:learner`.

Any of them may be followed by settings, as in `lemma-mlp,top_k=5000,epochs=10`.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from sortal.errors import SortalError
from sortal.learners import EVERY_LEARNER, LEARNERS
from sortal.learners.base import Learner
from sortal.learners.centroids import Centroids
from sortal.learners.finetune.settings import Finetune
from sortal.model.feature_words import WORDS, features_named
from sortal.model.finetuning import recipe_of
from sortal.model.recipe import Recipe, UnworkableError
from sortal.model.recipe_settings import unknown, with_settings
from sortal.model.recipe_toml import read_toml
from sortal.tables.wording import quoted

Spec = str | os.PathLike[str] | Recipe


@dataclass(frozen=True)
class Named:
    meaning: str
    spec: str


NAMED = {
    "lemma-mlp": Named(
        "the 200 commonest spaCy lemmas into 64 ReLU units",
        "spacy+l2+top200:mlp,hidden=64,activation=relu,dropout=0,rate=0.005,weight_decay=0.001,"
        "batch=16,epochs=80,patience=0,validation=0,lazy=false",
    ),
    "elu-mlp": Named(
        "tf-idf of all words into 512 ELU units, stopped early",
        "sublinear+tfidf+punctuation:mlp,hidden=512,activation=elu,dropout=0.3,rate=0.003,"
        "weight_decay=1e-6,batch=128,epochs=50,patience=5,validation=0.1,lazy=true",
    ),
    "perceptron": Named(
        "a multiclass perceptron on tf-idf", "sublinear+tfidf+punctuation:perceptron"
    ),
    "naive-bayes": Named(
        "multinomial Naive Bayes on the counts of all words", "counts:multinomial"
    ),
    "nbsvm": Named(
        "an SVM on words and pairs, scaled by Naive Bayes ratios",
        "binary+ngrams+punctuation:nbsvm,beta=0.25",
    ),
    "finetune": Named(
        "a pretrained transformer, fine-tuned; slow without a GPU", "raw+top2000:finetune"
    ),
}

TEXTBOOK_FOLDS = 12
_TEXTBOOK = re.compile(r"textbook([0-9]{1,9})?")
_TEXTBOOK_COMPONENTS = 10_000
_TEXTBOOK_PIPELINES = (
    "wordnet+tfidf:sgd",
    "wordnet+tfidf+svd{}:sgd",
    "wordnet+tfidf:logistic",
    "wordnet+tfidf+svd{}:logistic",
    "wordnet+tfidf:multinomial",
    "wordnet+tfidf+svd{}:gaussian",
)
SETS = {
    "textbook": "six pipelines on WordNet lemmas, three after SVD to 10,000 components",
    "textbookN": "the same with N components, as in textbook300",
}


def recipe_named(spec: Spec) -> Recipe:
    recipes = recipes_named(spec)
    if len(recipes) > 1:
        raise SortalError(
            f"{spec} is a set of {len(recipes)} recipes, and a model is fitted from one. "
            f"To save the best of them: sortal compare DATA --recipe {spec} -o MODEL"
        )
    return recipes[0]


def recipes_named(spec: Spec) -> list[Recipe]:
    """One recipe, or the several of a set."""
    if isinstance(spec, Recipe):
        return [spec]
    if not isinstance(spec, str | os.PathLike):
        raise SortalError(
            f"A recipe is a name, a TOML file or features:learner, not a {type(spec).__name__}."
        )
    if not isinstance(spec, str) or spec.lower().endswith(".toml"):
        return read_toml(Path(spec))
    head, changes = _without_settings(spec)
    suffix = "".join(f",{name}={value}" for name, value in changes)
    return [
        replace(with_settings(recipe, changes), name=recipe.name + suffix)
        for recipe in _plain(head)
    ]


def is_textbook(spec: Spec) -> bool:
    return isinstance(spec, str) and bool(_TEXTBOOK.fullmatch(spec.split(",")[0].strip().lower()))


def learner_named(word: str) -> Learner | Finetune:
    """A learner with its defaults, or the learner of a named recipe."""
    word = word.strip().lower()
    if word in EVERY_LEARNER:
        return EVERY_LEARNER[word]()
    if word in NAMED:
        return recipe_named(word).learner
    if word == Centroids.name:
        raise UnworkableError(
            "centroids cannot be fitted alone: it only helps a label tree with its unsure texts. "
            "On data with many labels, train with --effort best to get both."
        )
    raise unknown("learner", word, [*LEARNERS, *NAMED])


def joined(features: str, learner: str) -> str:
    """The spec for a cell of a grid. Either side may carry settings."""
    for side in features, learner:
        if ":" in side:
            raise SortalError(f"{quoted(side)} is a whole recipe. Give it with --recipe.")
    (words, *own), (name, *others) = features.split(","), learner.split(",")
    return ",".join([f"{words}:{name}", *own, *others])


def _plain(head: str) -> list[Recipe]:
    name = head.lower()
    if name.endswith(".toml"):
        return read_toml(Path(head))
    if name in NAMED:
        return [replace(recipe_named(NAMED[name].spec), name=name)]
    if match := _TEXTBOOK.fullmatch(name):
        components = match[1] or _TEXTBOOK_COMPONENTS
        return [recipe_named(pipeline.format(components)) for pipeline in _TEXTBOOK_PIPELINES]
    words, colon, learner = name.partition(":")
    if colon:
        return [recipe_of(features_named(words), learner_named(learner), name)]
    if name in LEARNERS:
        raise SortalError(f"{name} is a learner. A recipe needs features too, as in tfidf:{name}.")
    if "+" in name or name in WORDS:
        features_named(name)
        raise SortalError(f"{name} gives the features. A recipe needs a learner too: {name}:svm.")
    error = unknown("recipe", head, [*NAMED, "textbook"])
    raise SortalError(f"{error} Or give features:learner, or a file whose name ends in .toml.")


def _without_settings(spec: str) -> tuple[str, list[tuple[str, str]]]:
    head, *rest = (part.strip() for part in spec.split(","))
    changes = []
    for part in rest:
        name, equals, value = part.partition("=")
        if not equals:
            raise SortalError(
                f"After a comma comes a setting such as c=0.5, not {quoted(part)}. "
                "For several recipes, repeat --recipe."
            )
        changes.append((name, value))
    return head, changes
