import os
import random
import subprocess
import sys
import zlib

import numpy as np
import pytest

import sortal
from sortal import SortalError
from sortal.features.featurizer import Features
from sortal.learners import Svm
from sortal.model.recipe import Recipe
from sortal.tables.texts import Texts
from sortal.text import lemmas
from sortal.text.cleaners import CLEANERS
from sortal.text.hashing import hash_whole
from sortal.text.places import place_tokens
from sortal.text.preparation import STOP_WORDS, Preparation

KINDS = ["dictionary", "spacy", "wordnet"]


def needs(kind):
    """CI sets the variable, so that a lemmatiser that is missing there fails."""
    try:
        Preparation(lemmas=kind).tokens(Texts.from_strings(["cats"]))
    except SortalError as error:
        if os.environ.get("SORTAL_TEST_LEMMAS"):
            raise
        pytest.skip(str(error))


def words(*strings, **settings):
    tokens = Preparation(**settings).tokens(Texts.from_strings(strings))
    # Character n-grams rely on this numbering.
    assert list(dict.fromkeys(tokens.ids.tolist())) == list(range(len(tokens.units)))
    assert len(set(tokens.units)) == len(tokens.units)
    assert np.array_equal(tokens.hashes, hash_whole(tokens.units))
    return [" ".join(tokens[row]) for row in range(len(tokens))]


def sources(text, **settings):
    preparation = Preparation(**settings)
    texts = Texts.from_strings([text])
    tokens, starts, ends = place_tokens(texts, preparation)
    assert tokens[0] == preparation.tokens(texts)[0]
    return [texts.encoded(0)[start:end].decode() for start, end in zip(starts, ends, strict=True)]


def test_stop_words_and_punctuation():
    texts = "The cat’s not on a mat!", "the", "", "«好。» — 😀 $5"
    assert words(*texts, drop_stop_words=True)[:3] == ["cat not mat !", "", ""]
    assert words(*texts, drop_punctuation=True) == ["the cat s not on a mat", "the", "", "好 😀 5"]
    assert words("Für das Haus", drop_stop_words=True, language="de") == ["haus"]
    assert words("not a hit", drop_stop_words=True, cleaners=("negation",)) == ["not ¬hit"]


def test_the_stop_words_of_saved_models_stay_as_they_are():
    sums = {key: zlib.crc32(" ".join(text.split()).encode()) for key, text in STOP_WORDS.items()}
    assert sums == {"en": 1353769490, "de": 2971157115, "es": 522562842, "fr": 1940065052}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("dictionary", "the goose be eat cake ."),
        ("spacy", "the goose be eat cake ."),
        ("wordnet", "the goose were eating cake ."),
    ],
)
def test_lemmas(kind, expected):
    needs(kind)
    assert words("The geese were eating cakes.", "", "A cake", lemmas=kind) == [
        expected,
        "",
        "a cake",
    ]
    assert words(lemmas=kind) == []
    dropping = {"lemmas": kind, "drop_stop_words": True, "drop_punctuation": True}
    text = "It was  dogs, not <b>the</b> big cats!"
    kept = [] if kind == "spacy" else ["not"]  # spaCy's own stop words include negations
    assert words(text, cleaners=("html",), **dropping) == [" ".join(["dog", *kept, "big cat"])]
    assert sources(text, cleaners=("html",), **dropping) == ["dogs", *kept, "big", "cats"]
    assert words("It is not cats", cleaners=("negation",), **dropping) == [
        " ".join([*kept, "¬cat"])
    ]


def test_the_dictionary_has_other_languages():
    needs("dictionary")
    assert words("Les chevaux", lemmas="dictionary", language="fr") == ["le cheval"]
    with pytest.raises(SortalError, match=r"'zz'.*fr"):
        words("a", lemmas="dictionary", language="zz")


def test_spacy_reads_the_part_of_speech_and_long_texts(monkeypatch):
    needs("spacy")
    assert words("We are meeting at the meeting", lemmas="spacy") == ["we be meet at the meeting"]
    monkeypatch.setattr(lemmas, "_PIECE", 20)
    monkeypatch.setattr(lemmas, "_BATCH", 50)
    text = "many dogs chase cats " * 9
    assert sources(text, lemmas="spacy") == text.split()
    with pytest.raises(SortalError, match="python -m spacy download zz_core_news_sm"):
        words("a", lemmas="spacy", language="zz")


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_lemmatises(kind, tmp_path):
    needs(kind)
    recipe = Recipe(Features(chars=(3, 3), preparation=Preparation(lemmas=kind)), Svm())
    texts = [f"{word} {number}" for word in ("a goose", "a mouse") for number in range(4)]
    sortal.train(texts, ["bird"] * 4 + ["rodent"] * 4, recipe=recipe).save(tmp_path / "m")
    assert sortal.load(tmp_path / "m").predict(["the geese", "the mice"]) == ["bird", "rodent"]


@pytest.mark.parametrize(
    ("kind", "package", "extra"),
    [
        ("dictionary", "simplemma", "lemmas"),
        ("spacy", "spacy", "spacy"),
        ("wordnet", "nltk", "wordnet"),
    ],
)
def test_a_missing_package_gets_its_command(kind, package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    for module, name in (lemmas, "_dictionary"), (lemmas, "_wordnet"), (lemmas, "_pipeline"):
        monkeypatch.setattr(module, name, getattr(module, name).__wrapped__)
    with pytest.raises(SortalError, match=rf'`pip install "\.\[{extra}\]"`'):
        words("cats", lemmas=kind)


def test_missing_wordnet_data_gets_its_command():
    pytest.importorskip("nltk")
    code = "import nltk, sortal.text.lemmas as m; nltk.data.path.clear(); m._wordnet()"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "python -m nltk.downloader wordnet" in errors.splitlines()[-1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cleaners": ("tags",)}, "'tags'.*html"),
        ({"lemmas": "porter"}, "'porter'.*wordnet"),
        ({"language": "../en"}, "such as en"),
        ({"lemmas": "wordnet", "language": "de"}, "dictionary"),
        ({"drop_stop_words": True, "language": "fi"}, "en, de"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(SortalError, match=message):
        Preparation(**settings)


def test_places_through_folding():
    parts = ["Straße", "İstanbul", "cafe\u0301", "ﬁn", "\u1112\u1161\u11ab", "q\u0307\u0323", "end"]
    assert sources(" ".join(parts)) == parts
    assert sources("") == sources("  ") == []


def test_places_through_cleaners():
    text = "<p>Maß caf&eacute; isn&#39;t e\u0301asy</p>\n> é\nok"
    expected = ["Maß", "caf&eacute;", "isn&#39;t", "e\u0301asy", "ok"]
    assert sources(text, cleaners=tuple(CLEANERS)) == expected


@pytest.mark.parametrize("word", ["Maße", "caf\u0301"])
def test_places_in_texts_whose_ends_are_cut_off(word):
    texts = Texts.from_strings(["<", f"{word} " * 300, "", "<b>über</b> " * 200, "end"]).slice(1, 5)
    _, *places = place_tokens(texts, Preparation(("html", "opening")))
    found = [texts.data[start:end].tobytes().decode() for start, end in zip(*places, strict=True)]
    assert found == [word] * 100 + ["über"] * 100 + ["end"]


def test_places_agree_with_the_tokeniser_on_odd_text():
    chance = random.Random(0)
    odd = [*"aßİΐᾳ\u0301\u0323\u0345\u1112\u1161\u11ab\u0b47\u0b3e\u0f73\xad¬😀日 \n'\ud800", "no "]
    for _ in range(400):
        text = "".join(chance.choices(odd, k=8))
        assert all(sources(text, cleaners=("negation",)))
