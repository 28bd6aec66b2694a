from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sortal
from sortal import SortalError
from sortal.errors import DamagedModelError
from sortal.features import projection
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.features.matrix import Matrix
from sortal.features.projection import Projection
from sortal.learners import Svm
from sortal.model.recipe import Recipe
from sortal.runtime.threads import blas_threads
from sortal.tables.dataset import Inputs, Schema
from sortal.tables.texts import Texts

TEXTS = ["red apple", "red apple", "green apple pie", "blue car", "fast blue car", "red zebra"]


def rows_of(texts, **columns):
    return Corpus(Inputs(Texts.from_strings(texts), **columns)).rows()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("shape", [(200, 300), (300, 200)])
def test_components_are_numpys(shape, exact, monkeypatch):
    if not exact:
        monkeypatch.setattr(projection, "_ALWAYS_EXACT", 0)
    left, _, right = np.linalg.svd(np.random.default_rng(0).random(shape), full_matrices=False)
    dense = left * 0.8 ** np.arange(200) @ right
    matrix = Matrix.from_dense(dense)
    fitted = Projection.fit(matrix, 8)
    signs = np.sign(right[np.arange(8), np.abs(right[:8]).argmax(axis=1)])
    np.testing.assert_allclose(fitted.project(matrix), dense @ right[:8].T * signs, atol=1e-4)


def test_the_full_rank_keeps_every_angle():
    dense = np.random.default_rng(0).random((140, 300)) - 0.5
    matrix = Matrix.from_dense(np.vstack([dense, dense]))
    projected = Projection.fit(matrix, 10_000).project(matrix)
    assert projected.shape == (280, 140)
    np.testing.assert_allclose(projected[:140] @ projected[:140].T, dense @ dense.T, atol=1e-2)


def test_only_training_rows_are_seen():
    rows, training = rows_of(TEXTS), np.arange(5)
    shared = Features(svd=9).fit(rows.take(training))
    alone = Features(svd=9).fit(rows_of(TEXTS[:5]))
    assert shared.width == 4
    np.testing.assert_allclose(shared.transform(rows).values, alone.transform(rows).values)
    assert shared.knows(rows_of(["zebra", "pie"])).tolist() == [False, True]


def test_extra_columns_stay_beside_the_components():
    rows = rows_of(TEXTS, categories={"kind": Texts.from_strings(list("aabbcc"))})
    featurizer = Features(chars=(2, 2), svd=2).fit(rows)
    assert featurizer.width == featurizer.transform(rows).width == 5


def test_saving_and_loading(tmp_path):
    recipe, labels = Recipe(Features(svd=10_000), Svm()), list("fffccf")
    model = sortal.train(TEXTS, labels, recipe=recipe)
    model.save(tmp_path / "m")
    loaded = sortal.load(tmp_path / "m")
    assert loaded.predict(["apple", "car"]) == ["f", "c"]
    assert not loaded.classify("unheard").accepted
    np.testing.assert_array_equal(loaded.predict_proba(TEXTS), model.predict_proba(TEXTS))


def test_refusals(monkeypatch):
    featurizer = Features(svd=2).fit(rows_of(TEXTS))
    short = replace(featurizer.projection, components=featurizer.projection.components[1:])
    with pytest.raises(DamagedModelError):
        replace(featurizer, projection=short).check_columns(Schema())
    with pytest.raises(SortalError, match="cannot be pruned"):
        featurizer.take(np.arange(2))
    with pytest.raises(SortalError, match="svd = -1"):
        Features(svd=-1)
    monkeypatch.setattr(projection, "_MOST_CELLS", 16)
    with pytest.raises(SortalError, match="at most 2 components"):
        Features(svd=3).fit(rows_of(TEXTS))


def test_overlapping_limits_on_blas_restore_its_threads():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), blas_threads(1), blas_threads(1)
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before
