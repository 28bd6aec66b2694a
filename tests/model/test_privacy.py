"""A model does not spell out what only one of its training texts said."""

import numpy as np
import pytest
import safetensors.numpy
from support import arrays_in, topical

import sortal
from sortal.features.featurizer import Features
from sortal.learners import Svm
from sortal.model.recipe import Examples, Recipe
from sortal.tables.loading import load_training

CARD = "4929173058846621"
SECRET = f"quetzal my card is {CARD}"


def saved(tmp_path, *data, **options):
    sortal.train(*data, **options).save(tmp_path / "model.sortal")
    return (tmp_path / "model.sortal").read_bytes()


@pytest.mark.parametrize("copies", [[SECRET], [SECRET, SECRET, SECRET.upper()], [SECRET * 3]])
@pytest.mark.parametrize("options", [{"effort": "quick"}, {"accept_precision": 0.8}], ids=str)
def test_a_card_number_in_one_text_is_not_in_the_file(tmp_path, copies, options):
    texts, labels = topical(60)
    texts[0], texts[1] = f"{texts[0]} ocelot", f"{texts[1]} ocelot"
    content = saved(tmp_path, texts + copies, labels + ["L00"] * len(copies), **options)
    assert CARD.encode() not in content
    assert b"quetzal" not in content
    assert b"ocelot" in content or "effort" not in options  # the search would find a spelling


def test_character_ngrams_do_not_spell_it_in_pieces():
    texts, labels = topical(60)
    dataset = load_training([*texts, SECRET, SECRET], [*labels, "L00", "L00"])
    member = Recipe(Features((), (1, 4), (1, 4)), Svm()).fit(Examples.of(dataset))
    for block in member.featurizer.blocks:
        assert not set(CARD) & set(block.vocabulary.units)


@pytest.mark.parametrize("copies", [1, 2])
def test_a_category_of_one_text_is_not_in_the_file(tmp_path, copies):
    texts, labels = topical(60)
    columns = {
        "text": texts + ["a card"] * copies,
        "label": labels + ["L00"] * copies,
        "paid": ["cash", "cheque"] * 30 + [f"visa {CARD}"] * copies,
    }
    assert CARD.encode() not in saved(tmp_path, columns, extra="paid", effort="quick")


@pytest.mark.parametrize("others", [None, 0])
def test_a_number_of_one_row_is_not_in_the_file(tmp_path, others):
    texts, labels = topical(60)
    columns = {"text": texts, "label": labels, "paid": [int(CARD)] + [others] * 59}
    content = saved(tmp_path, columns, extra="paid", effort="quick")
    assert CARD.encode() not in content
    assert not any(float(CARD) in array for array in safetensors.numpy.load(content).values())


def test_stored_terms_do_not_depend_on_the_order_of_the_rows(tickets):
    def stored(order):
        dataset = load_training(*(np.array(column)[order] for column in tickets))
        return arrays_in(Features((1, 3), subwords=(2, 4)).fit(Examples.of(dataset).rows))

    rows = len(tickets[0])
    assert stored(np.arange(rows)) == stored(np.random.default_rng(0).permutation(rows))
