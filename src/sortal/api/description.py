"""Turns models and results into plain data, for `--json` and the service's `/info`."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from sortal.model.fitted import FittedModel
from sortal.model.promises import NEVER, LabelPromises, Promise


def description(model: FittedModel) -> dict[str, Any]:
    return {
        **plain(model.card),
        "labels": list(model.labels),
        "multi_label": not model.task.exclusive,
        "threshold": model.promise and model.promise.threshold,
        "promise": model.promise and _promise(model, model.promise),
        "columns": plain(model.schema),
        "members": [
            {"recipe": str(member.recipe), "weight": weight, "features": member.featurizer.width}
            for member, weight in zip(model.members, model.blend.tolist(), strict=True)
        ],
        "encoder_share": model.cascade and model.cascade.share,
        "pretrained": [source.to_dict() for source in model.sources],
    }


def _promise(model: FittedModel, promise: Promise) -> dict[str, Any]:
    short = [asdict(own) | {"label": model.labels[own.label]} for own in promise.shortfalls]
    levels = [{"level": at, **asdict(own)} for at, own in enumerate(promise.levels, 1)]
    labels = _label_promises(model, promise.labels) if promise.labels else []
    pooled = asdict(replace(promise, labels=None))
    return pooled | {"shortfalls": short, "levels": levels, "labels": labels}


def _label_promises(model: FittedModel, own: LabelPromises) -> list[dict[str, Any]]:
    from sortal.training.bound import rows_needed  # which predicting must not import

    def threshold(value: float) -> float | None:
        return value if value < NEVER else None

    return [
        {
            "label": model.labels[at],
            "precision": own.precisions.item(at),
            "threshold": threshold(own.thresholds.item(at)),
            "repeat_threshold": threshold(own.repeat_thresholds.item(at)),
            "recall": own.recalls.item(at),
            "rows": own.rows.item(at),
            "rows_needed": rows_needed(own.precisions.item(at)),
            "reachable": own.reachable.item(at) or None,
        }
        for at in own.promised.tolist()
    ]


def plain(result: Any) -> dict[str, Any]:
    """Returns a dataclass as JSON would give it back, with lists for tuples."""
    return asdict(
        result, dict_factory=lambda pairs: {k: list(v) if type(v) is tuple else v for k, v in pairs}
    )
