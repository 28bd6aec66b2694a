from dataclasses import replace

import numba
import numpy as np
import pytest
from support import topical

import sortal
from sortal.features.corpus import Corpus
from sortal.model.column_kernel import add_columns, column_arguments
from sortal.model.repeats import salts_of
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts
from sortal.text.folding import folding_tables

KINDS = ["straße", "café", "it's", "", "a b", "İz"]
ASKED = [
    *KINDS,
    "STRASSE",
    "\x1f CAFE\u0301\u3000",
    "it\u2019s",
    " \xa0",
    "a  b",
    "IZ",
    "new",
    "\0",
]
SIZES = [np.nan, np.inf, -np.inf, -0.0, 0.0, 1e308, -3, 1, 2.5, 7, 11.25, 19, 30, 41.5]


def arguments_of(fitted):
    return column_arguments(fitted.schema, fitted.scorer.weights.columns, len(fitted.bias))


@numba.njit
def _add(columns, folding, data, bounds, numbers, logits):
    return add_columns(columns, folding, data, bounds, numbers, logits)


def one_row(fitted, columns, inputs, row):
    values = [inputs.categories[name][row].encode() for name in fitted.schema.categories]
    data = np.frombuffer(b"".join(values), np.uint8)
    numbers = np.array([inputs.numbers[name][row] for name in fitted.schema.numbers], float)
    logits = np.zeros_like(fitted.scorer.weights.bias)
    bounds = np.cumsum([0, *map(len, values)])
    return logits, _add(columns, folding_tables(), data, bounds, numbers, logits)


def trained(rows, kinds, extra):
    texts, labels = topical(rows, signal=0.1)
    numbers = [int(label[-1]) for label in labels]
    table = {
        "text": texts,
        "label": labels,
        "zone": [kinds[(number + row % 3) % len(kinds)] for row, number in enumerate(numbers)],
        "area": [kinds[row % 2] for row in range(rows)],
        "size": [n * rows / 9 + row % 13 if row % 7 else None for row, n in enumerate(numbers)],
        "age": [row % 31 + 0.5 for row in range(rows)],
    }
    return sortal.train(table, text="text", extra=extra, recipe="tfidf:svm").fitted


def test_a_blend_adds_what_its_members_features_give():
    names = ["zone", "size", "area", "age"]
    first, second = trained(90, KINDS[:4], names), trained(120, KINDS[2:], names)
    blend = np.array([0.7, 1.6], np.float32)
    fitted = replace(first, members=first.members + second.members, blend=blend)
    inputs = Inputs(
        Texts.from_strings([""] * len(ASKED)),
        {"zone": Texts.from_strings(ASKED), "area": Texts.from_strings(ASKED[::-1])},
        {"size": np.array(SIZES), "age": np.array(SIZES[::-1])},
    )
    wanted = 0
    for member, weight in zip(fitted.members, blend, strict=True):
        features = member.featurizer.transform(Corpus(inputs).rows())
        wanted += weight * (features @ (member.linear().weights * member.linear().steps))
    batch = sum(logits for _, logits in fitted.scorer.weights.column_logits(inputs))
    assert batch == pytest.approx(wanted, abs=1e-5)
    columns = arguments_of(fitted)
    for row, salt in enumerate(salts_of(inputs).tolist()):
        logits, found = one_row(fitted, columns, inputs, row)
        assert logits == pytest.approx(wanted[row], abs=1e-5)
        assert found == salt

    plain = trained(90, KINDS, [])
    assert numba.typeof(arguments_of(plain)) == numba.typeof(columns)
    logits, salt = one_row(plain, arguments_of(plain), inputs, 0)
    assert (logits.any(), salt) == (False, 0)


def test_salts_are_those_of_saved_models():
    kinds = Texts.from_strings(["a", "É ", "", "b", "c"])
    sizes = np.array([np.nan, -0.0, np.inf, -np.inf, 2.5])
    assert salts_of(Inputs(kinds, {"k": kinds}, {"n": sizes})).tolist() == [
        11852770453236565539,
        8751872083795260071,
        11142669214589911040,
        4305357307914982616,
        5388887108855483793,
    ]
