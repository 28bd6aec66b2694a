"""What a user can ask of training."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sortal.errors import SortalError
from sortal.metrics import metric_named
from sortal.model.recipe import Recipe
from sortal.task import Task
from sortal.training.asked_promise import AskedPromise

EFFORTS = ("quick", "auto", "best")


@dataclass(frozen=True)
class Settings:
    effort: str = "auto"
    recipe: Recipe | None = None
    metric: str | None = None
    balance: bool = False
    accept_precision: AskedPromise | None = None
    time_limit: float | None = None  # seconds
    max_size: int | None = None  # bytes
    seed: int = 0
    vectors: str | os.PathLike[str] | None = None
    encoder: str | os.PathLike[str] | None = None  # None lets the texts choose, if one is needed
    bundle: bool = False
    cost: Any = None  # this and the next four are read by `stakes_of`, once the labels are known
    costs: Any = None
    ordered: bool = False
    positive: Any = None
    max_fpr: float | None = None

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise SortalError(f"There is no effort {self.effort!r}. Use quick, auto or best.")
        metric_named(self.metric, "accuracy")  # refuses an unknown name before the data is read
        if self.time_limit is not None and not self.time_limit > 0:
            raise SortalError(f"The time limit must be above 0 seconds, not {self.time_limit:g}.")
        if self.recipe is not None and self.max_size is not None:
            self.recipe.check_prunable()
        self._check_stakes()
        if self.seed < 0:
            raise SortalError(f"The seed must be 0 or more, not {self.seed}.")
        for name, given in ("vectors", self.vectors), ("encoder", self.encoder):
            if given is not None and not (isinstance(given, str | os.PathLike) and given):
                raise SortalError(f"{name} should be a name or a path, not {given!r:.40}.")

    def _check_stakes(self) -> None:
        if (self.positive is None) != (self.max_fpr is None):
            raise SortalError("--positive LABEL and --max-fpr P go together. Give both.")
        if self.max_fpr is not None and not 0 < self.max_fpr < 1:
            raise SortalError(f"--max-fpr is a share such as 0.01, not {self.max_fpr:g}.")
        ways = {"--cost": self.cost, "--costs": self.costs, "--max-fpr": self.max_fpr}
        ways |= {"--ordered": self.ordered or None, "--balance": self.balance or None}
        if len(given := [flag for flag, own in ways.items() if own is not None]) > 1:
            raise SortalError(f"{' and '.join(given)} each say how to choose a label. Keep one.")

    @property
    def embeddings(self) -> set[str]:
        """Those that a search should try."""
        wanted = {"encoder"} if self.encoder is not None or self.effort == "best" else set()
        return wanted | ({"vectors", "idf-vectors"} if self.vectors is not None else set())

    def aim(self, task: Task) -> str:
        """Returns the metric to judge by. Accuracy would mark a balanced model down."""
        return metric_named(self.metric, "macro_f1" if self.balance else task.metric)

    def for_recipe(self, recipe: Recipe) -> Settings:
        """For a recipe that already holds whatever it needs of the vectors and the encoder."""
        return replace(self, recipe=recipe, vectors=None, encoder=None, bundle=False)

    def check_used_by(self, recipes: Iterable[Recipe] | None) -> None:
        """Refuses a flag that would do nothing. None stands for the search's own recipes."""
        used = self.embeddings
        if recipes is not None:  # a fine-tuned network is an encoder too
            used = {"encoder" if r.features.raw else r.features.embedding for r in recipes}
        if self.vectors is not None and not used & {"vectors", "idf-vectors"}:
            raise SortalError("No recipe here uses the vectors. One that does: vectors:svm.")
        if self.encoder is not None and "encoder" not in used:
            raise SortalError("No recipe here uses the encoder. One that does: encoder:svm.")
        if self.bundle and "encoder" not in used:
            raise SortalError("There is no encoder to bundle. Add --effort best or --encoder.")
