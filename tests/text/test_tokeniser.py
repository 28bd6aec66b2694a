import itertools
import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sortal.runtime.threads import limit_threads
from sortal.tables.texts import Texts
from sortal.text.characters import normalise_unicode
from sortal.text.hashing import hash_ngrams, hash_whole
from sortal.text.tokeniser import scan
from sortal.text.tokens import tokenise

UNSPACED = re.compile(
    "CJK|(HALFWIDTH )?KATAKANA|HIRAGANA|IDEOGRAPHIC|BOPOMOFO|YI |THAI|LAO |KHMER|MYANMAR|TIBETAN"
    "|TAI |NEW TAI|JAVANESE|BALINESE"
)


def letter_for(character):
    """Apostrophe, space, invisible, mark, word character, or (x) a token by itself."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if character in "nt¬'":
        return character
    if category[0] == "Z" or category == "Cc" or character == "\u200b":
        return " "
    if category == "Cf" or "VARIATION SELECTOR" in name or "EMOJI MODIFIER" in name:
        return "i"
    if category[0] == "M":
        return "m"
    return "w" if category == "Nd" or (category[0] in "LN" and not UNSPACED.match(name)) else "x"


def slow_tokens(text):
    text = unicodedata.normalize("NFC", text).replace("İ", "i").casefold()
    text = re.sub("[’ʼ´`]", "'", unicodedata.normalize("NFC", text))
    letters = "".join(map(letter_for, text))
    return [
        "".join(text[at] for at in range(*found.span()) if letters[at] != "i")
        for found in re.finditer("x[mi]*|(?:ni*'t|[¬wntm])(?:ni*'t|[wntmi])*", letters)
    ]


def slow_hash(word):
    state = 0
    for character in word:
        state = (state ^ ord(character)) * 0x9E3779B97F4A7C15 % 2**64
    return slow_finish(state)


def slow_finish(state):
    state = (state ^ state >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return state ^ state >> 32


def tokens_of(*texts):
    tokens = tokenise(Texts.from_strings(texts))
    return [tokens[row] for row in range(len(texts))]


# The table is of Unicode 14. A later Python knows more, so there only the oldest characters serve.
DATABASE = unicodedata if unicodedata.unidata_version == "14.0.0" else unicodedata.ucd_3_2_0
ASSIGNED = [
    character
    for character in map(chr, [*range(0x32000), *range(0xE0000, 0xE0200)])
    if DATABASE.category(character) not in ("Cn", "Cs")
]
AWKWARD = "nNtT'’` ¬ßẞİıΣςǰŉé\u0301\u0323\u0345\u0307\u200d\u00ad\ufe0f\u200b\0\n"
AWKWARD += "🏽👍中कि्ก้각\u1100\u1161-1"
CHARACTERS = st.sampled_from(AWKWARD) | st.sampled_from(ASSIGNED)
TEXTS = st.lists(st.sampled_from(["n't", "a"]) | CHARACTERS, max_size=12).map("".join)


@settings(max_examples=300)
@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_tokens_equal_the_slow_twins(texts):
    assert tokens_of(*texts) == list(map(slow_tokens, texts))


@pytest.mark.parametrize("others", [0, 0.01, 0.1])
def test_windows_of_ascii_give_the_slow_twins_tokens(others):
    random = np.random.default_rng(0)
    plain = [
        *map(chr, range(128)),
        *["n't", "N'T", "n`t", " ", " ", "Ab9", "lengthy"] * 12,
        "x" * 70,
    ]
    pieces = (
        random.choice([*AWKWARD])
        if random.random() < others
        else plain[random.integers(len(plain))]
        for _ in range(20_000)
    )
    whole, cuts = "".join(pieces), np.sort(random.integers(0, 40_000, 400))
    texts = [whole[start:end] for start, end in itertools.pairwise(cuts)]
    found, expected = scan(normalise_unicode(Texts.from_strings(texts))), [*map(slow_tokens, texts)]
    assert np.diff(found.offsets).tolist() == list(map(len, expected))
    words = list(itertools.chain(*expected))
    assert list(found.spell(np.arange(len(words)))) == words
    assert found.hashes.tolist() == list(map(slow_hash, words))


def test_every_character_is_read_as_the_twin_reads_it():
    few = [c for c in ASSIGNED if unicodedata.category(c) not in ("Lo", "Co") or ord(c) % 16 == 0]
    texts = [f"a{character}b {character}" for character in few]
    wrong = [t for t, got in zip(texts, tokens_of(*texts), strict=True) if got != slow_tokens(t)]
    assert wrong == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \t\n\0", ""),
        ("Don't, DON’T!", "don't , don't !"),
        ("it's 'quoted'", "it s quoted"),
        ("Straße STRASSE", "strasse strasse"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("İSTANBUL", "istanbul"),
        ("ΟΔΟΣ οδος", "οδοσ οδοσ"),
        ("किराया और फीस", "किराया और फीस"),
        ("退款ok了", "退 款 ok 了"),
        ("น้ำ", "น้ ำ"),
        ("good👍🏽❤\ufe0f", "good 👍 ❤"),
        ("co\u00adop a\u200bb", "coop a b"),
        ("$4.50?", "$ 4 . 50 ?"),
        ("cut \ud83d", "cut ?"),
    ],
)
def test_known_tokens(text, expected):
    assert tokens_of(text) == [expected.split()]


def test_known_hashes():
    """Saved models hold these numbers: a change to them needs a new format version."""
    hashes = tokenise(Texts.from_strings(["My CARD don’t 退"])).hashes
    assert hashes.tolist() == [slow_hash(word) for word in ("my", "card", "don't", "退")]
    assert hashes[1] == 0x6014D092D8B6E65F
    pair = hash_ngrams(hashes, np.array([[0, 1, -1]], np.int32))[0]
    assert pair == slow_finish((slow_hash("my") * 0x9E3779B97F4A7C15 + slow_hash("card")) % 2**64)
    assert pair == 0xD674C9A9059ECCD4


@given(st.lists(TEXTS, min_size=1, max_size=4))
def test_a_spelling_has_the_hash_of_its_token(texts):
    tokens = tokenise(Texts.from_strings(texts))
    assert hash_whole(tokens.units).tolist() == tokens.hashes.tolist()


def test_spans_are_the_tokens_own_bytes():
    texts = Texts.from_strings(["skipped", "  Don’t PAY,Émile 退款", "", "co\u00adop 👍"])
    found = scan(normalise_unicode(texts.slice(1, 4)))
    count, data = found.offsets[-1], found.texts.data.tobytes()
    spans = zip(found.starts[:count], found.ends[:count], strict=True)
    pieces = [data[start:end].decode() for start, end in spans]
    assert pieces == ["Don’t", "PAY", ",", "Émile", "退", "款", "co\u00adop", "👍"]
    assert found.offsets.tolist() == [0, 6, 6, 8]


def test_a_token_ends_with_its_row():
    assert tokens_of("don", "'t", "don'", "t", "e", "\u0301") == [
        ["don"], ["t"], ["don"], ["t"], ["e"], ["\u0301"],
    ]  # fmt: skip


@pytest.mark.parametrize("threads", [1, 3])
def test_many_chunks_give_the_same_tokens(threads):
    texts = [f"Row{n} of e\u0301{n % 7} " * 20 if n % 5 else "" for n in range(3000)]
    with limit_threads(threads):
        tokens = tokenise(Texts.from_strings(texts))
    for row in range(0, 3000, 37):
        assert tokens[row] == slow_tokens(texts[row])
    assert len(tokens.units) == 2400 + 1 + 7


def test_only_the_words_that_need_python_are_folded():
    texts = Texts.from_strings(
        ["ß", "Die GROẞE\tStraße", "", "Plain", "Cafe\u0301,X Straße \u0301", "ß"]
    )
    folded = ["Die grosse\tstrasse", "", "Plain", "café,x strasse \u0301", "ss"]
    assert list(normalise_unicode(texts.slice(1, 6))) == folded


def test_a_hard_word_is_found_after_any_run_of_ascii():
    for size in range(200):
        texts = Texts.from_strings([f"é {'x' * size} ß {'x' * 70}"])
        assert normalise_unicode(texts)[0] == texts[0].replace("ß", "ss")


def test_marks_in_two_rows_are_not_reordered():
    marks = ["\u05d0\u05b8", "\u05b0"]
    assert list(normalise_unicode(Texts.from_strings(marks))) == marks
