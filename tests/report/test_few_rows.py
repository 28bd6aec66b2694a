"""Labels with few rows, or none, are reported as such."""

from support import topical

TEXTS, _ = topical(150)


def test_a_recall_that_rests_on_few_rows_says_how_few(cli, tmp_path):
    rows = "".join(
        f"{label} {label}s {at},{label}\n" for label in ("red", "blue") for at in range(20)
    )
    (data := tmp_path / "rows.csv").write_text(
        f"text,label\n{rows}red reds,odd\nblue blues,odd\nred,odd\n"
    )
    said = cli("train", data, "--recipe=tfidf:svm", "-o", tmp_path / "m.sortal").out
    assert "Lowest recall: odd (0% of 3 rows)." in said


def test_labels_without_an_example_are_named_and_the_rest_counted(cli, tmp_path):
    (inbox := tmp_path / "inbox.csv").write_text("\n".join(["text", *TEXTS]))
    (names := tmp_path / "names.txt").write_text("\n".join("abcdefgh"))
    sheet = tmp_path / "sheet.csv"
    command = "label", inbox, "--names", names, "-o", sheet, "--next=2", "--encoder=none"
    cli(*command)
    header, first, second = sheet.read_text("utf-8").splitlines()
    sheet.write_text("\n".join([header, first.replace(",", ",a", 1), second]), "utf-8")
    assert "There is no example yet of 7 labels: b, c, d, e, f and 2 more." in cli(*command).out
