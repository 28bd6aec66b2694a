"""Unexpected errors, logged without users' texts."""

import logging
import traceback


def log_failure(what: str, error: BaseException) -> None:
    """Without the error's message, which may quote a text."""
    places = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    logging.getLogger("sortal").error("%s failed with %s:\n%s", what, type(error).__name__, places)
