"""A model as plain data, for `--json` and the service's `/info`."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from sortal.model.fitted import FittedModel


def description(model: FittedModel) -> dict[str, Any]:
    return {
        **_plain(model.card),
        "labels": list(model.labels),
        "multi_label": model.multi_label,
        "threshold": model.promise and model.promise.threshold,
        "promise": model.promise and asdict(model.promise),
        "columns": _plain(model.schema),
        "members": [
            {"recipe": str(member.recipe), "weight": weight, "features": member.featurizer.width}
            for member, weight in zip(model.members, model.blend.tolist(), strict=True)
        ],
        "pretrained": [source.to_dict() for source in model.sources],
    }


def _plain(part: Any) -> dict[str, Any]:
    """With lists for tuples, as JSON would give it back."""
    return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(part).items()}
