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
from typing import Any

import numba
import numpy as np

from sortal.errors import SortalError
from sortal.export.layout import Layout, Many, type_of
from sortal.export.linking import linked
from sortal.export.packing import Packer
from sortal.learners.tree.head import TreeHead
from sortal.model.codec import check_labels
from sortal.model.column_kernel import column_arguments, fold_columns
from sortal.model.fitted import FittedModel
from sortal.model.recipe import Member
from sortal.model.tree_weights import is_listable, listing_tables
from sortal.runtime.kernels import package_checksum
from sortal.runtime.machine_code import cache_folder
from sortal.runtime.progress import report
from sortal.task.shortlists import LISTED
from sortal.text.folding import folding_tables

_MOST_TREE_EXTRAS = 2_000  # their table has the square of this
_PLAIN_NUMBA = {"NUMBA_OPT": "0", "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}


def wasm_of(model: FittedModel) -> bytes:
    check_exportable(model)
    layout, schema, weights = Layout(), model.schema, model.scorer.weights
    most = min(len(model.labels), LISTED) if model.task.shortlisted else len(model.labels)
    packer, late, bias = Packer(layout), None, weights.bias
    others, _ = model.scorer.folded_others()
    readings = [packer.reading(own) for own in weights.tables]
    readings += [packer.reading(own, is_other=True) for own in others.tables]
    columns = column_arguments(schema, fold_columns(weights.extras + others.extras), len(bias))
    if model.task.shortlisted and model.scorer.others:
        late, bias = _late_tree(model, packer), np.zeros(2 * LISTED, np.float32)
    else:
        bias = bias + others.bias
    fields = max(len(schema.text), 1), len(schema.categories), len(schema.numbers)
    sizes = *fields, 1 if model.task.exclusive else max(most, _most_repeated(model)), most
    text = Many(readings[0], readings), late, folding_tables()
    values = sizes, bias, *text, columns, model.rule.arguments
    root = _description(model, most), layout.blank((1,), np.int64), packer.steps(), values
    return linked(_code(type_of(root)), *layout.finished(root))


def _late_tree(model: FittedModel, packer: Packer) -> tuple[Any, ...]:
    """Returns a tree that is searched once each of its readings has listed its features."""
    (member,) = model.members
    featurizer, head = member.featurizer, member.head
    assert isinstance(head, TreeHead)
    readings = [packer.reading(table, True) for table in listing_tables(member)]
    # With these for weights, the extra columns' logits are their features.
    sizes = list(map(len, featurizer.extras))
    each = np.split(np.eye(width := sum(sizes), dtype=np.float32), np.cumsum(sizes, dtype=int))
    columns = column_arguments(
        model.schema, fold_columns(zip(featurizer.extras, each, strict=False)), width
    )
    tree = packer.tree((head.arguments, np.float32(model.blend[0]), model.bias[0]))
    return Many(readings[0], readings), tree, columns, featurizer.width - width, width


def check_exportable(model: FittedModel) -> None:
    check_labels(model.labels)
    for reason in filter(None, map(_obstacle, model.members)):
        raise SortalError(
            f"This model cannot be exported, since {reason}. Train one with the default "
            "effort and no recipe. To keep what this one knows, let it label many more texts with "
            "`sortal predict`, and train that student on those rows too."
        )


def _obstacle(member: Member) -> str | None:
    features, head = member.recipe.features, member.head
    if features.raw or features.embedding:
        return f"it reads texts with {'an encoder' if member.runs_transformer else 'word vectors'}"
    if features.preparation.lemmas:
        return "its lemmas come from a Python library"
    if features.chars and features.subwords:
        return "it counts both chars and subwords"
    if not isinstance(head, TreeHead) or head.outputs:
        return None if member.linear() else f"{member.recipe} is not linear"
    if not is_listable(member):
        return "its label tree reads chars, SVD components or too many terms"
    is_wide = sum(map(len, member.featurizer.extras)) > _MOST_TREE_EXTRAS
    return f"its label tree has over {_MOST_TREE_EXTRAS:,} extra values" if is_wide else None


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
    """Returns the object, which is kept beside the kernels' code, after its checksum."""
    key = hashlib.sha256(f"{root} {numba.__version__} {package_checksum()}".encode()).hexdigest()
    path = folder / f"export-{key[:16]}.o" if (folder := cache_folder()) else None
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
