"""A forked child works or refuses, whatever its parent's threads were doing."""

import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from forking import in_child, needs_fork
from numba.core.compiler_lock import global_compiler_lock
from support import topical

import sortal
from sortal.runtime.threads import Memo
from sortal.text.tokens import Tokens

pytestmark = needs_fork

POLARS = """
import os, signal, sys, polars as pl
{before}
if not os.fork():
    signal.alarm(30)
    from sortal.runtime import forks
    forks._PROBE_SECONDS = {seconds}
    try:
        forks.check_polars_usable()
        print(len(pl.read_csv(b"a\\n1\\n")), flush=True)
    except ValueError:
        print("refused", flush=True)
    os._exit(0)
os.wait()
"""
READ, IMPORT = "pl.read_csv(b'a\\n1\\n')", "import sortal.runtime.forks"


@contextmanager
def stuck_in(work, seconds=None):
    """Runs `work` on another thread, which waits in the function that `work` is given."""
    started, done = threading.Event(), threading.Event()
    thread = threading.Thread(target=work, args=[lambda: (started.set(), done.wait(seconds))])
    thread.start()
    assert started.wait(60)
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("before", "said"), [(IMPORT, "1"), (f"{IMPORT}; {READ}", "refused"), (READ, "refused")]
)
def test_polars_is_refused_only_if_the_parent_used_it(before, said):
    if IMPORT not in before and sys.platform != "linux":
        pytest.skip("only Linux tells of a fork afterwards")
    script = POLARS.format(before=before, seconds=20 if said == "1" else 0.5)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == said, done.stderr


def test_a_child_works_out_what_its_parent_had_begun_to():
    memo = Memo()
    with stuck_in(lambda wait: memo.get("key", wait)):
        assert in_child(lambda: memo.get("key", lambda: 7) == 7)


def test_a_cached_property_is_not_left_locked(monkeypatch):
    monkeypatch.setattr(Tokens.fingerprints, "func", lambda tokens: tokens.ids())
    with stuck_in(lambda wait: Tokens(wait, None, None, None).fingerprints):
        assert in_child(lambda: Tokens(lambda: 7, None, None, None).fingerprints == 7)


def test_the_compiler_is_not_left_locked():
    with stuck_in(lambda wait: global_compiler_lock(wait)(), seconds=0.2):
        assert in_child(global_compiler_lock(lambda: True))


def test_a_child_of_an_updating_parent_predicts_and_refuses_to_update(monkeypatch):
    texts, labels = topical(30)
    model = sortal.train(texts, labels, effort="quick")
    assert in_child(lambda: model.update(texts, labels))

    def update(wait):
        monkeypatch.setattr("sortal.api.updating.next_model", lambda old, *_, **__: (old, wait()))
        model.update(texts, labels)

    def check():
        with pytest.raises(sortal.SortalError, match="forked during an update"):
            model.update(texts, labels)
        return model.predict(texts) == labels

    with stuck_in(update):
        assert in_child(check)
