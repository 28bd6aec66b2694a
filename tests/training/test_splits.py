import numpy as np
import pytest
from support import corpus_of, made_up_words, topical

from sortal.tables.loading import Reading, load_training
from sortal.tables.texts import Texts
from sortal.training.splitting.duplicates import find_duplicates, seen_before
from sortal.training.splitting.folds import split


def groups_of(texts):
    return find_duplicates(corpus_of(texts))


def folds_of(texts, labels, count=5, seed=0, **roles):
    columns = {"text": texts, "label": labels, **roles}
    dataset = load_training(columns, None, Reading(**{role: role for role in roles}))
    return split(dataset, corpus_of(texts), count, seed).folds


def test_copies_are_grouped_whatever_their_case_and_spacing():
    texts = ["Where is my card", "thanks", "where  is my CARD", "a parcel came", "?", "Thanks", "!"]
    assert groups_of(texts).tolist() == [0, 1, 0, 2, 3, 1, 4]


@pytest.mark.parametrize("shared", [8, 16, 80])
def test_pairs_with_a_jaccard_index_of_0_8_are_found_and_no_others(shared):
    """The words are all common, so that only the overlap can give a pair away."""
    random, words, own = np.random.default_rng(0), made_up_words(25 * shared), shared // 8
    picks = [random.choice(words, shared + 2 * own, replace=False) for _ in range(500)]
    groups = groups_of([" ".join(part) for pick in picks for part in (pick[own:], pick[:-own])])
    assert np.mean(groups[::2] == groups[1::2]) >= 0.95
    assert np.bincount(groups).max() == 2


def test_a_chain_of_similar_texts_is_not_one_group():
    words = made_up_words(2010)
    groups = groups_of([" ".join(words[at : at + 10]) for at in range(2000)])
    assert np.bincount(groups).max() <= 100
    assert np.mean(groups[1:] == groups[:-1]) > 0.9


def test_a_large_template_is_one_group():
    template = "dear customer your order {} has left our warehouse and should arrive in three days"
    groups = groups_of([template.format(n) for n in range(1500)] + topical(500)[0])
    assert np.bincount(groups[:1500]).max() >= 0.95 * 1500
    assert len(set(groups[1500:]) - set(groups[:1500])) == 500


def test_copies_are_grouped_whatever_ids_were_filled_in():
    texts = [
        f"Order {7919 * n} from user{n} on {n % 12}/{n % 28}: {text}"
        for n, text in enumerate(topical(100, length=5)[0] * 3)
    ]
    assert groups_of(texts).tolist() == [*range(100)] * 3


def test_a_common_form_and_texts_of_codes_are_not_copies():
    forms = [
        f"{form} number {n}" for form in ("refund my bill", "reset my code") for n in range(30)
    ]
    codes = [f"see the log w{n} x{n} y{n} z{n}" for n in range(2)]
    assert len(set(groups_of([*forms, *codes]))) == 62


def test_a_split_keeps_a_reply_with_the_text_that_it_quotes():
    first, second, third, fourth = (topical(50, seed=seed)[0] for seed in range(4))
    footer = "\nsent by our help desk team"
    replies = [f"{b}\n> {a}" for a, b in zip(first, second, strict=True)]
    later = [f"{c}\n> {b.replace('>', '> >')}" for b, c in zip(replies, third, strict=True)]
    longer = list(map("{}\n{}".format, fourth, topical(50, length=30, seed=4)[0]))
    excerpts = list(map("{}\n> {}".format, topical(50, seed=5)[0], fourth))
    texts = [text + footer for text in (*first, *replies, *later, *longer, *excerpts)]
    groups = find_duplicates(corpus_of(texts))
    assert groups[:150].tolist() == [*range(50)] * 3
    assert len(set(groups[150:])) == 100


@pytest.mark.parametrize("replies", [1, 200])
def test_a_few_quoting_replies_are_known_beside_many_plain_rows(replies):
    training, own = topical(5_000)[0], topical(replies, length=30, seed=1)[0]
    test = [*map("{}\n> {}".format, own, training), *topical(50, seed=2)[0]]
    seen = seen_before(Texts.from_strings(training), Texts.from_strings(test))
    assert seen.tolist() == [True] * replies + [False] * 50


def test_folds_are_stratified_shuffled_and_cover_each_row_once():
    texts, labels = topical(200)[0], ["a"] * 150 + ["b"] * 40 + ["c"] * 10
    folds = folds_of(texts, labels)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(200))
    for fold in folds:
        assert sorted([*fold.train, *fold.held]) == list(range(200))
        assert [labels[row] for row in fold.held] == ["a"] * 30 + ["b"] * 8 + ["c"] * 2
    assert folds[0].held.tolist() == folds_of(texts, labels)[0].held.tolist()
    assert folds[0].held.tolist() != folds_of(texts, labels, seed=1)[0].held.tolist()


def test_twenty_rows_and_a_label_of_one_row():
    folds = folds_of(topical(20)[0], ["a"] * 10 + ["b"] * 9 + ["c"], 10)
    assert [len(fold.held) for fold in folds] == [2] * 10


@pytest.mark.parametrize("roles", [[], ["group"], ["date"], ["group", "date"]], ids=str)
def test_nothing_that_belongs_together_is_split(roles):
    texts, labels = topical(300)
    texts[::10] = [f"{text} again" for text in texts[3:153:5]]
    random = np.random.default_rng(0)
    columns = {"group": random.integers(150, size=300), "date": random.integers(40, size=300)}
    folds = folds_of(texts, labels, **{role: columns[role] for role in roles})
    assert folds
    for fold in folds:
        seen = {texts[row].removesuffix(" again") for row in fold.train}
        assert not seen & {texts[row].removesuffix(" again") for row in fold.held}
        if "group" in roles:
            assert not set(columns["group"][fold.train]) & set(columns["group"][fold.held])
        if "date" in roles:
            assert columns["date"][fold.train].max() < columns["date"][fold.held].min()
