"""`predict --probabilities` gives what `predict_proba` does, in every format."""

from pathlib import Path

import numpy as np
import pytest
from support import topical, write_csv

import sortal
from sortal.tables.loading import load_rows
from sortal.tables.output import streaming

ROWS, NEW = topical(150), topical(7, seed=1)[0]
NAMES = ["p_L00", "p_L01", "p_L02"]


@pytest.fixture(scope="module")
def model():
    return sortal.train(*ROWS, effort="quick")


@pytest.mark.parametrize(
    "labels", [ROWS[1], [n == "L00" for n in ROWS[1]], [[n, "all"] for n in ROWS[1]]]
)
def test_the_columns_are_the_probabilities(labels):
    model = sortal.train(ROWS[0], labels, effort="quick")
    model.update(NEW[:1], labels[:1], corrections=True)  # which it then recognises
    columns = model.predict_columns(NEW, top=2, probabilities=True, explain=True)
    names = [f"p_{label}" for label in model.labels]
    assert list(columns)[5:] == [*names, "explanation"]
    np.testing.assert_allclose(
        np.column_stack([columns[n] for n in names]), model.predict_proba(NEW)
    )
    assert columns["explanation"] == model.predict_columns(NEW, explain=True)["explanation"]


@pytest.mark.parametrize("ending", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx"])
def test_every_format_in_short_batches(cli, model, ending, monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_CELLS", 6)
    model.save("m.sortal")
    write_csv(Path("new.csv"), text=NEW)
    assert cli("predict", "m.sortal", "new.csv", "--probabilities", "-o", f"a.{ending}").status == 0
    written = load_rows(Path(f"a.{ending}")).select(NAMES).to_numpy().astype(float)
    np.testing.assert_allclose(written, model.predict_proba(NEW), atol=1e-6)


def test_no_column_is_lost_to_a_clash(cli, model):
    model.save("m.sortal")
    write_csv(Path("new.csv"), text=NEW, p_L01=NEW)
    header = cli("predict", "m.sortal", "new.csv", "--probabilities").out.splitlines()[0]
    assert header == "text,p_L01,predicted,confidence,accepted,p_L00,m_p_L01,p_L02"
    assert cli("predict", "m.sortal", "--probabilities", stdin="a\nb\n").out.count(",") == 18
    twins = sortal.train(
        ROWS[0], [{"L00": 1, "L01": "1"}.get(n, n) for n in ROWS[1]], effort="quick"
    )
    assert len(twins.predict_columns(NEW, probabilities=True)) == 6


def test_a_label_tree_is_refused_before_any_row_is_read(cli, monkeypatch):
    monkeypatch.setattr("sortal.tables.assembly.MANY_LABELS", 2)
    (tree := sortal.train(*ROWS, effort="quick")).save("m.sortal")
    done = cli("predict", "m.sortal", "absent.csv", "--probabilities")
    assert done.status == 2 and "top 32" in done.err
    with pytest.raises(sortal.SortalError, match="label tree"):
        tree.predict_columns(NEW, probabilities=True)
