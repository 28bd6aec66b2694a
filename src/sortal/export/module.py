"""Makes `model.wasm`: the kernels' code, which is compiled once, with one model's values."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np

from sortal.errors import SortalError
from sortal.export.layout import Layout, Many, type_of
from sortal.export.linking import linked
from sortal.export.packing import Packer
from sortal.learners.tree.head import TreeHead
from sortal.model.codec import check_labels
from sortal.model.column_kernel import column_arguments
from sortal.model.fitted import FittedModel
from sortal.model.linear_kernel import score_texts
from sortal.model.recipe import Member
from sortal.runtime.kernels import package_checksum
from sortal.runtime.progress import report
from sortal.task.shortlists import LISTED
from sortal.text.folding import folding_tables

_PLAIN_NUMBA = {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


def wasm_of(model: FittedModel) -> bytes:
    check_exportable(model)
    layout, schema, weights = Layout(), model.schema, model.scorer.weights
    most = min(len(model.labels), LISTED) if model.task.shortlisted else len(model.labels)
    packer = Packer(layout)
    readings = list(map(packer.reading, weights.tables))
    fields = max(len(schema.text), 1), len(schema.categories), len(schema.numbers)
    sizes = *fields, 1 if model.task.exclusive else max(most, _most_repeated(model)), most
    text = Many(readings[0], readings), packer.characters, folding_tables()
    values = sizes, weights.bias, *text, column_arguments(model), model.rule.arguments
    root = _description(model, most), layout.blank((1,), np.int64), packer.steps(), values
    return linked(_code(type_of(root)), *layout.finished(root))


def check_exportable(model: FittedModel) -> None:
    check_labels(model.labels)
    for member, _ in *model.scorer.slow, *model.scorer.others:
        raise SortalError(
            f"This model cannot be exported, since {_obstacle(member)}. Train one with the default "
            "effort and no recipe. To keep what this one knows, let it label many more texts with "
            "`sortal predict`, and train that student on those rows too."
        )


def _obstacle(member: Member) -> str:
    features = member.recipe.features
    if features.raw or features.embedding:
        return f"it reads texts with {'an encoder' if member.runs_transformer else 'word vectors'}"
    if features.preparation.lemmas:
        return "its lemmas come from a Python library"
    if features.chars:
        return "it counts chars, for which subwords would do"
    if isinstance(member.head, TreeHead):
        return "its label tree has a cleaner, extra columns or several text columns, or few labels"
    return "it reads SVD components" if member.linear() else f"{member.recipe} is not linear"


def _most_repeated(model: FittedModel) -> int:
    """Returns the most labels that a repeat's answer has, which may be more than a shortlist."""
    repeats = model.rule.repeats
    return int(np.bincount(model.task.pairs(repeats.answers)[0]).max(initial=0)) if repeats else 0


def _description(model: FittedModel, most_ranked: int) -> Any:
    schema = model.schema
    facts = {
        "labels": model.labels,
        "multi_label": not model.task.exclusive,
        "text": schema.text,
        "categories": schema.categories,
        "numbers": schema.numbers,
        "level_separator": schema.level_separator,
        "most_ranked": most_ranked,
    }
    content = json.dumps(facts, separators=(",", ":")).encode()
    return np.frombuffer(len(content).to_bytes(4, "little") + content, np.uint8)


def _code(root: Any) -> bytes:
    """Returns the object, which is kept beside numba's own cache, after its checksum."""
    key = hashlib.sha256(f"{root} {numba.__version__} {package_checksum()}".encode()).hexdigest()
    folder = getattr(score_texts, "stats").cache_path  # noqa: B009
    path = folder and Path(folder, f"export-{key[:16]}.o")
    with suppress(OSError):
        kept = path.read_bytes() if path else b""
        if kept[:32] == hashlib.sha256(kept[32:]).digest():
            return kept[32:]
    code = _compiled(root)
    if path:
        with suppress(OSError):
            path.write_bytes(hashlib.sha256(code).digest() + code)
    return code


def _compiled(root: Any) -> bytes:
    logging.getLogger("sortal").warning("Compiling for WebAssembly, the first time only.")
    report("Compiling")
    with tempfile.TemporaryDirectory() as scratch:
        paths = os.pathsep.join(filter(None, sys.path))
        settings = {**os.environ, **_PLAIN_NUMBA, "NUMBA_CACHE_DIR": scratch, "PYTHONPATH": paths}
        command = [sys.executable, "-P", "-W", "ignore", "-m", "sortal.export.compiler"]
        done = subprocess.run(command, input=pickle.dumps(root), env=settings, capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-500:]
        raise SortalError(f"Compiling for WebAssembly failed: {cause}")
    return done.stdout
