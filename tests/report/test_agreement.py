"""Headlines, tiles and tables agree with the cautions, and the advice works as it is written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from markupsafe import Markup
from support import made_up_words, topical, write_csv

import sortal
from sortal.diagnosis.outcomes import Outcomes
from sortal.report.commands import command_line
from sortal.report.html.review import Review

RECIPE = "tfidf:svm"
CLAIMS = re.compile(r"without a person|need no person|need a person|Automate|--accept-precision")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def words_of(html):
    html = re.sub(r"<(style|script|svg)\b.*?</\1>", "", html, flags=re.DOTALL)
    return Markup(html.replace("<t", " <t")).striptags()


def page_of(result):
    result.save_report("page.html")
    return Path("page.html").read_text("utf-8")


def headline(html):
    return words_of(re.search(r"<h[13]>(.*?)</h[13]>", html)[1])


def payments(rows=2_000, merchants=200):
    random, names = np.random.default_rng(0), made_up_words(merchants)
    own, at = random.integers(8, size=merchants), random.integers(merchants, size=rows)
    labels = np.where(random.random(rows) < 0.05, random.integers(8, size=rows), own[at])
    texts = [f"CARD PAYMENT {names[k]} ref {random.integers(10**6, 10**7)}" for k in at]
    return texts, [f"c{label}" for label in labels]


def with_stock_sentence():
    texts, labels = topical(600, signal=0.35)
    return texts + ["please call me back"] * 100, labels + ["L00"] * 60 + ["L01"] * 40


def with_off_topic_texts():
    texts, labels = topical(600, signal=0.5)
    return texts + [f"x{word}q" for word in made_up_words(90)], labels + labels[:90]


@pytest.mark.parametrize("precision", [None, 0.8])
def test_a_late_fall_changes_every_headline_and_claims_nothing(precision):
    texts, labels = topical(900, signal=0.7)
    labels[-25:] = [f"L{(int(label[1:]) + 1) % 3:02}" for label in labels[-25:]]
    rows = {"text": texts, "label": labels, "day": np.arange(900).astype("datetime64[D]")}
    model = sortal.train(rows, date="day", recipe=RECIPE, accept_precision=precision)
    page, view = page_of(model), model._repr_html_()
    for shown in headline(page), headline(view), model.summary().split("\n\n")[1]:
        assert shown.startswith("Expect nearer 72%")
    assert not CLAIMS.search(words_of(page) + words_of(view) + model.summary())


def test_a_test_score_below_the_estimate_leads_the_page():
    model = sortal.train(*topical(300), recipe=RECIPE, test=topical(150, signal=0, seed=1))
    page = page_of(model)
    assert f"It scored {model.test.accuracy:.1%} on the test" in headline(page)
    assert "clearly lower" in headline(model._repr_html_()) and not CLAIMS.search(words_of(page))


def test_scores_on_training_rows_claim_nothing():
    texts, labels = topical(150)
    texts = [f"{text} {'x' * (row + 1)}" for row, text in enumerate(texts)]
    result = sortal.train(texts, labels, recipe=RECIPE).evaluate(texts, labels)
    page = page_of(result)
    assert "had learned" in headline(page) and not CLAIMS.search(words_of(page))
    assert "no guide" in headline(result._repr_html_()) and "no guide" in repr(result)


def test_weighted_figures_are_marked_and_counts_agree(tickets):
    weights = [5 if label == "billing" else 1 for label in tickets[1]]
    rows = {"text": tickets[0], "label": tickets[1], "w": weights}
    model = sortal.train(rows, weight="w", recipe=RECIPE)
    compared = sortal.compare(rows, weight="w", recipe=RECIPE)
    page, right = page_of(model), model.run.held_out.right
    for shown in headline(page), headline(model._repr_html_()), model.summary(), repr(compared):
        assert "by weight" in shown
    assert f"{(~right).sum()} mistakes among 297 checked: {right.mean():.0%}" in words_of(page)
    assert "by weight" in page_of(compared) and "by weight" not in page_of(sortal.train(*tickets))


def test_repeats_are_told_apart_from_new_texts():
    model = sortal.train(*payments(), recipe=RECIPE)
    page, new, again = page_of(model), model.estimate.value, model.estimate.repeats
    assert re.search(rf"{new:.0%} right on new texts, and 9[\d.]+% on repeats", headline(page))
    for words in words_of(page), words_of(model._repr_html_()):
        assert f"{again.share:.0%} of the rows repeat" in words
        assert "On such repeats, expect 9" in words
    assert "on new texts" in headline(model._repr_html_())
    assert "mistakes are of new texts" in words_of(page) and "Rely on it for repeats only" in page
    assert "Do not rely" not in page and "Add examples" not in page


@pytest.mark.parametrize("data", [payments, with_stock_sentence, with_off_topic_texts])
def test_each_precision_in_the_table_gives_the_promise_that_training_does(data):
    model = sortal.train(*data(), recipe=RECIPE)
    goals = Review(Outcomes.out_of_fold(model.fitted, model.run), ()).goals
    assert goals[-1].promise.precision == 0.99 and any(one.promise.share for one in goals)
    for goal in goals:
        again = sortal.train(*data(), recipe=RECIPE, accept_precision=goal.promise.precision)
        assert again.fitted.promise == goal.promise


def test_a_page_has_one_threshold_and_one_share_for_a_promise():
    model = sortal.train(*topical(600, signal=0.25), recipe=RECIPE, accept_precision=0.9)
    result = model.evaluate(*topical(300, signal=0.25, seed=1))
    threshold = f"{model.threshold:.3f}"
    for own, share in (model, model.fitted.promise.share), (result, result.accepted.share):
        words = words_of(page_of(own))
        assert f"90% or more This model {share:.0%} {threshold}" in words
        assert set(re.findall(r"accepts (\d+%) of", words)) == {f"{share:.0%}"}


def test_a_precision_that_the_curve_reaches_by_chance_is_listed_as_such():
    words = words_of(page_of(sortal.train(*topical(150, signal=0.4), recipe=RECIPE)))
    assert "99% or more Cannot be promised: the curve gets there, but" in words


def test_a_comparison_without_skill_keeps_nothing():
    result = sortal.compare(*topical(200, 2, signal=0), recipe=[RECIPE, "naive-bayes"])
    assert result.best.weighted_f1 > result.baseline  # as a coin's would be
    assert [own.kind for own in result.cautions] == ["no_skill"]
    page = page_of(result)
    assert "no better than guessing" in headline(page) and "Keep" not in words_of(page)


def test_labels_that_err_less_than_the_rest_are_not_to_be_merged():
    texts, labels = topical(1_200, 8, signal=0.9)
    model, random = sortal.train(texts, labels, effort="quick"), np.random.default_rng(0)

    def advice(noise):
        swap, given = {"L00": "L01", "L01": "L00"}, []
        for label in labels:
            other = swap.get(label) or f"L{random.integers(2, 8):02}"
            given.append(other if random.random() < (0.2 if label in swap else noise) else label)
        found = model.evaluate(texts, given).patterns
        return next(own.advice for own in found if own.labels == ("L00", "L01"))

    assert "Merge" in advice(0.05) and "Merge" not in advice(0.5)


@pytest.fixture
def columns():
    """Writes multi-label rows that only these flags read rightly."""
    texts, labels = topical(240, signal=0.6)
    tags = [label + "~any" * (row % 3 > 0) for row, label in enumerate(labels)]
    tags[:4] = ["L00~L01~L02"] * 4
    rows = {
        "a": texts,
        "b": texts[::-1],
        "my tags": tags,
        "who": [f"u{n % 40}" for n in range(240)],
    }
    write_csv(Path("my rows.csv"), **rows)
    return ["--text", "a", "--label", "my tags", "--label-separator", "~", "--group", "who"]


def run_advised(cli, printed):
    result = cli(*shlex.split(printed[printed.rindex("sortal train") :])[1:])
    assert result.status == 0, result.err
    assert "new groups" in result.out
    saved = sortal.load(shlex.split(result.out.split("sortal predict ")[1])[0])
    assert sorted(saved.labels) == ["L00", "L01", "L02", "any"]


def test_the_commands_that_an_audit_advises_run_with_the_users_flags(cli, columns):
    command = "audit", "my rows.csv", *columns, "--report", "audit.html"
    cli(*command)
    page = words_of(Path("audit.html").read_text("utf-8"))
    added = re.search(r"Run the same command with (-o \w+\.\w+)", page)[1]
    run_advised(cli, cli(*command, *added.split()).out)


def test_the_command_that_a_comparison_advises_runs_with_the_users_flags(cli, columns):
    own = "--recipe", RECIPE, "--folds", 3, "-o", "my rows.sortal"
    printed, best = cli("compare", "my rows.csv", *columns, *own).out, Path("my rows.sortal")
    before = best.read_bytes()
    run_advised(cli, printed)
    assert best.read_bytes() == before


@pytest.mark.parametrize("effort", [[], ["--effort", "quick"]])
def test_the_flags_that_a_training_page_advises_are_taken(cli, effort):
    for name, seed in ("rows.csv", 0), ("test.csv", 1):
        texts, labels = topical(400, signal=0.4, seed=seed)
        write_csv(Path(name), text=texts, label=["rare"] * 6 + labels[6:])
    command = "train rows.csv --test test.csv --report page.html"
    cli(*command.split(), *effort)
    page = words_of(Path("page.html").read_text("utf-8"))
    advised = re.findall(r"with (--[a-z-]+ [\w.]*\w)( and without --effort quick)?", page)
    assert {flag.split()[0] for flag, _ in advised} == {"--metric", "--accept-precision"}
    for flag, without in advised:
        assert cli(*command.split(), *flag.split(), *([] if without else effort)).status == 0


def test_a_command_line_keeps_only_what_its_path_takes():
    given = {"text": ["a b", "c"], "header": False, "balance": True, "seed": 0, "folds": 3}
    given |= {"group": "who"}
    line = command_line("train:quick", ["x.csv"], given)
    assert line == "sortal train x.csv --balance --text 'a b' --text c --no-header"


def test_a_saved_model_still_tells_of_its_weights_and_its_late_fall(tmp_path):
    texts, labels = topical(300)
    labels[-25:] = ["L00" if label != "L00" else "L01" for label in labels[-25:]]
    columns = {"text": texts, "label": labels, "day": [*range(300)], "worth": [1, 2] * 150}
    sortal.train(columns, date="day", weight="worth", recipe="tfidf:svm").save(tmp_path / "m")
    saved = sortal.load(tmp_path / "m")
    assert "Expect nearer" in repr(saved) and "by weight" in repr(saved)
    assert "late_fall" in [caution.kind for caution in saved.cautions]
