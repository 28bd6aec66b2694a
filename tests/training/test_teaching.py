"""Training from names, from a pool and from chosen rows. The teacher here reads n-grams."""

import sqlite3
import stat

import numpy as np
import pytest
from support import made_up_words, topical, write_csv

import sortal
from sortal.features.pretrained.embedding_cache import cached
from sortal.report.model_text import describe_model
from sortal.tables.dataset import Dataset, Inputs, Origins, Targets
from sortal.tables.names import PICK
from sortal.tables.texts import Texts
from sortal.training.teaching import sample, student
from sortal.training.teaching.coach import Coach

POOL, TRUTH = topical(900, 6, signal=0.3)
TEST = topical(900, 6, signal=0.3, seed=1)
WORDS = made_up_words(300 + 20 * 6)
NAMES = {f"L{n:02}": " ".join(WORDS[300 + 20 * n :][:3]) for n in range(6)}


def train(*data, **options):
    return sortal.train(*data, encoder="none", **options)


def score(model, test=TEST):
    return np.mean(np.array(model.predict(test[0])) == test[1])


def dataset(texts, labels, names=NAMES):
    values = np.array([list(names).index(label) for label in labels], np.int32)
    inputs = Inputs(Texts.from_strings(texts))
    return Dataset(inputs, Targets(tuple(names), values), Origins(np.arange(len(texts))))


def coach_for(texts):
    return Coach(Inputs(Texts.from_strings(texts)), encoder="none")


def test_names_alone_give_a_plain_model_that_says_it_is_unmeasured(tmp_path):
    model = train(POOL, names=NAMES)
    assert score(model) > 0.85
    assert model.estimate is None and "unmeasured" in model.summary()
    model.save(tmp_path / "m.sortal")
    loaded = sortal.load(tmp_path / "m.sortal")
    assert loaded.fitted.scorer.all_in_tables and "sortal label" in repr(loaded)
    loaded.update(*topical(30, 6, seed=5))
    assert score(loaded) > 0.85


def test_no_promise_is_made_without_labelled_rows():
    model = train(POOL, names=NAMES, accept_precision=0.6)
    assert not model.predict_columns(TEST[0])["accepted"].any()


def test_a_pool_lifts_a_few_labels():
    few = POOL[:30], TRUTH[:30]
    assert score(train(*few, unlabelled=POOL[30:])) > score(sortal.train(*few)) + 0.15


def test_wrong_names_are_overruled_by_the_labelled_rows():
    swapped = dict(zip(NAMES, np.roll(list(NAMES.values()), 1).tolist(), strict=True))
    assert score(train(POOL, names=swapped)) < 0.1
    assert score(train(POOL[:60], TRUTH[:60], unlabelled=POOL[60:], names=swapped)) > 0.85


def test_a_pool_does_no_harm_where_labels_are_not_topics():
    def coded(texts, seed):
        marks = np.random.default_rng(seed).choice(["a", "b"], len(texts)).tolist()
        return [f"{text} x{mark}" for text, mark in zip(texts, marks, strict=True)], marks

    (texts, labels), test = coded(topical(900, 6, signal=0.8)[0], 0), coded(TEST[0], 1)
    assert score(train(texts[:60], labels[:60], unlabelled=texts[60:]), test) > 0.97


def test_no_held_out_label_reaches_its_teacher(monkeypatch):
    told, teach = [], student.teach

    def spy(sample, known, seed):
        told.append(set(known.rows.tolist()))
        return teach(sample, known, seed)

    monkeypatch.setattr(student, "teach", spy)
    noise = np.random.default_rng(0).permutation(TRUTH[:150]).tolist()
    model = train(POOL[:150], noise, unlabelled=[f"{text} !" for text in POOL])
    assert model.estimate.low < 1 / 6 < model.estimate.high
    for fold, rows in zip(model.run.split.folds, told[1:], strict=False):
        assert rows and rows.isdisjoint(fold.held.tolist())


def test_only_the_random_rows_give_the_estimate_and_the_promise(tmp_path):
    texts, labels = topical(400, 6, signal=0.3)
    hard, guesses = topical(400, 6, signal=0, seed=3)
    drawn = ["random"] * 400 + ["chosen"] * 400
    table = write_csv(
        tmp_path / "l.csv", text=texts + hard, label=labels + guesses, **{PICK: drawn}
    )
    model = sortal.train(table, accept_precision=0.9)
    assert model.estimate.rows == 400 and model.run.held_out.rows.max() < 400
    assert model.estimate.low < score(model) < model.estimate.high
    answers = model.predict_columns(TEST[0])
    right = np.array(answers["predicted"]) == TEST[1]
    assert answers["accepted"].mean() > 0.3 and right[answers["accepted"]].mean() >= 0.9
    assert abs(answers["confidence"].mean() - right.mean()) < 0.05
    assert sortal.train(*TEST, effort="quick").evaluate(table).rows == 400
    assert "400 rows drawn at random" in model.summary()


def test_the_report_and_the_errors_show_only_labelled_rows(tmp_path):
    pool = [f"{text} unread" for text in POOL[90:]]
    model = train(POOL[:90], [*TRUTH[:85], *["L00"] * 5], unlabelled=pool)
    model.save_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "among 90 checked" in " ".join(page.split()) and "by weight" not in page
    assert "unread" not in page and "Row 8" in repr(model.errors)


def test_several_labels_a_text_or_none():
    def mixed(seed):
        (texts, labels), (more, others) = (
            topical(600, 4, signal=0.6, seed=seed + n) for n in (0, 1)
        )
        blank = topical(600, 4, signal=0, seed=seed + 2)[0]
        both = [(f"{texts[n]} {more[n]}", sorted({labels[n], others[n]})) for n in range(600)]
        rows = [[(texts[n], [labels[n]]), both[n], (blank[n], [])][n % 3] for n in range(600)]
        return list(map(list, zip(*rows, strict=True)))

    (texts, labels), test = mixed(0), mixed(10)
    model = train(texts[:90], labels[:90], unlabelled=texts[90:])
    found = model.evaluate(*test).score("micro_f1")
    assert found > 0.85 and model.estimate.low < found


def test_a_fifth_of_the_questions_are_random_and_none_is_a_copy():
    texts = POOL[:300] * 2 + [text.upper() for text in POOL[:300]]
    coach, truth, asked = coach_for(texts), TRUTH[:300] * 3, []
    while batch := coach.questions(
        dataset([texts[q.row] for q in asked], [truth[q.row] for q in asked]), NAMES, 50
    ):
        asked += batch
    assert sorted(question.row % 300 for question in asked) == list(range(300))
    assert [question.random for question in asked[:100]] == ([False] * 4 + [True]) * 20
    assert all(bool(question.suggestions) != question.random for question in asked)


def test_the_random_rows_do_not_depend_on_the_answers():
    coach = coach_for(POOL)
    first = [q.row for q in coach.questions(dataset([], []), NAMES, 50) if q.random]
    chosen = [q.row for q in coach.questions(dataset([], []), NAMES, 200) if not q.random]
    known = dataset([POOL[row] for row in chosen], [TRUTH[row] for row in chosen])
    assert [q.row for q in coach.questions(known, NAMES, 50) if q.random] == first


def test_the_chosen_rows_find_a_topic_without_a_label():
    texts, labels = topical(1500, 6, signal=0.45, shares=[0.197] * 5 + [0.015])
    common = [row for row, label in enumerate(labels) if label != "L05"][:100]
    names = dict(list(NAMES.items())[:5])
    known = dataset([texts[r] for r in common], [labels[r] for r in common], names)
    chosen = [q for q in coach_for(texts).questions(known, names, 30) if not q.random]
    assert "L05" in [labels[question.row] for question in chosen]


def test_the_chosen_rows_are_those_that_the_teacher_may_get_wrong():
    texts, labels = topical(3000, 6, signal=0.22)
    known = dataset(texts[:60], labels[:60])
    coach = coach_for(texts)
    few, every = (coach.questions(known, NAMES, count) for count in (60, 3000))
    hard, usual = (
        np.mean([q.suggestions[0] == labels[q.row] for q in own if not q.random])
        for own in (few, every)
    )
    assert hard < usual - 0.15


def test_no_row_that_may_be_drawn_at_random_is_ever_chosen():
    coach = coach_for(POOL)
    reserved = {q.row for q in coach.questions(dataset([], []), NAMES, 900) if q.random}
    chosen = {q.row for q in coach.questions(dataset([], []), NAMES, 300) if not q.random}
    assert len(reserved) > 150 and len(chosen) == 240 and chosen.isdisjoint(reserved)


@pytest.mark.parametrize(
    ("answer", "problem"), [(None, "No row has a label"), ("a", "only label is 'a'")]
)
def test_answers_with_fewer_than_two_labels_are_refused(answer, problem):
    labelled = sortal.label(POOL[:99], ask=lambda t: [answer] * len(t), budget=10, encoder="none")
    assert ("at least two labels" in repr(labelled)) == bool(answer)
    with pytest.raises(sortal.SortalError, match=problem):
        train(labelled)


@pytest.mark.parametrize("names", [NAMES, NAMES | {"unused": ""}])
def test_many_labelled_rows_need_no_pool_and_no_encoder(monkeypatch, names):
    monkeypatch.setattr(student, "_MOST_LABELLED", 50)
    model = train(POOL[:200], TRUTH[:200], unlabelled=POOL, names=names)
    kinds = [caution.kind for caution in model.cautions]
    assert "rows_left_out" in kinds and score(model) > 0.7
    assert ("label_without_rows" in kinds) == ("unused" in names)
    assert "Left out" not in str(train(POOL[:200], TRUTH[:200], names=names).cautions)


def test_rows_of_weight_0_do_not_teach(tmp_path):
    wrong = [f"L{(int(label[1:]) + 1) % 6:02}" for label in TRUTH[30:300]]
    rows = {"text": POOL[:300], "label": TRUTH[:30] + wrong, "w": [1] * 30 + [0] * 270}
    table = write_csv(tmp_path / "l.csv", **rows)
    model = train(table, weight="w", unlabelled=POOL[300:], names=NAMES)
    assert score(model) > 0.85 and model.fitted.card.teaching.unlabelled


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_fold_may_have_no_weight(tmp_path):
    table = write_csv(tmp_path / "l.csv", text=POOL[:30], label=TRUTH[:30], w=[1] + [0] * 29)
    train(table, weight="w", unlabelled=POOL[30:99])


def test_rows_too_alike_to_measure_do_not_blame_the_effort(tmp_path, caplog):
    model = train(POOL[:1] * 30, TRUTH[:30], unlabelled=POOL[:99], errors=tmp_path / "e.csv")
    assert "too alike" in model.summary() and "effort" not in caplog.text
    assert "every split" not in model.summary()


def test_progress_is_quiet_and_its_curve_drops_a_pool_that_the_model_dropped(monkeypatch, caplog):
    labelled = dataset(POOL[:80], TRUTH[:80], names := NAMES | {"unused": ""})
    monkeypatch.setattr(student.Course, "_is_harmed", lambda *_: True)
    progress = coach_for(POOL).progress(labelled, names)
    assert progress.curve[0][1] < progress.curve[-1][1] and not caplog.text


def test_a_blank_row_beside_a_pool_is_said_to_lack_a_text(caplog):
    train([" ", *POOL[:50]], names=NAMES)
    assert "1 without text" in caplog.text


def test_topics_are_named_by_their_own_words():
    texts, labels = topical(600, 4, signal=0.6)
    topics, own = coach_for(texts).topics(4), made_up_words(380)[300:].reshape(4, 20)
    assert sorted(labels[topic.rows[0]] for topic in topics) == ["L00", "L01", "L02", "L03"]
    assert all(set(t.terms) <= set(own[int(labels[t.rows[0]][1:])]) for t in topics)


def test_a_large_pool_is_sampled_alike_in_any_order(monkeypatch):
    monkeypatch.setattr(sample, "_MOST_ROWS", 100)
    one, other = (
        [own[r] for r in sample.sampled_rows(Texts.from_strings(own))]
        for own in (POOL, POOL[::-1] * 2)
    )
    assert one == other and len(set(one)) == 100


@pytest.mark.parametrize("texts", [["a b", "a b"], ["!", "?"], ["one two", "one three", "four"]])
def test_a_tiny_pool_still_gives_a_model(texts):
    assert train(texts, names=["one", "four"]).predict(["one", "four"]) == ["one", "four"]


def test_embeddings_are_kept_privately_and_without_their_texts(tmp_path, monkeypatch):
    monkeypatch.setenv("SORTAL_CACHE", str(tmp_path))
    asked, file = [], tmp_path / "embeddings.sqlite"

    def lengths(texts, identity="e"):
        def embed(some):
            asked.append(some)
            return np.array([[len(text), 1] for text in some], np.float32)

        return cached(identity, texts, 2, embed)[:, 0].tolist()

    assert lengths(["secret", "ab"]) == [6, 2] and lengths(["abc", "secret"]) == [3, 6]
    assert lengths(["ab"], "other") == [2]
    assert asked == [["secret", "ab"], ["abc"], ["ab"]]
    assert b"secret" not in file.read_bytes() and stat.S_IMODE(file.stat().st_mode) == 0o600
    with sqlite3.connect(file) as cache:
        cache.execute("UPDATE vectors SET vector = x'00'")
    assert lengths(["secret"]) == [6]
    file.write_bytes(b"damaged" * 100)
    assert lengths(["secret"]) == [6]


def test_training_takes_the_encoder_of_the_labelling_and_no_other_pool():
    truth = dict(zip(POOL, TRUTH, strict=True))
    options = {"names": NAMES, "budget": 20, "encoder": "none"}
    labelled = sortal.label(POOL, ask=lambda texts: map(truth.get, texts), **options)
    assert sortal.train(labelled, effort="quick").fitted.card.teaching.encoders == ()
    with pytest.raises(sortal.SortalError, match="its own labels"):
        sortal.train(labelled, unlabelled=TEST[0])
    with pytest.raises(sortal.SortalError, match="cannot be none"):
        sortal.train(labelled, effort="best")


def test_only_rows_with_labels_count_as_trained_on(tmp_path):
    def trained_on(model):
        return describe_model(model.fitted).split("Trained on")[1].splitlines()[0].strip()

    train(POOL, names=NAMES).save(tmp_path / "m.sortal")
    model = sortal.load(tmp_path / "m.sortal")
    assert trained_on(model) == "0 labelled rows"
    model.update(*topical(30, 6, seed=5))
    assert trained_on(model) == "30 labelled rows"
    few = train(POOL[:8], TRUTH[:8], unlabelled=POOL[8:], names=NAMES)
    assert trained_on(few) == "8 labelled rows"
