"""Labels that are paths: scores by level, and the deepest answer that keeps a promise."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import f1_score
from support import made_up_words, write_csv

import sortal
from sortal.api.serving.served import Served
from sortal.model import file
from sortal.model.taxonomy import Taxonomy, depths_of
from sortal.tables import assembly
from sortal.tables.dataset import Targets
from sortal.training.held_out import HeldOut
from sortal.training.level_promise import HeldOutPaths, promise_by_level

BOOTS, SANDALS = "Clothing > Footwear > Boots", "Clothing > Footwear > Sandals"
PATHS = [BOOTS, SANDALS, "Clothing > Tops > Shirts", "Clothing > Tops", "Toys > Other", "Spam"]
WORDS = made_up_words(400)
TREE = {"level_separator": " > ", "recipe": "tfidf:logistic"}


def shop(rows, seed=0):
    """Each level of a path has its own words, but half of the shoes do not say which they are."""
    random, texts = np.random.default_rng(seed), []
    labels = random.choice(PATHS, rows).tolist()
    names = sorted({part for path in PATHS for part in path.split(" > ")})
    for label in labels:
        parts = label.split(" > ")
        said = parts[:2] if "Footwear" in parts and random.random() < 0.5 else parts
        own = [300 + 4 * names.index(part) + random.integers(4) for part in said * 2]
        texts.append(" ".join(WORDS[[*own, *random.integers(300, size=6)]]))
    return texts, labels


def is_right(answer, truth):
    return f"{truth} > ".startswith(f"{answer} > ")


TRAIN, NEW = shop(1500), shop(1500, seed=1)


@pytest.fixture(scope="module", params=["flat", "label tree"])
def promised(request):
    with pytest.MonkeyPatch.context() as patch:
        many = request.param == "label tree"
        patch.setattr(assembly, "MANY_LABELS", 3 if many else 500)
        options = TREE | ({"recipe": None} if many else {})
        model = sortal.train(*TRAIN, accept_precision=0.97, **options)
    assert model.fitted.task.shortlisted == many
    return sortal.Model(file.from_bytes(file.to_bytes(model.fitted)))


def test_a_parent_is_given_where_its_children_cannot_be_told_apart(promised):
    columns = promised.predict_columns(NEW[0])
    answers, accepted = np.array(columns["predicted"]), columns["accepted"]
    right = np.array(list(map(is_right, answers, NEW[1])))
    assert accepted.mean() > 0.97
    assert right[accepted].mean() >= 0.97
    assert 0.1 < np.mean(answers == "Clothing > Footwear") < 0.2
    assert right[np.isin(answers, [BOOTS, SANDALS]) & accepted].mean() >= 0.96

    scores = promised.evaluate(*NEW)
    assert scores.accepted.precision == pytest.approx(right[accepted].mean())
    depths = np.char.count(answers, ">") + 1
    for own, expected in zip(scores.levels, promised.to_dict()["promise"]["levels"], strict=True):
        ends = accepted & (depths == own.level)
        assert (own.share, own.precision) == pytest.approx((ends.mean(), right[ends].mean()))
        assert expected["share"] == pytest.approx(own.share, abs=0.06)
    assert f"{scores.levels[2].share:.0%} of texts reach level 3" in repr(scores)
    assert "of texts reach level 3, with" in promised.summary()
    assert f"reach level 2; {scores.levels[1].share:.0%} of texts stop there" in repr(scores)
    assert promised.fitted.promise.shortfalls == ()


def test_confidence_is_the_sum_of_the_labels_beneath(promised):
    columns, chances = promised.predict_columns(NEW[0], top=2), promised.predict_proba(NEW[0])
    beneath = [[is_right(own, label) for label in promised.labels] for own in columns["predicted"]]
    sums, accepted = (chances * beneath).sum(axis=1), columns["accepted"]
    assert columns["confidence"][accepted] == pytest.approx(sums[accepted], abs=1e-3)
    cut = np.array(columns["predicted"]) == "Clothing > Footwear"
    assert list(np.array(columns["predicted_2"])[cut]) == [
        promised.labels[own] for own in chances[cut].argmax(axis=1)
    ]


def test_every_door_gives_the_same_answer(promised):
    texts = [*NEW[0][:40], "", "unheard of"]
    columns = promised.predict_columns(texts)
    expected = columns["predicted"], columns["confidence"].tolist(), columns["accepted"].tolist()
    assert "Clothing > Footwear" in expected[0]
    assert expected[2][-2:] == [False, False]
    assert expected[0][-1] in PATHS
    assert promised.predict(texts) == pickle.loads(pickle.dumps(promised)).predict(texts)
    assert promised.predict(texts) == [promised.explain(own).predicted for own in texts]
    assert tuple(map(list, Served(promised.fitted).predict(texts))) == expected
    names, confidence, accepted = map(list, zip(*map(promised.classify, texts), strict=True))
    assert (names, pytest.approx(confidence), accepted) == expected


def test_scores_by_level_equal_those_of_cut_paths():
    model = sortal.train(*TRAIN, **TREE)
    truth = ["Garden > Tools > Spades > Small", *NEW[1][1:]]
    levels, predicted = model.evaluate(NEW[0], truth).to_dict()["levels"], model.predict(NEW[0])
    assert set(predicted) == set(PATHS)
    assert len(levels) == 4
    for own in levels:
        cut = [[str(p.split(" > ")[: own["level"]]) for p in each] for each in (truth, predicted)]
        assert own["weighted_f1"] == pytest.approx(f1_score(*cut, average="weighted"))
        assert own["accuracy"] == pytest.approx(np.mean(np.equal(*cut)))
    expected = [own.accuracy for own in model.estimate.levels]
    assert expected == pytest.approx([own["accuracy"] for own in levels[:3]], abs=0.03)
    assert expected[2] == pytest.approx(model.estimate.value)


def test_a_repeat_that_is_filed_under_two_siblings_gets_their_parent():
    stock = {"shoes for sale": [BOOTS, SANDALS] * 150, "see photo": [BOOTS, "Spam"] * 150}
    stock["wellies"] = [BOOTS] * 600
    texts = [*TRAIN[0], *(text for text, labels in stock.items() for _ in labels)]
    labels = [*TRAIN[1], *(label for own in stock.values() for label in own)]
    model = sortal.train(texts, labels, accept_precision=0.95, **TREE)
    model = sortal.Model(file.from_bytes(file.to_bytes(model.fitted)))
    shoes, photo, wellies = map(model.classify, stock)
    assert shoes == ("Clothing > Footwear", pytest.approx(300 / 301), True)
    assert (wellies.predicted, wellies.accepted, photo.accepted) == (BOOTS, True, False)


def test_a_parent_of_every_label_is_no_answer():
    noise = [" ".join(text.split()[-6:]) for text in NEW[0][:500]]
    texts, labels = TRAIN[0] + noise, TRAIN[1] + NEW[1][:500]
    plain, rooted = (
        sortal.train(texts, [root + own for own in labels], accept_precision=0.95, **TREE)
        for root in ("", "Shop > ")
    )
    assert "Shop" not in rooted.predict(noise)
    assert rooted.fitted.promise.thresholds[1:] == pytest.approx(
        plain.fitted.promise.thresholds, abs=0.02
    )
    assert rooted.fitted.promise.share == pytest.approx(plain.fitted.promise.share, abs=0.01)
    assert plain.fitted.promise.share < 0.9


def test_an_update_adds_a_path_and_sets_the_thresholds_again():
    model = sortal.train(*TRAIN, accept_precision=0.95, **TREE)
    kites = [f"kite string {word}" for word in WORDS[:30]]
    model.update(kites, ["Toys > Outdoor > Kites > Small"] * 30, holdout=NEW)
    assert len(model.fitted.rule.taxonomy.paths) == len(model.labels) == 7
    assert model.evaluate(*(later := shop(1500, seed=2))).accepted.precision >= 0.95
    assert "Clothing > Footwear" in model.predict(later[0])
    model.update(kites, ["Toys > Other"] * 30, drop_promise=True)
    assert "Clothing > Footwear" not in model.predict(later[0])


def test_a_taxonomy_that_does_not_fit_its_model_is_damage(promised):
    rule = replace(promised.fitted.rule, taxonomy=Taxonomy.of(PATHS[:3], " > "))
    with pytest.raises(sortal.SortalError, match="damaged"):
        file.from_bytes(file.to_bytes(replace(promised.fitted, rule=rule)))


def simulated(rows, seed, top, deep):
    """Rows that are predicted A > x, whose levels are right less often than their masses say."""
    random, labels = np.random.default_rng(seed), ("A > x", "A > y", "B > z")
    above, below = 1 - top * random.random(rows) ** 2, 1 - deep * random.random(rows)
    masses = np.column_stack([above, above * below])
    truth = 2 - (random.random((rows, 1)) < masses**2).sum(axis=1)
    each = np.arange(rows)
    held = HeldOut(each, Targets(labels, truth), np.ones(rows), each, each)
    held = held.with_predictions(masses, 0 * each, masses[:, 1])
    return HeldOutPaths.along(held, masses, Taxonomy.of(labels, " > "))


def true_precisions(promise, population):
    """Returns the precision of all answers, and of the deep ones."""
    depths = depths_of(population.masses, promise.thresholds)
    chances = population.masses[np.arange(len(depths)), depths - 1] ** 2
    return [chances[own].mean() if own.any() else 1 for own in (depths > 0, depths > 1)]


@pytest.mark.parametrize(("top", "deep"), [(0.12, 0.1), (0.2, 0.02), (0.01, 0.25)])
def test_the_promise_holds_for_all_answers_and_for_the_deep_ones_alone(top, deep):
    population = simulated(20_000, 999, top, deep)
    promises = [promise_by_level(0.9, simulated(1_000, seed, top, deep)) for seed in range(150)]
    precisions = np.array([true_precisions(own, population) for own in promises])
    assert np.all((precisions < 0.9).mean(axis=0) <= 0.06)
    assert np.mean([len(own.thresholds) == 2 for own in promises]) > 0.7
    assert np.median(precisions.min(axis=1)) < 0.94


def test_a_level_that_cannot_keep_the_promise_is_never_given():
    held = simulated(2_000, 0, 0.001, 0.01)
    coin = np.random.default_rng(1).random(2_000) < 0.15
    held = replace(held, targets=held.targets.with_values(coin.astype(int)))
    promise = promise_by_level(0.9, held)
    assert set(depths_of(held.masses, promise.thresholds)) == {1}


def in_columns(texts, labels):
    cells = zip(*([*label.split(" > "), "", ""][:3] for label in labels), strict=True)
    return {"text": texts, **dict(zip(("top", "middle", "leaf"), cells, strict=True))}


def test_levels_in_columns_on_the_command_line(cli, tmp_path):
    rows = write_csv(tmp_path / "rows.csv", **in_columns(*TRAIN))
    levels = "--levels", "top", "--levels", "middle", "--levels", "leaf"
    options = "--recipe", "tfidf:svm", "--accept-precision", "0.95", "-o", "shop.sortal"
    trained = cli("train", str(rows), *levels, *options, "--test", str(rows), "--report", "a.html")
    assert "% at top (weighted F1 " in trained.out
    assert sortal.load("shop.sortal").labels == sorted(PATHS)
    apart = write_csv(tmp_path / "apart.csv", **in_columns(*NEW))
    joined = write_csv(tmp_path / "joined.csv", text=NEW[0], label=NEW[1])
    first, second = (cli("evaluate", "shop.sortal", str(own), "--json") for own in (apart, joined))
    found = json.loads(first.out)["levels"]
    assert found == json.loads(second.out)["levels"]
    assert [own["name"] for own in found] == ["top", "middle", "leaf"]
    assert ",Clothing > Footwear," in cli("predict", "shop.sortal", str(apart)).out


def quick(labels, **options):
    texts = TRAIN[0][: 10 * len(labels)]
    return sortal.train(texts, labels * 10, effort="quick", **options)


@pytest.mark.parametrize(
    ("separator", "given", "expected"),
    [
        (" > ", ["A  >  b ", "A > c > ", "D >"], ["A > b", "A > c", "D"]),
        (" - ", ["Tops - T-shirts", "Tops - Vests"], ["Tops - T-shirts", "Tops - Vests"]),
        ("/", ["/Arts/Music", "/Arts"], ["Arts", "Arts/Music"]),
    ],
)
def test_paths_are_tidied(separator, given, expected):
    assert quick(given, level_separator=separator).labels == expected


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["A > b", "A > > c"], {}, r"gap in the path 'A > > c': level 2 .* 10 rows \(rows 1, 3"),
        (["A > b", "> c"], {}, "level 1 is empty"),
        (["A/b", "A/c"], {}, "No label has a second level"),
        ([["A > b", "C"], ["C"]], {}, "each row has one path"),
        (["A > b|C", "C"], {"label_separator": "|"}, "each row has one path"),
        (["A > b", "C"], {"level_separator": ""}, "separator is empty"),
        (["A > b", "C"], {"levels": ["a", "b"]}, "levels= names a column"),
        (["A > b", "C"], {"unlabelled": ["one", "two"]}, "labelled rows alone"),
    ],
)
def test_unusable_paths_are_refused(labels, options, message):
    with pytest.raises(sortal.SortalError, match=message):
        quick(labels, **{"level_separator": " > "} | options)


@pytest.mark.parametrize(
    ("top", "options", "message"),
    [
        (["A", ""], {}, r"level 1 is empty.*\(line 3\)"),
        (["A", "B > C"], {}, "Choose another with --level-separator"),
        (["A", "B"], {"label": "top"}, "not both"),
        (["A", "B"], {"memory": "1GB"}, "--levels needs all rows in memory"),
    ],
)
def test_unusable_columns_are_refused(top, options, message, tmp_path):
    rows = write_csv(tmp_path / "a.csv", text=TRAIN[0][:2], top=top, leaf=["x", "y"])
    with pytest.raises(sortal.SortalError, match=message):
        sortal.train(rows, levels=["top", "leaf"], **options)


@pytest.mark.parametrize(
    ("labels", "slip"),
    [
        (["A > x", "A > x", "B > x", "B > y"], "'x' is under 'A' (20 rows) and 'B' (10 rows)"),
        (["A > Other", "B > Other", "A > A"], None),
        (["Men > Shoes", "Men > Hats", "Women > Shoes", "Women > Hats"], None),
        (["A > x", "B > x", "C > x"], None),
    ],
)
def test_a_child_under_two_parents_is_pointed_out_unless_it_seems_meant(labels, slip):
    model = quick(labels, level_separator=" > ")
    found = [own.message.split(": ")[1] for own in model.cautions if own.kind == "two_parents"]
    assert found == [slip] * bool(slip)
    assert model.labels == sorted(set(labels))


@pytest.mark.parametrize(
    ("labels", "advice"),
    [(PATHS, "' > '"), (["it/vpn", "it/mail", "hr/pay"], "/"), (["Sci/Tech", "World"], None)],
)
def test_labels_that_look_like_paths_are_pointed_out(labels, advice):
    found = [own.message for own in quick(labels).cautions if own.kind == "path_labels"]
    assert [own.split("--level-separator ")[1] for own in found] == [advice] * bool(advice)
