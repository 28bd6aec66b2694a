import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from markupsafe import Markup
from support import TICKETS, made_up_words, topical, write_csv

import sortal
from sortal.api.audit import audit
from sortal.diagnosis.curves import recipe_scores
from sortal.diagnosis.outcomes import Outcomes
from sortal.model.decisions import Predictions
from sortal.report import html
from sortal.report.html.drift import drift_fragment
from sortal.report.html.review import Review

MOST_BYTES = 3_000_000


def words_of(page):
    return Markup(re.sub(r"<(style|script)>.*?</\1>", "", page, flags=re.DOTALL)).striptags()


def sections_of(page):
    return re.findall(r'<section id="(\w+)"', page)


def page_of(model):
    return html.training_page(model.fitted, model.run)


def evaluation_page(model, texts, labels):
    result = model.evaluate(texts, labels)
    return html.evaluation_page(result.outcomes, result)


def test_a_training_page_leads_with_the_models_own_figures(auto_model):
    page = page_of(auto_model)
    words, promise = words_of(page), auto_model.fitted.promise
    wrong = (~Outcomes.out_of_fold(auto_model.fitted, auto_model.run).right).sum()
    assert f"<h1>Expect {auto_model.estimate.value:.0%} of new texts" in page
    assert f"{wrong} mistakes among 297" in words and f"All {wrong}, most confident first" in words
    assert f"{promise.share:.0%} need no person, at a precision of 80%" in words
    assert words.index("What to do next") < words.index("This page holds samples of your texts")
    assert sections_of(page) == [
        *("automation", "patterns", "labels", "curves", "confusion", "learning", "mistakes"),
        *("recipes", "model"),
    ]
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(sections_of(page))
    assert "tickets.csv" in page and str(TICKETS.parent) not in page


@pytest.mark.parametrize("screened", [False, True])
def test_a_training_page_scores_every_recipe_on_the_same_rows(tickets, monkeypatch, screened):
    if screened:
        monkeypatch.setattr("sortal.training.schedule.SMALL_ROWS", 0)
        monkeypatch.setattr("sortal.training.splitting.folds.SMALL_ROWS", 0)
        monkeypatch.setattr("sortal.training.schedule._SCREEN_FROM_WORK", 0)
    model = sortal.train(*tickets)
    found = recipe_scores(model.fitted, model.run)
    rows = model.run.split.folds[0].held if screened else np.arange(297)
    assert found.rows == len(rows)
    assert found.model == Outcomes.out_of_fold(model.fitted, model.run).right[rows].mean()
    kept = {own.recipe for own in found.recipes if own.kept}
    assert kept == {str(member.recipe) for member in model.fitted.members}
    scores, words = {own.recipe: own.score for own in found.recipes}, words_of(page_of(model))
    assert scores.keys() == set(map(str, model.run.tried))
    assert all(f"{n}{' Kept' * (n in kept)}{score:.1%}" in words for n, score in scores.items())
    if not screened:
        alone = sortal.train(*tickets, recipe=model.run.tried[0])
        assert scores[str(model.run.tried[0])] == pytest.approx(alone.estimate.value)


def test_the_precision_that_a_page_suggests_can_be_kept(tickets):
    page = page_of(sortal.train(*tickets))
    share, precision = re.search(r"about (\d+)% of.*?--accept-precision ([\d.]+)", page).groups()
    promise = sortal.train(*tickets, accept_precision=float(precision)).fitted.promise
    assert promise.share == pytest.approx(int(share) / 100, abs=0.05)


def test_confidence_is_not_blamed_for_the_noise_of_few_texts(auto_model):
    held = Outcomes.out_of_fold(auto_model.fitted, auto_model.run)

    def trust(rows, right):
        values = (held.truth.values[:rows] + (np.arange(rows) >= right)) % 6
        chosen = Predictions(values, np.full(rows, 0.8), np.ones(rows, bool))
        return Review(replace(held, rows=held.rows[:rows], chosen=chosen), ()).trust

    assert "can be taken at face value" in trust(200, 160)
    assert "more texts are needed" in trust(20, 13)
    assert "Do not take" in trust(200, 130)


def test_a_quick_model_is_said_to_be_unmeasured(quick_model):
    page = page_of(quick_model)
    assert "not yet measured" in page and "none of your texts" in page
    assert sections_of(page) == ["model"]


def test_a_quick_model_is_judged_by_its_test_rows(quick_model, tickets):
    unseen = [f"{text} {word}" for text, word in zip(tickets[0], made_up_words(50), strict=False)]
    result = quick_model.evaluate(unseen + ["hello"] * 50, tickets[1][:50] + ["new"] * 50)
    words = words_of(
        html.training_page(quick_model.fitted, quick_model.run, result.outcomes, result)
    )
    assert f"right label to {result.accuracy:.0%} of 100 test texts" in words
    assert "No training rows were held out" in words and "has never seen new" in words


def test_a_model_without_skill_gets_a_warning_first():
    page = page_of(sortal.train(*topical(200, 2, signal=0), recipe="tfidf:svm"))
    assert "What to do next Do not rely on this model yet" in words_of(page)


def test_a_page_without_mistakes_or_with_one_row():
    texts, labels = topical(100, 2, signal=0.9)
    model = sortal.train(*topical(100, 2, signal=0.9, seed=1), effort="quick")
    for rows in (100, 1):
        page = evaluation_page(model, texts[:rows], labels[:rows])
        assert "right label to 100" in page
        assert sections_of(page) == ["automation", "labels", *["curves"] * (rows > 1), "model"]


def test_a_multi_label_page():
    texts, labels = topical(300, 4, signal=0.25)
    lists = [[label, "any"] if at % 3 else [label] for at, label in enumerate(labels)]
    model = sortal.train(texts, lists, recipe="tfidf:svm")
    page = page_of(model)
    assert f"<h1>Expect a micro F1 of {model.estimate.value:.2f} on" in page
    assert "confusion" in sections_of(page)
    unseen = evaluation_page(model, topical(20, seed=1)[0], [["new"], []] * 10)
    assert "has never seen new" in words_of(unseen) and "no label" in unseen


def test_a_network_shows_its_losses(tickets):
    words = words_of(page_of(sortal.train(*topical(150), recipe="words:mlp")))
    assert "Loss training validation" in words and "Epoch" in words


@pytest.mark.parametrize("count", [80, 1_000])
def test_many_long_labels_and_texts_stay_small_and_say_what_is_left_out(count):
    random, words = np.random.default_rng(0), made_up_words(count)
    names = [f"{word}_{'好&_' * 40}" for word in words]
    model = sortal.train([*words, *words], names * 2, effort="quick")
    said, meant = random.integers(count, size=(2, 12_000 if count < 100 else 3_000))
    texts = [f"{words[at]} {'好<' * 250}" for at in said]
    result = model.evaluate(texts, [names[at] for at in meant])
    page = html.evaluation_page(result.outcomes, result, patterns=())
    assert len(page.encode()) < MOST_BYTES
    assert re.search(r"A sample of [\d,]+ of the [\d,]+ mistakes", page)
    assert ("These are the 50 most confused" in page) == (count > 80)


def test_a_comparison_page_ranks_recipes_and_draws_a_setting(tickets):
    result = sortal.compare(*tickets, recipe="tfidf:svm", vary="c=0.001,1", folds=3)
    page = html.comparison_page(result)
    assert sections_of(page) == ["recipes", "setting"]
    assert re.findall(r"<td><bdi class=.recipe.>(.*?)</bdi>", page) == [
        own.recipe for own in result.results
    ]
    assert f"right label to {result.best.accuracy:.1%} of 297 texts" in page


def test_an_audit_page_points_to_the_lines(tmp_path):
    texts, labels = topical(200, signal=0.8)
    labels[5] = "L00" if labels[5] != "L00" else "L01"
    rows = {"text": [*texts, texts[9], "odd one"], "label": [*labels, "lone", "alone"]}
    findings = audit(write_csv(tmp_path / "rows.csv", **rows))
    planted = next(doubt for doubt in findings.doubtful if doubt.row == 5)
    words = words_of(html.audit_page(findings))
    assert "1 of 202 labels looks wrong" in words and f"{texts[5]}Flagged" in words
    suggestion = f"suggested {planted.predicted} {planted.confidence:.0%} confidence"
    assert f"Labelled {labels[5]}, {suggestion} · line 7" in words
    assert f"2 copies, labelled {labels[9]} or lone line 11, line 202" in words
    assert "Fill or merge 2 rare labels" in words
    unchecked = replace(findings, agreement=None, doubtful=())
    assert "<h1>The labels could not be checked" in html.audit_page(unchecked)


def test_fragments_have_no_script_and_style_only_themselves(quick_model, tickets):
    fragments = {
        "297 texts": html.model_fragment(quick_model.fitted, quick_model.run),
        "on 297 rows": html.evaluation_fragment(quick_model.evaluate(*tickets)),
        "only recipe": html.comparison_fragment(sortal.compare(*tickets, recipe="tfidf:svm")),
        "297 labels": html.audit_fragment(audit(*tickets)),
        "<script>my parcel": html.explanation_fragment(quick_model.explain("<script>my parcel")),
        "Share Before Now": drift_fragment(quick_model.drift(tickets[0]), ()).replace("<t", " <t"),
        "most telling words": html.terms_fragment(quick_model.explain(), 6),
    }
    for expected, fragment in fragments.items():
        assert expected in words_of(fragment) and "<script" not in fragment
        style = re.sub(r"/\*.*?\*/", "", re.search("<style>(.*)</style>", fragment, re.DOTALL)[1])
        selectors = ",".join(re.findall(r"([^{}]+)\{", style)).split(",")
        assert all(selector.strip().startswith(".sortal") for selector in selectors)


def test_one_of_a_thing_is_in_the_singular(quick_model, tickets):
    texts, labels = topical(200, signal=0.8)
    result = quick_model.evaluate(tickets[0][:1], ["other"])
    pages = {
        "1 mistake among 1 checked": html.evaluation_page(result.outcomes, result),
        "1 text under conflicting": html.audit_page(audit([*texts, texts[9]], [*labels, "lone"])),
    }
    for expected, page in pages.items():
        words = words_of(page.replace("<t", " <t"))
        assert expected in words
        assert not re.search(r"(?<![\d.,])1 (mistake|text|label|duplicate|time)s\b", words)


def test_a_label_without_rows_is_not_among_the_weakest():
    texts, labels = topical(300, 20, signal=0.9)
    result = sortal.train(texts, labels, effort="quick").evaluate(texts, ["L00", "L01"] * 150)
    assert {own.label for own in result.weakest(2)} == {"L00", "L01"}
    for page in html.evaluation_page(result.outcomes, result), result._repr_html_():
        table = re.search(r'<table class="labels">.*?</table>', page, re.DOTALL)[0]
        assert sorted(re.findall(r"<tr><td><bdi[^>]*>(\w+)", table)) == ["L00", "L01"]
        assert "leaves out 18 labels that the model predicted" in page and "weakest 12" not in page


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_row_has_the_same_number_in_the_page_and_the_sheet(tmp_path, suffix):
    texts, labels = topical(200, signal=0.3)
    rows, paths = pl.DataFrame({"text": texts, "label": labels}), []
    for name, half in ("a", rows[:100]), ("b", rows[100:]):
        paths.append(tmp_path / f"{name}.{suffix}")
        getattr(half, f"write_{suffix}")(paths[-1])
    model, findings = sortal.train(paths, recipe="tfidf:svm"), audit(paths)
    sheets = pl.DataFrame(model.errors.to_columns()), findings.sheet()
    for page, sheet in zip((page_of(model), html.audit_page(findings)), sheets, strict=True):
        listed = re.split('id="(?:mistakes|doubts)"', page)[1]
        items = re.findall(r'<p dir="auto">(.*?)</p>.*?<bdi>[ab]\.\w+ (line|row) (\d+)<', listed)
        assert items
        for text, column, number in items:
            assert int(number) in sheet.filter(text=words_of(text))[column]


def test_compare_accepts_the_names_of_recipes_on_a_page(auto_model, tickets):
    names = sorted(set(re.findall(r'<bdi class="recipe">(.*?)</bdi>', page_of(auto_model))))
    compared = sortal.compare(*tickets, recipe=names, folds=2)
    assert len(names) > 5 and sorted(own.recipe for own in compared.results) == names
