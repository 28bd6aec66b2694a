"""Texts that recur are answered from their own labels, and measured apart from new texts."""

from collections import Counter
from functools import partial, reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import corpus_of, made_up_words, topical, write_csv

import sortal
from sortal.model.linear_kernel import REPEAT
from sortal.model.repeats import Repeats
from sortal.model.scorer import Scorer
from sortal.task import SINGLE_LABEL, with_answers
from sortal.text.forms import text_keys
from sortal.text.preparation import Preparation
from sortal.training.voting import Agreement, count_votes

MERCHANTS = made_up_words(200, seed=3)
STOCK = "please get in touch with me about this"
RECIPE = "ngrams:svm"


def bank_lines(rows, seed, merchants=MERCHANTS, skew=0):
    random, chances = np.random.default_rng(seed), np.arange(1, len(merchants) + 1.0) ** -skew
    own = random.choice(len(merchants), rows, p=chances / chances.sum())
    labels = np.where(random.random(rows) < 0.05, random.integers(8, size=rows), own % 8)
    texts = [f"CARD PAYMENT {merchants[at]} ref {random.integers(10**8)}" for at in own]
    return texts, [f"c{label}" for label in labels]


def with_stock(rows, seed, ending):
    (texts, labels), random = topical(rows, signal=0.4, seed=seed), np.random.default_rng(seed)
    for row in range(0, rows, 5):
        texts[row] = STOCK + ending.format(number=row + seed, name=random.choice(MERCHANTS))
        labels[row] = "L00" if random.random() < 0.6 else "L01"
    return texts, labels


@pytest.mark.parametrize("shards", [False, True])
def test_bank_lines_are_estimated_calibrated_and_accepted(shards, tmp_path):
    texts, labels = bank_lines(2000, 0)
    path = write_csv(tmp_path / "lines.csv", text=texts, label=labels)
    sortal.train(path, accept_precision=0.9, memory="1GB" if shards else None).save(tmp_path / "m")
    model = sortal.load(tmp_path / "m")
    truth, estimate = model.evaluate(*bank_lines(4000, 1)), model.to_dict()["estimate"]
    assert estimate["value"] < 0.3 and estimate["repeats"]["share"] > 0.95
    assert estimate["repeats"]["low"] <= truth.accuracy <= estimate["repeats"]["high"]
    assert truth.calibration_error < 0.02
    assert truth.accepted.share > 0.9 and truth.accepted.precision > 0.9
    assert "On such repeats, expect 9" in model.summary()
    assert model.evaluate(*bank_lines(500, 2, made_up_words(200, seed=4))).accepted.share < 0.02


def test_common_forms_do_not_flatter_the_estimate_for_new_texts():
    assert sortal.train(*bank_lines(2000, 0, skew=1), recipe=RECIPE).estimate.value < 0.3


@pytest.mark.parametrize("ending", ["", " ticket {number}", " says my good friend {name}"])
def test_a_stock_sentence_filed_two_ways_breaks_no_promise(ending):
    new = with_stock(3000, 99, ending)
    for seed in range(3):
        model = sortal.train(*with_stock(1000, seed, ending), recipe=RECIPE, accept_precision=0.95)
        truth = model.evaluate(*new)
        assert truth.accuracy < 0.93
        assert truth.accepted.precision >= 0.95 and truth.accepted.share > 0.5


def test_every_door_gives_a_repeat_the_same_answer():
    model = sortal.train(*with_stock(1000, 0, ""), recipe="stop+ngrams:svm")
    one, columns = model.classify(STOCK.upper()), model.predict_columns([STOCK], top=2)
    assert one.predicted == "L00" and one.confidence == pytest.approx(0.6, abs=0.07)
    assert (columns["predicted"], columns["predicted_2"]) == (["L00"], ["L01"])
    assert columns["confidence"][0] == one.confidence
    chances = model.predict_proba([STOCK])[0]
    assert chances[:2] == pytest.approx([one.confidence, columns["confidence_2"][0]], abs=1e-5)
    assert model.explain(STOCK).recognised and not model.explain("other words").recognised


def test_a_code_that_decides_the_label_is_not_taken_for_an_id():
    def rows(count, seed):
        random = np.random.default_rng(seed)
        codes, names = random.choice([404, 500], count), random.choice(MERCHANTS[:150], count)
        ids = random.integers(10**6, size=count)
        return list(map("the {} page gave error {} on order {}".format, names, codes, ids)), codes

    assert sortal.train(*rows(900, 0), recipe=RECIPE).evaluate(*rows(900, 1)).accuracy > 0.99


def payments(rows, seed, merchants):
    """A large amount decides the label, and otherwise the merchant does."""
    random = np.random.default_rng(seed)
    own, amounts = random.integers(merchants, size=rows), random.choice([*range(7), 900], rows)
    ids, labels = random.integers(10**8, size=rows), np.where(amounts > 100, 4, own % 4)
    return list(map("CARD PAYMENT {} GBP {} ref {}".format, MERCHANTS[own], amounts, ids)), labels


@pytest.mark.parametrize("options", [{"memory": "1GB"}, {"group": "customer"}])
def test_an_amount_still_decides_the_label_where_near_copies_get_no_fit(options, tmp_path):
    (texts, labels), customers = payments(1500, 0, 200), np.arange(1500) % 100
    path = write_csv(tmp_path / "lines.csv", text=texts, label=labels, customer=customers)
    model = sortal.train(path, text="text", label="label", recipe=RECIPE, **options)
    assert model.evaluate(*payments(1000, 1, 200)).accuracy > 0.93


def test_near_copies_count_as_they_come_in_what_a_promise_accepts():
    def rows(count, seed):
        texts, labels = bank_lines(count, seed, skew=0.7)
        codes = {name: f"TO {name[:3]}{at % 24}" for at, name in enumerate(MERCHANTS)}
        return [" ".join(codes.get(word, word) for word in text.split()) for text in texts], labels

    model = sortal.train(*rows(1500, 0), recipe=RECIPE, accept_precision=0.8)
    promise, truth = model.fitted.promise, model.evaluate(*rows(2000, 1)).accepted
    assert promise.share == pytest.approx(truth.share, abs=0.05) and not promise.shortfalls


def test_the_reachable_precision_counts_the_repeats():
    train = partial(sortal.train, *bank_lines(1000, 0), recipe=RECIPE)
    best = train(accept_precision=0.999).fitted.promise.reachable
    assert best > 0.9 and train(accept_precision=best).fitted.promise.accepts_some


def test_a_doubtful_repeat_keeps_the_highest_probability():
    logits = np.array([[0, 9, 0, -1], [0, 0.1, 0, 0], [0, 9, 0, -1]], np.float32)
    chances = np.array([0.3, 0.4, 0.6])
    found = SINGLE_LABEL.probabilities(
        with_answers(SINGLE_LABEL, logits, np.zeros(3, int), chances)
    )
    assert found[:, 0] == pytest.approx(chances) and not found.argmax(axis=1).any()


def test_an_extra_column_that_decides_the_label_still_does():
    def rows(count, seed):
        random = np.random.default_rng(seed)
        own, gold = random.integers(60, size=count), random.random(count) < 0.2
        texts = [f"about the {name} order" for name in MERCHANTS[own]]
        plans, sizes = np.where(gold, "gold", "free").tolist(), random.random(count).tolist()
        labels = np.where(gold, "priority", (own % 3).astype(str)).tolist()
        return {"text": texts, "plan": plans, "size": sizes, "label": labels}

    for extra in ["plan"], ["plan", "size"]:
        model, new = sortal.train(rows(1500, 0), recipe=RECIPE, extra=extra), rows(500, 1)
        assert model.evaluate(new).accuracy > 0.98
        first = [{name: column[row] for name, column in new.items()} for row in range(20)]
        assert [model.classify(row).predicted for row in first] == model.predict(new)[:20]


def test_copies_that_never_recur_leave_the_estimate_to_new_texts():
    texts, labels = topical(200, signal=0.12)
    model = sortal.train(texts * 4, labels * 4, recipe=RECIPE)
    truth = model.evaluate(*topical(2000, signal=0.12, seed=1)).accuracy
    assert model.estimate.low <= truth <= model.estimate.high < 0.95
    assert (model.estimate.repeats.share, model.estimate.repeats.value) == (1, 1)


def test_one_customers_habit_is_no_repeat_for_new_customers():
    texts, labels = topical(200, signal=0)
    columns = {"text": texts * 4, "label": labels * 4, "who": [*range(200)] * 4}
    assert sortal.train(columns, group="who", recipe=RECIPE).estimate.repeats is None


def test_with_dates_the_newest_repeats_are_answered_by_older_rows():
    texts, labels = bank_lines(2000, 0, MERCHANTS[:100])
    texts[1400::2] = topical(300)[0]
    labels[1401::2] = ["c0"] * 300  # the filing changed
    columns = {"text": texts, "label": labels, "day": [*range(2000)]}
    assert sortal.train(columns, date="day", recipe=RECIPE).estimate.repeats.value < 0.4


def test_a_repeat_with_several_labels_gets_its_whole_set():
    texts, labels = bank_lines(1500, 0)
    model = sortal.train(texts, [[label, f"group{label[1] < '4'}"] for label in labels])
    found = model.classify(f"CARD PAYMENT {MERCHANTS[1]} ref 1")
    assert found.predicted == ["c1", "groupTrue"] and found.confidence == pytest.approx(
        0.95, abs=0.03
    )
    assert (model.predict_proba([f"CARD PAYMENT {MERCHANTS[1]} ref 1"]) > 0.5).sum() == 2


def test_a_size_limit_counts_the_repeats(tmp_path):
    sortal.train(*bank_lines(2000, 0), max_size="12kB", accept_precision=0.9).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size <= 12_000


@given(
    st.lists(st.text("ab é7٣!.'\n好\u0301\u200d", max_size=20), min_size=1, max_size=5),
    st.booleans(),
)
def test_the_scoring_kernel_finds_the_keys_that_training_made(texts, by_form):
    corpus = corpus_of(texts)
    exact, forms = text_keys(corpus.tokens(Preparation()))
    keys, rows = forms if by_form else exact, np.zeros(len(texts), np.int32)
    table, none = Repeats.of(keys, rows, rows + 0.5, rows > 0), np.zeros(1, np.float32)
    evidence = Scorer([], none[:0], none, None, table).score(corpus.inputs)[1]
    assert table.keys[evidence[:, REPEAT].astype(int) - 1].tolist() == keys.tolist()
    assert evidence[:, REPEAT].all()


def test_the_keys_are_part_of_the_file_format():
    tokens = corpus_of(["Card payment, ACME ref 12", "card payment acme ref 99"]).tokens(
        Preparation()
    )
    exact, forms = text_keys(tokens)
    assert exact[0] != exact[1] and forms[0] == forms[1]
    step, mix, whole = 0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, (1 << 64) - 1

    def finish(state):
        state = (state ^ state >> 32) * mix & whole
        return state ^ state >> 32

    def hashed(codes, state):
        return finish(reduce(lambda so_far, code: (so_far ^ code) * step & whole, codes, state))

    words = [hashed(map(ord, word), 0) for word in ("card", "payment", ",", "acme", "ref", "12")]
    assert exact[0] == hashed(words, 0)
    assert forms[0] == finish(hashed([*words[:2], *words[3:5]], 1) * step + 1 & whole)


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=30))
def test_votes_match_plain_counting(rows):
    keys, answers, blocks = np.array(rows).T.copy()
    whole, others = count_votes(keys.astype(np.uint64), answers, np.ones(len(rows)), blocks)
    for row, (key, _, block) in enumerate(rows):
        for found, skipped in (whole, None), (others, block):
            plain = Counter(a for k, a, b in rows if k == key and b != skipped)
            first, second = [*sorted(plain.values(), reverse=True), 0, 0][:2]
            assert found.counts[row].tolist() == [first, second, plain.total()]
            assert plain[answers[found.winners[row]]] == first


def test_a_slip_and_a_true_split_are_told_apart():
    slips = np.array([[10, 0, 10]] * 600 + [[9, 1, 10]] * 310 + [[8, 1, 10]] * 90, float)
    agreement = Agreement.fit(np.vstack([slips, [300, 200, 500]]), 12)
    found = agreement.confidence(np.array([[9.0, 1, 10], [300, 200, 500]]))
    assert found == pytest.approx([0.95, 0.6], abs=0.02)


def test_a_rows_own_label_takes_no_part_in_its_score():
    texts, labels = topical(400, signal=0)
    shuffled = np.random.default_rng(0).permutation(labels).tolist()
    repeats = sortal.train(texts * 2, labels + shuffled, recipe=RECIPE).estimate.repeats
    assert repeats.low < 1 / 3 < repeats.high < 0.45


@pytest.mark.parametrize("copies", [1, 3])
def test_near_copies_that_shards_cannot_measure_are_pointed_out(copies, tmp_path):
    texts, labels = topical(500, signal=0.1)
    edited = [f"{text} {word}" for word in MERCHANTS[:copies] for text in texts]
    path = write_csv(tmp_path / "rows.csv", text=edited, label=labels * copies)
    summary = sortal.train(path, memory="1GB").summary()
    assert (
        ("on new texts like these" in summary) == ("are near duplicates" in summary) == (copies > 1)
    )
