"""A second process compiles what is listed, and never outlives its parent."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sortal.runtime import ahead, compiler, kernels
from sortal.runtime.signatures import signature_of
from sortal.task.rows import new_row

pytestmark = pytest.mark.skipif(not kernels._direct, reason="needs a tested version of numba")
ARGUMENTS = (True, False), 3


def test_the_list_is_up_to_date():
    scripts = Path(__file__).parents[2] / "scripts"
    script = "import sys; sys.path.append(sys.argv[1]); import list_ahead as a; print(a.listing())"
    done = subprocess.run([sys.executable, "-c", script, scripts], capture_output=True, check=True)
    listed = json.loads(ahead.LIST.read_bytes())
    assert listed and json.loads(done.stdout) == listed, "Run scripts/list_ahead.py."


@pytest.fixture
def listed(tmp_path, monkeypatch):
    rows = [["sortal.gone", "away", []], [new_row.__module__, "new_row", signature_of(ARGUMENTS)]]
    (tmp_path / "list.json").write_text(json.dumps(rows))
    monkeypatch.setattr(ahead, "LIST", tmp_path / "list.json")
    monkeypatch.setattr(ahead, "cores", lambda: 2)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def test_a_listed_kernel_is_waited_for(listed, monkeypatch):
    monkeypatch.delattr(compiler, "compiled")
    others = psutil.Process().children()
    with ahead.compiling_ahead():
        assert new_row.code(signature_of(ARGUMENTS)).content
    assert psutil.Process().children() == others


def test_the_parent_compiles_if_the_process_fails(listed, monkeypatch):
    monkeypatch.setenv("PYTHONHOME", os.devnull)
    with ahead.compiling_ahead():
        assert new_row.code(signature_of(ARGUMENTS)).content


def test_it_ends_when_its_parent_does(listed, tmp_path):
    command = [sys.executable, "-m", "sortal.runtime.ahead", ahead.LIST]
    done = subprocess.run(command, input=b"", capture_output=True, check=True)
    assert done.stdout.count(b"\n") < 2 and not list(tmp_path.rglob("*.kernel"))
