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
    from sortal.api.comparison import Comparison
    from sortal.api.drift import Drift
    from sortal.api.evaluation import Evaluation
    from sortal.api.explanation import Errors, Explanation, LabelExplanation, Patterns
    from sortal.api.labelling.asking import label
    from sortal.api.labelling.labelled import Labelled
    from sortal.api.model import Model, Prediction, Ranked, load
    from sortal.api.training import compare, train
    from sortal.api.updating import Update
    from sortal.cautions import Caution
    from sortal.estimators import TextClassifier, TextVectorizer

__all__ = [
    "Audit", "Caution", "Comparison", "Drift", "Errors", "Evaluation", "Explanation",
    "LabelExplanation", "Labelled", "Model", "Patterns", "Prediction", "Ranked", "SortalError",
    "TextClassifier", "TextVectorizer", "Update", "__version__", "audit", "compare", "label",
    "load", "train",
]  # fmt: skip

# Imported on first use, so that `import sortal` and `sortal --help` stay quick.
_NAMES = {
    "api.audit": "Audit audit",
    "api.comparison": "Comparison",
    "api.drift": "Drift",
    "api.evaluation": "Evaluation",
    "api.explanation": "Errors Explanation LabelExplanation Patterns",
    "api.labelling.asking": "label",
    "api.labelling.labelled": "Labelled",
    "api.model": "Model Prediction Ranked load",
    "api.training": "compare train",
    "api.updating": "Update",
    "cautions": "Caution",
    "estimators": "TextClassifier TextVectorizer",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'sortal' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"sortal.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return list(__all__)
