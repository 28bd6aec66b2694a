import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import SHARED, made_up_words, needs_shared, topical

import sortal
from sortal.diagnosis.chance import Strata, log_binomial_tail
from sortal.diagnosis.outcomes import Outcomes
from sortal.diagnosis.patterns.search import find_patterns
from sortal.report.explanation_text import describe_patterns
from sortal.tables.loading import Reading, load_labelled, load_training
from sortal.task import SINGLE_LABEL
from sortal.training import trainer
from sortal.training.settings import Settings

ROWS, LABELS = 2000, 5
PLANTED = np.arange(ROWS) % 20 == 0


@pytest.fixture(scope="module")
def model():
    texts, labels = topical(600, LABELS, seed=99)
    known = " but zebra crossing ahead not good"
    return sortal.train([text + known for text in texts], labels, effort="quick").fitted


def erring(model, data, rates, seed=0, extra=(), to=None):
    """Outcomes that are wrong at the given rates; `to` maps a label's number to its mistake."""
    dataset = load_training(data, reading=Reading(extra=extra))
    random = np.random.default_rng([seed, 1])  # not the stream that made the labels
    codes = dataset.targets.values
    others = (codes + random.integers(1, LABELS, len(codes))) % LABELS
    for source, sink in (to or {}).items():
        others[codes == source] = sink
    predicted = np.where(random.random(len(codes)) < rates, others, codes)
    return predicting(Outcomes.on_new_rows(model, dataset), predicted)


def predicting(outcomes, values):
    return replace(outcomes, chosen=replace(outcomes.chosen, values=values))


def table(change=str, seed=0):
    texts, labels = topical(ROWS, LABELS, seed=seed)
    texts = [
        change(text) if planted else text for text, planted in zip(texts, PLANTED, strict=True)
    ]
    return {"text": texts, "label": labels}


def having(data, *labels):
    return np.isin(data["label"], labels)


@pytest.mark.parametrize(
    ("kind", "title", "change"),
    [
        ("phrase", "Texts with 'zebra crossing'", lambda t: "Zebra crossing ahead " + t[21:]),
        ("negation", "Texts with negation", lambda t: "not " + t[7:]),
        ("negation", "Texts with contrast", lambda t: t[7:] + " but"),
        ("short", "Short texts (11 words or fewer)", lambda t: t[7:]),
        ("long", "Long texts (24 words or more)", lambda t: f"{t} {t}"),
        ("quoted", "Mostly quoted text", lambda t: f"{t[:13]}\n> {t[14:]}"),
        ("unknown_words", "Texts with unknown words (40%", lambda t: t[:42] + t[:41:-1]),
    ],
)
def test_a_planted_slice_is_reported_once(model, kind, title, change):
    outcomes = erring(model, table(change), np.where(PLANTED, 0.5, 0.1))
    [found] = find_patterns(outcomes)
    assert (found.kind, found.size) == (kind, 100)
    assert found.title.startswith(title)
    assert found.errors == (~outcomes.right[PLANTED]).sum() == round(100 * found.error_rate)
    assert found.rest_error_rate == pytest.approx(1 - outcomes.right[~PLANTED].mean())
    examples = list(found.examples)
    assert PLANTED[examples].all() and not outcomes.right[examples].any()
    assert outcomes.confidence[examples[0]] == outcomes.confidence[PLANTED & ~outcomes.right].max()


@pytest.mark.parametrize(
    ("values", "title"),
    [
        (np.where(PLANTED, "kiosk", "web"), "Rows where via is 'kiosk'"),
        (np.where(PLANTED, 900, np.arange(ROWS) % 97), "Rows where via is 900 or more"),
    ],
)
def test_a_value_of_an_extra_column(model, values, title):
    data = {**table(), "via": values.tolist()}
    found = find_patterns(erring(model, data, np.where(PLANTED, 0.5, 0.1), extra=("via",)))
    assert [(pattern.title, pattern.size) for pattern in found] == [(title, 100)]


def test_random_errors_seldom_make_a_pattern(model):
    data = table()
    assert sum(bool(find_patterns(erring(model, data, 0.15, seed))) for seed in range(40)) <= 4


def test_the_words_of_a_hard_label_are_not_blamed(model):
    data = table()
    found = find_patterns(erring(model, data, np.where(having(data, "L00"), 0.5, 0.05)))
    assert "phrase" not in {pattern.kind for pattern in found}


def test_copies_of_one_mistake_count_once(model):
    data = table(lambda text: "zebra crossing ahead")
    data["label"] = np.where(PLANTED, "L00", data["label"]).tolist()
    assert find_patterns(erring(model, data, np.where(PLANTED, 1, 0.1))) == ()


def test_labels_that_absorb_each_other(model):
    data = table()
    rates = np.where(having(data, "L01", "L03"), 0.3, 0.05)
    [found] = find_patterns(erring(model, data, rates, to={1: 3, 3: 1}))
    assert (found.kind, found.labels) == ("label_cluster", ("L01", "L03"))
    assert found.size == having(data, "L01", "L03").sum()


def test_a_label_that_takes_from_all_is_over_predicted_and_no_cluster(model):
    outcomes = erring(model, table(), 0.15, to=dict.fromkeys([0, 1, 3, 4], 2))
    [found] = find_patterns(outcomes)
    assert (found.kind, found.labels) == ("over_predicted", ("L02",))
    assert found.size == (outcomes.predicted == 2).sum()


def test_multi_label_rows():
    data = table(lambda text: "zebra " + text[7:])
    data["label"] = [[label, "even"][: 2 - row % 2] for row, label in enumerate(data["label"])]
    dataset = load_training(data)
    outcomes = Outcomes.on_new_rows(trainer.train(dataset, Settings("quick"))[0], dataset)
    predicted = dataset.targets.values.copy()
    wrong = np.flatnonzero(np.random.default_rng(1).random(ROWS) < np.where(PLANTED, 0.5, 0.1))
    predicted[wrong] = False
    [found] = find_patterns(predicting(outcomes, predicted))
    assert (found.title, found.size) == ("Texts with 'zebra'", 100)


def test_a_cleaner_is_measured_by_refitting():
    texts, labels = topical(600, signal=0.5)
    others = topical(600, signal=0.8, length=30, seed=1)[0]
    texts = [f"{t}\n> {others[row]}" if row % 3 == 0 else t for row, t in enumerate(texts)]
    model = sortal.train(texts, labels, recipe="tfidf:svm")
    outcomes = Outcomes.out_of_fold(model.fitted, model.run)
    found = find_patterns(outcomes)[0]
    assert (found.kind, found.change.cleaner, found.change.real) == ("quoted", "quotes", True)
    assert found.change.before < 0.85 and found.change.after > 0.98
    assert "--features ngrams+quotes" in found.advice


def test_without_a_run_the_model_is_scored_on_cleaned_texts(model):
    texts, labels = topical(300, LABELS, signal=0.9)
    filler = made_up_words(300, seed=5)
    dataset = load_training([f"{filler[at]}\n> {text}" for at, text in enumerate(texts)], labels)
    [found] = find_patterns(Outcomes.on_new_rows(model, dataset))
    assert (found.kind, found.size, found.change.refitted) == ("cleaner", 300, False)
    assert found.change.before == 1 and found.change.after < 0.3


@pytest.mark.parametrize("texts", [["?"] * 9, ["a", "b", "c", "d", "e", "f", "g", "h", "i"]])
def test_a_few_odd_rows_with_unknown_labels(model, texts):
    dataset = load_labelled(texts, ["new"] * 9, Reading(), model.schema, model.labels, SINGLE_LABEL)
    assert find_patterns(Outcomes.on_new_rows(model, dataset)) == ()


def test_the_description_keeps_text_from_acting(model):
    data = {**table(), "via\x1b[2J": np.where(PLANTED, "kiosk", "web").tolist()}
    found = find_patterns(erring(model, data, PLANTED * 1.0, extra=("via\x1b[2J",)))
    lines = describe_patterns(found).splitlines()
    assert lines[1] == (
        r"  Rows where via\x1b[2J is 'kiosk': 100% of 100 rows wrong, against 0% of the rest."
    )
    assert describe_patterns(()) == ""


def test_the_exact_test_is_fishers_and_adds_up_over_strata():
    wrong, rows = np.arange(200) % 5 == 0, np.array([0, 5, 10, 15, 20, 1, 2, 100, 105, 101])
    one = Strata(np.zeros(200), wrong).log_p(rows)
    assert math.exp(one) == pytest.approx(stats.hypergeom.sf(6, 200, 40, 10))
    first, second = (stats.hypergeom(100, 20, drawn) for drawn in (7, 3))
    tail = sum(first.pmf(errors) * second.sf(6 - errors) for errors in range(8))
    assert math.exp(Strata(np.arange(200) // 100, wrong).log_p(rows)) == pytest.approx(tail)


def test_the_binomial_bound_is_never_too_small():
    hits = np.arange(51)
    bound = log_binomial_tail(hits, np.full(51, 50), 0.2)
    gaps = bound - stats.binom.logsf(hits - 1, 50, 0.2)
    assert gaps.min() > -1e-6 and gaps.max() < 2.5


@needs_shared
def test_contrast_fails_more_often_in_film_reviews():
    model = sortal.train(SHARED / "data/sst2/train.parquet", recipe="ngrams:nbsvm")
    found = find_patterns(Outcomes.out_of_fold(model.fitted, model.run))
    assert "negation" in {pattern.kind for pattern in found}
