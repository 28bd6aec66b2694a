"""A kernel whose cached code is damaged or stale is compiled again."""

import importlib
import sys

import pytest

import sortal
from sortal.runtime import compiler, kernels, machine_code

SOURCES = {
    "values": "import numpy as np\nA, B, C, TABLE = %d, %d, %d, np.array([%d])",
    "callee": """
from sortal.runtime.kernels import subroutine
from sortal.made_up_values import C

@subroutine
def inner():
    return C
""",
    "caller": """
import sortal.made_up_values as values
from sortal.made_up_callee import inner
from sortal.made_up_values import A, TABLE
from sortal.runtime.kernels import kernel

@kernel
def call(x):
    return x + A + values.B + inner() + TABLE[0]
""",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns a function that loads the kernel anew, and gives its answer and if it compiled."""

    def forget():
        for name in SOURCES:
            sys.modules.pop(f"sortal.made_up_{name}", None)
            vars(sortal).pop(f"made_up_{name}", None)

    def run(values=(0, 0, 0, 0), x=1):
        forget()
        for name, source in SOURCES.items():
            (tmp_path / f"made_up_{name}.py").write_text(
                source % values if "%" in source else source
            )
        call = importlib.import_module("sortal.made_up_caller").call
        before = len(compiled)
        answer = call(x)
        return answer, len(compiled) > before if kernels._direct else bool(call.stats.cache_misses)

    compiled, plain = [], compiler.compiled
    monkeypatch.setattr(compiler, "compiled", lambda *own: compiled.append(own) or plain(*own))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sortal, "__path__", [*sortal.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("sortal.runtime.plain_numba._cached", [])
    yield run
    forget()


def flipped(content, share):
    at = int(share * (len(content) - 1))
    return content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


def test_a_damaged_file_is_written_again(run, tmp_path):
    assert run() == (1, True)
    [path] = tmp_path.rglob("*.kernel")
    whole = path.read_bytes()
    for content in b"", whole[: len(whole) // 2], *(flipped(whole, at / 4) for at in range(5)):
        path.write_bytes(content)
        assert (run(), run()) == ((1, True), (1, False))


def test_code_for_other_arguments_is_not_run(run, tmp_path):
    run(x=1)
    [first] = tmp_path.rglob("*.kernel")
    run(x=0.5)
    [second] = set(tmp_path.rglob("*.kernel")) - {first}
    second.write_bytes(first.read_bytes())
    assert run(x=0.5) == (0.5, True)


def test_a_file_that_cannot_be_replaced_stops_only_compile(run, tmp_path):
    run()
    [path] = tmp_path.rglob("*.kernel")
    path.unlink()
    path.mkdir()
    assert run() == (1, True)
    with pytest.raises(sortal.SortalError, match=r"Cannot write .*kernel"), kernels.mending_cache():
        run()


def test_compile_mends_numbas_own_cache(run, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "_direct", False)
    run()
    [path] = tmp_path.rglob("*.nbi")
    path.write_bytes(b"")
    with kernels.mending_cache():
        assert run() == (1, True)
    assert run() == (1, False)


def test_a_constant_from_another_module_is_never_stale(run):
    values = [0, 0, 0, 0]
    run()
    for place in range(4):
        values[place] = 10
        assert run(tuple(values)) == (1 + sum(values), True)
    assert run(tuple(values)) == (41, False)


def test_a_user_without_a_home_keeps_no_code_in_the_working_folder(tmp_path, monkeypatch):
    (package := tmp_path / "package").touch()  # so that no folder can be made in it
    monkeypatch.setattr(machine_code, "_HERE", package)
    monkeypatch.setattr("os.path.expanduser", str)  # as it does if the system knows no such user
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    assert machine_code.cache_folder() is None
    assert list(tmp_path.iterdir()) == [package]
