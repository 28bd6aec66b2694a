import numpy as np
import pytest
from support import arrays_in, write_csv

import sortal
from sortal.learners.tree.head import TreeHead
from sortal.tables import limits
from sortal.training.shards import budget, forest

pytestmark = pytest.mark.usefixtures("scratch")


def rows_of(count, several=False, seed=0):
    """Returns texts of 600 labels in 20 families, sorted by label."""
    random = np.random.default_rng(seed)
    texts, labels = [], []
    for first in np.sort(np.arange(count) % 600):
        own = [first, *random.integers(600, size=int(several and random.random() < 0.3))]
        words = [f"w{n}" for n in random.integers(300, size=4)]
        for label in own:
            words += [f"family{label % 20}x{n}" for n in random.integers(6, size=2)]
            words += [f"own{label}x{n}" for n in random.integers(6, size=2)]
        texts.append(" ".join(random.permutation(words)))
        labels.append("|".join(f"L{label}" for label in own))
    return texts, labels


def files(tmp_path, several=False):
    made = (rows_of(count, several, count) for count in (4_800, 1_200))
    return [write_csv(tmp_path / f"{len(texts)}.csv", text=texts, label=own) for texts, own in made]


@pytest.mark.parametrize("several", [False, True])
def test_many_labels_get_the_tree_that_memory_gives(tmp_path, monkeypatch, several):
    monkeypatch.setattr(limits, "FLAT_LABELS", 550)
    monkeypatch.setattr(budget, "_LARGEST_TASK", 2_500_000)
    path, test = files(tmp_path, several)
    options = {"test": test, "label_separator": "|" if several else None}
    ours = sortal.train(path, memory="1GB", report=tmp_path / "a.html", **options)
    member = ours.fitted.members[0]
    theirs = sortal.train(path, recipe=str(member.recipe), **options)
    assert isinstance(member.head, TreeHead) and ours.labels == theirs.labels
    metric = ours.estimate.metric
    assert ours.test.score(metric) > theirs.test.score(metric) - 0.02
    assert ours.estimate.value == pytest.approx(theirs.estimate.value, abs=0.05)
    ours.save(tmp_path / "tree.sortal")
    assert sortal.load(tmp_path / "tree.sortal").predict(test) == ours.predict(test)
    with pytest.raises(sortal.SortalError, match="600 labels"):
        sortal.train(path, memory="1GB", recipe="ngrams:svm", **options)


@pytest.mark.parametrize("large", [False, True])
def test_nodes_get_the_weights_that_memory_gives(tmp_path, none_held, monkeypatch, large):
    monkeypatch.setattr(budget, "_LARGEST_TASK", 2_500_000)
    monkeypatch.setattr(forest, "_BYTES_A_USE", 10**9 if large else 0)
    # Both then have one order of the labels, which their centres would give only roughly.
    order = lambda centres, *_: np.arange(len(centres), dtype=np.int32)  # noqa: E731
    monkeypatch.setattr("sortal.learners.tree.learner.ordered_labels", order)
    path, recipe = files(tmp_path)[0], "tfidf:tree,tolerance=1e-3,leaf=80,rarity=0.5,least=0"
    models = (sortal.train(path, memory=memory, recipe=recipe) for memory in ("1GB", "all"))
    ours, theirs = (model.fitted.members[0].head for model in models)
    assert arrays_in((ours.firsts, ours.children)) == arrays_in((theirs.firsts, theirs.children))
    tables = np.zeros((2, len(ours.sizes), len(ours.bias)), np.float32)
    for table, head in zip(tables, (ours, theirs), strict=True):
        table[np.repeat(np.arange(len(table)), head.sizes), head.nodes] = head.weights
    assert np.linalg.norm(tables[0] - tables[1]) < 0.06 * np.linalg.norm(tables[1])
    assert ours.bias == pytest.approx(theirs.bias, abs=0.1)


def test_a_tree_keeps_to_the_memory_and_to_a_size(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(budget, "_LARGEST_TASK", 9_000_000)
    path, test = files(tmp_path)
    small = sortal.train(path, memory="1GB", effort="quick", max_size="70kB", test=test)
    small.save(tmp_path / "small.sortal")
    assert (tmp_path / "small.sortal").stat().st_size <= 70_000 and small.test.accuracy > 0.8
    monkeypatch.setattr(budget.Budget, "tree_weights", 20_000)
    model = sortal.train(path, memory="1GB", effort="quick", test=test)
    assert 12_000 < len(model.fitted.members[0].head.weights) <= 20_000
    assert "smallest weights to stay within --memory" in caplog.text and model.test.accuracy > 0.8
    monkeypatch.setattr(budget, "_BYTES_A_LABEL", 2_000_000)
    with pytest.raises(sortal.SortalError, match="over 310 labels"):
        sortal.train(path, memory="1GB")
