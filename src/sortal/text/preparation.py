"""Cleans, tokenises and lemmatises a text before its n-grams are counted."""

from __future__ import annotations

import functools
import re
import string
import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from sortal.errors import SortalError
from sortal.runtime.arrays import Bools, Offsets
from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold
from sortal.text.cleaners import CLEANERS, Cleaner
from sortal.text.hashing import hash_whole
from sortal.text.index import Index
from sortal.text.lemmas import lemmas_of, tagged_lemmas
from sortal.text.tokens import Tokens, tokenise

Lemmas = Literal["", "dictionary", "spacy", "wordnet"]

# Saved models depend on these lists, and on the marks in `_hashes_of`: never edit one.
# Negations are not stop words here, since they turn a text's meaning round.
STOP_WORDS = {
    "en": """a about above across after again against all almost along already also although
        always am among an and another any anyone anything are around as at be because become been
        before behind being below beside between beyond both but by can could did do does doing done
        down during each either else enough even ever every everyone everything few for from further
        get had has have having he her here hers herself him himself his how however i if in indeed
        into is it its itself just least less many may me might mine more most much must my myself
        now of off often on once only onto or other others our ours ourselves out over own per
        perhaps quite rather really same say several shall she should since so some someone
        something sometimes still such than that the their theirs them themselves then there
        therefore these they this those though through throughout thus to too toward towards under
        until up upon us very via was we were what whatever when whenever where whether which while
        who whoever whom whose why will with within would yet you your yours yourself yourselves
        d ll m re s ve 'd 'll 'm 're 's 've ’d ’ll ’m ’re ’s ’ve""",
    "de": """aber alle als also am an auch auf aus bei bin bis bist da dann das dass dein deine dem
        den denn der des dich die dies diese diesem diesen dieser dieses dir doch dort du durch ein
        eine einem einen einer eines er es euch für habe haben hat hatte hier ich ihm ihn ihnen ihr
        ihre im in ins ist kann man mein meine mich mir mit nach noch nur ob oder schon sehr sein
        seine sich sie sind so über um und uns unser unter vom von vor war waren was weil wenn wer
        werden wie wir wird wo wurde zu zum zur""",
    "es": """a al algo ante aquí como con cual cuando de del desde donde e el él ella ellas ellos en
        entre era es esa ese eso esta está están estas este esto estos fue ha han hasta hay he la
        las le les lo los más me mi mis muy nos nosotros o otra otro para pero por porque que qué
        quien se ser si sobre son soy su sus también te todo todos tu tú tus un una unas unos usted
        y ya yo""",
    "fr": """a à ai as au aussi aux avait avec avez avoir avons c ce cela ces cet cette comme d dans
        de des donc dont du elle elles en entre es est et était été être eux il ils j je l la le les
        leur leurs lui m ma mais me même mes moi mon nos notre nous on ont ou où par pour qu quand
        que qui s sa se ses si son sont sous suis sur t ta te tes toi ton tous tout très tu un une
        vos votre vous y""",
}


@dataclass(frozen=True)
class Preparation:
    cleaners: tuple[str, ...] = ()  # they run in the order of `CLEANERS`
    lemmas: Lemmas = ""
    language: str = "en"  # of the lemmas and stop words
    drop_stop_words: bool = False
    drop_punctuation: bool = False
    column: int = 0  # which text column is read, counted from 1; 0 is all of them, joined

    def __post_init__(self) -> None:
        for name in self.cleaners:
            if name not in CLEANERS:
                raise SortalError(
                    f"There is no cleaner named {name!r}. Choose from {', '.join(CLEANERS)}."
                )
        if self.lemmas not in get_args(Lemmas):
            raise SortalError(
                f"lemmas = {self.lemmas!r} should be one of {', '.join(get_args(Lemmas)[1:])}, "
                "or empty for none."
            )
        if not isinstance(self.language, str) or not re.fullmatch("[a-z]{2,3}", self.language):
            raise SortalError(f"language = {self.language!r} should be a code such as en or de.")
        if self.lemmas == "wordnet" and self.language != "en":
            raise SortalError(
                f"WordNet's lemmas are English, but the language is {self.language!r}. "
                'Use lemmas = "dictionary".'
            )
        if self.drop_stop_words and self.language not in STOP_WORDS:
            raise SortalError(
                f"There are stop words for {', '.join(STOP_WORDS)}, but not for "
                f"{self.language!r}. Keep them: idf gives common words little weight."
            )

    @property
    def unwanted(self) -> Index | None:
        """Returns the hashes of the tokens to drop."""
        if not self.drop_stop_words and not self.drop_punctuation:
            return None
        return _hashes_of(self.language if self.drop_stop_words else None, self.drop_punctuation)

    @property
    def steps(self) -> list[Cleaner]:
        return [cleaner for name, cleaner in CLEANERS.items() if name in self.cleaners]

    def clean(self, texts: Texts) -> Texts:
        for cleaner in self.steps:
            texts = cleaner(texts)
        return texts

    def tokens(self, texts: Texts) -> Tokens:
        cleaned = self.clean(texts)
        tokens = self.tagged(cleaned)[0] if self.lemmas == "spacy" else tokenise(cleaned)
        return self.change_words(tokens)

    def tagged(self, cleaned: Texts) -> tuple[Tokens, Offsets]:
        """Returns spaCy's tokens and their spans, less those that spaCy itself says to drop."""
        return tagged_lemmas(
            cleaned,
            self.language,
            drop_punctuation=self.drop_punctuation,
            drop_stop_words=self.drop_stop_words,
        )

    def wanted(self, tokens: Tokens) -> Bools:
        """Returns a mask of the units that are not dropped."""
        if self.unwanted is None:
            return np.ones(len(tokens.hashes), np.bool_)
        return self.unwanted.find(tokens.hashes) < 0

    def change_words(self, tokens: Tokens) -> Tokens:
        """Drops stop words and then lemmatises, since WordNet would turn "was" into "wa"."""
        if self.unwanted is not None:
            tokens = _filtered(tokens, self.wanted(tokens))
        if self.lemmas in ("dictionary", "wordnet"):
            tokens = _respelled(tokens, lemmas_of(tokens.units, self.lemmas, self.language))
        return tokens


@functools.cache
def _hashes_of(language: str | None, punctuation: bool) -> Index:
    """Returns the hashes of a language's stop words, negated or not, and of punctuation."""
    words = fold(STOP_WORDS[language]).split() if language else []
    words += [NEGATED + word for word in words]
    if punctuation:
        category = unicodedata.ucd_3_2_0.category  # the same in every Python
        words += [mark for mark in map(chr, range(0x10000)) if category(mark)[0] == "P"]
        words += string.punctuation
    return Index.of(hash_whole(Texts.from_strings(words)))


def _filtered(tokens: Tokens, wanted: Bools) -> Tokens:
    """Drops units. Like `_respelled`, it keeps ids in the order first seen, with none unused."""
    kept = np.flatnonzero(wanted.take(tokens.ids))
    ids = (wanted.cumsum(dtype=np.int32) - 1).take(tokens.ids.take(kept))
    units = tokens.units.take(np.flatnonzero(wanted))
    return Tokens(ids, np.searchsorted(kept, tokens.offsets), units, tokens.hashes[wanted])


def _respelled(tokens: Tokens, spellings: Texts) -> Tokens:
    index = Index(len(spellings))
    numbers, firsts = index.add(hash_whole(spellings))
    return Tokens(numbers.take(tokens.ids), tokens.offsets, spellings.take(firsts), index.hashes)
