"""The one exception that users are meant to see."""


class SortalError(ValueError):
    """Bad input or usage. The message says what arrived, what was expected and what to try."""


class DamagedModelError(SortalError):
    """A model's parts do not fit together."""


def require(condition: object, what: str = "its parts do not fit together") -> None:
    """For the checks that stand between a model file and the kernels, which check nothing."""
    if not condition:
        raise DamagedModelError(what)
