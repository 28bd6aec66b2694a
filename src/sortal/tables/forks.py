"""polars hangs in a forked child of a process that has used it. A refusal is kinder."""

import os
from functools import cache

from sortal.errors import SortalError


@cache
def _first_user() -> int:
    return os.getpid()


def check_polars_usable() -> None:
    """Call before work with polars."""
    if _first_user() != os.getpid():
        raise SortalError(
            "This process was forked after a table was read, and polars cannot run in it. "
            'Pass texts as a list or a pandas series, or start processes with "spawn".'
        )
