"""Finds the words behind predictions: in full for one text, and in brief for many."""

from __future__ import annotations

import numpy as np

from sortal.diagnosis.explain.credit import ONE_TEXT_BUDGET, Credits, Explainer
from sortal.diagnosis.explain.linear_credit import margin
from sortal.diagnosis.explain.reasons import Reasons, TextReasons
from sortal.model.fitted import FittedModel
from sortal.model.linear_kernel import REPEAT
from sortal.runtime.arrays import Array, Floats, Ids, Offsets
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.characters import normalise_unicode

WORDS_NAMED = 5
_BETWEEN = np.frombuffer(b", ", np.uint8)


def explain_text(model: FittedModel, inputs: Inputs) -> TextReasons:
    """Returns the reasons for the prediction of the one row in `inputs`."""
    logits, evidence = model.scorer.score(inputs)
    chosen, shifts = model.rule.decide(logits, evidence), model.rule.shifts
    rows, labels = _label_pairs(model, logits, chosen.values)
    if not len(rows):
        likeliest = runners_up(model, logits, chosen.values).item()
        rows, labels = np.zeros(1, np.int64), np.array([[likeliest, -1]], np.int32)
    explainer = Explainer.of(model)
    credits = explainer.credit(inputs.take(rows), labels, ONE_TEXT_BUDGET // len(rows))
    words, totals = credits.words, credits.words.totals(credits.weights)
    swayed = margin(np.broadcast_to(shifts, (len(rows), len(shifts))), labels)
    by_label = logits if model.task.shortlisted else model.task.label_logits(logits)
    scores, biases = margin(by_label[rows], labels) + swayed, credits.bias + swayed
    reasons = []
    for row in np.argsort(-scores, kind="stable").tolist():
        tokens = np.arange(words.offsets[row], words.offsets[row + 1])
        tokens = tokens[credits.weights[tokens] != 0]
        firsts = np.unique(words.firsts[tokens])
        label, rival = model.names_or_none(labels[row])
        reasons.append(
            Reasons(
                label,
                rival,
                float(scores[row]),
                float(biases[row]),
                credits.spans(tokens),
                credits.terms(firsts[np.argsort(-totals[firsts], kind="stable")], totals),
                credits.column_parts(row),
                explainer.exact,
            )
        )
    answer = model.first_answer(chosen)
    return TextReasons(inputs.texts[0], *answer, tuple(reasons), bool(evidence[0, REPEAT]))


def strongest_words(
    model: FittedModel, inputs: Inputs, logits: Floats, predicted: Array
) -> list[str]:
    """Returns the words that spoke most for each row's prediction, such as "charged, twice".

    A multi-label row has them for each predicted label: "billing: charged, twice | bug: crash".
    """
    rows, labels = _label_pairs(model, logits, predicted)
    # Exact places cost a step a character in rows that folding reshapes, and no cell needs them.
    asked = inputs.rewritten(normalise_unicode)
    asked = asked.take(rows) if not model.task.exclusive else asked
    pieces = Explainer.of(model).in_chunks(asked, labels, _listed_words)
    lists = [cell for piece in pieces for cell in piece]
    if model.task.exclusive:
        return lists
    cells = [""] * len(inputs)
    names = model.names_or_none(labels[:, 0])
    for row, name, words in zip(rows.tolist(), names, lists, strict=True):
        cells[row] += f"{' | ' if cells[row] else ''}{name}: {words}" if words else ""
    return cells


def runners_up(model: FittedModel, logits: Floats, predicted: Array) -> Ids:
    """Returns the label that each row would get in place of its prediction."""
    return model.rule.runners_up(logits, predicted)


def _label_pairs(model: FittedModel, logits: Floats, predicted: Array) -> tuple[Offsets, Ids]:
    """Returns each predicted label's row, and the label beside its runner-up or -1."""
    rows, labels = model.task.pairs(predicted)
    exclusive = model.task.exclusive
    rivals = runners_up(model, logits, predicted) if exclusive else np.full(len(rows), -1)
    return rows, np.stack([labels, rivals], axis=1).astype(np.int32)


def _listed_words(credits: Credits, _: slice) -> list[str]:
    words = credits.words
    chosen = words.strongest(words.totals(credits.weights), WORDS_NAMED)
    tokens, counts = chosen[chosen >= 0], (chosen >= 0).sum(axis=1)
    starts = words.starts[tokens]
    sizes = words.ends[tokens] - starts + len(_BETWEEN)
    ends = sizes.cumsum()
    places = np.repeat(starts + sizes - ends, sizes) + np.arange(sizes.sum())
    data = words.texts.data.take(places, mode="clip") if len(places) else np.empty(0, np.uint8)
    data[ends[:, None] - np.arange(len(_BETWEEN), 0, -1)] = _BETWEEN
    bounds = np.append(0, ends)[np.append(0, counts.cumsum())]
    return [cell[: -len(_BETWEEN)] for cell in Texts(data, bounds)]
