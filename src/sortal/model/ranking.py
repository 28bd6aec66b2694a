"""Lists each text's best labels, in an order that agrees with its prediction."""

from __future__ import annotations

from sortal.errors import SortalError
from sortal.model.fitted import FittedModel
from sortal.runtime.arrays import Array, Doubles, Floats, Ids
from sortal.task.shortlists import LISTED


def ranks_to_give(model: FittedModel, asked: int, name: str = "top") -> int:
    """Checks how many labels were asked for, and returns no more than the model has."""
    if asked < 1:
        raise SortalError(f"{name} must be 1 or more, not {asked}.")
    if model.task.shortlisted and asked > LISTED:
        raise SortalError(
            f"A label tree finds the best {LISTED} of its {len(model.labels):,} labels for each "
            f"text, so {name} can be {LISTED} at most, not {asked}."
        )
    return min(asked, len(model.labels))


def check_every_probability(model: FittedModel) -> None:
    if model.task.shortlisted:
        raise SortalError(
            f"A label tree scores only the best {LISTED} of its {len(model.labels):,} labels for "
            f"each text, so it cannot give every probability. Ask for the top {LISTED} or fewer."
        )


def every_probability(model: FittedModel, logits: Array, evidence: Floats) -> Doubles:
    """Returns rows by labels, from scores that are at hand. It is not for a label tree."""
    return model.task.probabilities(model.rule.with_repeats(logits.copy(), evidence))


def best_labels(model: FittedModel, logits: Array, evidence: Floats, k: int) -> tuple[Ids, Doubles]:
    """Returns label numbers and probabilities, rows by `k`.

    Of exclusive labels the chosen one comes first, though a shift may have made it win.
    """
    return model.rule.best_labels(logits, evidence, k)
