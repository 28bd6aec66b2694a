"""The module by itself, given whatever bytes a host may send."""

import random
import re
import struct

import pytest
from export.hosts import FIXTURES, SAVED, Wasmtime, assert_like_python, field
from support import topical

import sortal

KINDS = ["extra-columns", "text-columns", "repeats", "tree"]
each_kind = pytest.mark.parametrize("name", ["cleaners", *(f"format2-{k}" for k in KINDS)])
BROKEN = [b"\xff", b"\xc3", b"\xe2\x82", b"\xf0\x9f\x91", b"\xed\xa0\x80", b"\xc0\xaf", b"\x80"]
BROKEN += [b"\xf4\x90\x80\x80", b"\xe0\x80\x80", b"\xf8\x88\x80\x80\x80"]


def test_it_imports_nothing_and_describes_itself(exported):
    model, folder = exported("format2-extra-columns")
    host = Wasmtime(folder)
    assert not host.module.imports and host.call("version") == 1
    names = {own.name for own in host.module.exports}
    assert names == {"memory", "version", "describe", "reserve", "predict"}
    assert host.about == {
        "labels": model.labels,
        "multi_label": False,
        "text": ["body"],
        "categories": ["sender"],
        "numbers": ["size"],
        "level_separator": None,
        "most_ranked": len(model.labels),
    }


@each_kind
def test_invalid_utf8_is_read_as_python_repairs_it(name, exported):
    model, folder = exported(name)
    draw = random.Random(0)
    pieces = [*BROKEN, b"parcel", b"a3 b4", b" ", b"\n", b"<b", b"&#", "é退".encode()]
    rows = [b"", *BROKEN, *(b"".join(draw.choices(pieces, k=8)) for _ in range(100))]
    rows += [draw.randbytes(50) for _ in range(50)]
    repaired = [row.decode(errors="replace") for row in rows]
    assert_like_python(model, repaired, Wasmtime(folder).predict(rows))


@each_kind
def test_huge_texts(name, exported):
    model, folder = exported(name)
    rows = ["where is my Parcel a3 " * 50_000, "x" * 500_000, "ﷺ" * 30_000, "a" + "\u0301" * 50_000]
    assert_like_python(model, rows, Wasmtime(folder).predict(rows))


@each_kind
def test_malformed_buffers_are_refused_and_harm_nothing(name, exported):
    host, draw = Wasmtime(exported(name)[1]), random.Random(0)
    row = host.packed("where is my parcel")
    before = host.send(row, top=2)
    for size in range(len(row)):
        assert host.send(row[:size]) is None
    for length in 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1:
        assert host.send(struct.pack("<I", length) + row[4:]) is None
    for rows in 2, 2**28, 2**31 - 1, -1:
        assert host.send(row, rows) is None
    for size in 2**31 - 1, -1:
        assert host.call("predict", 1, size, 0) == 0
    assert host.call("reserve", -1) == 0
    for top in 2**31 - 1, -1:
        for answer in host.send(row, top=top) or []:
            assert len(answer["ranking"]) <= host.about["most_ranked"]
    for _ in range(200):
        changed = bytearray(row * 3)
        changed[draw.randrange(len(changed))] = draw.randrange(256)
        host.send(bytes(changed), 3, 2)
    assert host.send(row, top=2) == before


def test_a_number_has_eight_bytes_or_none(exported):
    host = Wasmtime(exported("format2-extra-columns")[1])
    start = field(b"parcel") + field(b"\xffa")
    assert host.send(start + field(b"1234")) is None
    assert host.send(start + field(b"")) == host.send(start + field(b"\xff" * 8)) is not None


def test_a_larger_reserve_keeps_the_address_and_the_bytes(exported):
    host = Wasmtime(exported("format2-quick")[1])
    host.memory.write(host.store, b"parcel", start := host.call("reserve", 6))
    assert host.call("reserve", 5_000_000) == start and host.read(start, 6) == b"parcel"


@pytest.mark.parametrize("name", SAVED)
def test_it_is_not_much_larger_than_the_model_file(name, exported):
    size = (exported(name)[1] / "model.wasm").stat().st_size
    assert size <= 1.25 * FIXTURES[name].stat().st_size + 200_000


def test_it_spells_nothing_that_the_model_file_does_not(tmp_path):
    texts, labels = topical(80)
    secrets = ["quetzal", "4929173058846621", "axolotl"]
    columns = {
        "text": [*texts, *["quetzal my card is 4929173058846621"] * 3],
        "paid": ["cash", "cheque"] * 40 + ["axolotl"] * 3,
        "label": [*labels, *["L00"] * 3],
    }
    model = sortal.train(columns, extra="paid", accept_precision=0.8)  # it still holds its rows
    model.save(tmp_path / "model.sortal")
    model.export(tmp_path / "out")
    host = Wasmtime(tmp_path / "out")
    host.call("reserve", 1)  # in case the file is packed
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").iterdir())
    content = written + host.read(0, host.memory.data_len(host.store))
    saved = (tmp_path / "model.sortal").read_bytes()
    words = {word.encode() for word in [*secrets, *" ".join(texts).split()]}
    assert b"L00" in content and not any(secret.encode() in content for secret in secrets)
    assert [word for word in words if word not in saved and word in content] == []
    assert not re.search(rb"\w+\.py\b|site-packages", written)
    assert str(tmp_path).encode() not in written
