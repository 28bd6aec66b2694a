"""`sortal.label` spends its budget, and wastes no answer whatever goes wrong."""

import json
from pathlib import Path

import numpy as np
import pytest

import sortal
from sortal import SortalError
from sortal.tables.answers.file import AnswerFile

pytestmark = pytest.mark.usefixtures("coach")
TEXTS = [f"text {n}" for n in range(12)]


def parity(texts):
    return [("even", "odd")[int(text.split()[1]) % 2] for text in texts]


def label(ask=parity, data=TEXTS, **keywords):
    return sortal.label(data, ask=ask, **{"names": ["even", "odd"], "budget": 10} | keywords)


def second_batch(ask):
    return lambda texts: parity(texts) if "text 0" in texts else ask(texts)


def test_the_budget_counts_every_question_and_measuring_waits_until_it_is_read(coach):
    batches = []

    def ask(texts):
        batches.append(len(texts))
        return [None, *(f" {name.upper()}\n" for name in parity(texts[1:]))]

    labelled = label(ask)
    assert batches == [4, 4, 2]
    assert labelled.texts == [TEXTS[row] for row in (1, 2, 3, 5, 6, 7, 9)]
    assert labelled.labels == parity(labelled.texts)
    assert labelled.random == [False, True, False, True, False, False, False]
    dataset, pool = labelled.for_training()
    assert list(pool.inputs.texts) == [TEXTS[row] for row in (0, 4, 8, 10, 11)]
    assert dataset.model_labelled
    assert [caution.kind for caution in labelled.cautions] == ["model_labelled"]
    assert coach.measured == 0
    assert repr(labelled).splitlines()[:3] == [
        "7 texts labelled, 2 drawn at random; 3 skipped.",
        "Expect 75% accuracy (95% confidence interval 50-90%), judging by 2 random rows.",
        "The score is still rising, so more labels will help.",
    ]
    assert repr(labelled).count("agreement with that model") == 1
    assert labelled._repr_html_().count("agreement with that model") == 1
    assert json.loads(json.dumps(labelled.to_dict()))["estimate"]["value"] == 0.75
    assert coach.measured == 1


def test_a_person_may_be_behind_the_function(rows):
    assert label(by_person=True, output="out.csv").cautions == ()
    assert {row[3] for row in rows()[1:]} == {"person"}


def test_the_same_call_resumes_and_the_pool_may_run_out(coach):
    label(output="out.csv", budget=5)
    assert label(None.__eq__, output="out.csv", budget=5).texts == TEXTS[:5]
    assert coach.made == 1
    assert label(output="out.csv", budget=99).texts == TEXTS


@pytest.mark.parametrize("kind", [ConnectionError, KeyboardInterrupt])
def test_an_exception_hands_over_the_answers(kind, coach, rows):
    def failing(texts):
        yield "even"
        raise kind

    with pytest.raises(kind) as caught:
        label(second_batch(failing))
    assert caught.value.labelled.texts == TEXTS[:5]
    assert "attribute has 5 answers" in caught.value.__notes__[0]
    finished = label(data=caught.value.labelled, names=None)
    assert (finished.texts, coach.made) == (TEXTS[:10], 1)
    finished.save("out.csv")
    finished.save("out.csv")
    assert [row[0] for row in rows()[1:]] == TEXTS[:10]


@pytest.mark.parametrize(
    ("answers", "message", "kept"),
    [
        (["even", "od", {"a": 1}, "odd"], "2 of 4 texts, such as 'text 5': 'od' is not", [4, 7]),
        (["even"], "given 4 texts but gave 1 answer,", []),
        ("even", "given 4 texts but gave 'even'", []),
        (None, "given 4 texts but gave None", []),
    ],
)
def test_bad_answers_cost_no_good_ones(answers, message, kept, rows):
    with pytest.raises(SortalError, match=message) as caught:
        label(second_batch(lambda texts: answers), output="out.csv")
    assert [row[0] for row in rows()[1:]] == [TEXTS[row] for row in (0, 1, 2, 3, *kept)]
    assert caught.value.batch == (TEXTS[4:8], answers)


def test_answers_that_cannot_be_written_are_still_handed_over(monkeypatch):
    def full(*arguments):
        raise SortalError("Cannot write out.csv: No space left on device.")

    monkeypatch.setattr(AnswerFile, "write", full)
    with pytest.raises(SortalError, match="No space") as caught:
        label(output="out.csv")
    assert caught.value.labelled.labels == parity(TEXTS[:4])


def test_labels_keep_their_type_and_without_names_any_answer_is_one():
    assert label(lambda _: np.array([0, 1, 1, 0]), names=[0, 1], budget=4).labels == [0, 1, 1, 0]
    found = label(lambda _: ["Spam", "spam ", ["ham", "SPAM"], []], names=None, budget=4)
    assert found.labels == [["Spam"], ["Spam"], ["Spam", "ham"], []]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"ask": "gpt"}, "takes a function"), ({"budget": 0.5}, "takes the number")],
)
def test_slips_are_refused_first(keywords, message):
    with pytest.raises(SortalError, match=message):
        label(data=Path("absent.csv"), **keywords)
