"""Turn labelled text into a classifier you can trust and ship.

>>> import sortal
>>> model = sortal.train("examples/tickets.csv")
>>> model.classify("I was charged twice").predicted
'billing'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sortal.errors import SortalError
from sortal.version import __version__

if TYPE_CHECKING:
    from sortal.api.audit import Audit, audit
    from sortal.api.comparison import Comparison, compare
    from sortal.api.evaluation import Evaluation
    from sortal.api.explanation import Errors, Explanation, LabelExplanation, Patterns
    from sortal.api.model import Model, Prediction, load
    from sortal.api.training import train
    from sortal.api.updating import Update
    from sortal.estimators import TextClassifier, TextVectorizer

__all__ = [
    "Audit",
    "Comparison",
    "Errors",
    "Evaluation",
    "Explanation",
    "LabelExplanation",
    "Model",
    "Patterns",
    "Prediction",
    "SortalError",
    "TextClassifier",
    "TextVectorizer",
    "Update",
    "__version__",
    "audit",
    "compare",
    "load",
    "train",
]

# Imported on first use, so that `import sortal` and `sortal --help` stay quick.
_MODULES = {
    "Audit": "api.audit",
    "Comparison": "api.comparison",
    "Errors": "api.explanation",
    "Evaluation": "api.evaluation",
    "Explanation": "api.explanation",
    "LabelExplanation": "api.explanation",
    "Model": "api.model",
    "Patterns": "api.explanation",
    "Prediction": "api.model",
    "TextClassifier": "estimators",
    "TextVectorizer": "estimators",
    "Update": "api.updating",
    "audit": "api.audit",
    "compare": "api.comparison",
    "load": "api.model",
    "train": "api.training",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'sortal' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"sortal.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return list(__all__)
