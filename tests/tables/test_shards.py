import gzip
import pickle

import numpy as np
import polars as pl
import pytest
from support import write_csv

from sortal.errors import SortalError
from sortal.tables import shards
from sortal.tables.formats.files import read_files
from sortal.tables.reading import Reading

AWKWARD = ["plain", 'a "quoted" word', "two\nlines", "x,y\nfalse,row\nfalse,row", "\n\n", "é, ü"]


def sharded(path):
    found = shards.map_shards(map, lambda _, table: table, shards.shards_of(str(path), Reading()))
    return list(found)


def assert_same_as_whole(path):
    whole, tables = read_files([str(path)], Reading()), sharded(path)
    assert [row for table in tables for row in table.frame.rows()] == whole.frame.rows()
    if whole.origins.lines is not None:
        lines = np.concatenate([table.origins.lines for table in tables])
        assert lines.tolist() == whole.origins.lines.tolist()
    return tables


def awkward_csv(path, rows=150):
    texts = [f"{row} {AWKWARD[row * 7 % 11 % 6]}" for row in range(rows)]
    return write_csv(path, text=texts, label=["ab"[row % 2] for row in range(rows)])


@pytest.mark.parametrize("size", [17, 64, 333])
def test_quoted_line_breaks_at_the_borders(tmp_path, monkeypatch, size):
    monkeypatch.setattr(shards, "SHARD_BYTES", size)
    assert len(assert_same_as_whole(awkward_csv(tmp_path / "rows.csv"))) > 5


@pytest.mark.parametrize("size", [23, 100])
def test_a_stray_quote_misleads_the_guess_but_loses_no_row(tmp_path, monkeypatch, size):
    monkeypatch.setattr(shards, "SHARD_BYTES", size)
    path, moves, moved = awkward_csv(tmp_path / "rows.csv"), [], shards._moved
    path.write_bytes(path.read_bytes().replace(b" plain,", b' a 5" nail,'))
    monkeypatch.setattr(shards, "_moved", lambda *given: moves.append(1) or moved(*given))
    assert_same_as_whole(path)
    assert moves


def test_an_error_names_the_line_of_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 500)
    path = tmp_path / "rows.csv"
    path.write_text("text,label\n" + '"two\nlines",a\n' * 600 + "too,many,cells\n")
    with pytest.raises(SortalError, match="line 1202: the row has 3 cells"):
        sharded(path)


def test_parquet_is_cut_by_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 200)
    pl.read_csv(awkward_csv(tmp_path / "rows.csv")).write_parquet(path := tmp_path / "rows.parquet")
    tables = assert_same_as_whole(path)
    assert len(tables) > 3
    assert np.concatenate([table.origins.rows for table in tables]).tolist() == [*range(150)]


def test_other_files_are_read_from_their_start(tmp_path):
    path = tmp_path / "rows.csv.gz"
    path.write_bytes(gzip.compress(awkward_csv(tmp_path / "rows.csv").read_bytes()))
    assert_same_as_whole(path)


def test_a_header_alone_is_one_empty_shard(tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n")
    assert [table.frame.shape for table in sharded(path)] == [(0, 2)]


def test_a_table_of_mixed_values_can_go_to_a_worker(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"text":"a","x":{"b":1}}\n{"text":"c","x":[2]}\n')
    [table] = sharded(path)
    assert pickle.loads(pickle.dumps(table)).frame.rows() == [("a", {"b": 1}), ("c", [2])]
