"""The one exception that users are meant to see."""


class SortalError(ValueError):
    """Bad input or usage. The message says what arrived, what was expected and what to try."""
