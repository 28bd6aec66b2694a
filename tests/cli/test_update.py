import json
import threading

import polars as pl
import pytest
from support import topical, write_csv

import sortal
from sortal.api.saving import editing


@pytest.fixture
def trained(cli, tmp_path):
    texts, labels = topical(150)
    write_csv(tmp_path / "rows.csv", text=texts, label=labels)
    write_csv(tmp_path / "new.csv", text=["one text", "another"], label=[" l01 ", "fresh"])
    assert cli("train", "rows.csv", "--effort", "quick").status == 0
    return tmp_path / "rows.sortal"


def test_update_is_in_place_and_matches_spellings(cli, trained):
    result = json.loads(cli("update", trained, "new.csv", "--json").out)
    assert (result["rows"], result["total_rows"], result["new_labels"]) == (2, 152, ["fresh"])
    assert sortal.load(trained).fitted.card.label_rows[-1] == 1


def test_an_output_leaves_the_model_as_it_was(cli, trained):
    before = trained.read_bytes()
    texts, labels = topical(150, seed=1)
    check = write_csv(trained.with_name("check.csv"), text=texts, label=labels)
    out = cli("update", trained, "new.csv", "-o", "next.sortal", "--holdout", check).out
    assert "New label: fresh." in out and "on 150 held-out rows" in out and "Saved next" in out
    assert trained.read_bytes() == before and "fresh" in sortal.load("next.sortal").labels


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.sortal", "new.csv"], "Cannot read the model"),
        (["new.csv", "rows.csv"], "not a sortal model"),
        (["rows.sortal", "none.csv"], "none.csv"),
        (["rows.sortal", "new.csv", "-o", "new.csv"], "also an input"),
    ],
)
def test_a_slip_changes_nothing(cli, trained, arguments, message):
    before = trained.read_bytes()
    status, _, err = cli("update", *arguments)
    assert status == 2 and message in err and trained.read_bytes() == before


def test_train_replaces_an_updated_model_only_by_name(cli, trained):
    assert cli("train", "rows.csv", "--effort", "quick").status == 0
    cli("update", trained, "new.csv")
    status, _, err = cli("train", "rows.csv", "--effort", "quick")
    assert status == 2 and "-o rows.sortal" in err and "fresh" in sortal.load(trained).labels
    assert cli("train", "rows.csv", "--effort", "quick", "-o", trained).status == 0
    assert "fresh" not in sortal.load(trained).labels


def test_updates_at_the_same_time_lose_none(trained):
    def teach(word):
        with editing(trained) as model:
            model.update([word], [word])

    words = ["alpha", "beta", "gamma", "delta"]
    threads = [threading.Thread(target=teach, args=(word,)) for word in words]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    with editing(trained) as model:
        model.update(["more"], ["L00"])
    model = sortal.load(trained)
    assert model.predict(words) == words and model.fitted.card.updates == 5


def test_the_file_of_mistakes_can_teach_a_model_with_extra_columns(cli, tmp_path):
    texts, labels = topical(150, signal=0.15)
    extras = {"sender": ["a@b.c", "", "d@e.f"] * 50, "size": ["", 2, 3, 4, 5] * 30}
    write_csv(tmp_path / "rows.csv", body=texts, queue=labels, **extras)
    write_csv(tmp_path / "new.csv", body=texts, queue=labels[::-1], **extras)
    roles = "--label=queue", "--extra=sender", "--extra=size"
    assert cli("train", "rows.csv", "--effort=quick", *roles).status == 0
    assert cli("evaluate", "rows.sortal", "new.csv", "--errors=wrong.csv").status == 0
    wrong = pl.read_csv("wrong.csv")
    for name, values in extras.items():
        assert wrong[name].to_list() == [values[row] or None for row in wrong["row"]]
    done = cli("update", "rows.sortal", "wrong.csv", "--json")
    assert json.loads(done.out)["rows"] == len(wrong) > 20
