import copy
import datetime
import io
import json
import pickle
import random
import warnings
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from support import TICKETS, topical

import sortal
from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.learners import Gaussian, Mlp, Multinomial, Svm
from sortal.model import file
from sortal.model.recipe import Recipe

PROBES = ["my parcel is late", "", "refundz 退款 ?", *topical(5)[0]]


def small_model():
    """One of each kind of part."""
    texts, labels = topical(30, length=4)
    columns = {"text": texts, "label": labels, "n": [*range(30)], "from": ["a", "b", "c"] * 10}
    model = sortal.train(columns, extra=["n", "from"], accept_precision=0.5)
    recipes = [
        Recipe(Features((1, 2), subwords=(2, 3), top_k=40), Svm()),
        Recipe(Features(tf="counts", idf=False, l2=False), Multinomial()),
        Recipe(Features((), chars=(2, 2), top_k=40), Gaussian()),
        Recipe(Features(top_k=20, svd=3), Mlp()),
    ]
    members = tuple(recipe.fit(model.run.examples).for_saving() for recipe in recipes)
    return replace(model.fitted, members=members, blend=np.ones(len(members), np.float32))


@pytest.fixture(scope="module")
def content():
    return file.to_bytes(small_model())


def opened(content):
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return header["__metadata__"], safetensors.numpy.load(content)


def use(fitted):
    """Everything that a user could ask of a model that has loaded."""
    model = sortal.Model(fitted)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # absurd weights may overflow
        assert len(model.predict_columns(PROBES, top=2)["predicted"]) == len(PROBES)
        model.classify(PROBES[0])
    repr(model), model.summary(), json.dumps(model.to_dict())


@pytest.mark.parametrize("fixture", ["quick_model", "auto_model"])
def test_a_loaded_or_unpickled_model_is_the_same_model(request, fixture, tickets, tmp_path):
    model, texts = request.getfixturevalue(fixture), tickets[0] + PROBES
    model.save(tmp_path / "model.sortal")
    for twin in sortal.load(tmp_path / "model.sortal"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(twin.predict_proba(texts), model.predict_proba(texts))
        assert list(map(twin.classify, PROBES)) == list(map(model.classify, PROBES))
        assert twin.to_dict() == model.to_dict()
        assert twin.run is None


def test_it_loads_from_bytes_or_an_open_file(model_file):
    saved, expected = model_file.read_bytes(), sortal.load(model_file).predict_proba(PROBES)
    with model_file.open("rb") as binary:
        for source in saved, bytearray(saved), memoryview(saved), io.BytesIO(saved), binary:
            assert np.array_equal(sortal.load(source).predict_proba(PROBES), expected)
    with model_file.open() as text:
        slips = [(text, '"rb"'), (binary, "closed file"), (saved[:-9], "damaged"), (3, "a path")]
        for source, message in [*slips, (b"", "The data is not a sortal model")]:
            with pytest.raises(SortalError, match=message):
                sortal.load(source)


def test_every_kind_of_part_survives(content):
    before, after = sortal.Model(small_model()), sortal.Model(file.from_bytes(content))
    assert np.array_equal(after.predict_proba(PROBES), before.predict_proba(PROBES))
    assert opened(file.to_bytes(after.fitted))[0] == opened(content)[0]


def test_labels_that_a_file_cannot_hold_are_refused_and_the_old_file_stays(tmp_path):
    days = [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]
    model, path = sortal.train(["a", "b"], days, effort="quick"), tmp_path / "model.sortal"
    path.write_text("old")
    with pytest.raises(SortalError, match="is a date"):
        model.save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    assert pickle.loads(pickle.dumps(model)).predict(["a", "b"]) == days


@pytest.mark.parametrize(
    "other",
    [
        b"",
        TICKETS.read_bytes(),
        pickle.dumps({"model": 1}),
        b'[1,2,3, {"text": "a"}]',
        safetensors.numpy.save({"a": np.zeros(3)}),
        safetensors.numpy.save({"a": np.zeros(3)}, {"format": "pt"}),
    ],
    ids=["empty", "csv", "pickle", "json", "safetensors", "safetensors with metadata"],
)
def test_another_kind_of_file_is_refused(tmp_path, other):
    (tmp_path / "other").write_bytes(other)
    with pytest.raises(SortalError, match=r"other is .*not a sortal model"):
        sortal.load(tmp_path / "other")


@pytest.mark.parametrize("name", ["absent.sortal", ".", "nul\0"])
def test_a_path_that_cannot_be_read_is_refused(tmp_path, name):
    with pytest.raises(SortalError, match="Cannot read the model"):
        sortal.load(tmp_path / name)


def test_a_newer_format_asks_for_an_upgrade(content):
    metadata, arrays = opened(content)
    newer = safetensors.numpy.save(arrays, {**metadata, "sortal_format": str(file.FORMAT + 1)})
    with pytest.raises(SortalError, match="Upgrade sortal"):
        file.from_bytes(newer)


def test_a_cut_or_lengthened_file_is_refused(content):
    for size in [*range(30, len(content), len(content) // 100), len(content) - 1]:
        with pytest.raises(SortalError, match="damaged"):
            file.from_bytes(content[:size])
    with pytest.raises(SortalError, match="damaged"):
        file.from_bytes(content + b"\0")


def test_any_flipped_bit_is_refused(content):
    chance = random.Random(0)
    for place in [*range(40), *chance.sample(range(len(content)), 600)]:
        altered = bytearray(content)
        altered[place] ^= 1 << chance.randrange(8)
        with pytest.raises(SortalError):
            file.from_bytes(bytes(altered))


ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 9, 2**31, 2**63, 10**400, 0.5, -1e308, 1e308, float("nan")),
    *("", "a0", "a3", "words", "subwords", "chars", "int8", "uint64", "bool", "float32", "\ud800"),
    *([], [1, 1], [[]], {}, {"type": "Svm"}),
]


def places_in(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


def forged(content, chance):
    """A file with something wrong in it, and the right checksum."""
    metadata, arrays = opened(content)
    description = json.loads(metadata["model"])
    if chance.random() < 0.5:
        places = list(places_in(description))
        (node, key), (other, other_key) = chance.choice(places), chance.choice(places)
        node[key] = copy.deepcopy(chance.choice([other[other_key], *ODD_VALUES]))
    else:
        name = chance.choice(sorted(arrays))
        arrays[name] = np.ascontiguousarray(altered_array(arrays[name], chance))
    return file.pack(json.dumps(description), arrays)


def altered_array(array, chance):
    changed = array.copy()
    if array.size:
        value = np.array(chance.choice([0, 1, -1, 9, 127, 255, 60_000, 2**31 - 1]))
        changed.flat[chance.randrange(array.size)] = value.astype(array.dtype)
    dtype = chance.choice(["int8", "uint16", "int64", "uint64", "float16", "float64", "bool"])
    shapes = array[1:], array[:0], array[None], array.T, array.ravel(), np.repeat(array, 2, -1)
    others = array[::-1], np.zeros_like(array), np.abs(np.sign(array * 1)).astype(dtype)
    return chance.choice([changed] * 6 + [*shapes, *others])


def test_a_forged_file_is_refused_or_safe_to_use(content):
    refused = 0
    for seed in range(400):
        try:
            fitted = file.from_bytes(forged(content, random.Random(seed)))
        except SortalError:
            refused += 1
        else:
            use(fitted)
    assert 200 < refused < 400


def vocabulary_in(description):
    return description["members"][0]["featurizer"]["blocks"][0]["vocabulary"]


@pytest.mark.parametrize(
    ("part", "change"),
    [
        (lambda model: vocabulary_in(model)["parts"], {"plus": 1000}),
        (lambda model: vocabulary_in(model)["parts"], {"plus": -5}),
        (lambda model: vocabulary_in(model)["lengths"], {"plus": 20}),
        (lambda model: vocabulary_in(model)["units"]["sizes"], {"plus": 50}),
        (lambda model: vocabulary_in(model)["frequencies"], {"dtype": "int64"}),
        (vocabulary_in, {"rows": 10**400}),
        (lambda model: model["members"][0]["head"]["weights"], {"array": "a0"}),
        (lambda model: model["members"][0]["head"], {"type": "Svm"}),
        (lambda model: model["bias"], {"plus": float("nan")}),
        (lambda model: model["card"], {"baseline": 1e308}),
        (lambda model: model["card"]["estimate"], {"low": -1e308}),
        (lambda model: model["rule"]["promise"], {"precision": 1, "threshold": None}),
        (lambda model: model["schema"], {"numbers": []}),
        (lambda model: model, {"labels": ["a", "b"]}),
        (lambda model: model, {"labels": ["a", "a", "b"]}),
        (lambda model: model, {"members": []}),
    ],
)
def test_wrong_parts_under_a_right_checksum_are_refused(content, part, change):
    metadata, arrays = opened(content)
    description = json.loads(metadata["model"])
    file.from_bytes(file.pack(json.dumps(description), arrays))
    part(description).update(change)
    with pytest.raises(SortalError, match="damaged"):
        file.from_bytes(file.pack(json.dumps(description), arrays))
