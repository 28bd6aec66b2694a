"""What `auto` tries on texts that are long, or full of ids."""

import numpy as np
import polars as pl
import pytest

import sortal
from sortal.model.recipe import Examples
from sortal.tables.loading import Reading, load_training
from sortal.training import candidates

ROWS = 600
LABELS = [("red", "green", "blue")[row % 3] for row in range(ROWS)]


def prose(words: int, seed: int = 0) -> list[str]:
    """Returns texts whose words follow Zipf's law, so that thousands occur only once."""
    ranks = np.random.default_rng(seed).zipf(1.3, (ROWS, words)) % 20_000
    return [" ".join(f"w{rank}" for rank in row) for row in ranks.tolist()]


def with_ids(texts: list[str], count: int = 10) -> list[str]:
    random = np.random.default_rng(0)
    return [f"{text} {random.bytes(8 * count).hex(' ', 8)}" for text in texts]


def examples_of(texts: list[str]) -> Examples:
    frame = pl.DataFrame({"text": texts, "label": LABELS})
    return Examples.of(load_training(frame, reading=Reading(text=("text",), label=("label",))))


def features_tried(texts: list[str]):
    return [recipe.features for recipe in candidates.auto_recipes(examples_of(texts))]


def test_ids_get_no_weights_but_rare_words_do():
    assert {own.min_word_df for own in features_tried(prose(60))} == {1}
    assert {own.min_word_df for own in features_tried(with_ids(prose(60)))} == {2}


def test_ids_count_against_the_budget_for_subwords(monkeypatch):
    plain, logs = prose(65), with_ids(prose(60), 5)
    assert any(own.subwords for own in features_tried(logs))
    assert not any(own.subwords for own in features_tried(with_ids(prose(60), 20)))
    monkeypatch.setattr(candidates, "_ALL_RECIPES_UP_TO", candidates.work(examples_of(plain)))
    assert any(own.subwords for own in features_tried(plain))
    assert not any(own.subwords for own in features_tried(logs))
    assert any(own.words == (1, 3) for own in features_tried(logs))


def test_texts_that_are_only_an_id_are_told_apart_by_their_characters(monkeypatch):
    def codes(seed):
        random = np.random.default_rng(seed)
        return [" ".join(label + random.bytes(6).hex() for _ in range(4)) for label in LABELS]

    monkeypatch.setattr(candidates, "_ALL_RECIPES_UP_TO", 4 * ROWS)
    assert {own.min_word_df for own in features_tried(codes(0))} == {2}
    assert list(sortal.train(codes(0), LABELS).predict(codes(1))) == LABELS


@pytest.mark.parametrize(("words", "openings"), [(20, 0), (400, 1)])
def test_only_long_texts_get_a_recipe_for_their_opening(words, openings):
    cleaners = [own.preparation.cleaners for own in features_tried(prose(words))]
    assert cleaners.count(("opening",)) == openings


def test_an_opening_decides_where_the_whole_text_cannot():
    def posts(seed):  # each has every label's word once, with the same neighbours
        for label, text in zip(LABELS, prose(400, seed), strict=True):
            first, second = sorted(set(LABELS) - {label})
            yield f"a {label} a {text} a {first} a {second} a"

    model = sortal.train(list(posts(0)), LABELS)
    assert list(model.predict(list(posts(1)))) == LABELS
