"""Checks the types of the public functions' keywords."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np

from sortal.errors import SortalError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TYPES: dict[str, tuple[Any, str]] = {
    name: (kind, words)
    for kind, words, names in (
        (Integral, "a whole number", "folds min_df seed svd threads top top_k"),
        (Real, "a number", "accept_precision time_limit"),
        (str, "a string", "cluster effort encoding label_separator metric sheet"),
        (bool | np.bool_, "True or False", "balance bundle corrections drop_promise explain"),
        (bool | np.bool_, "True or False", "day_first decimal_comma header"),
        (bool | np.bool_, "True or False", "drop_punctuation drop_stop_words idf l2"),
    )
    for name in names.split()
}


def check_types(keywords: dict[str, Any], function: Callable[..., object]) -> None:
    """Python would raise far from the cause, or take the string "no" for yes."""
    for name, value in keywords.items():
        if name in _TYPES and value is not (function.__kwdefaults__ or {}).get(name):
            kind, words = _TYPES[name]
            if not isinstance(value, kind):
                raise SortalError(f"{name}= takes {words}, not {value!r:.40}.")


def checks_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        check_types(keywords, function)
        return function(*arguments, **keywords)

    return checked
