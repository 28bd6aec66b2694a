import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from sortal.diagnosis.explain.reasons import Span
from sortal.model.decisions import DecisionRule, Predictions
from sortal.model.evaluation import Scores
from sortal.report.html.charts import Axis
from sortal.report.html.excerpts import excerpt, how_many_fit
from sortal.report.html.heat_map import HeatMap
from sortal.report.html.rendering import advice, named
from sortal.report.html.short_names import short_names
from sortal.tables.dataset import Schema, Targets
from sortal.task import SINGLE_LABEL


def map_of(labels, pairs):
    truth, predicted = np.array(pairs, np.int32).T
    chosen = Predictions(predicted, np.ones(len(truth)), np.ones(len(truth), bool))
    rule = DecisionRule(SINGLE_LABEL, np.zeros(len(labels), np.float32))
    model = SimpleNamespace(labels=labels, promise=None, schema=Schema(), rule=rule)
    return HeatMap.of(Scores.of(Targets(tuple(labels), truth), chosen, model))


def test_an_excerpt_marks_words_and_escapes_everything():
    spans = [Span(2, 5, 2.0), Span(8, 11, -0.5), Span(12, 13, 0.01)]
    assert excerpt("😀 <b> &\nbad \u202e", spans) == (
        '😀 <mark class="for strong">&lt;b&gt;</mark> &amp; '
        '<mark class="against">bad</mark> \\u202e'
    )


def test_a_long_text_is_cut_around_its_marked_words():
    text = "hay " * 500 + "needle " + "hay " * 500
    cut = excerpt(text, [Span(0, 3, 0.2), Span(2000, 2006, 1)], 100)
    assert cut.startswith("… hay") and cut.endswith(" …") and ">needle</mark>" in cut
    assert len(cut.striptags()) <= 104


def test_names_and_advice_stay_text():
    assert named("<a_b>") == '<bdi class="name">&lt;a_<wbr>b&gt;</bdi>'
    assert named([]) == "<i>no label</i>"
    assert advice("Try --text <i>") == "Try <code>--text</code> &lt;i&gt;"


def test_room_is_counted_in_bytes():
    assert how_many_fit(["ab", "好", "c"], 5) == 2


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0, 1], "0% 20% 40% 60% 80% 100%"),
        ([0.912, 1], "90% 92% 94% 96% 98% 100%"),
        ([1, 1], "98% 98.5% 99% 99.5% 100%"),
        ([0, 0], "0% 0.5% 1% 1.5% 2%"),
    ],
)
def test_an_axis_has_round_ticks(values, ticks):
    assert " ".join(Axis.around("", values).ticks.values()) == ticks


def test_the_map_counts_every_row_and_puts_confused_labels_together():
    found = map_of("abcd", [(0, 0), (1, 1), (2, 2), (0, 3), (0, 3), (3, 0), (1, 2)])
    cells = {(found.labels[c.row], found.labels[c.column]): c.rows for c in found.cells}
    assert cells == {
        **{(label, label): 1 for label in "abc"},
        **{("a", "d"): 2, ("d", "a"): 1, ("b", "c"): 1},
    }
    assert {frozenset(found.labels[:2]), frozenset(found.labels[2:])} == {
        frozenset("ad"),
        frozenset("bc"),
    }


def test_of_many_labels_the_map_keeps_the_most_confused():
    found = map_of(range(200), [(n, (n + 1) % 200) for n in range(200)] + [(150, 7)] * 9)
    assert len(found.labels) == 50 and {150, 7} <= set(found.labels)
    assert found.covered == sum(cell.rows for cell in found.cells) / 209


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["short", 7, ""], ["short", "7", ""]),
        (["Customer Service Billing", "Customer Service Returns"], ["…Billing", "…Returns"]),
        (["Billing of every kind", "Returns of every kind"], ["Billing of …", "Returns of …"]),
        (
            [f"{a} department for {b}" for a in ("EU", "US") for b in ("tax", "law")],
            ["EU …for tax", "EU …for law", "US …for tax", "US …for law"],
        ),
        (["客户服务部门的退款", "客户服务部门的配送"], ["…部门的退款", "…部门的配送"]),
    ],
)
def test_a_short_name_keeps_what_tells_a_label_from_the_others(labels, expected):
    assert short_names(labels, 14 if "客" not in str(labels) else 12) == expected


def test_short_names_differ_even_where_there_is_no_room():
    labels = [" ".join(words) for words in itertools.product(["left", "right"], repeat=5)]
    assert len(set(short_names(labels, 10))) == 32
