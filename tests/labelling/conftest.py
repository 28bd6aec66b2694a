"""The loop is tested with a coach that asks in the order of the rows, so results are plain."""

import csv
from pathlib import Path

import pytest
from support import write_csv

from sortal.api.labelling import labeller
from sortal.model.card import Estimate
from sortal.training.teaching.coach import Progress, Question


class InOrder:
    """Every third row is random. It counts how often it is made, and how often it measures."""

    made = measured = 0

    def __init__(self, inputs, **options):
        self.rows = len(inputs)
        InOrder.made += 1

    def batch_size(self, labelled):
        return 4

    def questions(self, labelled, names, count, asked=()):
        rows = [row for row in range(self.rows) if row not in asked][:count]
        return [Question(r, r % 3 == 2, () if r % 3 == 2 else tuple(names)) for r in rows]

    def progress(self, labelled, names):
        InOrder.measured += 1
        estimate = Estimate("accuracy", 0.75, 0.5, 0.9, "random", int(labelled.random.sum()))
        return Progress(estimate, ((len(labelled), 0.75),), True)


@pytest.fixture
def coach(monkeypatch, tmp_path):
    """Also moves to a folder that holds inbox.csv, with `text 0` to `text 11`, and names.txt."""
    monkeypatch.setattr(labeller, "Coach", InOrder)
    InOrder.made = InOrder.measured = 0
    monkeypatch.chdir(tmp_path)
    write_csv(Path("inbox.csv"), text=[f"text {n}" for n in range(12)], channel=["web", "app"] * 6)
    Path("names.txt").write_text("billing: charges\nlost parcel\n")
    return InOrder


@pytest.fixture
def rows():
    def read(path="out.csv"):
        with Path(path).open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file))

    return read
