"""Runs a check in a forked child, which is ended if it hangs."""

import os
import signal
import traceback
import warnings

import pytest

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def in_child(check):
    """Returns whether `check` returned something true."""
    with warnings.catch_warnings(action="ignore"):  # of forking a process that has threads
        child = os.fork()
    if not child:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            os._exit(not check())
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    return os.waitpid(child, 0)[1] == 0
