"""Runs a copy of sortal on simulated releases of numba, whose source is edited as it loads."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sortal

# Each is a list of patterns in numba's source, with their replacements.
UNTESTED = [(r'"version": "[\d.]+"', '"version": "0.99.0"')]
PRIVATE_OPTIONS = [(r"\b(_nrt|no_cfunc_wrapper|no_cpython_wrapper)\b", r"\1_2")]
NO_EVENTS = [(r"\bListener\b", "Observer")]
NO_CLASS = [(r"\bJITCodeLibrary\b", "JitLibrary")]
CHANGES = {
    "series": UNTESTED,
    "class": NO_CLASS,
    "attribute": [(r"\b_final_module\b", "_module")],
    "method": [(r"\b_module_pass_manager\b", "_module_passes")],
}

SIMULATE = """
import re, sys
from importlib.machinery import SourceFileLoader

plain = SourceFileLoader.get_code

def get_code(loader, name):
    if name.partition(".")[0] == "numba":
        edited = source = loader.get_source(name)
        for pattern, replacement in EDITS:
            edited = re.sub(pattern, replacement, edited)
        if edited != source:
            return compile(edited, loader.path, "exec")
    return plain(loader, name)

SourceFileLoader.get_code = get_code
"""
CALLER = """
from sortal.callee import answer
from sortal.runtime.kernels import kernel

@kernel
def call():
    return answer()
"""
CALLEE = "from sortal.runtime.kernels import subroutine\n@subroutine\ndef answer(): return %d"
CALL = "from sortal.caller import call; print(call(), 'numba.np.arraymath' in sys.modules)"
COMPILE = "import sortal.cli; sys.argv[1:] = ['compile']; sortal.cli.main()"


@pytest.fixture
def package(tmp_path):
    copy = tmp_path / "sortal"
    shutil.copytree(
        Path(sortal.__file__).parent, copy, ignore=shutil.ignore_patterns("*.nb?", "*.kernel")
    )
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE % 1)
    return copy


def run(package, edits, script):
    command = [sys.executable, "-c", f"EDITS = {edits!r}\n{SIMULATE}\n{script}"]
    home = package.parent
    environment = {"PYTHONPATH": str(home), "HOME": str(home / "home")}
    return subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True)


@pytest.mark.parametrize("change", CHANGES)
def test_numbas_own_cache_takes_over_and_is_never_stale(package, change):
    first, second = (run(package, CHANGES[change], CALL) for _ in range(2))
    assert (first.stdout, "the first time only" in first.stderr) == ("1 True\n", True), first.stderr
    assert (second.stdout, second.stderr) == ("1 True\n", "")  # only numba's own loads its compiler
    (package / "callee.py").write_text(CALLEE % 22)
    assert run(package, CHANGES[change], CALL).stdout == "22 True\n"


def test_a_module_may_be_gone(package):
    hide = "sys.modules['sortal.runtime.entries'] = None\n"  # as if what it imports had moved
    first, second = (run(package, [], hide + CALL) for _ in range(2))
    assert (first.stdout, second.stdout, second.stderr) == ("1 True\n", "1 True\n", "")


def test_kernels_run_where_no_folder_can_be_written(package):
    """Files stand where the cache folders would go, which stops even the root user."""
    for folder in {source.parent for source in package.rglob("*.py")}:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    (package.parent / "home").touch()
    done = run(package, NO_CLASS, CALL)
    assert (done.stdout, done.stderr.count("NUMBA_CACHE_DIR")) == ("1 True\n", 1), done.stderr
    refused = run(package, NO_CLASS, COMPILE)
    assert (refused.returncode, "NUMBA_CACHE_DIR" in refused.stderr) == (2, True)


def test_compile_works_without_any_of_the_internals(package):
    edits = UNTESTED + NO_CLASS + PRIVATE_OPTIONS + NO_EVENTS
    done = run(package, edits, COMPILE)
    assert (done.returncode, "Compiled." in done.stderr) == (0, True), done.stderr
    script = """if True:
        import sortal
        print(*sortal.train(["good", "bad"], [1, 0], effort="quick").predict(["bad", "good"]))
        from sortal.model.linear_kernel import score_texts
        print(len(score_texts.stats.cache_hits) > 0, len(score_texts.stats.cache_misses))
    """
    assert run(package, edits, script).stdout == "0 1\nTrue 0\n"
