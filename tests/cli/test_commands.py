import csv
import io
import json
from pathlib import Path

import pytest
from support import TICKETS, topical, write_csv

import sortal

AVERAGES = [f"{a}_{m}" for a in ("macro", "weighted") for m in ("precision", "recall", "f1")]


def rows_in(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def assert_is_an_evaluation(result):
    shares = ["accuracy", "micro_f1", "calibration_error", *AVERAGES]
    assert all(0 <= result[key] <= 1 for key in shares)
    assert result["accepted"].keys() >= {"share", "precision"}
    assert result["per_label"][0].keys() >= {"label", "precision", "recall", "f1", "support"}
    assert sum(row["support"] for row in result["per_label"]) == result["rows"]
    errors = sum(cell["rows"] for cell in result["confusion"] if cell["label"] != cell["predicted"])
    assert errors == round(result["rows"] * (1 - result["accuracy"])) > 0


@pytest.fixture
def hard_rows(tmp_path, tickets):
    """The last 20 labels are wrong. A word is added, since training rows would fail a gate."""
    texts, labels = [f"{text} please" for text in tickets[0][:100]], tickets[1][:80]
    labels += ["app" if label != "app" else "billing" for label in tickets[1][80:100]]
    return write_csv(tmp_path / "hard.csv", text=texts, label=labels)


def test_train_reports_on_stderr_and_saves_under_the_datas_name(cli, tickets):
    status, out, err = cli("train", TICKETS, "--effort", "quick")
    assert status == 0
    assert f"Read {len(tickets[0])} rows" in err
    assert "sortal predict tickets.sortal" in out
    assert sortal.load("tickets.sortal").labels == sorted(set(tickets[1]))


def test_train_json(cli, tickets, hard_rows):
    flags = "--json", "--test", hard_rows, "--accept-precision", "0.8"
    result = json.loads(cli("train", TICKETS, *flags).out)
    assert (result["rows"], result["labels"]) == (len(tickets[0]), sorted(set(tickets[1])))
    estimate = result["estimate"]
    assert estimate["metric"] == "accuracy"
    assert 0 < result["baseline"] < estimate["low"] < estimate["value"] < estimate["high"] <= 1
    assert 0 < result["threshold"] < 1
    assert_is_an_evaluation(result["test"])
    quick = json.loads(cli("train", TICKETS, "--json", "--effort", "quick").out)
    assert [quick[key] for key in ("estimate", "threshold", "test")] == [None] * 3


def test_evaluate_and_info(cli, model_file, auto_model, hard_rows):
    assert_is_an_evaluation(json.loads(cli("evaluate", model_file, hard_rows, "--json").out))
    assert "% on 100 rows" in cli("evaluate", model_file, hard_rows).out
    assert json.loads(cli("info", model_file, "--json").out) == auto_model.to_dict()
    described = cli("info", model_file).out
    assert all(part in described for part in ("billing", "Recipe", "Built", "sortal ", "Expect"))


@pytest.mark.parametrize("gate", ["--min-accuracy", "--min-macro-f1", "--min-accept-precision"])
def test_gates(cli, model_file, hard_rows, gate):
    assert cli("evaluate", model_file, hard_rows, gate, 0.6).status == 0
    status, out, err = cli("evaluate", model_file, hard_rows, gate, 0.99, "--json")
    assert (status, json.loads(out)["rows"]) == (1, 100)
    assert "below the minimum of 0.99" in err
    assert cli("evaluate", model_file, hard_rows, gate, 90).status == 2
    assert cli("evaluate", model_file, hard_rows, gate, "nan").status == 2


def test_a_gate_is_met_by_its_own_value_and_not_by_accepting_nothing(cli, model_file, tmp_path):
    path = write_csv(tmp_path / "odd.csv", text=["退款"], label=["new"])
    assert cli("evaluate", model_file, path, "--min-accuracy", 0).status == 0
    assert cli("evaluate", model_file, path, "--min-accept-precision", 0).status == 1


def test_predict_keeps_every_row_and_cell(cli, model_file, auto_model, tmp_path):
    texts = ["I was charged twice", "", 'my "parcel",\nis late']
    path = write_csv(tmp_path / "new.csv", id=["007", "8", ""], text=texts)
    rows = rows_in(cli("predict", model_file, path).out)
    assert list(rows[0]) == ["id", "text", "predicted", "confidence", "accepted"]
    assert [(row["id"], row["text"]) for row in rows] == [
        *zip(["007", "8", ""], texts, strict=True)
    ]
    for row, (predicted, confidence, accepted) in zip(
        rows, map(auto_model.classify, texts), strict=True
    ):
        assert (row["predicted"], row["accepted"]) == (predicted, str(accepted).lower())
        assert float(row["confidence"]) == pytest.approx(confidence, abs=1e-6)


def test_predict_reads_lines_or_a_table_from_standard_input(cli, model_file):
    lines = rows_in(cli("predict", model_file, "--top", 2, stdin="text\nrefund, please\n\n").out)
    assert [row["text"] for row in lines] == ["text", "refund, please", ""]
    assert list(lines[0])[-2:] == ["predicted_2", "confidence_2"]
    table = cli("predict", model_file, "-", "--json", stdin="text,id\nI was charged twice,1\n")
    assert [row["predicted"] for row in json.loads(table.out)["predictions"]] == ["billing"]
    assert json.loads(cli("predict", model_file, "--json").out) == {"predictions": []}


def test_predict_to_a_file(cli, model_file, tickets):
    status, out, _ = cli("predict", model_file, TICKETS, "-o", "out.jsonl", "--json")
    assert (status, json.loads(out)["rows"]) == (0, len(tickets[0]))
    rows = list(map(json.loads, Path("out.jsonl").read_bytes().splitlines()))
    assert [row["text"] for row in rows] == tickets[0]


def test_multi_label_predictions_are_joined_by_a_bar(cli, tmp_path):
    texts, labels = topical(90, signal=1)
    tags = [{"L00": "a;b", "L01": "b", "L02": "c"}[label] for label in labels]
    path = write_csv(tmp_path / "tags.csv", text=texts, tags=tags)
    cli("train", path, "--label", "tags", "--label-separator", ";", "--effort", "quick")
    rows = rows_in(cli("predict", "tags.sortal", path).out)
    assert [row["predicted"] for row in rows] == [tag.replace(";", "|") for tag in tags]
    assert json.loads(cli("evaluate", "tags.sortal", path, "--json").out)["accuracy"] == 1


def test_one_models_prediction_can_feed_another(cli, model_file, tickets):
    cli("predict", model_file, TICKETS, "-o", "routed.csv")
    cli("train", "routed.csv", "--extra", "predicted", "--effort", "quick", "-o", "second.sortal")
    assert json.loads(cli("info", "second.sortal", "--json").out)["columns"]["categories"] == [
        "predicted"
    ]
    first = rows_in(Path("routed.csv").read_text(encoding="utf-8"))
    second = rows_in(cli("predict", "second.sortal", "routed.csv").out)
    assert list(second[0])[5:] == ["second_predicted", "second_confidence", "second_accepted"]
    assert [row["confidence"] for row in second] == [row["confidence"] for row in first]
    assert [row["second_predicted"] for row in second] == tickets[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train absent.csv -o old.sortal", "absent.csv"),
        ("train DATA --text body -o old.sortal", "body"),
        ("train DATA --test absent.csv -o old.sortal", "absent.csv"),
        ("train DATA --effort hard -o old.sortal", "hard"),
        ("train DATA --max-size 10 --effort quick -o old.sortal", "10 bytes"),
        ("train DATA -o nowhere/model.sortal", "nowhere"),
        ("train old.csv -o old.csv", "also an input"),
        ("train DATA --no-such-flag", "--no-such-flag"),
        ("predict DATA MODEL -o old.csv", "not a sortal model"),
        ("predict MODEL DATA absent.csv -o old.csv", "absent.csv"),
        ("predict MODEL DATA --text body -o old.csv", "body"),
        ("predict MODEL DATA --threads 0 -o old.csv", "threads"),
        ("predict MODEL DATA --top 0", "--top"),
        ("predict MODEL DATA -o out.doc", ".parquet"),
        ("predict MODEL DATA -o MODEL", "also an input"),
        ("predict MODEL old.csv -o old.csv", "also an input"),
        ("evaluate MODEL old.csv", "label"),
        ("info absent.sortal", "absent.sortal"),
    ],
)
def test_a_failure_is_one_message_and_leaves_the_old_file(cli, model_file, command, message):
    old = Path("old.sortal" if "old.sortal" in command else "old.csv")
    old.write_text("text\nan old row\n")
    paths = {"DATA": TICKETS, "MODEL": model_file}
    status, out, err = cli(*(paths.get(word, word) for word in command.split()))
    assert (status, out, err.count("Error:")) == (2, "", 1)
    assert message in err.partition("Error:")[2]
    assert (old.read_text(), list(Path().iterdir())) == ("text\nan old row\n", [old])


def test_control_codes_in_data_do_not_reach_the_terminal(cli, tmp_path):
    texts, labels = topical(60, signal=0.1)
    codes = "\x1b[2J\x07\u202e\x9b"
    columns = {f"te{codes}xt": texts, "label": [f"[red]{codes}{label}" for label in labels]}
    path = write_csv(tmp_path / f"da{codes}ta.csv", **columns)
    other = write_csv(tmp_path / "other.csv", text=texts[:2], label=[f"x{codes}"] * 2)
    model = f"m{codes}.sortal"
    outcomes = [
        cli("train", path, "-o", model, "--test", other),
        cli("info", model),
        cli("info", model, "--json"),
        cli("evaluate", model, path),
        cli("predict", model, other, "-o", f"o{codes}.csv"),
        cli("train", other),
    ]
    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 0, 0, 2]
    assert not set("".join(out + err for _, out, err in outcomes)) & set("\x1b\x07\u202e\x9b")
    assert "[red]\\x1b[2J" in outcomes[1].out


def test_help_and_version(cli):
    assert cli("--version") == (0, f"sortal {sortal.__version__}\n", "")
    assert all(command in cli("--help").out for command in ("train", "predict", "evaluate", "info"))


def test_a_few_rows_are_not_passed_off_as_corrections(cli, quick_model):
    quick_model.save("model.sortal")
    write_csv(Path("fix.csv"), text=["charged twice", "a refund"], label=["app", "account"])
    assert "pass --corrections" in cli("update", "model.sortal", "fix.csv").out
    assert "--corrections" not in cli("update", "model.sortal", "fix.csv", "--corrections").out
