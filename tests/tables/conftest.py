import io
import sys

import pytest

WORDS = {"billing": "refund invoice", "delivery": "parcel courier", "login": "password lockout"}


@pytest.fixture
def rows():
    """Twelve (text, label) pairs."""
    labels = list(WORDS) * 4
    return [(f"please check my {WORDS[label]} number {n}", label) for n, label in enumerate(labels)]


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def pairs():
    """The (text, label) pairs of a single-label data set."""

    def pairs(dataset):
        labels = [dataset.targets.labels[code] for code in dataset.targets.values]
        return list(zip(dataset.inputs.texts, labels, strict=True))

    return pairs


@pytest.fixture
def stdin(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
