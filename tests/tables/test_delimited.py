import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.formats import delimited, files
from sortal.tables.loading import Reading, load_rows, load_training

HEADER = ("text", "label")


def written(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return output.getvalue()


@pytest.fixture(params=[1 << 20, 64], ids=["one block", "many blocks"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_BYTES", request.param)


@pytest.mark.parametrize("header", [[HEADER], [("Wording", "Team")], []])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_separators_line_ends_and_headers(rows, save, pairs, header, separator, line_end):
    rows = [(f"{text}, thanks; bye", label) for text, label in rows]
    content = written([*header, *rows], delimiter=separator, lineterminator=line_end)
    assert pairs(load_training(save(content, "data"))) == rows


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
def test_encodings(rows, save, pairs, encoding):
    rows = [(f"{text}, déjà payé à l’hôtel 5 €", label) for text, label in rows]
    assert pairs(load_training(save(written([HEADER, *rows]).encode(encoding)))) == rows


def test_named_encoding_and_notice(rows, save):
    content = written([("Description", "Queue"), *rows, ("żółć", "")], delimiter=";")
    dataset = load_training(save(content.encode("cp1250")), reading=Reading(encoding="cp1250"))
    assert dataset.summary == "Read 13 rows (cp1250, semicolons). Text: Description. Label: Queue."
    assert dataset.cautions[0].message == "Left out 1: 1 without a label (line 14)"


@pytest.mark.parametrize(
    "above", ["Weekly export\n\n", "Report,\n,\n", "sep=,\n", "Subject,Tickets\nFrom,Ann\n\n"]
)
def test_titles(rows, save, pairs, above):
    dataset = load_training(save(above + written([HEADER, *rows])))
    assert pairs(dataset) == rows
    assert dataset.origins.lines[0] == above.count("\n") + 2


def test_a_label_that_sounds_like_a_header_is_data(rows, save, pairs):
    rows.insert(3, ("is this even the right place to ask", "question"))
    assert pairs(load_training(save(written(rows)))) == rows


def test_lines_count_quoted_breaks_and_blank_lines(save, block_size):
    content = 'text,label\n"a\n\nb",x\n\n  \nc,y\n,\nd\n' + "e" * 200 + ",y"
    dataset = load_training(save(content))
    assert list(dataset.inputs.texts) == ["a\n\nb", "c", "e" * 200]
    assert dataset.origins.lines.tolist() == [2, 7, 10]
    assert dataset.origins.rows.tolist() == [0, 1, 4]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    "odd", [['"opens only', "plain", '"opens too'], ['a 5" disk', 'a 3" disk'], ['"so "it" is"']]
)
def test_stray_quotes_stay_text(rows, save, pairs, separator, odd, block_size):
    rows[2:2] = [(text, "login") for text in odd]
    content = "".join(f"{text}{separator}{label}\n" for text, label in [HEADER, *rows])
    assert pairs(load_training(save(content))) == rows


@pytest.mark.parametrize("copies", [0, 60])
def test_two_stray_quotes_do_not_merge_tsv_rows(rows, save, pairs, copies):
    rows = [*rows * copies, ('"opens', "login"), ("between", "billing"), ('closes"', "login")]
    content = "".join(f"{text}\t{label}\n" for text, label in [HEADER, *rows])
    assert pairs(load_training(save(content, "data.tsv"))) == rows


def test_csv_cell_that_spans_likely_rows_is_reported(rows, save):
    dataset = load_training(save(written([HEADER, *rows]) + '"opens,login\ncloses",login\n'))
    assert "unclosed quote mark" in dataset.cautions[0].message
    assert "line 14" in dataset.cautions[0].message


def test_spaces_and_backslashes(save):
    assert load_rows(save('label, text\nx, "a, b"\ny, c\n')).rows() == [("x", "a, b"), ("y", "c")]
    assert load_rows(save('text,label\n"a \\"b\\", c",x\n')).rows() == [('a "b", c', "x")]


def test_text_that_starts_like_packed_data(save):
    assert load_rows(save("text,label\nx^2 is even,maths\n")).rows() == [("x^2 is even", "maths")]


def test_unnamed_and_repeated_columns(save):
    frame = load_rows(save(",text,note,note,\n0,a,b,c,\n1,d,e,f,,,\n"))
    assert frame.columns == ["column_1", "text", "note", "note_4", "column_5"]
    assert frame.rows() == [("0", "a", "b", "c", ""), ("1", "d", "e", "f", "")]


@pytest.mark.parametrize(
    ("content", "name", "texts"),
    [
        ("text\nhi, you\n\nbye, you\n", "a.csv", ["hi, you", "", "bye, you"]),
        ('text\n"hi, ""you"""\n', "a.csv", ['hi, "you"']),
        ('Thanks\nhi, you\n"so, long"\nwell, bye', "a.txt", None),
        ("hi, where is my card\nthanks, it came\n", "a.txt", None),
    ],
)
def test_one_column(save, content, name, texts):
    assert load_rows(save(content, name)).rows() == [(t,) for t in texts or content.splitlines()]


def test_pasted_files_repeat_their_header(rows, save, pairs):
    dataset = load_training(save(written([HEADER, *rows] * 2)))
    assert pairs(dataset) == rows * 2
    assert dataset.cautions[0].message == "Left out 1: 1 repeating the header (line 14)"


def test_a_text_of_twenty_megabytes(save):
    text = 'a "long" line\n' * 1_500_000
    dataset = load_training(save(written([HEADER, ("a", "x"), (text, "y"), ("b", "x")])))
    assert dataset.inputs.texts[1] == text
    assert dataset.origins.lines.tolist() == [2, 3, 1_500_004]


def test_gzip_and_standard_input(rows, save, pairs, stdin):
    content = written([HEADER, *rows]).encode()
    assert pairs(load_training(save(gzip.compress(content), "data.csv.gz"))) == rows
    stdin(content)
    assert pairs(load_training("-")) == rows
    stdin(content + b"caf\xe9,x\n")
    with pytest.raises(SortalError, match="standard input, line 14: the bytes are not UTF-8"):
        load_training("-")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb, c,y\nd,y\n", "line 3: the row has 3 cells"),
        ("", "empty"),
        ("text,label\n", "no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not UTF-8 text"),
        (gzip.compress(b"text,label\n" * 100)[:-9], "cut short"),
        (gzip.compress(b"a" * 2_000_000), "unpacks to over 1 MB"),
    ],
    ids=range(6),
)
def test_refusals(save, content, message, monkeypatch):
    monkeypatch.setattr(limits, "unpacked_bytes", lambda packed: 1_000_000)
    with pytest.raises(SortalError, match=message):
        load_training(save(content))


PROPERTY = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


@PROPERTY
@given(st.lists(st.text('ab ,;"\n\r\\é\ufeff'), min_size=1), st.sampled_from(",;"))
def test_whatever_csv_writes_is_read_back(save, block_size, texts, separator):
    rows = [(text, str(row)) for row, text in enumerate(texts)]
    content = written([HEADER, *rows], delimiter=separator, lineterminator="\r\n")
    assert load_rows(save(content), Reading(encoding="utf-8")).rows() == rows


@PROPERTY
@given(st.text('ab ,\t"\n\r'), st.sampled_from(",\t"))
def test_both_readers_agree(save, monkeypatch, body, separator):
    def outcome():
        try:
            return load_rows(path).rows()
        except SortalError as error:
            return str(error)

    path = save(f"text{separator}label\n{body}\n")
    fast = outcome()
    with monkeypatch.context() as patch:
        patch.setattr(delimited._Blocks, "read_regular", lambda self: None)
        assert outcome() == fast


def test_only_the_start_of_a_file_names_its_encoding(rows, save, monkeypatch):
    monkeypatch.setattr(files, "BATCH_BYTES", 100)
    content = written([HEADER, *rows, ("un café", "login")])
    assert load_rows(save(content))["text"][-1] == "un café"
    with pytest.raises(SortalError, match=r"line 14: .*--encoding"):
        load_rows(save(content.encode("cp1252")))


def test_control_codes_do_not_make_a_file_binary(save):
    assert load_rows(save("text,label\n\x1b[2Ja\x07,x\n")).rows() == [("\x1b[2Ja\x07", "x")]


def test_one_piped_column_under_a_header_is_csv(stdin):
    stdin(b'text\n"two\nlines, ""quoted"""\nplain\n')
    assert load_rows("-")["text"].to_list() == ['two\nlines, "quoted"', "plain"]
    stdin(b'text\n"Great" film\nplain\n')
    assert load_rows("-")["text"].to_list() == ['"Great" film', "plain"]
