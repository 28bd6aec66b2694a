"""What a user can ask of training."""

from __future__ import annotations

from dataclasses import dataclass

from sortal.errors import SortalError
from sortal.model.recipe import Recipe

EFFORTS = ("quick", "auto")


@dataclass(frozen=True)
class Settings:
    effort: str = "auto"
    recipe: Recipe | None = None
    metric: str | None = None
    balance: bool = False
    accept_precision: float | None = None
    time_limit: float | None = None  # seconds
    max_size: int | None = None  # bytes
    seed: int = 0

    def __post_init__(self) -> None:
        if self.effort not in EFFORTS:
            raise SortalError(f"There is no effort {self.effort!r}. Use {' or '.join(EFFORTS)}.")
        if self.recipe is not None and self.effort != "auto":
            raise SortalError("Give either an effort or a recipe, not both.")
        if self.accept_precision is not None and not 0 < self.accept_precision < 1:
            raise SortalError(
                f"The precision to accept at must lie between 0 and 1, such as 0.95, "
                f"not {self.accept_precision:g}."
            )
        if self.accept_precision is not None and self.effort == "quick":
            raise SortalError(
                "A promised precision needs held-out rows, and effort quick holds none out. "
                "Leave the effort at auto."
            )
        if self.time_limit is not None and not self.time_limit > 0:
            raise SortalError(f"The time limit must be above 0 seconds, not {self.time_limit:g}.")
        if self.seed < 0:
            raise SortalError(f"The seed must be 0 or more, not {self.seed}.")
