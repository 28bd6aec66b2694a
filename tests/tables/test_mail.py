import base64
import io
from email.header import Header

import pytest

from sortal.errors import SortalError
from sortal.tables.formats import folders
from sortal.tables.formats.mbox import starts_a_mailbox
from sortal.tables.formats.source import Source
from sortal.tables.loading import Reading, load_rows, load_training
from sortal.tables.table import joined

PICTURE = "Content-Type: image/png\nContent-Disposition: inline; filename=a.png\n\nPNG"
SEPARATOR = "From ann@example.org Mon Jan  1 09:30:00 2024\n"


def multipart(kind, *parts):
    inside = "".join(f"--{kind}\n{part}\n" for part in parts)
    return f"Content-Type: multipart/{kind}; boundary={kind}\n\n{inside}--{kind}--\n"


def html(text):
    return f"Content-Type: text/html\n\n<p>{text}</p>"


def mailbox(*bodies, headers=""):
    return "".join(f"{SEPARATOR}Subject: Hi\n{headers}\n{body}\n\n" for body in bodies)


@pytest.fixture
def mail(save):
    return lambda content: load_rows(save(content, "a.eml")).row(0, named=True)


@pytest.mark.parametrize(
    ("content", "attachments"),
    [
        (multipart("mixed", "\none\n", PICTURE, "\ntwo"), 1),
        (multipart("mixed", html("one"), PICTURE, html("two")), 1),
        (multipart("mixed", multipart("alternative", html("no"), "\none"), PICTURE, "\ntwo"), 1),
        (multipart("alternative", "\n ", multipart("mixed", html("one"), PICTURE, html("two"))), 0),
        (multipart("mixed", "\none", "Content-Disposition: attachment\n\nno", "\ntwo"), 1),
        (multipart("mixed", "\none", "Content-Type: text/plain; name=a.log\n\nno", "\ntwo"), 1),
        (multipart("mixed", "\none", "Content-Type: message/rfc822\n\nTo: a@b\n\ntwo"), 1),
    ],
)
def test_the_body_has_every_text_that_a_client_shows(mail, content, attachments):
    row = mail(content)
    assert (row["body"], row["attachments"]) == ("one\ntwo", attachments)


@pytest.mark.parametrize(
    ("declared", "real", "text"),
    [
        ("iso-8859-1", "cp1252", "can’t pay €25"),
        ("Latin_1", "cp1252", "can’t pay €25"),
        ("us-ascii", "cp1252", "can’t"),
        ("gb2312", "gb18030", "朱镕基 €"),
        ("shift_jis", "cp932", "①髙橋"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｶﾀｶﾅ 日本"),
        ("windows-874", "cp874", "ไทย…"),
        ("iso-2022-kr", "iso2022_kr", "한국"),
        ("utf-7", "utf-7", "café"),
        ("utf-16", "utf-16-be", "\ufeffcafé"),
    ],
)
def test_a_charset_is_read_as_its_superset(mail, declared, real, text):
    encoded, text = base64.b64encode(text.encode(real)).decode(), text.lstrip("\ufeff")
    row = mail(
        f"Subject: Re: =?{declared}?B?{encoded}?= !\nContent-Transfer-Encoding: base64\n"
        f"Content-Type: text/plain; charset={declared}\n\n{encoded}"
    )
    assert (row["subject"], row["body"]) == (f"Re: {text} !", text)


@pytest.mark.parametrize(
    ("written", "subject"),
    [
        (b"=?utf-8?q?caf=C3?=\r\n =?utf-8?q?=A9_noir?=", "café noir"),
        (b"one\r\n two =?x?b?A?=", "one two =?x?b?A?="),
        ("voilà €".encode(), "voilà €"),
        ("voilà €".encode("cp1252"), "voilà €"),
    ],
)
def test_subjects(mail, written, subject):
    rest = b"\r\nContent-Type: text/plain; charset=iso-8859-1\r\n\r\nHi"
    assert mail(b"Subject: " + written + rest)["subject"] == subject


def test_a_long_subject_comes_back(mail):
    subject = "Überweisung für März 返金 " * 8 + "end"
    assert mail(f"Subject: {Header(subject, 'utf-8').encode()}\n\nHi")["subject"] == subject


@pytest.mark.parametrize(
    ("parameters", "written", "body"),
    [
        ("format=flowed; DelSp=Yes", "re \r\nfund my  \r\nfee\r\nnow", "refund my fee\nnow"),
        ("format=flowed", "my \nfee\n From me\n-- \nAnn\n", "my fee\nFrom me\n-- \nAnn\n"),
        ("format=flowed; delsp=yes", "> re \n> fund \n>> a\nb", "> refund\n>> a\nb"),
        ("delsp=yes", "re \nfund", "re \nfund"),
    ],
)
def test_flowed_lines_are_joined(mail, parameters, written, body):
    assert mail(f"Content-Type: text/plain; {parameters}\n\n{written}")["body"] == body


@pytest.mark.parametrize(
    "kind",
    [
        "text/html; charset=koi8-r",
        'TEXT/HTML;\r\n\tCharset="koi8-r"',
        "text/html; charset=koi8-r (a comment)",
        'text/html; charset="=?ascii?q?koi8-r?="',
    ],
)
def test_a_content_type_may_be_spelled_in_any_way(mail, kind):
    content = f"Content-Type: {kind}\n\n<p>привет</p>".encode("koi8-r")
    assert mail(content)["body"] == "привет"


def read_mailbox(content, *expected):
    source = Source("a.mbox", Reading(), frozenset(expected))
    return joined(list(folders.read_mbox(io.BytesIO(content.encode()), source)))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("separator", [SEPARATOR, "From \n", "From - Mon Jan 01 9:30 2024\n"])
def test_a_mailbox_has_a_row_for_each_message(separator, end):
    content = mailbox("a\n\nFrom me\nPS: b", ">From 9:30 on\n>>From c", "d")
    content = content.replace(SEPARATOR, separator).replace("\n", end)
    table = read_mailbox(content)
    bodies = ["a\n\nFrom me\nPS: b\n", "From 9:30 on\n>From c\n", "d\n"]
    assert table.frame["body"].to_list() == [body.replace("\n", end) for body in bodies]
    assert (table.origins.lines.tolist(), table.text) == ([1, 9, 15], ("subject", "body"))
    assert starts_a_mailbox(content.encode())
    assert not starts_a_mailbox(b"From 9:30 on it fails\nand I cannot log in\n")


def test_a_named_header_is_a_column_of_every_batch(monkeypatch):
    monkeypatch.setattr(folders, "BATCH_ROWS", 1)
    content = mailbox("X-Queue: no") + mailbox("b", headers="X-Queue: =?utf-8?q?caf=C3=A9?=\n")
    table = read_mailbox(content, "x-queue", "text")
    assert table.frame.columns[-2:] == ["attachments", "X-Queue"]
    assert (table.frame["X-Queue"].to_list(), table.absent) == (["", "café"], {})


@pytest.mark.parametrize("name", ["{}/2024.mbox", "{}.mbox", "{}.mbox/mbox"])
def test_mailboxes_in_a_folder_are_labelled_by_name(save, tmp_path, pairs, name):
    save(mailbox("a", "b"), name.format("fees"))
    save(mailbox("c"), name.format("login"))
    expected = [("Hi\na\n", "fees"), ("Hi\nb\n", "fees"), ("Hi\nc\n", "login")]
    assert pairs(load_training(tmp_path)) == expected


def test_a_header_may_be_the_label(save, tmp_path, pairs):
    save(mailbox("a", headers="X-Queue: fees\n"), "all.mbox")
    save("x-queue: login\nSubject: Yo\n\nb", "one.eml")
    dataset = load_training(tmp_path, reading=Reading(label=("X-QUEUE",)))
    assert pairs(dataset) == [("Hi\na\n", "fees"), ("Yo\nb", "login")]


@pytest.mark.parametrize(("content", "message"), [("\n", "empty"), ("a,b\n", "not a mailbox")])
def test_what_is_no_mailbox_is_refused(content, message):
    with pytest.raises(SortalError, match=message):
        read_mailbox(content)


@pytest.mark.parametrize("name", ["a.mbox", "Inbox"])
def test_a_mailbox_is_known_by_its_start(save, name):
    assert load_rows(save(mailbox("a", "b"), name))["body"].to_list() == ["a\n", "b\n"]
