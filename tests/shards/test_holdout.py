import numpy as np
import pytest
from support import corpus_of, topical, write_csv

import sortal
from sortal.features.featurizer import Features
from sortal.tables.reading import Reading
from sortal.text.preparation import Preparation
from sortal.training.shards import holdout
from sortal.training.shards.budget import LEAST, Budget
from sortal.training.shards.intake import take_in
from sortal.training.shards.workers import start_workers
from sortal.training.splitting import duplicates

pytestmark = pytest.mark.usefixtures("scratch")


def reworded(texts, copies):
    """Each copy lacks another word, and lies a whole data set away from the last."""
    return [" ".join(np.delete(text.split(), n)) for n in range(copies) for text in texts]


def sides(tmp_path, texts, preparation=None):
    """Returns the held-out rows, and which of all rows are withheld."""
    path = write_csv(tmp_path / "a.csv", text=texts, label=["ab"[n % 2] for n in range(len(texts))])
    features = [Features(preparation=preparation or Preparation())]
    with start_workers(Budget(LEAST), None) as workers:
        data = take_in(workers, [str(path)], Reading(), features, True, 0)
        withheld = np.concatenate([part.withheld(True) for part in data.parts])
    assert len(data.parts) > 3 and data.withheld == withheld.sum() == data.held.support.sum()
    return data.held, withheld


@pytest.mark.parametrize("kind", ["near", "stop words", "quoting", "many"])
def test_duplicates_in_other_parts_are_withheld(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(holdout, "_MOST_ROWS", 150)
    monkeypatch.setattr(duplicates, "_BLOCK_ROWS", 100)
    originals = topical(200 if kind == "many" else 1_000, length=25, signal=0)[0]
    texts = reworded(originals, 20 if kind == "many" else 3)
    if kind == "quoting":
        texts = [
            *originals,
            *map("{}\n> {}".format, topical(1_000, length=60, seed=1)[0], originals),
        ]
    held, withheld = sides(tmp_path, texts, Preparation(drop_stop_words=kind == "stop words"))
    families = np.array([texts.index(text) for text in held.dataset.inputs.texts]) % len(originals)
    expected = np.isin(np.arange(len(texts)) % len(originals), families)
    assert withheld.tolist() == expected.tolist()
    assert 0.1 < withheld.mean() <= 0.25
    found = duplicates.find_duplicates(corpus_of([*held.dataset.inputs.texts]))
    assert held.duplicates.tolist() == found.tolist()
    assert len(set(found)) == len(set(families)) < len(held.dataset)


def test_a_template_of_half_the_rows_is_learned_and_the_rest_still_scored(tmp_path):
    template = "dear customer your order {} has left our warehouse and should arrive in three days"
    texts = [template.format(text.split()[0]) for text in topical(2_000, signal=0)[0]]
    held, withheld = sides(tmp_path, texts + topical(2_000)[0])
    assert not withheld[:2_000].any() and 150 < len(held.dataset) == withheld.sum()


def test_near_copies_do_not_flatter_the_estimate_and_are_learned_afterwards(tmp_path):
    texts, labels = topical(800, length=25, signal=0)
    path = write_csv(tmp_path / "a.csv", text=reworded(texts, 4), label=labels * 4)
    model = sortal.train(path, memory="1GB")
    assert model.estimate.low < 1 / 3 < model.estimate.high
    assert model.evaluate(texts, labels).accuracy > 0.95
    assert model.fitted.members[0].featurizer.blocks[0].vocabulary.rows == 3_200
