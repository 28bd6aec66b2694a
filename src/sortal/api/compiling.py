"""Compiles the kernels ahead of time, by doing a little of every job."""

from __future__ import annotations

import logging
import random
import tempfile
from pathlib import Path

import numpy as np

from sortal.api.audit import audit
from sortal.api.model import load
from sortal.api.training import compare, train
from sortal.diagnosis.words import merged, read_words
from sortal.errors import SortalError
from sortal.learners import LEARNERS
from sortal.model.compression import compressed, expanded
from sortal.runtime.kernels import NOT_KEPT, can_keep, mending_cache
from sortal.runtime.progress import listening, report
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.task.many import MANY_LABELS
from sortal.text.cleaners import CLEANERS
from sortal.text.preparation import Preparation
from sortal.training.shards.pairs import WordPairs

_LABELS = ("red", "green", "blue")
_ROWS, _TABLE_ROWS = 90, 1_000  # shards hold nothing out of a small table


def compile_kernels() -> None:
    if not can_keep():
        raise SortalError(NOT_KEPT)
    report("Compiling")
    logger = logging.getLogger("sortal")
    disabled, logger.disabled = logger.disabled, True  # its notices would be about made-up rows
    try:
        with mending_cache(), listening(None), tempfile.TemporaryDirectory() as folder:
            _exercise(Path(folder))
    finally:
        logger.disabled = disabled


def _exercise(folder: Path) -> None:
    table = folder / "rows.csv"
    lines = (f'"{text}",{label}\n' for text, label in zip(*_made_up_rows(_TABLE_ROWS), strict=True))
    table.write_text("text,label\n" + "".join(lines), encoding="utf-8")

    texts, labels = _made_up_rows(_ROWS)
    ratings = [len(label) for label in labels] * 2  # repeats, to count their labels
    train(texts * 2, ratings, recipe="tfidf:svm", ordered=True).predict_proba(texts)
    train(texts, labels, accept_precision=0.5, report=folder / "report.html").save(folder / "model")
    model = load(folder / "model")
    model.predict_columns(texts, explain=True)
    model.classify(texts[0])
    model.rank(texts, 2)
    model.explain()
    model.update(texts, labels, drop_promise=True)
    model.update(texts[:1], labels[1:2])
    paths = [f"{len(label) > 3} > {label}" for label in labels]
    tree = train(texts, paths, recipe="tfidf:svm", level_separator=" > ", accept_precision=0.5)
    tree.predict(texts)
    train(texts, labels, recipe="svd5:gaussian").explain(texts[0])
    train(texts, [label == labels[0] for label in labels], recipe="tfidf:logistic")
    weighed = read_words(Texts.from_strings(["word"]), Preparation())[1], np.ones(1, np.float32)
    merged(weighed, weighed)  # as in explaining a blend with a cleaner, which no keyword can force
    rows = {"text": texts * 2, "label": labels * 2, "kind": labels * 2, "size": [0.5, 2] * _ROWS}
    train(rows, extra=["kind", "size"], recipe="tfidf:svm").predict(rows)
    for kind in np.int16, np.int32:  # as in the file of a large model
        stream = compressed(np.ones(1, kind), 1 << 20)
        assert stream is not None
        expanded(stream, 1, kind)
    audit(texts, labels)
    pairs = WordPairs.of(train(table, memory="1GB").fitted.members[0].featurizer.blocks[0])
    tokens = Preparation().tokens(Texts.from_strings(texts))
    pairs.matrix(*pairs.numbered(tokens, np.arange(len(texts))))  # as among millions of rows

    many = list(range(MANY_LABELS + 1)) * 2
    for own in many, [[label] for label in many]:
        forest = train([f"word{label}" for label in many], own, effort="quick")
        forest.rank(texts, 2)
        logits, _ = forest.fitted.scorer.score(Inputs(Texts.from_strings(texts)))
        forest.fitted.rule.choose(logits)  # as in measuring a tree, which needs more rows
        forest.classify(texts[0])
        forest.explain(texts[0])
        forest.update(texts, own[: len(texts)])

    recipes = [f"tfidf:{name}" for name in LEARNERS] + ["tfidf:mlp,lazy=false"]
    recipes += [f"{word}:svm" for word in (*CLEANERS, "words+chars")]
    for targets in labels, [[label] for label in labels]:
        train(texts, targets, effort="quick").classify(texts[0])
        compare(texts, targets, recipe=recipes, folds=2, metric="roc_auc")


def _made_up_rows(count: int) -> tuple[list[str], list[str]]:
    """Returns rows with something for every cleaner to do, and some wrong labels to find."""
    generator = random.Random(0)
    words = [f"word{number}" for number in range(200)]
    labels = [_LABELS[row % len(_LABELS)] for row in range(count)]
    texts = [
        f"Subject: {' '.join(generator.sample(words, 12))}\n\n> <b>not</b> {label}\n-- \nGrüße"
        for label in labels
    ]
    return texts, labels[:-10] + generator.choices(_LABELS, k=10)
