"""A model does not spell what only one of its texts said, or a number that few of them share."""

import numpy as np
import pytest
import safetensors.numpy
from pretrained import write_encoder, write_vectors
from support import arrays_in, topical, write_csv

import sortal
from sortal.features.featurizer import Features
from sortal.learners import Svm
from sortal.model.recipe import Examples, Recipe
from sortal.model.recipe_names import recipe_named
from sortal.model.recipe_toml import to_toml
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


NUMBERS = [CARD, "4929 1730 5884 6621", "+33 61.27.48.95", "DE89-3704-0044", "٠٥٥١٢٣٤", "7 3 9 4"]


def with_numbers():
    """Returns rows in which three texts share each number, one copied often, and many a code."""
    texts, labels = topical(300)
    for row in range(3 * len(NUMBERS)):
        texts[row] += f" ocelot {NUMBERS[row // 3]}"
    texts[100:140] = [f"{text} error 808" for text in texts[100:140]]
    return texts + texts[:18:3] * 25, labels + labels[:18:3] * 25


def numbers_spelled(model):
    blocks = [block for member in model.fitted.members for block in member.featurizer.blocks]
    found = set()
    for vocabulary in filter(None, [model.fitted.lexicon, *(b.vocabulary for b in blocks)]):
        terms = vocabulary.spell(np.flatnonzero(vocabulary.spelled), "")
        found |= {"".join(filter(str.isdigit, term)) for term in [*terms, *vocabulary.units]}
    return {digits for digits in found if len(digits) > 1}


@pytest.mark.parametrize("way", ["memory", "shards", "update"])
@pytest.mark.parametrize("features", ["ngrams+punctuation", "words+subwords"])
def test_only_a_number_that_many_texts_share_is_spelled(tmp_path, way, features):
    texts, labels = with_numbers()
    options = {"recipe": f"{features}:svm", "accept_precision": 0.5}
    if way == "update":
        model = sortal.train(*topical(300, seed=1), **options)
        model.update(texts, labels, holdout=topical(300, seed=2))
    else:
        path = write_csv(tmp_path / "rows.csv", text=texts, label=labels)
        model = sortal.train(path, memory="1GB" if way == "shards" else "all", **options)
    assert numbers_spelled(model) - {"80", "08"} == {"808"}


def test_a_number_that_is_not_spelled_still_counts():
    texts, labels = topical(60)
    model = sortal.train(
        [*texts, f"a {CARD}", f"b {CARD}"], [*labels, "own", "own"], effort="quick"
    )
    assert (numbers_spelled(model), model.predict([CARD])) == (set(), ["own"])


def test_a_category_that_is_a_number_of_few_texts_is_not_in_the_file(tmp_path):
    texts, labels = topical(60)
    columns = {"text": texts, "label": labels, "paid": [f"visa {CARD}"] * 5 + ["till 808"] * 55}
    content = saved(tmp_path, columns, extra="paid", effort="quick")
    assert (CARD.encode() in content, b"till 808" in content) == (False, True)


@pytest.mark.parametrize("source", ["vectors", "encoder"])
def test_the_folder_of_vectors_an_encoder_or_a_recipe_is_not_in_the_file(tmp_path, source):
    (folder := tmp_path / "quetzal").mkdir()
    {"vectors": write_vectors, "encoder": write_encoder}[source](folder / "own")
    recipe = folder / "recipe.toml"
    recipe.write_text(to_toml([recipe_named(f"{source}:svm")]))
    content = saved(tmp_path, *topical(60), recipe=recipe, **{source: folder / "own"})
    assert b"quetzal" not in content
