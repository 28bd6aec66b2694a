"""The folder that an export writes, and what it leaves alone."""

import errno
import json
from pathlib import Path

import pytest
from export.hosts import FIXTURES

import sortal

NAMES = ["index.d.ts", "index.mjs", "model.wasm", "package.json"]
QUICK, SEVERAL = FIXTURES["format2-quick"], FIXTURES["format2-multi-label"]


def contents(folder):
    paths = sorted(Path(folder).rglob("*"))
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


def test_the_command_writes_what_python_does(cli, exported):
    outcome = cli("export", QUICK, "-o", "My Router/")
    assert outcome.status == 0 and "Exported to My Router/" in outcome.err
    written, twin = contents("My Router"), contents(exported("format2-quick")[1])
    assert list(written) == NAMES and written["model.wasm"] == twin["model.wasm"]
    assert json.loads(written["package.json"])["name"] == "my-router"
    assert b"type Label = string;" in written["index.d.ts"]
    assert b"type Predicted = Label;" in written["index.d.ts"]


def test_a_new_export_keeps_other_files_and_an_edited_manifest(tmp_path, exported):
    (tmp_path / "notes.txt").write_text("mine")
    sortal.load(QUICK).export(tmp_path)
    manifest = json.loads((tmp_path / "package.json").read_text()) | {"version": "2.3.0"}
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    sortal.load(SEVERAL).export(tmp_path)
    written = contents(tmp_path)
    assert written.pop("notes.txt") == b"mine" and list(written) == NAMES
    assert json.loads(written["package.json"]) == manifest
    assert written["model.wasm"] == contents(exported("format2-multi-label")[1])["model.wasm"]
    assert b"type Predicted = Label[];" in written["index.d.ts"]


@pytest.mark.parametrize("name", NAMES)
def test_a_file_that_no_export_wrote_is_not_replaced(cli, name):
    Path(name).write_text('{"name": "my-app"}')
    outcome = cli("export", QUICK, "-o", ".")
    assert outcome.status == 2 and f"{name} is not from `sortal export`" in outcome.err
    assert contents(".") == {name: b'{"name": "my-app"}'}


@pytest.mark.parametrize(
    ("output", "message"),
    [("mine", "it is a file"), ("no/out", "there is no folder"), ("", "cannot be the name")],
)
def test_a_path_that_cannot_be_the_folder(cli, output, message):
    Path("mine").write_text("mine")
    outcome = cli("export", QUICK, "-o", output)
    assert outcome.status == 2 and message in outcome.err
    assert contents(".") == {"mine": b"mine"}


@pytest.mark.parametrize("output", ["old", "new"])
@pytest.mark.parametrize("writes", range(len(NAMES)))
def test_a_full_disk_leaves_everything_as_it_was(tmp_path, monkeypatch, output, writes):
    sortal.load(QUICK).export(tmp_path / "old")
    before, left, write = contents(tmp_path), iter(range(writes)), Path.write_bytes

    def filling(path, content):
        if next(left, None) is None:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content)

    monkeypatch.setattr(Path, "write_bytes", filling)
    with pytest.raises(sortal.SortalError, match=f"{output}.*No space left"):
        sortal.load(SEVERAL).export(tmp_path / output)
    assert contents(tmp_path) == before


def test_a_refused_model_leaves_the_old_export(cli):
    cli("export", QUICK, "-o", "out")
    before = contents(".")
    assert cli("export", FIXTURES["format2-mlp"], "-o", "out").status == 2
    assert contents(".") == before and "out/model.wasm" in before
