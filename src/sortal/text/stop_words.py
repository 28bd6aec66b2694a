"""Words and marks that can be dropped. Saved models depend on these lists: never edit one.

Negations are not stop words here, since they turn a text's meaning round.
"""

from __future__ import annotations

import functools
import string
import unicodedata

from sortal.tables.texts import Texts
from sortal.text.characters import NEGATED, fold
from sortal.text.hashing import hash_whole
from sortal.text.index import Index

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


@functools.cache
def unwanted(language: str | None, punctuation: bool) -> Index:
    """The hashes of a language's stop words, negated or not, and of punctuation marks."""
    words = fold(STOP_WORDS[language]).split() if language else []
    words += [NEGATED + word for word in words]
    if punctuation:
        category = unicodedata.ucd_3_2_0.category  # the same in every Python
        words += [mark for mark in map(chr, range(0x10000)) if category(mark)[0] == "P"]
        words += string.punctuation
    return Index.of(hash_whole(Texts.from_strings(words)))
