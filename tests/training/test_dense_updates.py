"""Updates of models that read embeddings: cascades, blends and single recipes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pretrained import need_extra, write_encoder, write_vectors
from support import arrays_in, only, topical

import sortal
from sortal.model.file import from_bytes, to_bytes
from sortal.model.label_clouds import LabelClouds
from sortal.tables.dataset import Targets

RECIPES = "encoder:svm", "ngrams+encoder:svm", "vectors:svm", "vectors:logistic"


@pytest.fixture
def train(tmp_path):
    def trained(*rows, recipe="vectors:svm", **options):
        if "vectors" in recipe:
            options["vectors"] = write_vectors(tmp_path / "vectors.txt")
        else:
            write_encoder(tmp_path / "encoder")
            options["encoder"] = str(tmp_path / "encoder")
        chosen = {"effort": "best"} if recipe == "best" else {"recipe": recipe}
        return sortal.train(*rows, **chosen, **options)

    return trained


def recalls(model):
    texts, labels = topical(900, seed=9)
    right = np.array(reloaded(model).predict(texts)) == labels
    return np.array([right[np.array(labels) == label].mean() for label in sorted(set(labels))])


def reloaded(model):
    return sortal.Model(from_bytes(to_bytes(model.fitted)))


def without_clouds(model):
    members = tuple(replace(member, clouds=None) for member in model.fitted.members)
    return sortal.Model(replace(model.fitted, members=members))


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(("kept", "slack"), [(reloaded, 0.06), (without_clouds, 0.15)])
def test_a_third_label_is_learned_and_the_others_are_kept(train, recipe, kept, slack):
    rows = topical(450)
    model = kept(train(*only(rows, "L00", "L01"), recipe=recipe))
    model.update(*only(rows, "L02"))
    assert np.all(recalls(model) > recalls(train(*rows, recipe=recipe)) - slack)


@pytest.mark.parametrize("kept", [reloaded, without_clouds])
@pytest.mark.parametrize("balance", [False, True])
def test_batches_of_one_label_do_not_take_every_text(train, kept, balance):
    model = kept(train(*topical(300), balance=balance))
    before, (texts, labels) = recalls(model), only(topical(300, seed=1), "L01")
    for start in range(0, 60, 10):
        model.update(texts[start : start + 10], labels[start : start + 10])
    assert np.all(recalls(model) > before - 0.05)


def test_a_cascade_follows_a_new_label_and_keeps_its_routes(train):
    rows = topical(120, signal=0.3)
    model = train(*only(rows, "L00", "L01"), recipe="best")
    old = model.fitted.cascade
    update = model.update(*only(rows, "L02"), holdout=topical(200, seed=5))
    new = model.fitted.cascade
    assert new.cut == old.cut and len(new.bias) == 3
    assert np.array_equal(new.shifts, model.fitted.rule.shifts)
    assert update.estimate.value > 0.9 and recalls(model).min() > 0.85
    assert model.update(["zork grue"], ["L00"]).missed == 0


def test_a_new_label_among_several_a_row(train):
    def rows(count, seed):
        (a, first), (b, second) = topical(count, seed=seed), topical(count, seed=seed + 50)
        texts = [f"{one} {other}" for one, other in zip(a, b, strict=True)]
        return texts, [sorted({*pair}) for pair in zip(first, second, strict=True)]

    texts, labels = rows(600, 0)
    late = np.array(["L02" in own for own in labels])

    def part(chosen):
        return [[column[at] for at in np.flatnonzero(chosen)] for column in (texts, labels)]

    model = train(*part(~late))
    model.update(*part(late))
    found, whole = (m.evaluate(*rows(500, 1)) for m in (reloaded(model), train(texts, labels)))
    assert found.macro_f1 > whole.macro_f1 - 0.03


def test_extra_columns_keep_their_weights_and_gain_categories(train):
    def rows(senders, labels):
        texts = topical(40 * len(senders), signal=0)[0]
        return {"text": texts, "sender": [*senders] * 40, "label": [*labels] * 40}

    model = train(rows("mn", "xy"), extra=["sender"])
    model.update(rows("abz", "yxw"))
    asked = rows("mnabz", "xyyxw")
    assert np.mean(np.array(reloaded(model).predict(asked)) == asked["label"]) > 0.95


def test_a_member_of_a_sample_takes_the_same_share_of_new_rows(train):
    model = train(*topical(900), recipe="encoder:svm,sample=0.3")
    before = model.fitted.members[0].clouds.counts.sum()
    model.update(*topical(900, seed=1))
    assert model.fitted.members[0].clouds.counts.sum() == pytest.approx(2 * before, rel=0.2)


def test_threads_do_not_matter_and_the_old_model_is_untouched(train):
    old = train(*topical(200)).fitted
    content, models = arrays_in(old.members[0]), [sortal.Model(old), sortal.Model(old)]
    for threads, model in enumerate(models, 1):
        model.update(*topical(100, seed=1), threads=threads)
    first, second = (arrays_in(model.fitted.members[0]) for model in models)
    assert first == second and arrays_in(old.members[0]) == content


@pytest.mark.parametrize("name", ["encoder", "vectors"])
def test_a_released_model_can_be_updated(name):
    if name == "encoder":
        need_extra()
    model = sortal.load(Path(__file__).parents[1] / "fixtures" / "format1" / f"{name}.sortal")
    texts = topical(100, seed=3)[0]
    before = model.predict(texts)
    model.update(texts[:10], before[:10])
    assert model.update(["zork grue"], ["games"]).missed == 0
    assert np.mean(np.array(reloaded(model).predict(texts)) == before) > 0.9


def test_clouds_are_the_means_and_the_spread_of_all_the_batches():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=600).astype(np.int32)
    gaps = random.normal(size=(600, 8)) @ random.normal(size=(8, 8))
    vectors, clouds = (gaps + 3 * labels[:, None]).astype(np.float32), LabelClouds.empty(0, 8)
    for part in slice(200), slice(200, None):
        clouds = clouds.plus(vectors[part], Targets(("a", "b"), labels[part]))
    means = [vectors[labels == label].mean(axis=0) for label in range(2)]
    assert np.allclose(clouds.centroids[1:], means, atol=0.01)
    axes = clouds.axes.astype(np.float32)
    assert np.allclose(axes.T @ axes + np.diag(clouds.noise), np.cov(gaps.T), atol=0.3)


def test_clouds_keep_nothing_of_a_label_with_few_different_texts():
    vectors = np.random.default_rng(0).normal(size=(60, 64)).astype(np.float32)
    vectors[44:] = vectors[43]
    targets = Targets(("a", "b"), (np.arange(60) >= 40).astype(np.int32))
    clouds = LabelClouds.empty(0, 64).plus(vectors, targets)
    alone = LabelClouds.empty(0, 64).plus(vectors[:40], targets.take(np.arange(40)))
    assert len(clouds.axes) == 2 and clouds.counts.tolist() == [0, 40, 0]
    assert all(np.array_equal(part, vars(alone)[name]) for name, part in vars(clouds).items())
