"""Several text columns: each has its own terms, through every door."""

import numpy as np
import polars as pl
import pytest

import sortal
from sortal.api.serving.served import Served
from sortal.diagnosis.explain.predictions import explain_text
from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.model.recipe import Examples
from sortal.model.recipe_toml import from_toml, to_toml
from sortal.tables.dataset import Inputs, Schema, Targets
from sortal.tables.loading import Reading, load_inputs, load_training
from sortal.tables.texts import Texts
from sortal.training import candidates
from sortal.training.blending.shifts import fit_shifts
from sortal.training.text_columns import with_short_columns

COLUMNS = ["title", "body"]
THINGS = ["boot", "lamp", "café"]


def offers(rows: int, seed: int, things: list[str] = THINGS) -> pl.DataFrame:
    """The title names the label. The body names others, so the joined text tells nothing."""
    random = np.random.default_rng(seed)
    labels = [things[row % len(things)] for row in range(rows)]

    def filler(count: int) -> str:
        return " ".join(f"w{word}" for word in random.integers(0, 300, count))

    titles = [f"{filler(1)}\n{filler(1)} {label} {filler(1)}" for label in labels]
    bodies = [
        " ".join(f"{filler(8)} {thing}" for thing in things if thing != label) for label in labels
    ]
    return pl.DataFrame({"title": titles, "body": bodies, "label": labels})


def accuracy(model: sortal.Model, frame: pl.DataFrame) -> float:
    fitted = model.fitted
    predicted = fitted.names(fitted.predict(load_inputs(frame, fitted.schema)).values)
    return float(np.mean(np.array(predicted) == frame["label"].to_numpy()))


@pytest.fixture(scope="module")
def model() -> sortal.Model:
    return sortal.train(offers(150, 0), text=COLUMNS, label="label")


def test_cells_keep_their_line_breaks_when_rows_are_cut_and_joined():
    cells = {"a": ["x\ny", "", "é"], "b": ["", "p\n", "q"], "c": ["1", "2", ""]}
    for data in cells, pl.DataFrame(cells):
        inputs = load_inputs(data, Schema(text=("a", "b", "c")))
        assert list(inputs.texts) == ["x\ny\n\n1", "\np\n\n2", "é\nq\n"]
        again = Inputs.joined([inputs.slice(1, 3), inputs.take(np.array([0]))])
        found = [list(again.column(number)) for number in (1, 2, 3)]
        assert found == [["", "é", "x\ny"], ["p\n", "q", ""], ["2", "", "1"]]


def test_plain_texts_are_cut_at_their_first_line_breaks():
    inputs = load_inputs(["a\nb\nc\nd", "one", "", "x\ny"], Schema(text=("a", "b", "c")))
    found = [list(inputs.column(number)) for number in (1, 2, 3)]
    assert found == [["a", "one", "", "x"], ["b", "", "", "y"], ["c\nd", "", "", ""]]


def test_each_column_is_normalised_by_itself_and_then_weighted():
    inputs = load_inputs({"a": ["red"], "b": ["red hot big old"]}, Schema(text=("a", "b")))
    features, rows = Features(column_weights=(2, 0.5), joined=False), Corpus(inputs).rows()
    assert features.fit(rows).transform(rows).values.tolist() == [2, 0.25, 0.25, 0.25, 0.25]


def test_only_short_columns_with_text_get_their_own_terms():
    cells = {"a": ["a long body"], "b": ["title"], "c": [""]}
    corpus = Corpus(load_inputs(cells, Schema(text=("a", "b", "c"))))
    assert with_short_columns(Features(), corpus).column_weights == (0, 0.6, 0)
    assert with_short_columns(Features(), Corpus(Inputs(Texts.from_strings(["a"])))) == Features()


def test_a_body_does_not_drown_the_title(model):
    new, options = offers(90, 1), {"text": COLUMNS, "label": "label"}
    assert accuracy(sortal.train(offers(150, 0), recipe="words:svm", **options), new) < 0.5
    assert accuracy(model, new) == 1
    assert accuracy(sortal.train(offers(150, 0), effort="quick", **options), new) > 0.95


def test_a_label_tree_reads_the_columns_apart(monkeypatch):
    monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 2)
    tree = sortal.train(offers(150, 0), text=COLUMNS, label="label", effort="quick")
    assert tree.fitted.task.shortlisted and accuracy(tree, offers(90, 1)) > 0.85  # joined: a third


def test_the_kernel_scores_as_the_members_do(model, tmp_path):
    model.save(tmp_path / "offers.sortal")
    fitted, new = sortal.load(tmp_path / "offers.sortal").fitted, offers(6, 1)
    inputs = load_inputs(new, fitted.schema)
    scores = [member.scores(Corpus(inputs).rows()) for member in fitted.members]
    expected = fitted.bias + np.tensordot(fitted.blend, scores, 1)
    assert fitted.scorer.all_in_tables
    np.testing.assert_allclose(fitted.scorer.score(inputs)[0], expected, atol=1e-3)


def test_one_row_or_plain_text_scores_as_in_a_batch_and_in_the_service(model):
    fitted, rows = model.fitted, offers(3, 1).select(COLUMNS).to_dicts()
    for items in rows, ["boot\nlamp café", "lamp", "café\nboot\nlamp"]:
        batch = fitted.predict(load_inputs(items, fitted.schema))
        alone = [fitted.predict_one(item) for item in items]
        assert [own[0] for own in alone] == Served(fitted).predict(items).predicted == THINGS
        np.testing.assert_allclose([own[1] for own in alone], batch.confidence, atol=1e-5)


@pytest.mark.parametrize("learner", ["svm", "mlp"])
def test_explanations_credit_a_word_where_it_stands(learner):
    recipe = f"words:{learner},column_weights=1+0.5,joined=false"
    fitted = sortal.train(offers(150, 0), text=COLUMNS, label="label", recipe=recipe).fitted
    row = {"title": ["é\nw1 lamp"], "body": ["w2 boot café"]}
    (reasons,) = explain_text(fitted, load_inputs(row, fitted.schema)).reasons
    best = max(reasons.spans, key=lambda span: span.weight)
    assert (reasons.label, best.start, best.end) == ("lamp", 5, 9)
    if reasons.exact:
        parts = reasons.bias + sum(span.weight for span in reasons.spans)
        assert parts == pytest.approx(reasons.score, abs=1e-3)


def test_an_update_learns_a_new_label_from_the_title():
    model, things = sortal.train(offers(150, 0), text=COLUMNS, label="label"), [*THINGS, "sofa"]
    model.update(offers(80, 2, things))
    assert accuracy(model, offers(80, 3, things)) > 0.95


def test_a_size_limit_keeps_the_titles_terms(tmp_path):
    small = sortal.train(offers(150, 0), text=COLUMNS, label="label", max_size=12_000)
    small.save(path := tmp_path / "small.sortal")
    assert path.stat().st_size <= 12_000 and accuracy(small, offers(90, 1)) > 0.95


def test_recipes_keep_their_column_weights_as_toml(model):
    recipes = [member.recipe for member in model.fitted.members]
    assert any(recipe.features.column_weights for recipe in recipes)
    assert from_toml(to_toml(recipes), "offers.toml") == recipes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("column_weights=1", "1 weight, but there are 2 text columns"),
        ("column_weights=1+1+1", "reads text column 3, but there are only 2"),
        ("column_weights=0+0,joined=false", "one of column_weights must be above 0"),
    ],
)
def test_wrong_column_weights_are_refused(settings, message):
    with pytest.raises(sortal.SortalError, match=message):
        sortal.train(offers(30, 0), text=COLUMNS, label="label", recipe=f"words:svm,{settings}")


def test_short_columns_keep_character_ngrams_past_the_work_limit(monkeypatch):
    dataset = load_training(offers(30, 0), reading=Reading(text=tuple(COLUMNS), label=("label",)))
    examples = Examples.of(dataset)
    monkeypatch.setattr(candidates, "_ALL_RECIPES_UP_TO", candidates.work(examples) // 2)
    features = [recipe.features for recipe in candidates.auto_recipes(examples)]
    assert {(own.column_weights, own.joined) for own in features if own.subwords} == {
        ((1, 0), False)
    }


def test_accuracy_leans_towards_rare_labels_only_in_a_long_tail():
    targets = Targets(tuple("abcde"), np.tile(np.int32([0, 0, 1, 2]), 50))
    logits = np.array([[9, 0, 0, 0, 0], [9, 0, 0, 0, 0], [1, 0.5, 0, 0, 0], [1, 0, 0.5, 0, 0]])

    def shifts(support: list[float]) -> list[float]:
        table = np.tile(logits, (50, 1)).astype(np.float32)
        return fit_shifts(table, targets, np.ones(200), np.array(support), "accuracy", False)

    np.testing.assert_allclose(shifts([0.96, *[0.01] * 4]), [0, *[np.log(96) / 4] * 4], rtol=1e-5)
    assert not np.any(shifts([0.6, *[0.1] * 4]))
