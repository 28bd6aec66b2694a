"""What is printed about many labels, or long paths, stays short and true."""

import pytest
from support import topical

import sortal
from sortal.report.layout import shown
from sortal.tables.wording import some_of


def test_a_list_counts_what_it_leaves_out():
    assert some_of("abc") == "a, b, c"
    assert some_of("abcde", 2) == "a, b and 3 more"
    assert some_of(["x" * 9] * 1203, width=25) == "xxxxxxxxx, xxxxxxxxx and 1,201 more"
    assert some_of(["x" * 9], width=5) == "x" * 9


@pytest.mark.parametrize(
    ("width", "expected"),
    [(29, "... > Footwear > Hiking boots"), (28, "... > Hiking boots"), (15, "... > Hiking...")],
)
def test_a_long_path_is_cut_between_levels(width, expected):
    assert shown("Outdoor clothing > Footwear > Hiking boots", width) == expected


def test_an_evaluation_counts_unseen_labels_and_lists_no_lone_confusions():
    texts, labels = topical(120, 3, signal=0.9)
    model = sortal.train(texts, labels, effort="quick")
    said = repr(model.evaluate(texts, [*(f"new{at:02}" for at in range(60)), *labels[60:]]))
    assert "new11 and 48 more." in said and "of 63 labels that occur here" in said
    assert "Commonest confusions" not in said
    assert "Commonest confusions" in repr(model.evaluate(texts[:1], ["new"]))


def test_levels_in_the_wrong_order_are_pointed_out():
    texts, labels = topical(120, 6)
    paths = [f"{label} > {'odd' if label < 'L02' else 'rest'}" for label in labels]
    model = sortal.train(texts, paths, level_separator=" > ", effort="quick")
    (said,) = [own.message for own in model.cautions if own.kind == "two_parents"]
    assert "top level first" in said
