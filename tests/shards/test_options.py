"""Each option must mean in shards what it means in memory."""

import numpy as np
import polars as pl
import pytest
from support import arrays_in, topical, write_csv

import sortal
from sortal.tables.loading import load_training
from sortal.tables.reading import Reading
from sortal.training.shards import budget

pytestmark = pytest.mark.usefixtures("scratch")
NEW_TEXTS, NEW_LABELS = topical(1_000, signal=0.2, seed=1)


def both(path, **options):
    return [sortal.train(path, memory=memory, **options) for memory in ("1GB", "all")]


def held_rows(model):
    return model.run.dataset.origins.rows


def customers(tmp_path, days=None):
    """Only a customer's signature tells the label, and each customer's rows lie all over."""
    who = np.arange(3_000) % 150
    texts = [f"{text} from{n} sig{n}" for text, n in zip(topical(3_000, signal=0)[0], who)]  # noqa: B905
    labels = np.random.default_rng(0).choice(["a", "b", "c"], 150)[who]
    day = np.arange(3_000) if days is None else days(who)
    return write_csv(tmp_path / "a.csv", text=texts, label=labels, who=who, day=day), who


def test_whole_groups_are_held_out(tmp_path):
    path, who = customers(tmp_path)
    assert sortal.train(path, memory="1GB").estimate.value > 0.9
    ours, theirs = both(path, group="who", recipe="ngrams:svm")
    assert ours.estimate.split == theirs.estimate.split == "groups"
    assert ours.estimate.low < theirs.estimate.value < ours.estimate.high < 0.6
    held = held_rows(ours)
    assert sorted(held) == np.flatnonzero(np.isin(who, who[held])).tolist()
    assert len(set(who[held])) == 30
    assert arrays_in(ours.fitted.members[0].featurizer) == arrays_in(
        theirs.fitted.members[0].featurizer
    )


def test_a_held_out_group_has_no_twin_in_another(tmp_path):
    texts, labels = topical(1_500, signal=0)
    who = [f"c{n // 10}" if n % 7 else "" for n in range(3_000)]
    path = write_csv(tmp_path / "a.csv", text=texts + texts, label=labels + labels, who=who)
    estimate = sortal.train(path, memory="1GB", group="who").estimate
    assert estimate.low < 1 / 3 < estimate.high


def test_the_newest_rows_are_held_out(tmp_path):
    texts, labels = topical(3_000)
    days = np.random.default_rng(0).permutation(3_000) // 30
    swapped = {"L00": "L01", "L01": "L00"}
    labels = [swapped.get(x, x) if day >= 90 else x for x, day in zip(labels, days, strict=True)]
    dates = (np.datetime64("2024-01-01") + days).astype(str)
    path = write_csv(tmp_path / "a.csv", text=texts, label=labels, day=dates)
    ours, theirs = both(path, date="day", recipe="ngrams:svm")
    assert ours.estimate.split == "newest"
    assert sorted(held_rows(ours)) == np.flatnonzero(days >= 90).tolist()
    assert ours.estimate.value == pytest.approx(theirs.estimate.newest.score, abs=0.05)
    assert ours.fitted.members[0].featurizer.blocks[0].vocabulary.rows == 3_000


def test_a_group_that_began_earlier_is_not_scored_among_the_newest(tmp_path):
    late = lambda who: 9 * ((who >= 140) | (np.arange(3_000) >= 2_850))  # noqa: E731
    path, who = customers(tmp_path, late)
    ours, theirs = both(path, date="day", group="who", recipe="ngrams:svm")
    assert sorted(held_rows(ours)) == np.flatnonzero(who >= 140).tolist()
    assert sorted(held_rows(ours)) == theirs.run.held_out.rows.tolist()


def test_one_date_for_all_rows_gives_no_estimate(tmp_path):
    path, _ = customers(tmp_path, np.zeros_like)
    assert [model.estimate for model in both(path, date="day", recipe="ngrams:svm")] == [None] * 2


@pytest.fixture
def with_extras(tmp_path):
    """The desk tells L00 from the rest, and the price L01. The prices show their notation early."""
    texts, labels = topical(3_000, signal=0)
    desks = [f"desk {chr(97 + n // 500)}{'xy'[x == 'L00']}" for n, x in enumerate(labels)]
    prices = [f"{9 if x == 'L01' else 1},{n % 1_000:03}" for n, x in enumerate(labels)]
    prices[0] = "0,5"
    return write_csv(tmp_path / "a.csv", text=texts, label=labels, desk=desks, price=prices)


def test_extra_columns_give_the_fit_in_memory(with_extras, none_held):
    ours, theirs = both(with_extras, extra=["desk", "price"], recipe="tfidf:svm,tolerance=1e-4")
    assert ours.fitted.schema == theirs.fitted.schema
    ours, theirs = (model.fitted.members[0] for model in (ours, theirs))
    assert arrays_in(ours.featurizer) == arrays_in(theirs.featurizer)
    ours, theirs = (m.head.linear().weights * m.head.linear().steps for m in (ours, theirs))
    assert np.linalg.norm(ours - theirs) < 0.02 * np.linalg.norm(theirs)


def test_extra_columns_count_in_the_estimate_and_in_a_comparison(with_extras):
    options = {"memory": "1GB", "extra": ["desk", "price"]}
    assert sortal.train(with_extras, **options).estimate.value > 0.95
    assert sortal.compare(with_extras, recipe="tfidf:svm", **options).best.accuracy > 0.95


def test_a_category_of_too_many_values_is_refused(with_extras, monkeypatch):
    monkeypatch.setattr(budget, "_BYTES_A_TERM", 1_000_000)
    with pytest.raises(sortal.SortalError, match="'price' has over "):
        sortal.train(with_extras, memory="1GB", extra="price:category")


@pytest.mark.parametrize("options", [{"effort": "quick"}, {"accept_precision": 0.9}])
def test_the_size_limit_holds(sorted_file, tmp_path, options):
    models = both(sorted_file, max_size="12kB", **options)
    models[0].save(path := tmp_path / "small.sortal")
    assert path.stat().st_size <= 12_000 and models[0].fitted.members[0].recipe.keep
    ours, theirs = (model.evaluate(NEW_TEXTS, NEW_LABELS).accuracy for model in models)
    assert ours > theirs - 0.03
    if estimate := models[0].estimate:
        assert estimate.low < ours < estimate.high


def test_mistakes_and_the_report_are_of_held_out_rows(sorted_file, tmp_path):
    lines = sorted_file.read_text().splitlines()
    lines[3] = "no label,"
    sorted_file.write_text("\n".join(lines))
    errors, report = tmp_path / "errors.csv", tmp_path / "report.html"
    model = sortal.train(sorted_file, memory="1GB", errors=errors, report=report)
    whole = sortal.train(sorted_file, recipe="ngrams:svm", errors=tmp_path / "whole.csv")
    ours, theirs = pl.read_csv(errors), pl.read_csv(tmp_path / "whole.csv")
    assert ours.columns == theirs.columns
    assert len(ours) == round(model.estimate.rows * (1 - model.estimate.value)) > 10
    rows = load_training(sorted_file, None, Reading())
    every = zip(rows.inputs.texts, rows.origins.rows, rows.origins.lines, strict=True)
    assert {(one.text, one.row, one.line) for one in model.errors} < set(every)
    # The finished model has learned these rows, and would find less in them that misled.
    pushes = ([sum(w.weight for w in one.words) for one in own.errors] for own in (model, whole))
    ours, theirs = map(np.mean, pushes)
    assert ours == pytest.approx(theirs, rel=0.15)
    page = report.read_text()
    assert "Training report" in page and "held out at random" in page


def test_a_report_without_held_out_rows(sorted_file, tmp_path):
    model = sortal.train(sorted_file, memory="1GB", effort="quick", report=tmp_path / "a.html")
    assert "not yet measured" in (tmp_path / "a.html").read_text()
    with pytest.raises(sortal.SortalError, match="quick holds none out"):
        model.errors  # noqa: B018
