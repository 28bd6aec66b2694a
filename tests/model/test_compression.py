"""Compressing a model loses nothing, and rounding its weights next to nothing."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from support import ROOT, topical, weights_of

import sortal
from sortal import SortalError
from sortal.learners.base import LinearHead
from sortal.model import file
from sortal.model.compression import TABLE_SIZE, compressed, expand, expanded, ranked
from sortal.training import trainer

SAVED = ROOT / "tests/fixtures/format2/compressed.sortal"
TRAIN, TEST = topical(2000, 30, signal=0.25), topical(2000, 30, signal=0.25, seed=1)
ANY_SIZE = 1 << 40


def slowly_expanded(stream, size):
    lengths = [half for byte in stream[1:65].tobytes() for half in (byte & 15, byte >> 4)]
    symbols, code = {}, 0
    for length, symbol in sorted((own, at) for at, own in enumerate(lengths) if own):
        symbols[f"{code:012b}"[:length]] = symbol
        code += 1 << 12 - length
    bits, numbers = iter("".join(f"{word:064b}" for word in stream[65:].tolist())), []

    def read(count):
        return "".join(next(bits) for _ in range(count))

    while len(numbers) < size:
        code = read(1)
        while code not in symbols:
            code += read(1)
        shifted, width, far = symbols[code] >> 9, symbols[code] >> 4 & 31, symbols[code] & 15
        numbers += [0] * (int("1" + read(far), 2) - 1)
        own = read(width)
        number = (-1) ** int(own[0]) * int("1" + own[1:], 2) if own else 0
        numbers.append(number << shifted * int(stream[0]))
    return numbers


@pytest.mark.parametrize("dtype", [np.int16, np.int32])
@pytest.mark.parametrize("seed", range(24))
def test_numbers_come_back(dtype, seed):
    chance = np.random.default_rng(seed)
    size, largest = (
        [1, 2047, 2048, 2049, 4096, 20_000][seed % 6],
        min(np.iinfo(dtype).max, 2**28 - 2),
    )
    numbers = chance.standard_cauchy(size).round() * 2 ** chance.integers(9)
    numbers *= chance.random(size) < [0, 0.001, 0.3, 1][seed // 6]
    if seed % 5:
        numbers[chance.integers(size, size=3)] = 1, largest, -largest - 1
    numbers = numbers.clip(-largest - 1, largest).astype(dtype)
    stream = compressed(numbers, ANY_SIZE)
    assert expanded(stream, size, dtype).tolist() == numbers.tolist()
    assert slowly_expanded(stream, size) == numbers.tolist()


def test_numbers_that_would_gain_little_or_are_too_large_are_left():
    noise = np.random.default_rng(0).integers(-30_000, 30_000, 9000, np.int16)
    assert compressed(noise, noise.nbytes) is None
    assert compressed(noise & -256, noise.nbytes) is not None
    assert compressed(np.array([1 << 28], np.int32), ANY_SIZE) is None


def test_the_commonest_numbers_get_the_smallest_places():
    numbers = np.array([[7, -1], [7, 2], [7, -1]], np.int32)
    places, values = ranked(numbers)
    assert places.tolist() == [[0, -1], [0, 1], [0, -1]]
    assert np.array_equal(values[places + len(values) // 2], numbers)


def test_a_forged_stream_stays_within_its_arrays():
    chance = np.random.default_rng(0)
    sound = compressed(chance.integers(-3, 4, 5000, np.int16), ANY_SIZE)
    assert expanded(sound, 9000, np.int16) is None
    refused = 0
    for _ in range(500):
        stream = sound[: chance.choice([len(sound), chance.integers(1, len(sound))])].copy()
        stream[chance.integers(len(stream))] = chance.integers(1 << 64, dtype=np.uint64)
        table, numbers = np.full(3 * TABLE_SIZE, 7, np.int32), np.full(300_000, 7, np.int16)
        refused += not expand(stream, table[TABLE_SIZE:-TABLE_SIZE], numbers[100_000:105_000])
        assert set(table[:TABLE_SIZE]) == set(table[-TABLE_SIZE:]) == {7}
        assert (numbers[:100_000] == 7).all() and (numbers[105_000:] == 7).all()
    assert refused > 250


@pytest.fixture(scope="module")
def pair():
    """A model as it is trained, and the same one without rounding."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "rounded", lambda model: model)
        exact = sortal.train(*TRAIN, accept_precision=0.9).fitted
    return sortal.train(*TRAIN, accept_precision=0.9).fitted, exact


def test_a_large_model_takes_a_quarter_and_comes_back_whole(pair):
    content = file.to_bytes(pair[0])
    assert len(content) < len(file.to_bytes(pair[1], compress=False)) / 4
    assert weights_of(sortal.load(content)) == weights_of(sortal.Model(pair[0]))


def test_rounding_hardly_changes_the_answers(pair):
    rounded, exact = (sortal.Model(own).predict_columns(TEST[0]) for own in pair)
    assert 0 < np.abs(rounded["confidence"] - exact["confidence"]).max() < 0.05
    for column in "predicted", "accepted":
        assert np.mean(np.array(rounded[column]) == np.array(exact[column])) > 0.99


def test_corrections_move_a_rounded_model_as_they_do_an_exact_one(pair):
    moves = []
    for model in map(sortal.Model, pair):
        before = model.predict_proba(TEST[0][20:])
        for text in TEST[0][:20]:
            model.update([text], ["L00"], drop_promise=True)
        assert weights_of(sortal.load(file.to_bytes(model.fitted))) == weights_of(model)
        moves.append((model.predict_proba(TEST[0][20:]) - before).ravel())
    assert np.linalg.norm(moves[0] - moves[1]) < 0.1 * np.linalg.norm(moves[1])


def test_rounding_keeps_weights_that_are_all_smaller_than_the_spacing():
    head = LinearHead.of(np.linspace(-0.01, 0.01, 999)[:, None], np.zeros(1))
    rounded = head.for_saving().rounded(1.0)
    assert np.abs(rounded.weights * rounded.steps - head.weights).max() < 0.0002


@pytest.mark.parametrize("share", [0.9, 1.2])
def test_a_size_limit_counts_the_compressed_file(pair, share):
    limit = int(share * len(file.to_bytes(pair[0])))
    small = sortal.train(*TRAIN, max_size=limit).fitted
    assert len(file.to_bytes(small)) <= limit
    assert bool(small.members[0].recipe.keep) == (share < 1)


def forged(change):
    content = SAVED.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    description = json.loads(header["__metadata__"]["model"])
    change(description)
    return file.pack(json.dumps(description), safetensors.numpy.load(content))


def weights_in(description):
    return description["members"][0]["head"]["weights"]


@pytest.mark.parametrize("change", [{"shape": [1 << 30, 30]}, {"shape": [1 << 40], "corner": [1]}])
def test_an_array_far_larger_than_the_file_is_refused_unread(change):
    with pytest.raises(SortalError, match="far larger than the file"):
        file.from_bytes(forged(lambda model: weights_in(model).update(change)))


def test_one_array_cannot_fill_the_memory_by_being_named_often():
    def repeat(model):
        first = model["members"][0]
        shapes = ([1 << 14, 30 + more] for more in range(200))
        heads = (first["head"] | {"weights": weights_in(model) | {"corner": s}} for s in shapes)
        model["members"] = [first | {"head": head} for head in heads]

    with pytest.raises(SortalError, match="far larger than the file"):
        file.from_bytes(forged(repeat))


def test_a_model_of_zeros_is_not_taken_for_such_a_file():
    model = file.load(SAVED)
    member, outputs = model.members[0], 15_000
    zeros = np.zeros(outputs, np.float32)
    head = LinearHead(np.zeros((member.featurizer.width, outputs), np.int16), zeros, zeros)
    wide = replace(
        model,
        labels=tuple(range(outputs)),
        members=(replace(member, head=head),),
        blend=model.blend[:1],
        bias=zeros,
        rule=replace(model.rule, shifts=zeros),
        card=replace(model.card, label_rows=()),
    )
    assert file.from_bytes(file.to_bytes(wide)).members[0].head.weights.nbytes > 1 << 25


def test_a_forged_coding_is_refused_or_safe_to_use():
    def compressed_in(node):
        if isinstance(node, dict) and node.keys() & {"coding", "corner"}:
            yield node
        for child in node.values() if isinstance(node, dict) else node:
            yield from compressed_in(child) if isinstance(child, dict | list) else ()

    def change(model):
        own, other = (chance.choice(list(compressed_in(model))) for _ in range(2))
        key = chance.choice(["array", "dtype", "coding", "shape", "corner", "values"])
        own[key] = chance.choice([other.get(key)] * 4 + [[], [-1], [5, 1], [0.5], "bool", "a0"])

    refused = 0
    for chance in map(random.Random, range(150)):  # noqa: B007
        try:
            model = sortal.load(forged(change))
        except SortalError:
            refused += 1
        else:
            assert len(model.predict(TEST[0][:9])) == 9
    assert 50 < refused < 150
