"""The errors that users are meant to see."""

import importlib
from typing import Any


class SortalError(ValueError):
    """Bad input or usage. The message says what arrived, what was expected and what to try."""


class NoColumnError(SortalError):
    """A table lacks a column that was named."""


class DamagedModelError(SortalError):
    """A model's parts do not fit together."""


def require(condition: object, what: str = "its parts do not fit together") -> None:
    """For the checks that stand between a model file and the kernels, which check nothing."""
    if not condition:
        raise DamagedModelError(what)


def import_extra(package: str, extra: str) -> Any:
    """Imports a library that comes with one of the extras, or says how to install it."""
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise SortalError(
            f"This needs sortal's {extra} extra, and {package} cannot be imported ({error}). "
            f'Run `pip install ".[{extra}]"` in a clone of sortal.'
        ) from None
