import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import made_up_words, topical

import sortal
from sortal.diagnosis.explain.credit import Explainer
from sortal.diagnosis.words import read_words
from sortal.model.recipe import Examples
from sortal.model.recipe_names import recipe_named
from sortal.tables.dataset import Inputs
from sortal.tables.loading import load_inputs, load_training
from sortal.tables.reading import Reading
from sortal.tables.texts import Texts
from sortal.text.preparation import Preparation

AWKWARD = [
    "I was charged twice, twice! Charged. The app isn't loading and I can not log in",
    "From: Ann\nSubject: refund\n\n<b>Caf&eacute;</b> invoice &amp; card\n> my password\n-- \nAnn",
    "Straße Cafe\u0301 İstanbul ﬁle 👍🏽 不好 not my invoice, charg\u00aded",
    "zzzz",
    "",
]
LINEAR = [
    "tfidf:svm",
    "ngrams+sublinear:nbsvm",
    "counts:multinomial",
    "binary+ngrams:complement",
    "subwords:svm",
    "chars+sublinear:logistic",
    "words+chars+subwords+punctuation:sgd",
    "html+headers+quotes+signatures+negation+ngrams:svm",
    "stop+ngrams:perceptron",
    "tfidf+svd20:svm",
    "words+chars+svd3:logistic",  # fewer components than labels, so they are kept when saving
    "tfidf:svm,words=2-3",
]


def blend_of(data, labels, *recipes, **reading):
    """Without the search, which would keep only the members that help."""
    model = sortal.train(data, labels, effort="quick", **reading).fitted
    examples = Examples.of(load_training(data, labels, Reading(**reading)))
    members = tuple(recipe_named(name).fit(examples).for_saving() for name in recipes)
    random = np.random.default_rng(0)
    sizes = len(members), len(model.bias), len(model.labels)
    blend, bias, shifts = (random.uniform(0.5, 1, size).astype(np.float32) for size in sizes)
    rule = replace(model.rule, shifts=shifts / 9)
    return sortal.Model(replace(model, members=members, blend=blend, bias=bias, rule=rule))


def lead_of(model, row, label, rival):
    fitted = model.fitted
    logits = fitted.scorer.score(load_inputs([row], fitted.schema))[0]
    shifted = fitted.task.label_logits(logits)[0] + fitted.rule.shifts
    scores = dict(zip(model.labels, shifted, strict=True))
    return scores[label] - scores.get(rival, 0)


def assert_adds_up(model, row):
    found = model.explain(row)
    assert found.predicted == model.classify(row).predicted
    for reasons in found.reasons:
        lead = pytest.approx(lead_of(model, row, reasons.label, reasons.rival), rel=1e-4, abs=2e-4)
        others = reasons.bias + sum(part.weight for part in reasons.columns)
        assert reasons.exact
        assert reasons.score == lead
        assert others + sum(span.weight for span in reasons.spans) == lead
        assert others + sum(word.weight for word in reasons.words) == lead
        assert all(a.end <= b.start for a, b in itertools.pairwise(reasons.spans))
    return found


def weights_in(found):
    return [(found.text[s.start : s.end], s.weight) for s in found.reasons[0].spans]


@pytest.mark.parametrize("recipes", [*([name] for name in LINEAR), LINEAR], ids=[*LINEAR, "blend"])
def test_parts_add_up_to_the_lead(tickets, recipes):
    model = blend_of(*tickets, *recipes)
    for text in AWKWARD:
        assert_adds_up(model, text)


@pytest.mark.parametrize(("kind", "needs"), [("lemmas", "simplemma"), ("spacy", "en_core_web_sm")])
def test_parts_add_up_with_lemmas(tickets, kind, needs):
    pytest.importorskip(needs)
    model = blend_of(
        tickets[0][:80], tickets[1][:80], f"{kind}+html+negation+ngrams:svm", LINEAR[0]
    )
    for text in AWKWARD:
        assert_adds_up(model, text)


def test_parts_add_up_for_either_of_two_labels():
    texts, labels = topical(100, 2)
    model = blend_of(texts, labels, "ngrams:svm", "subwords:multinomial")
    assert {assert_adds_up(model, text).predicted for text in texts[:8]} == {"L00", "L01"}


def test_each_predicted_label_of_many_has_its_own_reasons():
    texts = ["red box", "blue box", "red and blue box", "plain box"] * 5
    labels = [["r"], ["b"], ["r", "b"], []] * 5
    model = sortal.train(texts, labels, effort="quick")
    found = assert_adds_up(model, "Red, blue")
    assert {r.label: r.words[0].text for r in found.reasons} == {"r": "Red", "b": "blue"}
    assert assert_adds_up(model, "plain box").reasons[0].score < 0
    cells = model.predict_columns(["red, blue", "plain", "blue"], explain=True)["explanation"]
    assert cells == ["b: blue | r: red", "", "b: blue"]


@pytest.mark.parametrize("recipe", ["ngrams:svm", "svd10:logistic", "tfidf:mlp"])
def test_extra_columns_have_their_parts(recipe):
    texts, labels = topical(300, 2, signal=0)
    size = np.arange(300.0) % 7
    data = {"text": texts, "label": labels, "team": [f"T{x}" for x in labels], "size": size}
    model = blend_of(data, None, recipe, extra=("team", "size"))
    row = {"text": "new words", "team": "TL01", "size": 3}
    found = model.explain(row) if "mlp" in recipe else assert_adds_up(model, row)
    team, size = found.reasons[0].columns
    assert (team.column, team.value, size.column, size.value) == ("team", "TL01", "size", 3)
    assert found.predicted == "L01"
    assert team.weight > abs(size.weight)


def test_a_pair_is_shared_between_its_words_and_a_word_between_its_repeats():
    model = blend_of(["aa bb", "cc dd"] * 3, ["x", "y"] * 3, "counts:svm,words=2-2")
    whole = lead_of(model, "aa bb", "x", "y") - lead_of(model, "", "x", "y")
    assert weights_in(model.explain("zz AA bb zz aa  Bb")) == [
        (word, pytest.approx(whole / 2)) for word in ("AA", "bb", "aa", "Bb")
    ]


@pytest.mark.parametrize("features", ["chars", "subwords"])
def test_character_ngrams_are_credited_to_their_words(tickets, features):
    found = blend_of(*tickets, f"{features}:svm").explain("日本 my INVOICEE is here")
    assert found.predicted == "billing"
    assert max(weights_in(found), key=lambda pair: pair[1])[0] == "INVOICEE"


def test_what_a_cleaner_drops_has_no_weight(tickets):
    model = blend_of(*tickets, "html+quotes:svm")
    found = model.explain('é <a href="password">inv&#111;ice</a>\n> refund\n> charged')
    assert [word for word, _ in weights_in(found)] == ["inv&#111;ice"]


PIECES = [
    "ab",
    "Not",
    " ",
    " ",
    "\n",
    "ß",
    "é",
    "e\u0301",
    "&amp;",
    "&szlig;",
    "<b>",
    "好",
    ".",
    "a",
]


def placed(texts, preparation):
    words = read_words(texts, preparation)[1]
    places = list(zip(words.hashes.tolist(), *words.characters.T.tolist(), strict=True))
    return [places[start:end] for start, end in itertools.pairwise(words.offsets)]


@settings(max_examples=60)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), min_size=1, max_size=4))
def test_a_batch_is_placed_as_single_texts_are(texts):
    batch = Texts.from_strings(["é first", *texts]).slice(1, len(texts) + 1)
    for preparation in Preparation(), Preparation(("html", "negation"), drop_stop_words=True):
        alone = [placed(Texts.from_strings([text]), preparation)[0] for text in texts]
        assert placed(batch, preparation) == alone


@pytest.mark.parametrize("recipe", ["tfidf:mlp", "tfidf+svd10:gaussian"])
def test_other_members_lose_what_leaving_a_word_out_loses(tickets, recipe):
    model = blend_of(*tickets, recipe)
    found = model.explain("é charged for my invoice charged")
    reasons = found.reasons[0]
    assert not reasons.exact
    assert {word.text for word in reasons.words} == {"charged", "for", "my", "invoice"}
    for word in reasons.words:
        rest = " ".join(other for other in found.text.split() if other != word.text)
        loss = reasons.score - lead_of(model, rest, reasons.label, reasons.rival)
        assert word.weight == pytest.approx(loss, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("features", ["vectors", "words+vectors"])
def test_a_member_on_word_vectors_is_explained_by_leaving_out(features, tmp_path):
    words, random = made_up_words(360), np.random.default_rng(0)
    table = random.normal(0, 0.1, (360, 4))
    table[np.arange(300, 360), np.arange(60) // 20] += 1
    table[:300, 3] += 1
    lines = [" ".join([word, *map(str, row)]) for word, row in zip(words, table, strict=True)]
    (tmp_path / "glove.txt").write_text("\n".join(lines))
    texts, labels = topical(200, signal=0.25)
    model = sortal.train(texts, labels, recipe=f"{features}:svm", vectors=tmp_path / "glove.txt")
    reasons = model.explain(f"{words[0]} {words[330]} {words[1]}").reasons[0]
    assert (reasons.label, reasons.exact, reasons.words[0].text) == ("L01", False, words[330])
    assert model.explain()[2].terms[0].text in words[340:]
    assert model.errors[0].words


def test_the_word_that_matters_is_found_in_a_long_text_with_few_copies(tickets, monkeypatch):
    model = blend_of(*tickets, "tfidf:mlp")
    filler = made_up_words(400).tolist()
    text = " ".join([*filler[:250], "invoice", *filler[250:]])
    member, scored = type(model.fitted.members[0]), []
    scores = member.scores
    monkeypatch.setattr(
        member, "scores", lambda s, rows: scored.append(len(rows)) or scores(s, rows)
    )
    assert model.predict_columns([text], explain=True)["explanation"] == ["invoice"]
    assert sum(scored) < 40


@pytest.mark.parametrize("recipes", [LINEAR, ["tfidf:mlp", LINEAR[1]]], ids=["linear", "mlp"])
def test_the_column_names_each_texts_own_strongest_words(tickets, recipes, monkeypatch):
    monkeypatch.setattr("sortal.diagnosis.explain.credit.Explainer._chunk_bytes", 300)
    model, texts = blend_of(*tickets, *recipes), [*tickets[0][:12], "", AWKWARD[0], ""]
    cells = model.predict_columns(texts, explain=True)["explanation"]
    for text, cell in zip(texts, cells, strict=True):
        words = model.explain(text).reasons[0].words[:5]
        assert cell == ", ".join(w.text for w in words if w.weight > max(words[0].weight / 10, 0))
    assert model.predict_columns([], explain=True)["explanation"] == []
    assert model.predict_columns([""], explain=True)["explanation"] == [""]


def test_an_explainer_does_not_keep_its_model_alive(tickets):
    import weakref

    model = blend_of(*tickets, "tfidf:svm").fitted
    Explainer.of(model).credit(Inputs(Texts.from_strings(["a"])), np.array([[0, 1]], np.int32))
    alive = weakref.ref(model)
    del model
    assert alive() is None


@pytest.mark.parametrize(
    "recipe", ["ngrams:svm", "subwords:svm", "chars:multinomial", "tfidf:mlp", "svd20:logistic"]
)
def test_a_labels_terms_are_its_own_words(recipe):
    own = made_up_words(360)[300:].reshape(3, 20)
    for at, found in enumerate(blend_of(*topical(400), recipe).explain(top=5)):
        assert found.label == f"L{at:02}"
        assert len(found.terms) == 5
        assert all(set(term.text.split()) <= set(own[at]) for term in found.terms)


def test_a_phrase_is_listed_where_it_says_more_than_its_words():
    texts = ["new york", "new car", "york minster", "old car"] * 5
    model = blend_of(texts + [f"{t} now" for t in texts], ["us", "b", "b", "b"] * 10, "ngrams:svm")
    assert {one.label: one.terms[0].text for one in model.explain()}["us"] == "new york"


@pytest.mark.parametrize("recipe", ["ngrams:svm", "subwords:svm"])
def test_a_term_of_one_text_is_never_listed(tickets, recipe):
    texts, labels = [*tickets[0], "4929371850263748"], [*tickets[1], "secret"]
    model = blend_of(texts, labels, recipe)
    assert model.predict(texts[-1:]) == ["secret"]
    assert not any("49" in term.text for one in model.explain(top=9_999) for term in one.terms)


def test_prediction_and_explanation_read_the_same_weights(tickets):
    model, text = blend_of(*tickets, "ngrams:svm", "tfidf:nbsvm"), "my invoice is wrong"
    before, confidence = weights_in(assert_adds_up(model, text)), model.classify(text).confidence
    for channel in model.fitted.scorer.weights.tables[0].channels:
        channel.storage[:, :-1] *= 0.5
    after = weights_in(assert_adds_up(model, text))
    assert after == [(word, pytest.approx(weight / 2)) for word, weight in before]
    assert model.classify(text).confidence < confidence
