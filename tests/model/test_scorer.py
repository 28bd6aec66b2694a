"""Prediction has a kernel of its own. It must say what the members themselves would."""

import numba
import numpy as np
import pytest
from support import corpus_of, made_up_words

import sortal
from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.features.vocabulary import fit_vocabulary
from sortal.learners import Complement, Multinomial, NbSvm, Svm
from sortal.model.decisions import DecisionRule
from sortal.model.linear_kernel import KNOWN, NOVELTY
from sortal.model.recipe import Examples, Recipe
from sortal.model.scorer import Scorer
from sortal.model.term_kernel import LOOK_AHEAD, look_up
from sortal.tables.loading import Reading, load_inputs, load_training
from sortal.task import MULTI_LABEL, SINGLE_LABEL
from sortal.text.cleaners import CLEANERS
from sortal.text.index import Index
from sortal.text.preparation import Preparation

ODD_TEXTS = [
    "",
    "   ",
    "?",
    "退款 👍🏽",
    "refundz unchargeable passwrod refundz",
    "I DON’T want the cafe\u0301 Straße İ re\u00adfund",
    "refund " * 3000,
    " ".join(made_up_words(2000)) + " my parcel",
    "parcelrefund" * 2000,
    " ".join(word + "q" for word in made_up_words(300)) * 2,
    "cut \ud83d parcel\0late",
    "my parcel",
]
PAIRS, SUBWORDS = Features((1, 2), min_df=2), Features((), subwords=(2, 5))
BLENDS = {
    "words": [Recipe(Features(), Svm())],
    "pairs only": [Recipe(Features((2, 2), tf="counts", idf=False, l2=False), Svm())],
    "triples": [Recipe(Features((1, 3), tf="binary", idf=False), NbSvm())],
    "subwords": [Recipe(SUBWORDS, Svm())],
    "words and subwords": [Recipe(Features((1, 2), subwords=(1, 3), top_k=300), Svm())],
    "chars": [Recipe(Features((1, 1), chars=(2, 4)), Multinomial())],
    "pruned": [Recipe(Features((1, 2), subwords=(3, 4)), Svm(), keep=200)],
    "no terms": [Recipe(Features((1, 1), subwords=(2, 3), min_df=999, min_word_df=999), Svm())],
    "cleaned beside plain": [
        Recipe(Features((1, 2), subwords=(3, 4), preparation=Preparation((*CLEANERS,))), Svm()),
        Recipe(Features(preparation=Preparation(drop_stop_words=True)), Svm()),
        Recipe(PAIRS, Svm()),
    ],
    "blend": [
        Recipe(PAIRS, Svm()),
        Recipe(PAIRS, Complement()),
        Recipe(Features((1, 3), tf="binary"), Multinomial()),
        Recipe(SUBWORDS, NbSvm()),
        Recipe(Features((), subwords=(4, 6), idf=False, top_k=500), Svm()),
        Recipe(Features((), chars=(3, 3)), Svm()),
    ],
}


def assert_scores_as_its_members(recipes, dataset, inputs):
    examples = Examples.of(dataset)
    members = [recipe.fit(examples).for_saving() for recipe in recipes]
    rows = Corpus(inputs).rows()
    own = np.array([member.scores(rows) for member in members])
    blend = np.linspace(0.5, 2, len(members), dtype=np.float32)
    bias = np.linspace(-1, 1, own.shape[2], dtype=np.float32)
    logits, evidence = Scorer(members, blend, bias, None).score(inputs)
    np.testing.assert_allclose(logits, np.tensordot(blend, own, 1) + bias, rtol=2e-3, atol=2e-3)
    known = np.any([member.knows(rows) for member in members], axis=0)
    assert (evidence[:, KNOWN] > 0).tolist() == known.tolist()


@pytest.mark.parametrize("labels", [2, 5, 21, 37])
@pytest.mark.parametrize("name", BLENDS)
def test_fused_scores_are_the_members(tickets, name, labels):
    texts = tickets[0]
    dataset = load_training(texts[:120], [row % labels for row in range(120)])
    inputs = corpus_of(ODD_TEXTS + texts[100:160]).inputs
    assert_scores_as_its_members(BLENDS[name], dataset, inputs)


def test_fused_scores_with_extra_columns(tickets):
    texts, labels = tickets
    rows = range(len(texts))
    columns = {"text": texts, "label": labels, "from": [f"s{n % 5}" for n in rows], "n": [*rows]}
    dataset = load_training(columns, None, Reading(extra=("from", "n")))
    new = {"text": ["my parcel", "", "refund"], "from": ["s1", "new", None], "n": [None, 7, 1e9]}
    assert_scores_as_its_members(BLENDS["blend"], dataset, load_inputs(new, dataset.schema))


def test_looking_up_in_rounds_finds_what_the_index_finds():
    keys = np.random.default_rng(0).integers(0, 2**64, 800 + LOOK_AHEAD, np.uint64)
    keys[::3] |= np.uint64(0x3F8)  # these crowd the last slots, and run round to the first
    index, (numbers, waiting) = Index.of(keys[:800:2]), np.empty((2, 800), np.int32)
    numba.njit(lambda *given: look_up(*given))(index.slots, keys, 800, numbers, waiting)
    assert numbers.tolist() == [-1 if at % 2 else at // 2 for at in range(800)]


def test_novelty_rises_with_unknown_words():
    lexicon = fit_vocabulary(corpus_of(["a b !", "a c !", "a"]).rows(), Ngrams())
    none = np.zeros(1, np.float32)
    inputs = corpus_of(["a a !", "a b", "a z", "z y", "!", "", "z a z"]).inputs
    evidence = Scorer([], none[:0], none, lexicon).score(inputs)[1]
    assert evidence[:, NOVELTY].tolist() == [1 / 4, 3 / 8, 5 / 8, 1, 1, 1, 5 / 8]


@pytest.mark.parametrize("fixture", ["quick_model", "auto_model"])
def test_a_text_scores_the_same_alone_in_a_batch_and_through_classify(request, fixture, tickets):
    model, texts = request.getfixturevalue(fixture), ODD_TEXTS + tickets[0][:20]
    batch, columns = model.predict_proba(texts), model.predict_columns(texts)
    assert batch.sum(axis=1) == pytest.approx(1)
    assert columns["confidence"] == pytest.approx(batch.max(axis=1))
    assert columns["predicted"] == [model.labels[best] for best in batch.argmax(axis=1)]
    for row, text in enumerate(texts):
        assert np.array_equal(model.predict_proba([text])[0], batch[row])
        assert model.classify(text) == tuple(column[row] for column in columns.values())


def test_a_batch_of_many_pieces_keeps_its_order(quick_model, tickets):
    assert quick_model.predict(tickets[0] * 230) == quick_model.predict(tickets[0]) * 230


def test_a_text_without_a_known_feature_is_not_accepted():
    model = sortal.train(["red apple", "blue sky"], ["fruit", "air"], effort="quick")
    assert model.predict_columns(["", "green", "sky"])["accepted"].tolist() == [False, False, True]


@pytest.mark.parametrize("task", [SINGLE_LABEL, MULTI_LABEL])
@pytest.mark.parametrize(("labels", "k"), [(2, 1), (9, 1), (9, 4), (9, 9)])
def test_a_ranking_is_a_stable_sort_of_the_other_labels(task, labels, k):
    random = np.random.default_rng(0)
    logits = random.integers(-3, 3, (200, task.outputs(labels))).astype(np.float32)  # with ties
    shifts = random.integers(0, 2, labels).astype(np.float32)
    answers = task.choose(logits, shifts)[0]
    evidence = np.zeros((len(logits), 4), np.float32)
    ranked, chances = DecisionRule(task, shifts).next_best(logits, evidence, k, answers, True)
    given, every = task.indicators(answers, np.arange(labels)), task.probabilities(logits)
    found = zip(ranked.tolist(), chances.tolist(), strict=True)
    for row, (best, probabilities) in enumerate(found):
        order = np.argsort(-(task.label_logits(logits)[row] + shifts), kind="stable")
        others = [label for label in order if not given[row, label]]
        assert best == [*others, *[-1] * k][:k]
        assert probabilities == pytest.approx([*every[row, others], *[0] * k][:k])


@pytest.mark.parametrize("labels", [3, 16, 17, 31, 77])
def test_the_confidence_is_the_softmax_of_the_best_label(labels):
    logits = np.random.default_rng(0).normal(0, 2, (20, labels)).astype(np.float32)
    best, confidence = SINGLE_LABEL.choose(logits, np.zeros(labels, np.float32))
    assert best.tolist() == logits.argmax(axis=1).tolist()
    assert confidence == pytest.approx(
        np.exp(logits.max(axis=1)) / np.exp(logits).sum(axis=1), 1e-5
    )
