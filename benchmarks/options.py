"""Scores a promised precision, a multi-label model and a size limit on test files."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import load_set, markdown_table, megabytes

import sortal


def promise(folder: Path, others: list[Path]) -> dict[str, str]:
    data = load_set(folder)
    model = sortal.train(data.train.texts, data.train.labels, accept_precision=0.95)
    scores = model.evaluate(data.test.texts, data.test.labels)
    strangers = [text for other in others for text in load_set(other).test.texts]
    return {
        "calibration error": f"{scores.calibration_error:.3f}",
        "accepted at a promised 95%": f"{scores.accepted.share:.1%}",
        "right among those": f"{scores.accepted.precision:.1%}",
        "off-topic texts accepted": f"{np.mean(model.predict_columns(strangers)['accepted']):.1%}",
    }


def multi_label(folder: Path) -> dict[str, str]:
    data, found = load_set(folder), {}
    for metric in "micro_f1", "macro_f1":
        model = sortal.train(data.train.texts, data.train.labels, metric=metric)
        score = getattr(model.evaluate(data.test.texts, data.test.labels), metric)
        found[f"{metric}, aimed at"] = f"{score:.3f}"
    return found


def size_limit(folder: Path) -> dict[str, str]:
    data, found = load_set(folder), {}
    with tempfile.TemporaryDirectory() as scratch:
        for limit in None, "1MB":
            model = sortal.train(data.train.texts, data.train.labels, max_size=limit)
            model.save(path := Path(scratch, "model"))
            accuracy = model.evaluate(data.test.texts, data.test.labels).accuracy
            found[f"accuracy at {megabytes(path.stat().st_size)} MB"] = f"{accuracy:.2%}"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_folder", type=Path)
    root = parser.parse_args().data_folder
    results = {
        "banking77": promise(root / "banking77", [root / n for n in ("sst2", "sms", "goemotions")]),
        "goemotions": multi_label(root / "goemotions"),
        "agnews": size_limit(root / "agnews"),
    }
    rows = [
        {"Set": name, "Figure": figure, "Value": value}
        for name, found in results.items()
        for figure, value in found.items()
    ]
    print(markdown_table(rows, text_columns=2))


if __name__ == "__main__":
    main()
