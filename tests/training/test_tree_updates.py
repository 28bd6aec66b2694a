import numpy as np
import pytest
from support import made_up_words, topical

import sortal
from sortal.learners.tree.growing import OpenForest
from sortal.model.file import from_bytes, to_bytes

LABELS = 40
RECIPE = "words:tree,leaf=4"
FOREST = "words+subwords:tree,leaf=4,trees=2,rarity=0.3"


@pytest.fixture(autouse=True)
def few_labels_are_many(monkeypatch):
    monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 20)


def rows_of(count, seed=0, *, keep=lambda label: True, sets=False):
    every = zip(*topical(count, LABELS, signal=0.6, seed=seed), strict=True)
    pairs = [pair for pair in every if keep(pair[1])]
    if sets:
        halves = zip(pairs[::2], pairs[1::2], strict=False)
        pairs = [(f"{a[0]} {b[0]}", sorted({a[1], b[1]})) for a, b in halves]
    return [text for text, _ in pairs], [label for _, label in pairs]


def accuracy(model, texts, labels):
    given = model.predict(texts)
    given = [sorted(own) if isinstance(own, list) else own for own in given]
    return np.mean([a == b for a, b in zip(given, labels, strict=True)])


def head_of(model):
    return model.fitted.members[0].head


def opened(model):
    head = head_of(model)
    return OpenForest(head, np.arange(len(head.sizes)), len(head.sizes))


def is_old(label):
    return label < "L34"


def test_a_forest_is_the_same_after_it_is_opened_and_closed():
    model = sortal.train(*rows_of(400), recipe=FOREST)
    head, again = head_of(model), opened(model).closed(0)
    for name in "roots", "firsts", "children", "bias", "sizes", "nodes", "weights", "labels":
        assert np.array_equal(getattr(head, name), getattr(again, name)), name


@pytest.mark.parametrize("sets", [False, True])
@pytest.mark.parametrize("options", [{}, {"balance": True}, {"recipe": FOREST}])
def test_new_labels_are_learned_and_old_ones_kept(sets, options):
    model = sortal.train(*rows_of(2000, keep=is_old, sets=sets), **{"recipe": RECIPE, **options})
    old, new = rows_of(600, 1, keep=is_old, sets=sets), rows_of(600, 1, sets=sets)
    before = accuracy(model, *old)
    result = model.update(*rows_of(2000, keep=lambda label: not is_old(label), sets=sets))
    model = sortal.Model(from_bytes(to_bytes(model.fitted)))
    assert model.fitted.task.shortlisted and result.new_features > 100
    assert sorted(result.new_labels) == [f"L{n}" for n in range(34, 40)]
    assert accuracy(model, *old) > before - 0.05
    assert accuracy(model, *new) > (0.7 if sets else 0.95)


def test_more_rows_help():
    model, test = sortal.train(*rows_of(90), recipe=RECIPE), rows_of(500, 2)
    assert accuracy(model, *test) < 0.8
    for seed in 3, 4, 5:
        model.update(*rows_of(200, seed))
    assert accuracy(model, *test) > 0.95


def test_a_correction_moves_only_the_nodes_above_its_label():
    model, (texts, labels) = sortal.train(*rows_of(800), recipe=RECIPE), rows_of(1, 1)
    before, wanted = opened(model), "L07" if labels[0] != "L07" else "L08"
    assert model.update(texts, [wanted]).missed == 0
    assert model.predict(texts) == [wanted]
    after = opened(model)
    moved = {n for n, fit in after.fits.items() if (fit.bias != before.fits[n].bias).any()}
    assert moved == set(after.paths(np.array([model.labels.index(wanted)]))) and len(moved) == 2


@pytest.mark.parametrize("label", ["L07", "other"])
def test_corrections_to_one_label_do_not_take_its_siblings_texts(label):
    model, test = sortal.train(*rows_of(800), recipe=RECIPE), rows_of(500, 2)
    for text in rows_of(30, 1)[0]:
        model.update([text], [label])
    assert accuracy(model, *test) > 0.9


def test_a_row_with_no_label_is_learned():
    model, (texts, _) = sortal.train(*rows_of(800, sets=True), recipe=RECIPE), rows_of(1, 1)
    assert model.update(texts, [[]]).missed == 0
    assert model.predict(texts) == [[]]


@pytest.mark.parametrize("batch", [300, 10])
def test_a_crowded_leaf_gets_nodes_below_it(batch):
    model, test = sortal.train(*rows_of(800), recipe=RECIPE), rows_of(500, 2)
    words = [f"{word}x" for word in made_up_words(300)]  # unknown, so all reach one leaf
    for start in range(0, 300, batch):
        own = words[start : start + batch]
        model.update(
            [f"{word} {word}{n}" for word in own for n in "ab"], np.repeat(own, 2).tolist()
        )
    assert head_of(model).children.max() <= 8 + 16
    assert accuracy(model, words, words) > 0.95 and accuracy(model, *test) > 0.95


def test_a_holdout_sets_the_threshold_again():
    model = sortal.train(*rows_of(1500, keep=is_old), recipe=RECIPE, accept_precision=0.9)
    with pytest.raises(sortal.SortalError, match="promises 90%"):
        model.update(*rows_of(500, 1))
    result = model.update(*rows_of(500, 1), holdout=rows_of(400, 2))
    assert result.estimate.rows > 390 and result.estimate.value > 0.95
    assert result.threshold is not None and len(result.new_labels) == 6


@pytest.mark.parametrize("first", [2, 5])
def test_a_tree_on_few_labels_is_updated(first):
    def rows(seed, wanted):
        return rows_of(1000, seed, keep=lambda label: int(label[1:]) in wanted)

    model = sortal.train(*rows(0, range(first)), recipe="ngrams:tree")
    model.update(*rows(1, range(first)))
    model.update(*rows(0, range(first, 8)))
    assert head_of(model).outputs == 8 and accuracy(model, *rows(2, range(8))) > 0.95


def test_a_flat_model_stays_flat_as_its_labels_grow():
    model = sortal.train(*rows_of(1000, keep=lambda label: label < "L15"), effort="quick")
    model.update(*rows_of(1000, 1))
    assert len(model.labels) == LABELS and not model.fitted.task.shortlisted
    assert accuracy(model, *rows_of(300, 2)) > 0.95
