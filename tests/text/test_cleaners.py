import random

import pytest

from sortal.tables.texts import Texts
from sortal.text.cleaners import CLEANERS, common_cleaners
from sortal.text.preparation import Preparation

MAIL = """From: Zoë <zoe@example.com>
Subject: Broken
  printer
X-Mailer: some
  program

On Monday, Support wrote:
> Have you tried
|> turning it off?
Yes: 3 > 2 times.
-- 
Zoë, Example Ltd
"""  # noqa: W291
PIECES = [
    *("<", ">", "&", ";", "&lt;", "&gt;", "&#", "x", "39", "&eacute;", "&#x1F600;", "&#151;", "b"),
    *("<!--", "-->", "<script", "</script>", "<a b=", "/", "\n", "\n", "\r\n", " ", " ", "--"),
    *("From:", "Subject:", "To: é", "not", "n’t", "writes:", "Regards,", "é", "日", "😀", "\0"),
]
OVERWRITING = tuple(name for name in CLEANERS if name != "opening")


def words(name, text):
    return " ".join(Preparation((name,)).tokens(Texts.from_strings([text]))[0])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("headers", "From: a\nSubject: Broken\n  printer\nX-Y: z\n z\n\nHi", "broken printer hi"),
        ("headers", "\r\nTo: a\r\nDate: b\r\n\r\nNote: c", "note : c"),
        ("headers", "Question: why\nAnswer: so", "question : why answer : so"),
        ("headers", "Subject: one\nline", "subject : one line"),
        ("quotes", "Ann wrote:\n> é\n  >> b\nmine > yours\n|> c\n:) ok", "mine > yours : ) ok"),
        ("quotes", "Fine\n-----Original Message-----\nFrom: a\nold", "fine"),
        ("quotes", "> all of it\n> is quoted", "> all of it > is quoted"),
        ("signatures", "Help\n-- \nAnn\n----\nCEO\n", "help"),
        ("signatures", "Help\n\nKind regards,\nAnn", "help"),
        ("signatures", "Help\nSent from my phone", "help"),
        ("signatures", "Cheers\nit works", "cheers it works"),
        (
            "signatures",
            "Hi\nRegards to Bo\n- milk\n-- or not",
            "hi regards to bo - milk - - or not",
        ),
        ("signatures", "a\n---\n" + "b\n" * 10, "a - - -" + " b" * 10),
        ("html", '<!DOCTYPE html><P class="é">one<br/>two</p><br />', "one two"),
        ("html", "a<!-- <b> -->b<STYLE>p {}</STYLE>c<script x>1<2</script>d", "a b c d"),
        ("html", "a <script> left open", "a left open"),
        ("html", "caf&eacute;s don&#39;t won&rsquo;t a&nbsp;b", "cafés don't won't a b"),
        ("html", "&#x1F600; &#151; &amp;", "😀 — &"),
        ("html", "&lt;A HREF=x&gt;link&lt;/A&gt; 1 &lt; 2", "link 1 < 2"),
        (
            "html",
            "a <b and c> d <e@f> <g://h?i=j>",
            "a < b and c > d < e @ f > < g : / / h ? i = j >",
        ),
        ("html", "&no; &#xD800; &#1x; a&b", "& no ; & # xd800 ; & # 1x ; a & b"),
        ("negation", "It is NOT very good, sadly", "it is not ¬very ¬good , sadly"),
        ("negation", "I don’t like émus but cats", "i don't ¬like ¬émus but cats"),
        ("negation", "is n't 😀 fun\nnext", "is n't 😀 ¬fun next"),
        ("negation", "a knot or note is fine", "a knot or note is fine"),
    ],
)
def test_what_is_left(name, text, expected):
    assert words(name, text) == expected


def test_cleaners_run_in_one_order():
    names = ("signatures", "quotes", "headers")
    tokens = Preparation(names).tokens(Texts.from_strings([MAIL]))
    assert " ".join(tokens[0]) == "broken printer yes : 3 > 2 times ."


@pytest.mark.parametrize("name", OVERWRITING)
def test_lengths_are_kept_and_rows_do_not_affect_each_other(name):
    chance = random.Random(0)
    strings = ["".join(chance.choices(PIECES, k=chance.randrange(14))) for _ in range(3000)]
    cleaned = list(CLEANERS[name](Texts.from_strings(["<", *strings]).slice(1, len(strings) + 1)))
    assert cleaned != strings
    assert list(map(len, cleaned)) == list(map(len, strings))
    assert cleaned == [CLEANERS[name](Texts.from_strings([text]))[0] for text in strings]


@pytest.mark.parametrize("piece", ["<a ", "<!--", "<script>", "&lt;a ", "&le;", "\n", "no "])
def test_a_repeated_opening_is_no_trap(piece):
    text = piece * 300_000  # a quadratic pass would take minutes
    assert len(Preparation(OVERWRITING).clean(Texts.from_strings([text]))[0]) == len(text)


def slow_opening(text):
    counted = [at for at, character in enumerate(text) if character > " "]
    if len(counted) <= 400:
        return text
    kept = text[: counted[400]].encode()
    blanks = [at for at in range(len(kept) - 63, len(kept)) if kept[at] <= ord(" ")]
    return kept[: max(blanks, default=len(kept))].decode()


def test_an_opening_ends_with_a_whole_word_or_else_a_whole_character():
    chance = random.Random(0)
    strings = ["".join(chance.choices(PIECES, k=chance.randrange(300))) for _ in range(300)]
    strings += ["", "日" * 400, "日" * 401, "a " + "é" * 500, " " * 900 + "word " * 101]
    cut = list(CLEANERS["opening"](Texts.from_strings(["<", *strings]).slice(1, len(strings) + 1)))
    assert cut == list(map(slow_opening, strings))
    assert cut[-3:] == ["日" * 400, "a " + "é" * 399, " " * 900 + "word " * 99 + "word"]


def test_common_cleaners():
    def common(strings):
        return common_cleaners(Texts.from_strings(strings))

    assert common([]) == common(["", ""]) == ()
    assert common(["plain"] * 4000 + [MAIL] * 1000) == ("headers", "quotes", "signatures")
    assert common(["plain"] * 4900 + [MAIL] * 100) == ()
    assert common(["plain", "<b>not bold</b>"] * 400) == ("html", "negation")


def test_lines_of_any_length_end_at_their_breaks():
    lines = ["x" * size for size in range(1, 200)]
    texts = Texts.from_strings([f"{x}\n>{x}\n{x}\n--\n{x}\n{x}" for x in lines])
    unquoted, unsigned = CLEANERS["quotes"](texts), CLEANERS["signatures"](texts)
    assert [text.split() for text in unquoted] == [[x, x, "--", x, x] for x in lines]
    assert [text.split() for text in unsigned] == [[x, f">{x}", x] for x in lines]
