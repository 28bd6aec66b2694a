import numpy as np
import pytest
from support import arrays_in, corpus_of, dense, topical

from sortal.features.corpus import Corpus, Ngrams
from sortal.features.featurizer import Features
from sortal.features.vocabulary import _canonical_order, fit_vocabulary
from sortal.learners import Complement, NbSvm, Svm
from sortal.model.recipe import Examples, Recipe
from sortal.tables.dataset import Inputs
from sortal.tables.loading import Reading, load_training
from sortal.tables.texts import Texts
from sortal.text.hashing import hash_whole
from sortal.training.splitting.folds import split


def vocabulary_of(texts, longest=2):
    return fit_vocabulary(corpus_of(texts).rows(), Ngrams("words", 1, longest))


def spellings(vocabulary):
    return vocabulary.spell(np.arange(len(vocabulary)))


def test_spells_only_what_two_different_texts_hold():
    vocabulary = vocabulary_of(["my card is lost", "My card broke broke", "my card is LOST"])
    spelled = dict(zip(spellings(vocabulary), vocabulary.frequencies.tolist(), strict=True))
    del spelled[None]
    assert spelled == {"my": 3, "card": 3, "my card": 3}
    assert (len(vocabulary), vocabulary.rows) == (10, 3)


def test_order_does_not_depend_on_the_rows(tickets):
    assert arrays_in(vocabulary_of(tickets[0])) == arrays_in(vocabulary_of(tickets[0][::-1]))


@pytest.mark.parametrize("size", [0, 1, 256, 5000])
def test_order_is_exact_among_hashes_that_start_alike(size):
    random = np.random.default_rng(0)
    hashes = random.integers(1 << 64, size=size, dtype=np.uint64) >> np.uint64(28)
    lengths, frequencies = random.integers(1, 9, size, np.uint8), random.integers(1, 4, size)
    expected = np.lexsort((hashes, -frequencies, lengths))
    assert _canonical_order(hashes, lengths, frequencies).tolist() == expected.tolist()


def test_merging_counts_as_one_fit_would(tickets):
    texts = tickets[0]
    first, second, whole = map(vocabulary_of, (texts[:100], texts[100:], texts))
    merged = first.merge(second)
    merged.check()
    assert merged.rows == whole.rows
    assert merged.hashes.tolist() == whole.hashes.tolist()
    assert merged.frequencies.tolist() == whole.frequencies.tolist()
    assert set(spellings(merged)) == {*spellings(first), *spellings(second)}
    assert arrays_in(merged) == arrays_in(second.merge(first))


@pytest.mark.parametrize("other", [[""], ["lone words"], ["a b c", "a b c d"]])
def test_merging_with_odd_vocabularies(other):
    first, second = vocabulary_of(["a b", "b a"], 1), vocabulary_of(other, 3)
    for merged in first.merge(second), second.merge(first):
        merged.check()
        assert set(merged.hashes) == {*first.hashes, *second.hashes}


@pytest.mark.parametrize("step", [3, 50, 10**6])
def test_taking_columns_drops_the_other_spellings(tickets, step):
    vocabulary = vocabulary_of(tickets[0])
    columns = np.arange(step - 1, len(vocabulary), step)
    taken = vocabulary.take(columns)
    taken.check()
    assert taken.hashes.tolist() == vocabulary.hashes[columns].tolist()
    assert spellings(taken) == vocabulary.spell(columns)
    assert set(taken.units) == set(" ".join(filter(None, spellings(taken))).split())


def test_a_word_of_held_out_rows_is_in_no_folds_vocabulary():
    texts, labels = topical(60)
    own = [f"only{row}" for row in range(60)]
    dataset = load_training([f"{a} {b}" for a, b in zip(texts, own, strict=True)], labels)
    examples, hashes = Examples.of(dataset), hash_whole(Texts.from_strings(own))
    folds = split(dataset, examples.rows.corpus, 5, 0).folds
    assert len(folds) == 5
    for fold in folds:
        vocabulary = Features().fit(examples.take(fold.train).rows).blocks[0].vocabulary
        assert np.flatnonzero(vocabulary.index.find(hashes) >= 0).tolist() == fold.train.tolist()


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(Features((1, 2), min_df=2), Svm()),
        Recipe(Features((1, 1), chars=(2, 3), top_k=150), NbSvm()),
        Recipe(Features((), subwords=(2, 4)), Complement()),
        Recipe(Features((1, 2)), Svm(), keep=100),
    ],
    ids=str,
)
def test_held_out_rows_change_no_fitted_array(recipe):
    def fitted(seed):
        held, (texts, labels) = topical(40, seed=seed), topical(100)
        extras = np.random.default_rng(seed).integers(1000, size=40).tolist()
        columns = {  # the held-out rows come first, so that they number the shared terms
            "text": held[0] + texts,
            "label": held[1] + labels,
            "size": extras + list(range(100)),
            "sender": [f"s{n % 9}" for n in extras] + ["s1", "s2"] * 50,
        }
        dataset = load_training(columns, None, Reading(extra=("size", "sender")))
        member = recipe.fit(Examples.of(dataset, balance=True).take(np.arange(40, 140)))
        return arrays_in(member)

    assert fitted(1) == fitted(2)


def test_extra_columns_with_missing_and_unseen_values():
    senders = Texts.from_strings(["Ann", "bob", "", "ann ", " ANN", "", "eve"])
    sizes = np.array([1, 2, np.nan, 3, -1e300, np.nan, np.inf])
    corpus = Corpus(Inputs(Texts.from_strings(["x"] * 7), {"sender": senders}, {"size": sizes}))
    extras = Features().fit(corpus.rows(np.arange(4))).extras
    sender, size = (dense(extra.transform(corpus.rows())) for extra in extras)
    assert (sender @ sender.T > 0)[4:, :3].tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert np.array_equal(size[4:], size[[0, 2, 3]])
    assert len(np.unique(size[:4], axis=0)) == 4
