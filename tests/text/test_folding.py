import random
import sys
import unicodedata

import numba
import numpy as np

from sortal.tables.texts import Texts
from sortal.text import folding
from sortal.text.characters import character_table, fold, normalise_unicode
from sortal.text.folding import fold_codes, folding_tables, normalise_row, repair_utf8, room_to_fold

EVERY = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]
MARKS = [one for one in EVERY if unicodedata.combining(one)]
CHANGING = [one for one in EVERY if unicodedata.normalize("NFD", one).casefold() != one]


@numba.njit
def _repair(data, out):
    return repair_utf8(data, out)


@numba.njit
def _fold(data, tables):
    room = room_to_fold(len(data))
    return room[0, : fold_codes(data, np.int64(0), len(data), tables, room)]


@numba.njit
def _normalise(data, characters, tables):
    return normalise_row(data, characters, tables)


def as_bytes(text):
    return np.frombuffer(bytearray(text.encode()), np.uint8)


def folded(text):
    return _fold(as_bytes(text), folding_tables()).tobytes().decode("utf-32-le")


def sequences(count):
    """Yields characters beside their own parts, other marks and jamo, in any order."""
    generator = random.Random(0)
    composed = [one for one in CHANGING if not "가" <= one <= "힣"]
    jamo = "\u10ff\u1100\u1112\u1113\u1160\u1161\u1175\u1176\u11a7\u11a8\u11c2\u11c3가각히힣\ud7a4"
    for _ in range(count):
        own = "".join(generator.choices(composed, k=2))
        pool = own + 3 * unicodedata.normalize("NFD", own) + "".join(generator.sample(MARKS, 2))
        pool += generator.choice([jamo, "Iİ\u0307\u0323 \n\0", "ᾼα\u0345\u0301\u0308ß", ""])
        yield "".join(generator.choices(pool, k=generator.randrange(12)))


def test_repair_is_pythons():
    generator = random.Random(0)
    edges = bytes.fromhex("00417f808f909fa0bfc0c1c2dfe0e1ecedeeeff0f1f3f4f5ff")
    for _ in range(20_000):
        data = bytes(generator.choices(edges, k=generator.randrange(7)))
        out = np.empty(3 * len(data), np.uint8)
        size = _repair(np.frombuffer(data + b"\x80\x80\x80", np.uint8)[: len(data)], out)
        assert out[:size].tobytes() == data.decode(errors="replace").encode()


def test_every_code_point_folds_as_in_python():
    for start in range(0, len(EVERY), 4096):
        text = " ".join(EVERY[start : start + 4096])
        for form in text, unicodedata.normalize("NFD", text):
            assert folded(form) == fold(form)


def test_sequences_fold_as_in_python():
    for text in sequences(20_000):
        assert folded(text) == fold(text), ascii(text)


def test_rows_are_normalised_as_in_a_batch():
    texts = [*sequences(5_000), " A".join(CHANGING), "\U0001d160" * 9, "É ß É", ""]
    for text, wanted in zip(texts, normalise_unicode(Texts.from_strings(texts)), strict=True):
        found = _normalise(as_bytes(text), character_table(), folding_tables())
        assert found.tobytes().decode() == wanted
    easy = as_bytes("Déjà VU, Москва")
    assert np.shares_memory(_normalise(easy, character_table(), folding_tables()), easy)


def test_a_million_marks_in_the_worst_order():
    marks = sorted(set(MARKS) - set("\u0345\u0f73\u0f75\u0f81"), key=unicodedata.combining)
    one_of_each = {unicodedata.combining(mark): mark for mark in marks}.values()
    ordered = [mark * 20_000 for mark in one_of_each]
    # Python takes quadratic time to sort them, so it is given them in order.
    assert folded("a" + "".join(ordered[::-1])) == fold("a" + "".join(ordered))


def test_the_room_is_enough_and_the_tables_are_small():
    for one in CHANGING:
        parts = unicodedata.normalize("NFD", one)
        for step in parts, unicodedata.normalize("NFD", parts.casefold()), fold(one):
            assert len(step) <= folding.MOST_CODES * len(one.encode())
            assert len(step.encode()) <= folding.MOST_BYTES * len(one.encode())
    assert sum(table.nbytes for table in folding_tables()) < 45_000
