"""The steps through which a benchmark drives any classifier, and sortal's version of them.

Libraries are imported where they are used, so that a process loads only the one it measures.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from common import THREADS, Rows


class Tool(ABC):
    """Only `fit` and `predict` are timed."""

    environment: ClassVar[Mapping[str, str]] = {}
    """Variables that the tool's process must start with."""

    uses_worker_processes: ClassVar[bool] = False
    """If so, its own process's peak memory would understate the tool's, and is not reported."""

    threads: int = THREADS
    """For training. Every tool predicts on one thread, since the peers can use no more."""

    def fixed_seconds(self, rows: Rows, scratch: Path) -> float:
        """The part of a fit that any data would take, which is not counted."""
        return 0

    def warm_up(self, rows: Rows, scratch: Path) -> None:
        model = self.fit(self.training_input(rows, scratch))
        self.predict(model, self.prediction_input(rows.texts))

    def training_input(self, rows: Rows, scratch: Path) -> Any:
        return rows

    def prediction_input(self, texts: list[str]) -> list[str]:
        return texts

    def predict(self, model: Any, texts: list[str]) -> Any:
        return model.predict(texts)

    def labels_of(self, predictions: Any) -> list[str]:
        return list(predictions)

    @abstractmethod
    def fit(self, training_input: Any, /) -> Any: ...

    @abstractmethod
    def save(self, model: Any, path: Path) -> None: ...


@dataclass
class Sortal(Tool):
    effort: str

    def fit(self, rows: Rows) -> Any:
        import sortal

        return sortal.train(rows.texts, rows.labels, effort=self.effort, threads=self.threads)

    def predict(self, model: Any, texts: list[str]) -> Any:
        from sortal.runtime.threads import limit_threads

        with limit_threads(1):
            return model.predict(texts)

    def save(self, model: Any, path: Path) -> None:
        model.save(path)
