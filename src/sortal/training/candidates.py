"""Lists the recipes that each effort uses. What is tried depends on the texts alone.

They are given no names: `str(recipe)` derives the text that `--recipe` reads.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sortal.cautions import warn
from sortal.features.corpus import Ngrams, Rows
from sortal.features.featurizer import Features
from sortal.features.pretrained.encoder import SentenceEncoder
from sortal.features.vocabulary import term_totals
from sortal.learners.centroids import Centroids
from sortal.learners.logistic import Logistic
from sortal.learners.naive_bayes import Multinomial
from sortal.learners.svm import NbSvm, Svm
from sortal.learners.tree.learner import LabelTree
from sortal.model.feature_words import features_named
from sortal.model.recipe import Examples, Recipe
from sortal.tables.texts import Texts
from sortal.text.cleaners import common_cleaners
from sortal.text.cleaners.opening import OPENING
from sortal.text.preparation import Preparation
from sortal.training.text_columns import each_alone, each_leading, with_short_columns

_MOST_WEIGHTS = 1 << 26  # of one member: terms times labels
_TOLERANCE = 0.1  # saves a quarter of an SVM's passes, which change no held-out score that matters

# Work is tokens times blocks of 16 labels: what one pass over the words costs.
_ALL_RECIPES_UP_TO = 3_000_000
_MANY_RECIPES_UP_TO = 20_000_000
_TREE_BLOCKS = 10  # about as many as a row meets on its way down a label tree
_RICH_TREES_UP_TO = 10_000_000
_FEW_LABELS = 100
_ROWS_FOR_LAYERS = 500
_LONG_TEXTS = 0.5  # their openings are at most this share of them
# Language has 2 to 8 times as many words in one row as in two. Logs have far more.
_ONCE_TO_TWICE, _FEWEST_IDS = 10, 2_000
_ENOUGH_BESIDE_IDS = 50  # bytes in a text
_MOSTLY_IDS = 0.6  # of the bytes; their character n-grams then drown those of the words
_BEST_WORK = 20  # times as much is allowed at effort best


def quick_recipe(labels: int) -> Recipe:
    pairs = Features(words=(1, 2), min_df=2, top_k=_MOST_WEIGHTS // max(labels, 16))
    return Recipe(pairs, Svm(0.7, 0.03))


def first_recipe(examples: Examples) -> Recipe:
    """Returns the recipe of effort quick."""
    if examples.targets.task.shortlisted:
        return tree_recipes(examples)[-1]
    quick = quick_recipe(len(examples.targets.labels))
    return replace(quick, features=with_short_columns(quick.features, examples.rows.corpus))


def tree_recipes(examples: Examples, embeddings: Collection[str] = ()) -> list[Recipe]:
    """Returns the recipes for many labels, of which one is kept. The last is that of quick."""
    corpus, size = examples.rows.corpus, work(examples)
    pairs = with_short_columns(Features(words=(1, 2), min_df=2, phrases=0.5), corpus)
    least = 0.1 if size <= _RICH_TREES_UP_TO else 0.15  # large data has far more small weights
    quick = Recipe(pairs, LabelTree(least=least))
    if size > _RICH_TREES_UP_TO:
        pairs = replace(pairs, preparation=Preparation(drop_punctuation=True))
        two = LabelTree(trees=2, least=0.17, tolerance=0.3)  # each covers the other's gaps
        return [Recipe(pairs, two), quick]
    # Few rows to a label call for a looser fit, and for terms that words of one stem share.
    forest, rich = LabelTree(0.4, trees=3, least=0.05, rarity=0.3), replace(pairs, subwords=(3, 5))
    recipes = [Recipe(rich, forest)]
    if "vectors" in embeddings:
        features = replace(rich, embedding="vectors")
        recipes.append(Recipe(features, forest))
    return [*recipes, quick]


def work(examples: Examples) -> int:
    tokens = examples.rows.corpus.tokens(Preparation())
    labels = len(examples.targets.labels)
    return len(tokens.ids) * (
        _TREE_BLOCKS if examples.targets.task.shortlisted else -(-labels // 16)
    )


def is_too_large_to_embed(examples: Examples) -> bool:
    """With many labels each has few rows, so no sample of them will do."""
    return examples.targets.task.shortlisted and work(examples) > _RICH_TREES_UP_TO


def auto_recipes(
    examples: Examples, embeddings: Collection[str] = (), *, best: bool = False
) -> list[Recipe]:
    """Returns the recipes to try, most dependable first, since a time limit cuts from the end."""
    if examples.targets.task.shortlisted:
        recipes = tree_recipes(examples, embeddings)
        if not is_too_large_to_embed(examples):
            return recipes
        if embeddings:
            warn("encoder_left_out", "Embeddings are left out: the labels and texts are too many")
        return recipes[:1]  # two trees always beat one
    dense = dense_recipes(set(embeddings) - {"encoder"})  # which joins later, in a cascade
    first, *others = _term_recipes(examples, best)
    return [first, *dense, *others]


def dense_recipes(embeddings: Collection[str]) -> list[Recipe]:
    """Returns linear recipes on embeddings. An MLP, or an SVM with terms too, added nothing."""
    encoder, vectors = features_named("encoder"), features_named("vectors+punctuation")
    recipes = [
        Recipe(encoder, Svm(1)),
        Recipe(encoder, Logistic(20)),
        Recipe(vectors, Svm(0.7)),
        Recipe(replace(vectors, embedding="idf-vectors"), Svm(0.7)),
    ]
    return [recipe for recipe in recipes if recipe.features.embedding in embeddings]


def encoder_recipes(encoder: SentenceEncoder, examples: Examples, sample: float) -> list[Recipe]:
    """Returns a recipe for each depth at which the encoder might stop, the shallowest first."""
    features = replace(features_named("encoder"), source=encoder, sample=sample)
    labels = len(examples.targets.labels)
    svm = Svm(round(min(0.4 * labels**0.4, 2.5), 1), _TOLERANCE)  # more labels need a closer fit
    usual = encoder.usual_layers
    choices = [*(usual[:count] for count in range(1, len(usual))), usual[-1:], usual]
    if len(examples) < _ROWS_FOR_LAYERS:  # the last layer then does best, and a choice is noise
        choices = [usual[-1:]]

    def recipe(layers: tuple[int, ...]) -> Recipe:
        own = replace(features, layers=layers)
        if examples.targets.task.shortlisted:
            return Recipe(own, Centroids(encoder.width * len(layers)))
        return Recipe(own, svm)

    return list(map(recipe, dict.fromkeys(choices)))


def _term_recipes(examples: Examples, best: bool) -> list[Recipe]:
    size, corpus = work(examples) // (_BEST_WORK if best else 1), examples.rows.corpus
    svm, nbsvm = Svm(0.7, _TOLERANCE), NbSvm(0.5, _TOLERANCE, beta=1)
    texts = corpus.inputs.texts
    ids, opening = _id_share(examples.rows), _opening_share(texts)
    # Ids would each get a weight, and crowd out the words in a text's length.
    pairs = replace(first_recipe(examples).features, min_word_df=2 if ids else 1)
    words = replace(pairs, words=(1, 1))
    presence = replace(pairs, tf="binary", idf=False, l2=False)
    triples = replace(presence, words=(1, 3), l2=True)
    subwords = replace(pairs, words=(), subwords=(2, 5))
    plain_subwords = replace(subwords, idf=False)
    nb_pairs = Recipe(pairs, nbsvm)
    nb_words = Recipe(replace(words, tf="binary", idf=False), nbsvm)
    if long := opening <= _LONG_TEXTS:  # whose rare terms tell most, however often they are said
        sharp = replace(nbsvm, c=0.3, alpha=0.3)
        nb_pairs = Recipe(replace(pairs, tf="binary", phrases=0.5), sharp)
        nb_words = Recipe(replace(words, tf="binary"), sharp)
    recipes = [Recipe(pairs, svm), nb_pairs]
    joined = replace(words, column_weights=())
    if words.column_weights:
        recipes.append(Recipe(joined, svm))
    recipes += [Recipe(own, svm) for own in each_leading(words)]
    room = _ALL_RECIPES_UP_TO / max(size, 1)  # for character n-grams, as a share of the text
    # An id has many, too rare to stay in the cache. But a name or an address has little else.
    if (1 - ids) * texts.size >= _ENOUGH_BESIDE_IDS * len(texts):
        room *= (1 - ids) ** 2 if ids < _MOSTLY_IDS else 0
    if room < 1:  # but a column may be short
        recipes += [Recipe(own, nbsvm) for own in each_alone(plain_subwords, corpus, room)]
    if size > _MANY_RECIPES_UP_TO:
        return recipes
    # With many labels each has few words, which more smoothing would drown.
    smoothing = 0.1 if len(examples.targets.labels) <= _FEW_LABELS else 0.01
    recipes += [
        Recipe(pairs, Svm(3, 0.3)),
        Recipe(words, svm),
        Recipe(words, Multinomial(smoothing)),
        nb_words,
    ]
    if long:
        start = replace(nb_pairs.features, column_weights=(), preparation=Preparation(("opening",)))
        grams = (4, 4) if opening <= room else ()
        recipes.append(replace(nb_pairs, features=replace(start, subwords=grams)))
    if size <= _ALL_RECIPES_UP_TO:
        recipes.append(Recipe(presence, replace(nbsvm, c=0.03)))
        if room >= 1:
            recipes += [
                Recipe(subwords, nbsvm),
                Recipe(plain_subwords, replace(svm, c=1)),
                Recipe(plain_subwords, nbsvm),
            ]
        recipes += [Recipe(triples, nbsvm), Recipe(triples, Multinomial(0.1))]
    cleaned = [
        Recipe(replace(joined, preparation=Preparation((name,))), svm)
        for name in common_cleaners(texts)
        if name != "opening"
    ]
    return recipes + cleaned


def _id_share(rows: Rows) -> float:
    """Returns the share of the bytes in words that never recur, or 0 if language explains them."""
    words = rows.corpus.counts(Ngrams())
    holders, sizes = term_totals(words, rows.indices), np.diff(words.terms.tokens.units.offsets)
    once, twice = holders == 1, np.count_nonzero(holders == 2)
    if once.sum() <= max(_ONCE_TO_TWICE * twice, _FEWEST_IDS):
        return 0.0
    return float(sizes[once].sum() / (sizes @ holders))


def _opening_share(texts: Texts) -> float:
    """Returns about the share of the bytes that the cleaner `opening` keeps."""
    return float(np.minimum(np.diff(texts.offsets), 1.25 * OPENING).sum() / max(texts.size, 1))


def price(recipes: Sequence[Recipe], member: int, beside: list[int]) -> float:
    """Returns the share of the log-loss that a member must save to be worth its time.

    Members on the same features are summed into one table, so a second costs only file size.
    """
    recipe, others = recipes[member], [recipes[at] for at in beside]
    if recipe.features.embedding:  # the first brings its source: many megabytes, or a slow pass
        shared = any(other.features.source is recipe.features.source for other in others)
        return 0.001 if shared else 0.005
    others = [other for other in others if not other.features.embedding]
    preparation = recipe.features.preparation
    if all(other.features.preparation != preparation for other in others):
        return 0.02 if preparation.cleaners else 0.001  # a second reading
    if any("opening" in other.features.preparation.cleaners for other in others):
        alike = (other for other in others if other.features.preparation == preparation)
        if recipe.features.words > max((1, 1), *(other.features.words for other in alike)):
            return 0.02  # the pairs of a whole long text cost as much as a second reading
    if any(other.features == recipe.features for other in others):
        return 0.0005
    return 0.002 if recipe.features.subwords or recipe.features.words[-1:] > (2,) else 0.001
