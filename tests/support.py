"""Made-up data, and short ways from strings to the package's own types."""

import csv
from pathlib import Path

import numpy as np
import pytest

from sortal.features.corpus import Corpus
from sortal.model.codec import Encoder
from sortal.tables.dataset import Inputs, Targets
from sortal.tables.texts import Texts
from sortal.task import MULTI_LABEL, SINGLE_LABEL
from sortal.training.held_out import HeldOut

ROOT = Path(__file__).parents[1]
TICKETS = ROOT / "examples/tickets.csv"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")


def read_tickets():
    with TICKETS.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row["text"] for row in rows], [row["label"] for row in rows]


def corpus_of(texts):
    return Corpus(Inputs(Texts.from_strings(texts)))


def made_up_words(count, seed=0):
    """Distinct words of six letters."""
    numbers = np.random.default_rng(seed).choice(26**6, count, replace=False).tolist()
    return np.array(["".join(chr(97 + n // 26**at % 26) for at in range(6)) for n in numbers])


def topical(rows, labels=3, *, signal=0.4, length=12, seed=0, shares=None):
    """Texts and labels. A share `signal` of a text's words is from its label's own twenty.

    Every seed draws from the same population, so one sample can test a model of another.
    """
    random = np.random.default_rng(seed)
    words = made_up_words(300 + 20 * labels)
    codes = random.choice(labels, rows, p=shares)
    own = 300 + 20 * codes[:, None] + random.integers(20, size=(rows, length))
    chosen = np.where(random.random(own.shape) < signal, own, random.integers(300, size=own.shape))
    return [" ".join(row) for row in words[chosen]], [f"L{code:02}" for code in codes]


def only(rows, *wanted):
    kept = [pair for pair in zip(*rows, strict=True) if pair[1] in wanted]
    return [text for text, _ in kept], [label for _, label in kept]


def write_csv(path, **columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def dense(matrix):
    return matrix.to_scipy().toarray()


def arrays_in(value):
    """Every array that saving `value` would store, as bytes."""
    encoder = Encoder()
    encoder.encode(value)
    return [(array.shape, array.tobytes()) for array in encoder.arrays.values()]


def weights_of(model):
    return arrays_in(model.fitted)


def targets_of(labels, values):
    """Takes label numbers, or rows by labels of Booleans."""
    return Targets(tuple(labels), values, MULTI_LABEL if values.ndim == 2 else SINGLE_LABEL)


def held_out(truth, weights=None, units=None):
    """Rows of two labels, each independent unless `units` says otherwise."""
    rows = np.arange(len(truth))
    units = rows.astype(np.int32) if units is None else units
    weights = np.ones(len(rows)) if weights is None else weights.astype(float)
    return HeldOut(rows, targets_of("ab", truth), weights, units, units)
