from dataclasses import replace

import numpy as np
import pytest
from support import topical

import sortal

ODD = ["", " ", "not <b>GOOD</b> &amp; İyi", "To: a\n\n> cafe\u0301 not\nbye\n-- \nme", "\ud800 x"]


def assert_as_in_a_batch(model, items):
    batch = model.predict_columns(items)
    for row, item in enumerate(items):
        predicted, confidence, accepted = model.fitted.predict_one(item)
        assert (predicted, accepted) == (batch["predicted"][row], batch["accepted"][row])
        assert confidence == pytest.approx(batch["confidence"][row], abs=1e-5)


@pytest.mark.parametrize("multi_label", [False, True])
def test_cleaners_and_several_tables(multi_label):
    texts, labels = topical(120)
    texts = [f"{text} {ODD[row % 5]}" for row, text in enumerate(texts)]
    if multi_label:
        labels = [[label, "odd"][: row % 3] for row, label in enumerate(labels)]
    recipes = "tfidf:svm", "html+headers+quotes+signatures+negation+tfidf:svm"
    plain, cleaned = (sortal.train(texts, labels, recipe=recipe).fitted for recipe in recipes)
    members, blend = plain.members + cleaned.members, np.append(plain.blend, cleaned.blend)
    shifts = np.linspace(-1, 1, len(plain.labels), dtype=np.float32)
    rule = replace(plain.rule, shifts=shifts)
    model = sortal.Model(replace(plain, members=members, blend=blend, rule=rule))
    assert_as_in_a_batch(model, texts[:20] + ODD)


def test_extra_columns():
    texts, labels = topical(90, signal=0.1)
    sizes = [int(label[-1]) * 10 + row % 13 for row, label in enumerate(labels)]
    columns = {"a": texts, "b": texts[::-1], "kind": [name[1:] + "k" for name in labels]}
    columns |= {"size": sizes, "label": labels}
    model = sortal.train(columns, text=["a", "b"], extra=["kind", "size"], effort="quick")
    rows = [
        {"a": texts[0], "b": "x", "kind": kind, "size": size}
        for kind in ("00k", " 01K", "other", "")
        for size in (-5, 3, 11.5, 20, 1000.0)
    ]
    assert_as_in_a_batch(model, rows)
    assert_as_in_a_batch(model, texts[:5])
    for odd in {"size": "3"}, {"size": float("nan")}, {"kind": None}, {"b": None}:
        assert model.fitted.predict_one(rows[0] | odd) is None
        assert model.classify(rows[0] | odd).predicted == model.predict([rows[0] | odd])[0]


@pytest.mark.parametrize("features", ["ngrams", "ngrams+subwords+html"])
def test_a_label_tree_on_several_columns_is_answered_as_in_a_batch(features):
    numbers = [*range(510)] * 2
    table = {"title": [f"a{n % 30}" for n in numbers], "body": [f"b{n % 17} é a3" for n in numbers]}
    recipe = f"{features}:tree,column_weights=1+0.5"
    model = sortal.train(table, numbers, text=["title", "body"], recipe=recipe)
    cells = [("a1", "b2 é"), ("b2", "a1"), ("A7", "<b>b3</b> " * 500), ("", "b4"), ("zz", "qq")]
    rows = [{"title": title, "body": body} for title, body in cells]
    batch, alone = model.predict_columns(rows), list(map(model.fitted.predict_one, rows))
    predicted, confidence, accepted = zip(*alone, strict=True)
    assert (list(predicted), list(accepted)) == (batch["predicted"], list(batch["accepted"]))
    assert confidence == pytest.approx(batch["confidence"], rel=1e-3)
