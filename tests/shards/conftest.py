import tempfile

import pytest
from support import topical, write_csv

from sortal.tables import shards
from sortal.training.shards import budget, holdout


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Makes shards and chunks small. Gives the temporary folder, which must be left empty."""
    monkeypatch.setattr(shards, "SHARD_BYTES", 40_000)
    monkeypatch.setattr(budget, "_LARGEST_TASK", 700_000)
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


@pytest.fixture
def sorted_file(tmp_path):
    """3,000 rows of 3 labels, sorted by label."""
    labels, texts = zip(*sorted(zip(*topical(3_000, signal=0.2)[::-1], strict=True)), strict=True)
    return write_csv(tmp_path / "sorted.csv", text=texts, label=labels)


@pytest.fixture
def none_held(monkeypatch):
    """Then the vocabulary is of all rows, as it is in memory."""
    monkeypatch.setattr(holdout, "_FEWEST_ROWS", 10**9)
