"""Every door works on a label tree, and stays short."""

import numpy as np
import pytest
from support import made_up_words

import sortal
from sortal.api.serving.service import Service
from sortal.diagnosis import refits
from sortal.diagnosis.explain.tree_paths import TreePaths
from sortal.features.corpus import Corpus
from sortal.learners.tree.head import SHARPNESS
from sortal.learners.tree.learner import LabelTree
from sortal.tables.dataset import Inputs
from sortal.tables.texts import Texts

LABELS = 130
WORDS = made_up_words(LABELS + 200).tolist()
NAMES = [f"L{number:03}" for number in range(LABELS)]


@pytest.fixture(scope="module", autouse=True)
def _few_are_many():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sortal.tables.assembly.MANY_LABELS", 100)
        yield


def rows(several, each=8, seed=0):
    """Each label has one word of its own. With `several`, every other row has two labels."""
    random, texts, labels = np.random.default_rng(seed), [], []
    for row in range(LABELS * each):
        own = {row % LABELS, random.integers(LABELS) if several and row % 2 else row % LABELS}
        texts.append(" ".join(WORDS[at] for at in (*own, *LABELS + random.integers(200, size=3))))
        labels.append([NAMES[at] for at in sorted(own)] if several else NAMES[row % LABELS])
    return texts, labels


@pytest.fixture(scope="module", params=[False, True], ids=["one", "several"])
def several(request):
    return request.param


@pytest.fixture(scope="module")
def model(several):
    texts, labels = rows(several)
    labels[0] = labels[2]  # so that there is a mistake
    trained = sortal.train(texts, labels)
    assert trained.fitted.task.shortlisted
    return trained


def test_ranks_agree_with_predictions_and_probabilities(model, several):
    texts = rows(several, 1, seed=1)[0]
    ranked, every = model.rank(texts, 3), model.predict_proba(texts)
    for own, answer in zip(ranked.labels, model.predict(texts), strict=True):
        assert sorted(own[: len(answer)]) == answer if several else own[0] == answer
    assert ranked.probabilities[:, 0] == pytest.approx(every.max(axis=1))
    with pytest.raises(sortal.SortalError, match="32 at most, not 33"):
        model.rank(texts, 33)


def test_an_evaluation_is_short_and_names_the_words_that_misled(model, several):
    texts, labels = rows(several, 2, seed=1)
    texts[0], labels[0] = f"{WORDS[7]} {WORDS[-1]}", labels[4]
    texts[2], labels[2] = WORDS[9], ["new"] if several else "new"
    found = model.evaluate(texts, labels)
    assert len(found.per_label) == LABELS + 1 and len(repr(found).splitlines()) < 60
    assert f"The weakest 15 of {LABELS + 1} labels" in repr(found)
    assert len(found.ranking) == 5 and found.ranking[0].precision > 0.95
    mistakes = {own.row: own for own in found.errors}
    assert mistakes[2].words[0].text == WORDS[9]
    assert several or mistakes[0].words[0].text == WORDS[7]


def test_explanations_find_each_labels_word(model):
    (reasons,) = model.explain(f"{WORDS[-1]} {WORDS[5]}").reasons
    assert (reasons.label, reasons.words[0].text, reasons.exact) == (NAMES[5], WORDS[5], False)
    assert model.explain("").reasons[0].words == ()
    cells = model.predict_columns(WORDS[:LABELS] * 3, explain=True)["explanation"]
    assert [cell.split(": ")[-1] for cell in cells] == WORDS[:LABELS] * 3
    terms = model.explain(top=1)
    assert [own.terms[0].text for own in terms] == WORDS[:LABELS]
    assert len(repr(terms).splitlines()) == 32 and "commonest 30 of 130" in terms._repr_html_()


def test_a_labels_weights_are_the_sum_along_its_paths():
    texts, labels = rows(several=False)
    member = sortal.train(texts, labels, recipe="words:tree,trees=2,leaf=8").fitted.members[0]
    head, inputs = member.head, Inputs(Texts.from_strings(texts[:2]))
    table = np.zeros((len(head.sizes), len(head.bias)))
    table[np.repeat(np.arange(len(head.sizes)), head.sizes), head.nodes] = head.weights
    matrix = member.featurizer.transform(Corpus(inputs).rows())
    margins, sums = matrix @ table.astype(np.float32), np.zeros((2, LABELS))

    def descend(node, total):
        if not head.children[node]:
            sums[:, head.firsts[node]] += total * SHARPNESS * head.step / 2
        for child in range(head.firsts[node], head.firsts[node] + head.children[node]):
            descend(child, total + margins[:, child])

    for root in head.roots:
        descend(root, 0)
    linear = TreePaths(member).linear(inputs, np.array([[0, 9], [1, -1]], np.int32))
    found = linear.scores(Corpus(inputs).rows()).diagonal()
    assert found == pytest.approx([sums[0, 0] - sums[0, 9], sums[1, 1]], rel=1e-4)


@pytest.mark.parametrize("features", ["words+subwords", "chars", "words,svd=150"])
def test_other_features_are_explained_too(features):
    name, _, setting = features.partition(",")
    recipe = f"{name}:tree,{setting}".rstrip(",")
    found = sortal.train(*rows(several=False, each=4), recipe=recipe)
    (reasons,) = found.explain(f"{WORDS[-1]} {WORDS[5]}").reasons
    assert (reasons.label, reasons.words[0].text) == (NAMES[5], WORDS[5])


def test_extra_columns_get_their_part():
    texts, labels = rows(several=False, each=4)
    table = {"text": [text.split(" ", 1)[1] for text in texts], "desk": labels, "label": labels}
    found = sortal.train(table, text="text", label="label", extra="desk", effort="quick")
    (reasons,) = found.explain({"text": WORDS[-1], "desk": NAMES[3]}).reasons
    assert reasons.label == NAMES[3] and reasons.columns[0].weight > 0


def test_a_word_counts_only_in_the_text_column_where_it_was_learned():
    texts, labels = rows(several=False, each=4)
    titles, bodies = zip(*(text.split(" ", 1) for text in texts), strict=True)
    table = {"title": titles, "body": bodies, "label": labels}
    recipe = "words:tree,column_weights=1+0.5,joined=false"
    found = sortal.train(table, text=["title", "body"], label="label", recipe=recipe)
    (reasons,) = found.explain({"title": WORDS[5], "body": WORDS[6]}).reasons
    assert reasons.label == NAMES[5] and [word.text for word in reasons.words] == [WORDS[5]]


def test_the_report_is_drawn(model, tmp_path):
    model.save_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "Would more labelled texts help?" in page and f">{WORDS[0]}</mark>" in page


def test_a_slow_tree_is_not_fitted_again(model, tmp_path, monkeypatch):
    monkeypatch.setattr(refits, "_TREE_BYTES", 0)
    monkeypatch.delattr(LabelTree, "fit")
    model.save_report(tmp_path / "page.html")
    assert "would take too long" in (tmp_path / "page.html").read_text("utf-8")


def test_an_audit_flags_planted_labels(several):
    texts, labels = rows(several, each=12)
    planted = list(range(0, 2 * LABELS, 14))
    for row in planted:
        labels[row] = labels[row + 50]
    found = sortal.audit(texts, labels)
    worst = {doubt.row for doubt in found.doubtful[: len(planted) + 3]}
    flagged = {doubt.row for doubt in found.flagged}
    assert len(worst & {*planted}) >= len(planted) - 2
    assert len(flagged & {*planted}) > len(planted) / 2 and len(flagged - {*planted}) <= 3


def test_the_service_predicts_and_explains(model, tmp_path):
    model.save(tmp_path / "many.sortal")
    service = Service(tmp_path / "many.sortal")
    served = service.live.current
    assert list(service.predict(served, WORDS[:3]).predicted) == model.predict(WORDS[:3])
    assert served.explain([WORDS[2]])[0]["reasons"][0]["label"] == NAMES[2]


def test_the_estimator_gives_what_it_was_given(several):
    texts, labels = rows(several)
    y = np.array([np.isin(NAMES, own) for own in labels], int) if several else np.array(labels)
    classifier = sortal.TextClassifier(effort="quick").fit(texts, y)
    assert classifier.model_.fitted.task.shortlisted
    assert classifier.score(texts, y) > 0.9
    assert classifier.predict_proba(WORDS[:3]).argmax(axis=1).tolist() == [0, 1, 2]


def test_a_tree_is_compared_with_a_flat_learner(several):
    found = sortal.compare(*rows(several), recipe=["words:tree", "words:svm"], folds=2)
    assert len(found.results) == 2 and min(own.micro_f1 for own in found.results) > 0.8


def test_a_size_limit_reserves_no_room_for_every_label_of_a_repeat(tmp_path):
    # With a byte for each of 600 labels, the repeats alone would be over any limit.
    texts = [f"{word} {WORDS[row % 7]}" for row, word in enumerate([*made_up_words(600)] * 3)]
    labels = [[f"L{row % 600}", f"M{row % 5}"] for row in range(len(texts))]
    model = sortal.train(texts, labels, recipe="words:tree", max_size="2MB")
    model.save(path := tmp_path / "m.sortal")
    assert path.stat().st_size <= 2_000_000 and not model.fitted.members[0].recipe.keep
