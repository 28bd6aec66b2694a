import threading
from dataclasses import replace

import numpy as np
import pytest
from support import arrays_in, only, topical, weights_of

import sortal
from sortal.model.file import from_bytes, to_bytes


def accuracy(model, texts, labels):
    return np.mean([a == b for a, b in zip(model.predict(texts), labels, strict=True)])


def reloaded(model):
    return sortal.Model(from_bytes(to_bytes(model.fitted)))


def with_pairs(rows, labels, seed):
    """Each text is two texts, with both their labels."""
    halves = topical(rows, labels, seed=seed), topical(rows, labels, seed=seed + 100)
    texts = [f"{a} {b}" for a, b in zip(halves[0][0], halves[1][0], strict=True)]
    return texts, [sorted({a, b}) for a, b in zip(halves[0][1], halves[1][1], strict=True)]


@pytest.mark.parametrize("recipe", ["counts:multinomial", "binary+ngrams:complement,min_df=1"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_naive_bayes_equals_one_fit(recipe, multi_label):
    texts, labels = with_pairs(200, 3, 0) if multi_label else topical(200, 3)
    order = sorted(range(200), key=lambda row: "L02" in labels[row])  # the third label comes late
    texts, labels = [texts[row] for row in order], [labels[row] for row in order]
    model = sortal.train(texts[:60], labels[:60], recipe=recipe)
    assert len(model.labels) == 2
    for start, stop in (60, 61), (61, 150), (150, 200):
        model.update(texts[start:stop], labels[start:stop])
        model = reloaded(model)
    updated = model.fitted.members[0]
    whole = sortal.train(texts, labels, recipe=recipe).fitted.members[0]
    assert arrays_in(updated.head) == arrays_in(whole.head)
    vocabularies = [member.featurizer.blocks[0].vocabulary for member in (updated, whole)]
    assert np.array_equal(vocabularies[0].hashes, vocabularies[1].hashes)
    assert model.fitted.card.rows == 200 and model.fitted.card.updates == 3


def test_naive_bayes_remembers_a_correction_that_its_counts_outweigh():
    texts, labels = topical(300, signal=0.9)
    model, wanted = sortal.train(texts, labels, recipe="naive-bayes"), set(labels) - {labels[0]}
    assert model.update(texts[:1], [min(wanted)]).missed == 0
    assert model.predict([texts[0], f"{texts[0]} again"]) == [min(wanted), labels[0]]


LINEAR = [
    {"effort": "quick"},
    {},
    {"recipe": "tfidf:logistic"},
    {"recipe": "nbsvm"},
    {"effort": "quick", "max_size": "9kB"},
]


@pytest.mark.parametrize("options", LINEAR, ids=str)
@pytest.mark.parametrize("known", [2, 4])
def test_a_new_label_takes_its_own_texts_and_no_others(options, known):
    rows, test = topical(150 * known, known + 1), topical(600, known + 1, seed=1)
    *old, new = sorted(set(rows[1]))
    model = sortal.train(*only(rows, *old), **options)
    before = accuracy(model, *only(test, *old))
    result = model.update(*only(rows, new))
    model = reloaded(model)
    assert result.new_labels == (new,) and model.labels == [*old, new]
    assert accuracy(model, *only(test, new)) > 0.85
    assert accuracy(model, *only(test, *old)) > before - 0.08


def test_a_new_label_of_long_texts_leaves_the_labels_that_share_its_subject():
    def rows(seed):
        """Of 200 words, 6 tell the label and 30 the subject, which three labels share."""
        random, labels = np.random.default_rng(seed), np.arange(600) % 6
        kinds = [("any", 164), ("subject{subject}", 30), ("label{label}", 6)]
        texts = [
            " ".join(
                f"{kind.format(label=label, subject=label // 3)}x{word}"
                for kind, count in kinds
                for word in random.integers(8 * count, size=count)
            )
            for label in labels
        ]
        return texts, labels.tolist()

    model, test = sortal.train(*only(rows(0), *range(5)), effort="quick"), rows(1)
    model.update(*only(rows(0), 5))
    assert min(accuracy(model, *only(test, 3, 4)), accuracy(model, *only(test, 5))) > 0.95


@pytest.mark.parametrize("labels", [2, 12])
def test_more_rows_come_close_to_training_on_all(labels):
    texts, names = topical(60 * labels, labels, signal=0.2)
    test, cut = topical(2000, labels, signal=0.2, seed=1), 20 * labels
    model = sortal.train(texts[:cut], names[:cut], effort="quick")
    before = accuracy(model, *test)
    model.update(texts[cut:], names[cut:])
    whole = accuracy(sortal.train(texts, names, effort="quick"), *test)
    assert before + 0.05 < accuracy(model, *test) > whole - 0.03


def test_a_batch_of_one_label_does_not_swallow_the_rest():
    model, test = sortal.train(*topical(600), effort="quick"), topical(900, seed=1)
    before = accuracy(model, *test)
    model.update(*only(topical(900, seed=2), "L00"))
    assert accuracy(model, *test) > before - 0.02


@pytest.mark.parametrize(
    ("labels", "options"),
    [(2, {"effort": "quick"}), (4, {}), (4, {"recipe": "tfidf:multinomial"})],
    ids=str,
)
def test_a_run_of_corrections_about_one_label_ends_near_retraining(labels, options):
    old, later, test = (topical(2000, labels, signal=0.15, seed=seed) for seed in range(3))
    model, texts = sortal.train(*old, **options), only(later, "L00")[0]
    missed = [text for text in texts if model.classify(text).predicted != "L00"][:60]
    assert len(missed) > 30
    for text in missed:
        model.update([text], ["L00"])
    whole = sortal.train(old[0] + missed, old[1] + ["L00"] * len(missed), **options)
    assert set(reloaded(model).predict(missed)) == {"L00"}
    assert accuracy(model, *test) > accuracy(whole, *test) - 0.015


@pytest.mark.parametrize("recipe", ["tfidf:svm", "tfidf:svm,c=3"])
@pytest.mark.parametrize("balance", [False, True])
def test_one_of_two_labels_grows_from_five_rows_to_near_retraining(recipe, balance):
    rows, test = (topical(2000, 2, signal=0.15, seed=seed) for seed in range(2))
    common, rare = only(rows, "L00"), only(rows, "L01")
    options = {"recipe": recipe, "balance": balance}
    model = sortal.train(common[0] + rare[0][:5], common[1] + rare[1][:5], **options)
    for start in range(5, len(rare[0]), 20):
        model.update(*(column[start : start + 20] for column in rare))
    assert accuracy(model, *test) > accuracy(sortal.train(*rows, **options), *test) - 0.015


@pytest.mark.parametrize("sequence", ["a label grows", "errors"])
def test_a_sequence_with_several_labels_a_text_ends_near_retraining(sequence):
    rows, test = list(zip(*with_pairs(1500, 5, 0), strict=True)), with_pairs(1000, 5, 1)
    rare = [row for row in rows if "L04" in row[1]]
    common = [row for row in rows if "L04" not in row[1]]
    first, later = (common + rare[:5], rare[5:]) if "grows" in sequence else (rows[:300], rare)

    def columns(rows):
        return [text for text, _ in rows], [labels for _, labels in rows]

    model = sortal.train(*columns(first), effort="quick")
    if sequence == "errors":
        later = [row for row in later if model.classify(row[0]).predicted != row[1]]
    for start in range(0, len(later), 20):
        model.update(*columns(later[start : start + 20]))
    whole = sortal.train(*columns(first + later), effort="quick")
    assert len(later) > 30
    assert model.evaluate(*test).micro_f1 > whole.evaluate(*test).micro_f1 - 0.015


def test_a_rare_label_loses_its_favour_as_it_catches_up():
    model = sortal.train(
        *topical(600, 3, signal=0.15, shares=[0.49, 0.49, 0.02]),
        balance=True,
        metric="macro_recall",
    )
    assert np.ptp(model.fitted.rule.shifts) > 2
    model.update(*topical(600, 3, signal=0.15, seed=1, shares=[0.2, 0.2, 0.6]))
    rarity = -np.log(model.fitted.card.label_rows)
    assert np.diff(model.fitted.rule.shifts) == pytest.approx(np.diff(rarity), abs=0.15)


def test_several_labels_a_text():
    texts, labels = with_pairs(900, 5, 0)
    late = [row for row in range(900) if "L04" in labels[row] or row % 4 == 0]
    early = sorted(set(range(900)) - set(late))
    model = sortal.train([texts[r] for r in early], [labels[r] for r in early], effort="quick")
    model.update([texts[r] for r in late], [labels[r] for r in late])
    test = with_pairs(500, 5, 1)
    whole = sortal.train(texts, labels, effort="quick").evaluate(*test).micro_f1
    assert model.evaluate(*test).micro_f1 > whole - 0.03
    for wanted in ["L01", "L04"], []:
        assert model.update(texts[:1], [wanted]).missed == 0
        assert model.classify(texts[0]).predicted == wanted


@pytest.mark.parametrize("options", LINEAR, ids=str)
@pytest.mark.parametrize("labels", [2, 5])
def test_one_correction_flips_its_text_and_little_else(options, labels):
    model = sortal.train(*topical(100 * labels, labels), **options)
    texts, truth = topical(500, labels, seed=1)
    before = accuracy(model, texts, truth)
    for text, label in (texts[0], min(set(truth) - {truth[0]})), (texts[1], "new"):
        assert model.update([text], [label]).missed == 0
        assert reloaded(model).classify(text).predicted == label
    assert accuracy(model, texts, truth) > before - 0.03


def test_a_linear_model_on_svd_components_takes_a_correction():
    model = sortal.train(*topical(40), recipe="tfidf+svd3:svm")
    assert model.update(["some text"], ["new"]).missed == 0
    assert reloaded(model).predict(["some text"]) == ["new"]


def test_corrections_that_contradict_are_reported():
    model = sortal.train(*topical(100), effort="quick")
    assert model.update(["same words"] * 2, ["L00", "L01"], corrections=True).missed == 1


def test_a_pruned_model_stays_small():
    model = sortal.train(*topical(900), effort="quick", max_size="9kB")
    assert model.fitted.members[0].recipe.keep
    assert model.update(*topical(900, seed=1)).new_features == 0
    assert len(to_bytes(model.fitted)) < 9_100


def test_new_categories_are_learned_and_old_ones_kept():
    def rows(senders, labels):
        count = 30 * len(senders)
        return {"text": topical(count)[0], "sender": senders * 30, "label": labels * 30,
                "size": np.arange(count) % 7 / 2}  # fmt: skip

    model = sortal.train(rows(["m", "n"], ["x", "y"]), extra=["sender", "size"], effort="quick")
    model.update(rows(["a", "b", "z"], ["y", "x", "new"]))
    asked = {"text": [""] * 5, "sender": [*"mnabz"], "size": [1.0] * 5}
    assert reloaded(model).predict(asked) == ["x", "y", "y", "x", "new"]


def test_a_word_of_one_text_is_learned_but_not_spelled():
    model = sortal.train(*topical(100), effort="quick")
    for _ in range(2):
        model.update(["card 4929123456781234"], ["L01"])
    assert model.predict(["4929123456781234"]) == ["L01"]
    assert b"4929123456781234" not in to_bytes(model.fitted)


@pytest.mark.parametrize("recipe", ["tfidf:mlp,epochs=1", "tfidf+svd5:gaussian"])
def test_other_members_are_refused(recipe):
    model = sortal.train(*topical(60), recipe=recipe)
    before = model.fitted
    with pytest.raises(sortal.SortalError, match=r"cannot be updated.*Train again"):
        model.update(*topical(10))
    assert model.fitted is before


def test_the_old_model_is_untouched_and_threads_do_not_matter():
    old = sortal.train(*topical(400, 20), effort="quick")
    arrays, results = weights_of(old), []
    for threads in 1, 3:
        model = sortal.Model(old.fitted)
        model.update(*topical(50, 20, seed=1), corrections=True, threads=threads)
        results.append(weights_of(model))
    assert weights_of(old) == arrays and results[0] == results[1] != arrays


def test_threads_may_predict_and_update_at_once():
    model, seen = sortal.train(*topical(100), effort="quick"), []
    words = [f"word{number}" for number in range(6)]
    writers = [threading.Thread(target=model.update, args=([w], [w])) for w in words]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        seen += [*model.predict(words), model.classify(words[0]).predicted]
    assert set(seen) <= set(model.labels) and model.predict(words) == words


def test_the_estimate_is_withdrawn_or_measured_again():
    model = sortal.train(*topical(200, signal=0.2))
    result = model.update(*topical(50, seed=1))
    assert model.estimate is None and model.run is None and "does not apply" in str(result)
    new, (texts, labels) = topical(50, seed=2), topical(300, signal=0.2, seed=3)
    result = model.update(*new, holdout=(texts + new[0], labels + new[1]))
    assert result.estimate == model.estimate and model.estimate.rows == 300
    assert model.estimate.value == pytest.approx(accuracy(model, texts, labels))
    with pytest.raises(sortal.SortalError, match="Every row of the holdout repeats"):
        model.update(*new, holdout=new)
    with pytest.raises(sortal.SortalError, match="Set some rows aside"):
        model.update(*new, holdout=0.2)


def test_a_promise_needs_a_holdout_or_is_dropped():
    model = sortal.train(*topical(500, signal=0.2), accept_precision=0.9)
    new, old_threshold = topical(100, signal=0.2, seed=1), model.threshold
    with pytest.raises(sortal.SortalError, match=r"promises 90%.*--holdout.*--drop-promise"):
        model.update(*new)
    model.update(*new, holdout=topical(1000, signal=0.15, seed=2))
    assert model.threshold > old_threshold
    assert reloaded(model).evaluate(*topical(2000, signal=0.15, seed=3)).accepted.precision > 0.89
    assert model.update(*new, drop_promise=True).promise_dropped and model.threshold is None


def test_a_python_label_is_taken_as_it_is_with_a_notice(caplog):
    model = sortal.train(*topical(60), effort="quick")
    assert model.update(["some text"], ["l00 "]).new_labels == ("l00 ",)
    assert "beside 'L00'" in caplog.text


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_update_follows_balance(multi_label):
    def rows(count, seed, shares):
        texts, labels = topical(count, 3, signal=0.15, seed=seed, shares=shares)
        return texts, [[label] for label in labels] if multi_label else labels

    old, new = (rows(count, count, [0.6, 0.35, 0.05]) for count in (300, 1_500))
    fitted = sortal.train(*old, recipe="tfidf:svm", balance=True).fitted
    rare, found = rows(500, 1, [0, 0, 1])[0], []
    for balance in True, False:
        model = sortal.Model(replace(fitted, card=replace(fitted.card, balance=balance)))
        model.update(*new)
        found.append(np.mean(["L02" in answer for answer in model.predict(rare)]))
    assert found[0] > found[1] + 0.03


def test_balanced_naive_bayes_weighs_old_and_new_rows_together():
    texts, labels = topical(600, 3)
    even = [row for label in set(labels) for row in np.flatnonzero(np.array(labels) == label)[:50]]
    old = [texts[row] for row in even], [labels[row] for row in even]
    new = topical(200, 3, seed=1, shares=[0.8, 0.15, 0.05])
    options = {"recipe": "counts:multinomial", "balance": True}
    model = sortal.train(*old, **options)
    model.update(*new)
    whole = sortal.train(old[0] + new[0], old[1] + new[1], **options)
    ours, theirs = (each.fitted.members[0].head.linear() for each in (model, whole))
    assert ours.weights * ours.steps == pytest.approx(theirs.weights * theirs.steps, abs=1e-3)
    assert ours.bias == pytest.approx(theirs.bias, abs=1e-3)
