"""A compiled kernel answers as its Python function does, whatever it was called with before."""

import pickle
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest

from sortal.runtime import kernels
from sortal.runtime.kernels import allocating_kernel, kernel


class Pair(NamedTuple):
    first: int
    second: int


class Swapped(NamedTuple):
    second: int
    first: int


@kernel
def weigh(values):
    total = 0.0
    for place, value in enumerate(values.flat):
        total += place * np.float64(value)
    return total, values.size


@kernel
def same(value):
    return value


@kernel
def first_of(pair):
    return pair.first


@allocating_kernel
def made(count, given):
    return np.ones((count, 2), np.float32), (np.zeros(count, np.bool_), given[1:])


@pytest.fixture(autouse=True)
def stays_direct(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    before = kernels._direct
    yield
    assert kernels._direct == before


def test_each_kind_of_array_is_read_as_what_it_is():
    row, table = np.arange(-3, 9), np.arange(12).reshape(3, 4)
    arrays = [row, row[::2], row[::-1], row[:0], row.astype(np.uint64), row.astype(np.float64)]
    arrays += [row > 0, table, table.T, np.frombuffer(row.tobytes(), np.int64)]
    for values in [*arrays, pickle.loads(pickle.dumps(row))] * 2:
        assert weigh(values) == pytest.approx(weigh.__wrapped__(values.astype(float)))


def test_numbers_keep_their_values():
    numbers = [-5, 2**62, 0.5, True, False, None, np.float32(0.25), np.uint64(2**64 - 1)]
    for value in [*numbers, np.int32(-7), np.True_, (1, 0.5), (1, 0.5, 2)] * 2:
        assert same(value) == value


def test_named_tuples_of_one_shape_are_told_apart():
    assert [first_of(own(1, 2)) for own in (Pair, Swapped, Pair)] == [1, 2, 1]


def test_what_a_kernel_cannot_take_is_refused():
    weigh(np.arange(3)), same(1)
    for values in np.arange(3).astype(np.dtype(int).newbyteorder()), np.array(["a"]), [1]:
        with pytest.raises(TypeError, match="cannot take"):
            weigh(values)
    with pytest.raises(OverflowError):
        same(2**63)
    with pytest.raises(TypeError):
        same(1, 2)


def test_arrays_come_back_and_are_freed():
    ones, (flags, rest) = made(given=np.arange(3), count=1)
    assert (ones.tolist(), flags.tolist(), rest.tolist()) == ([[1, 1]], [False], [1, 2])
    assert (ones.dtype, flags.dtype, ones.flags.writeable) == (np.float32, bool, True)
    assert made(0, rest)[0].shape == (0, 2)
    tracemalloc.start()
    made(1_000_000, rest)
    left, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 100_000 and most > 8_000_000


def test_an_error_in_a_kernel_reaches_python():
    with pytest.raises(ValueError, match="negative"):
        made(-1, np.arange(3))
