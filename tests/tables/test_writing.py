import csv
import datetime
import errno
import gzip
import io
import json
import os
import stat
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from sortal.errors import SortalError
from sortal.tables.atomic import atomic_path, check_output
from sortal.tables.dataset import Schema
from sortal.tables.formats import delimited, jsons
from sortal.tables.formats import source as sources
from sortal.tables.loading import Reading, load_rows
from sortal.tables.output import streaming
from sortal.tables.output.writing import write_table
from sortal.tables.wording import printable

CELLS = ["=1+1", "-5", "-a", "'=b", "'c", "@d", "", 'e, "f"\ng', "007", "<r>h</r>", "\ti", "{=j}"]


def lengths(inputs):
    return {
        "predicted": [str(len(text)) for text in inputs.texts],
        "confidence": np.full(len(inputs), 0.9, np.float32),
    }


def rewrite(sources, output=None, add=lengths, **options):
    return streaming.rewrite(sources, output, Schema(("text",)), Reading(), add, "m", **options)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(streaming, "BATCH_ROWS", 2)
    monkeypatch.setattr(sources, "BATCH_BYTES", 100)
    monkeypatch.setattr(delimited, "BATCH_BYTES", 40)


@pytest.fixture
def source(save):
    output = io.StringIO()
    csv.writer(output).writerows([("text", "=n"), *((c, f"0{n}") for n, c in enumerate(CELLS))])
    return save(output.getvalue())


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "csv.gz", "jsonl", "jsonl.zst", "json", "parquet", "XLSX"]
)
def test_every_cell_comes_back(source, tmp_path, suffix):
    output = tmp_path / f"out.{suffix}"
    assert rewrite([source], output) == len(CELLS)
    frame = load_rows(output).cast(pl.String).fill_null("")
    assert frame.columns == ["text", "=n", "predicted", "confidence"]
    assert frame.rows() == [(c, f"0{n}", str(len(c)), "0.9") for n, c in enumerate(CELLS)]
    assert {path.name for path in tmp_path.iterdir()} == {"data.csv", output.name}


def test_formulas_are_escaped_and_only_our_escapes_undone(source, save, capsys):
    rewrite([source])
    rows = list(csv.reader(io.StringIO(capsys.readouterr().out)))
    assert rows[0][1] == "'=n"
    assert [row[0] for row in rows[1:7]] == ["'=1+1", "-5", "'-a", "''=b", "'c", "'@d"]
    assert load_rows(save("text,label\n'=a,x\n"))["text"][0] == "'=a"


def test_json_values_keep_their_types(save, tmp_path):
    records = [{"text": "a", "n": n, "deep": {"b": [1]}, "mixed": n or "none"} for n in range(4)]
    records.append({"text": "b", "late": True})
    path = save("\n".join(map(json.dumps, records)), "a.jsonl")
    rewrite([path], tmp_path / "out.jsonl")
    output = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [{k: v for k, v in row.items() if v is not None} for row in output] == [
        record | {"predicted": "1", "confidence": 0.9} for record in records
    ]
    rewrite([path], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["deep"][0] == '{"b":[1]}'


@pytest.mark.parametrize("end", ["\n", " \r\n\n"])
def test_json_rows_come_out_as_they_were_written(save, tmp_path, end):
    values = ["1.10", "2", "1e2", str(10**30), '"\\u00e9}"', '{"b" : [0.10000000000000000001]}']
    lines = [f'{{"x": {value}, "text": "a"}}' for value in values] + ['{"text":"é"}']
    rewrite([save(end.join(lines), "a.jsonl")], tmp_path / "o.jsonl")
    added = ',"predicted":"1","confidence":0.9}\n'
    assert (tmp_path / "o.jsonl").read_bytes().decode() == "".join(n[:-1] + added for n in lines)


def test_lenient_json_comes_out_strict(save, tmp_path):
    lines = ['{"text": "\\ud83d"}', '{"text": "\t", "x": NaN}', '"a"', "{ }"]
    rewrite([save("\n".join(lines), "a.jsonl")], tmp_path / "o.json")
    rows = json.loads((tmp_path / "o.json").read_bytes(), parse_constant=pytest.fail)
    assert [row.pop("predicted") for row in rows] == ["1", "1", "1", "0"]
    own = [{"text": "\ud83d"}, {"text": "\t", "x": None}, {"text": "a"}, {}]
    assert rows == [row | {"confidence": 0.9} for row in own]


@pytest.mark.parametrize("name", ["o.jsonl", "o.csv", "o.parquet"])
@pytest.mark.parametrize(
    "late", [{"n": 1.5}, {"n": "x"}, {"more": 1}, {"predicted": "own"}, {"n": None}], ids=str
)
def test_a_late_json_key_or_type_is_as_good_as_an_early_one(save, stdin, tmp_path, name, late):
    rows = [{"text": "a", "n": 1}] * 30 + [{"text": "bc"} | late]
    content = "\n".join(map(json.dumps, rows)).encode()
    assert rewrite([save(gzip.compress(content), "a.json.gz")], tmp_path / name) == 31
    stdin(content)  # which cannot be read again, and so is never read in haste
    rewrite(["-"], tmp_path / f"piped.{name}")
    found, expected = load_rows(tmp_path / name), load_rows(tmp_path / f"piped.{name}")
    assert (found.columns, found.rows()) == (expected.columns, expected.rows())
    assert all(str(found[key][-1] or None) == str(value) for key, value in late.items())


def test_a_column_that_the_model_needs_may_come_late(save, tmp_path):
    path = save('{"text": "a"}\n' * 30 + '{"text": "b", "kind": "c"}', "a.jsonl")
    schema = Schema(("text",), categories=("kind",))
    assert streaming.rewrite([path], tmp_path / "o.csv", schema, Reading(), lengths, "m") == 31


def test_uniform_json_lines_are_parsed_once(save, tmp_path, monkeypatch):
    parsed, parse = [], jsons._batch_of
    monkeypatch.setattr(jsons, "_batch_of", lambda n, *rest: parsed.extend(n) or parse(n, *rest))
    rewrite([save('{"text": "a"}\n' * 30, "a.jsonl")], tmp_path / "o.csv")
    assert len(parsed) == 30


def test_lists_of_labels(save, tmp_path):
    def add(inputs):
        return {"predicted": [list(text.strip("-")) for text in inputs.texts]}

    path = save("text\n-\n-\nab\n")
    for name in ("o.csv", "o.xlsx", "o.jsonl", "o.parquet"):
        rewrite([path], tmp_path / name, add)
        column = load_rows(tmp_path / name)["predicted"].to_list()
        assert column[2] == ("a|b" if name in ("o.csv", "o.xlsx") else ["a", "b"])
        assert not any(column[:2])


def test_existing_columns_are_kept(save, capsys):
    rewrite([save("text,predicted,m_predicted\na,x,y\n")])
    header = "text,predicted,m_predicted,m_m_predicted,confidence"
    assert capsys.readouterr().out == f"{header}\na,x,y,1,0.9\n"


def test_several_sources_share_a_header(save, stdin, capsys):
    stdin(b"Text,b\nyy,2\n")
    assert rewrite([save("text,a\nx,1\n"), "-"]) == 2
    assert capsys.readouterr().out == "text,a,b,predicted,confidence\nx,1,,1,0.9\nyy,,2,2,0.9\n"


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_no_rows_still_gives_a_header(save, tmp_path, name):
    assert rewrite([save("text,a\n")], tmp_path / name) == 0
    assert load_rows(tmp_path / name).columns == ["text", "a", "predicted", "confidence"]


@pytest.mark.parametrize(("typed", "texts"), [(b"", []), (b"a,b\r\n\nc", ["a,b", "", "c"])])
def test_lines_of_standard_input(stdin, capsys, typed, texts):
    stdin(typed)
    rewrite([], as_json=True)
    assert [row["text"] for row in json.loads(capsys.readouterr().out)["predictions"]] == texts


def test_each_line_is_answered_as_it_arrives(monkeypatch, capsys):
    pieces, seen = [b"a\nb\xc3", b"\xa9\n", b""], []

    class Trickle(io.BytesIO):
        def read1(self, size):
            seen.append(capsys.readouterr().out)
            return pieces.pop(0)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle()))
    rewrite([])
    assert seen == ["", "text,predicted,confidence\na,1,0.9\n", "bé,2,0.9\n"]


def test_a_terminal_gets_no_control_codes(stdin, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    stdin("a\x1b[2J\u202e\n".encode())
    rewrite([])
    assert capsys.readouterr().out.splitlines()[1] == r"a\x1b[2J\u202e,6,0.9"
    assert printable("é\n\x9b👩\u200d💻") == "é\\n\\x9b👩\u200d💻"


def test_a_closed_pipe_is_not_disguised(source, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with io.TextIOWrapper(io.FileIO(writer, "w")) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        with pytest.raises(BrokenPipeError):
            rewrite([source])


def test_outputs_that_are_refused(source, tmp_path):
    (tmp_path / "link.csv").symlink_to(source)
    for name, message in [
        ("data.csv", "also an input"),
        ("link.csv", "also an input"),
        ("absent/out.csv", "no folder"),
        (".", "is a folder"),
        ("out.pdf", "Cannot tell a format"),
    ]:
        with pytest.raises(SortalError, match=message):
            rewrite([source], tmp_path / name)
    with pytest.raises(SortalError, match="an Excel cell holds"):
        write_table({"text": ["a" * 40_000]}, tmp_path / "out.xlsx")
    check_output(tmp_path / "new.csv", [source, "-"])


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), SortalError)],
)
def test_failure_leaves_the_old_file(source, save, tmp_path, name, failure, raised):
    def add(inputs):
        if "007" in list(inputs.texts):
            raise failure
        return lengths(inputs)

    output = Path(save("old", name))
    with pytest.raises(raised):
        rewrite([source], output, add)
    assert output.read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_replacing_keeps_permissions_and_links(save, tmp_path):
    target, link = Path(save("old")), tmp_path / "link"
    target.chmod(0o600)
    link.symlink_to(target)
    with atomic_path(link) as temporary:
        temporary.write_text("new")
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", 0o600)
    assert link.is_symlink()


def test_write_table(tmp_path):
    columns = {"row": np.arange(2), "label": [["a", "b"], []], "sure": np.array([True, False])}
    write_table(columns, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "row,label,sure\n0,a|b,true\n1,,false\n"


def test_a_workbook_keeps_types_and_awkward_text(tmp_path):
    day, moment = datetime.date(2024, 3, 1), datetime.datetime(2024, 3, 1, 18, 30)
    texts = [" <a> & {b} ", "\x01\r\n", "_x0041_x0042_"]
    columns = {"text": texts, "n": [1, None, -2], "x": [0.5, 1e-7, None], "ok": [True, False, None]}
    frame = pl.DataFrame(columns | {"day": [day] * 3, "at": [moment] * 3})
    write_table(frame.with_columns(id=10**17 + 1), tmp_path / "a.xlsx")
    assert load_rows(tmp_path / "a.xlsx").rows() == [(*r, str(10**17 + 1)) for r in frame.rows()]


def test_json_rows_without_keys_are_kept(save, capsys):
    assert rewrite([save('{"text": "a"}\n' + "{}\n" * 80 + "{}", "a.jsonl")]) == 82
    assert capsys.readouterr().out.count("\n,0,0.9") == 81


def test_signed_numbers_are_no_formulas(tmp_path):
    write_table({"label": ["+1", "-1", "+.5", "+1+1", "+A1", "+"]}, tmp_path / "a.csv")
    cells = (tmp_path / "a.csv").read_text().split()[1:]
    assert cells == ["+1", "-1", "+.5", "'+1+1", "'+A1", "'+"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a full device")
def test_a_full_temporary_folder_is_named(stdin, monkeypatch):
    monkeypatch.setattr(sources, "SpooledTemporaryFile", lambda _: Path("/dev/full").open("wb"))  # noqa: SIM115
    stdin(b"text\na\n")
    with pytest.raises(SortalError, match="Set TMPDIR"):
        rewrite(["-"])
