import gzip
import json
import random
import sys

import pytest

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.formats import source as sources
from sortal.tables.loading import load_rows, load_training
from sortal.tables.output.writing import write_table

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

packings = pytest.mark.parametrize("pack", [gzip.compress, zstd.compress], ids=["gzip", "zstd"])


def json_lines(rows):
    return "".join(json.dumps({"text": t, "label": label}) + "\n" for t, label in rows).encode()


@packings
@pytest.mark.parametrize("name", ["a.jsonl.zst", "a.json.gz", "a"])
def test_streams_that_were_joined_are_read_to_the_end(rows, save, pairs, pack, name):
    content = json_lines(rows)
    assert pairs(load_training(save(pack(content[:99]) + pack(content[99:]), name))) == rows


def test_zstd_as_its_parallel_and_long_modes_write_it(rows, save, pairs):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    content = packer.compress(json_lines(rows)) + packer.flush()
    assert pairs(load_training(save(b"\x50\x2a\x4d\x18\4\0\0\0skip" + content, "a.zst"))) == rows


@packings
def test_other_formats_and_encodings(save, pack):
    assert load_rows(save(pack(b"text\tlabel\na, b\tc\n"), "a.tsv.zst")).rows() == [("a, b", "c")]
    assert load_rows(save(pack('{"a": "é"}\n'.encode("utf-16")), "a.jsonl.gz")).rows() == [("é",)]


@packings
def test_json_lines_need_no_temporary_file(rows, save, pack, monkeypatch):
    monkeypatch.delattr(sources, "SpooledTemporaryFile")
    assert load_rows(save(pack(json_lines(rows)), "a")).rows() == rows


@packings
def test_refusals(rows, save, pack, monkeypatch):
    with pytest.raises(SortalError, match="damaged or cut short"):
        load_rows(save(pack(json_lines(rows))[:-9], "a"))
    with pytest.raises(SortalError, match="line 13: it is not valid JSON"):
        load_rows(save(pack(json_lines(rows) + b"{"), "a"))
    monkeypatch.setattr(limits, "unpacked_bytes", lambda packed: 1_000_000)
    with pytest.raises(SortalError, match="unpacks to over 1 MB"):
        load_rows(save(pack(json_lines(rows) * 2_000), "a"))


def test_damage_is_not_blamed_on_a_row(save):
    noise = random.Random(0).randbytes(5_000).hex()
    content = gzip.compress(json_lines([("first", "a")] + [(noise, "b")] * 1_000), 0)
    with pytest.raises(SortalError, match="gzip file is damaged"):
        load_rows(save(content.replace(b"first", b'fi"st'), "a.jsonl.gz"))


@pytest.mark.parametrize(("name", "unpack"), [("a.csv.gz", gzip), ("a.csv.zst", zstd)])
def test_output_is_compressed_as_its_name_says(tmp_path, name, unpack):
    write_table({"text": ["a"]}, tmp_path / name)
    assert unpack.decompress((tmp_path / name).read_bytes()) == b"text\na\n"
