"""What only a fresh process can show."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import TICKETS, topical, write_csv

import sortal


def run(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run([sys.executable, *map(str, arguments)], timeout=300, **options)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


def test_a_closed_pipe_ends_predict_quietly(model_file, closed_pipe):
    done = run("-m", "sortal", "predict", model_file, TICKETS, stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_closed_pipe_is_not_a_failed_gate(model_file, closed_pipe, tmp_path):
    path = write_csv(tmp_path / "many.csv", text=topical(400)[0], label=[*range(200)] * 2)
    arguments = "evaluate", model_file, path, "--json", "--min-accuracy", 0
    done = run("-m", "sortal", *arguments, stdout=closed_pipe)
    assert done.returncode == 0
    assert "Error" not in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["info"], ["predict", TICKETS]], ids=["info", "predict"])
def test_a_full_disk_behind_standard_output_is_one_message(model_file, command):
    with Path("/dev/full").open("w") as full:
        done = run("-m", "sortal", command[0], model_file, *command[1:], stdout=full)
    assert done.returncode == 2
    assert done.stderr == "Error: Cannot write to standard output: No space left on device.\n"


SIGNALLED = """if True:
    import contextlib, signal, threading, sortal.cli, sortal.cli.predict
    from sortal.runtime.threads import limit_threads, parallel_map

    def swallowed():
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)

    def holding_a_lock():
        lock, both = threading.Lock(), threading.Barrier(2)
        lock.acquire()
        def task(_):
            both.wait()
            is_main = threading.current_thread() is threading.main_thread()
            signal.raise_signal(signal.SIGINT) if is_main else lock.acquire()
        with limit_threads(2):
            parallel_map(task, [0, 1])

    usual = sortal.cli.predict._columns
    sortal.cli.predict._columns = lambda *given: (%s, usual(*given))[1]
    sortal.cli.main()
"""


@pytest.mark.parametrize(
    ("cause", "status"),
    [
        ("signal.raise_signal(signal.SIGINT)", 130),
        ("signal.raise_signal(signal.SIGTERM)", 143),
        ("signal.raise_signal(signal.SIGHUP)", 129),
        ("swallowed()", 130),
        ("signal.default_int_handler(signal.SIGINT, None)", 130),
        ("holding_a_lock()", 130),
    ],
)
def test_a_signal_ends_a_command_and_leaves_the_old_file(model_file, tmp_path, cause, status):
    (output := tmp_path / "old.csv").write_text("old")
    arguments = "-c", SIGNALLED % cause, "predict", model_file, TICKETS, "-o", output
    heeded = signal.SIGINT, signal.SIGHUP
    done = run(*arguments, preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in heeded])
    assert (done.returncode, "Traceback" in done.stderr) == (status, False)
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


def test_kernels_load_without_the_compiler_from_a_read_only_folder(tmp_path):
    script = """if True:
        import sys, tempfile
        def refuse(*arguments, **options):
            raise PermissionError
        if sys.argv[1] == "read-only":  # as sortal tries a folder; modes would not stop root
            tempfile.TemporaryFile = refuse
        from sortal.task.rows import new_row
        print(new_row((True, False), 64)[0].size, "numba" in sys.modules)
    """
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (run("-c", script, how, env=environment) for how in ("writable", "read-only"))
    assert (first.stdout, "the first time only" in first.stderr) == ("64 True\n", True)
    assert (second.stdout, second.stderr) == ("64 False\n", "")


def test_slow_libraries_load_only_when_needed():
    script = """if True:
        import sys, sortal, sortal.cli
        assert not {"numba", "numpy", "polars"} & set(sys.modules)
        sortal.train(["good", "bad"], [1, 0], effort="quick").predict(["good"])
        assert not {"sklearn", "scipy.sparse", "polars", "matplotlib"} & set(sys.modules)
    """
    done = run("-c", script)
    assert done.returncode == 0, done.stderr


def test_predict_imports_nothing_of_training_or_reports(model_file):
    done = run("-X", "importtime", "-m", "sortal", "predict", model_file, TICKETS)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "sortal.api.columns" in imported
    assert not imported & {"sortal.training", "sortal.diagnosis", "sortal.report", "rich", "numba"}


def test_works_where_no_folder_can_be_written(tmp_path, quick_model):
    """Files stand where the cache folders would go, which stops even the root user."""
    package = tmp_path / "site/sortal"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(sortal.__file__).parent, package, ignore=ignored)
    for folder in {source.parent for source in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    quick_model.save(tmp_path / "model.sortal")
    before = set(tmp_path.rglob("*"))
    script = (
        "import sortal; print(sortal.__file__);"
        "print(sortal.load('model.sortal').classify('I was charged twice').predicted)"
    )
    environment = {"PYTHONPATH": str(package.parent), "HOME": str(tmp_path / "home")}
    done = run("-c", script, env=environment, cwd=tmp_path)
    assert done.stdout.splitlines() == [str(package / "__init__.py"), "billing"], done.stderr
    assert done.stderr.count("Compiling") == done.stderr.count("NUMBA_CACHE_DIR") == 1
    assert run("-m", "sortal", "compile", env=environment, cwd=tmp_path).returncode == 2
    assert set(tmp_path.rglob("*")) == before
