"""The classifiers that sortal is compared with, and their settings.

scikit-learn trains and predicts from raw strings, as sortal does. fastText is favoured: it trains
from a shuffled, lower-cased, tokenised file and predicts from a list of lower-cased, tokenised
texts, and making neither is timed.
"""

import pickle
import random
import re
import tempfile
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from common import Rows, median_seconds
from tools import Tool

CHINESE = "\u3400-\u4dbf\u4e00-\u9fff"


class ScikitLearn(Tool):
    """Tf-idf of words and word pairs, and a linear SVM."""

    # The default pattern, but for making each Chinese character a token.
    TOKEN = rf"[^\W{CHINESE}]{{2,}}|[{CHINESE}]"

    def pipeline(self) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import Pipeline
        from sklearn.svm import LinearSVC

        tfidf = TfidfVectorizer(
            token_pattern=self.TOKEN, ngram_range=(1, 2), sublinear_tf=True, min_df=2
        )
        return Pipeline([("tfidf", tfidf), ("svm", LinearSVC(C=0.5, random_state=0))])

    def fit(self, rows: Rows) -> Any:
        return self.pipeline().fit(rows.texts, rows.labels)

    def save(self, model: Any, path: Path) -> None:
        path.write_bytes(pickle.dumps(model))


class GridSearch(ScikitLearn):
    """Three representations by two strengths, on three folds, then a refit."""

    uses_worker_processes = True

    def fit(self, rows: Rows) -> Any:
        from sklearn.model_selection import GridSearchCV

        words = {"tfidf__ngram_range": [(1, 1), (1, 2)]}
        characters = {
            "tfidf__analyzer": ["char_wb"],
            "tfidf__ngram_range": [(2, 5)],
            "tfidf__token_pattern": [None],
        }
        grid = [{**features, "svm__C": [0.25, 1]} for features in (words, characters)]
        search = GridSearchCV(self.pipeline(), grid, cv=3, n_jobs=self.threads)
        return search.fit(rows.texts, rows.labels).best_estimator_


class FastText(Tool):
    """fastText with the settings that fasttext_settings.toml holds for a data set."""

    # fastText 0.9.3 leaves part of its matrix uninitialised and fails with NaN on reused memory.
    # This makes glibc hand out zeroed memory.
    environment: ClassVar[Mapping[str, str]] = {"MALLOC_PERTURB_": "255"}

    TOKEN = re.compile(rf"[^\W{CHINESE}]+|\S")
    LABEL_PREFIX = "__label__"
    copy: Path | None = None  # where to save the model a second time, for another build to load

    def __init__(self, set_name: str = "default") -> None:
        settings = tomllib.loads(Path(__file__).with_name("fasttext_settings.toml").read_text())
        self.settings = settings.get(set_name, settings["default"])

    def training_input(self, rows: Rows, scratch: Path) -> Path:
        # Labels go in as numbers, since fastText would cut a name at its first space.
        self.labels = sorted(set(rows.labels))
        numbers = {label: number for number, label in enumerate(self.labels)}
        lines = [
            f"{self.LABEL_PREFIX}{numbers[label]} {text}\n"
            for text, label in zip(self.prediction_input(rows.texts), rows.labels, strict=True)
        ]
        random.Random(0).shuffle(lines)
        return _write_lines(scratch / "train.txt", lines)

    def prediction_input(self, texts: list[str]) -> list[str]:
        return [" ".join(self.TOKEN.findall(text.lower())) for text in texts]

    def fit(self, file: Path) -> Any:
        return self._train(file, **self.settings)

    def fixed_seconds(self, rows: Rows, scratch: Path) -> float:
        """Its time on ten rows. With more threads that includes a wait which real work overlaps."""
        if self.threads > 1:
            return 0
        file = self.training_input(Rows(rows.texts[:10], rows.labels[:10]), scratch)
        return median_seconds(lambda: self._train(file, **self.settings), repeats=9, budget=2)

    def _train(self, file: Path, **settings: Any) -> Any:
        import fasttext

        return fasttext.train_supervised(str(file), thread=self.threads, verbose=0, **settings)

    def labels_of(self, predictions: Any) -> list[str]:
        best_labels, _ = predictions
        return [self.labels[int(best[0].removeprefix(self.LABEL_PREFIX))] for best in best_labels]

    def save(self, model: Any, path: Path) -> None:
        for place in filter(None, [path, self.copy]):
            model.save_model(str(place))


class FastTextAutotune(FastText):
    """fastText's own search on a tenth of the rows held out, then a refit on all of them."""

    SECONDS = 120
    TUNED = ("dim", "wordNgrams", "lr", "epoch", "bucket", "minn", "maxn")

    def warm_up(self, rows: Rows, scratch: Path) -> None:
        FastText().warm_up(rows, scratch)  # The search takes its full time on any number of rows.

    def training_input(self, rows: Rows, scratch: Path) -> tuple[Path, Path, Path]:
        whole = super().training_input(rows, scratch)
        lines = whole.read_text(encoding="utf-8").splitlines(keepends=True)
        tenth = len(lines) // 10
        return (
            whole,
            _write_lines(scratch / "kept.txt", lines[tenth:]),
            _write_lines(scratch / "held_out.txt", lines[:tenth]),
        )

    def fit(self, files: tuple[Path, Path, Path]) -> Any:
        whole, kept, held_out = files
        best = self._train(
            kept, autotuneValidationFile=str(held_out), autotuneDuration=self.SECONDS
        ).f.getArgs()
        return self._train(whole, **{name: getattr(best, name) for name in self.TUNED})


def _write_lines(path: Path, lines: list[str]) -> Path:
    path.write_text("".join(lines), encoding="utf-8")
    return path


class Model2Vec(Tool):
    """Its classifier, up to 30 epochs, on vectors distilled from MiniLM beforehand."""

    ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

    def training_input(self, rows: Rows, scratch: Path) -> Any:
        import torch
        from model2vec import StaticModel
        from model2vec.distill import distill

        torch.set_num_threads(self.threads)
        if not (kept := Path(tempfile.gettempdir(), "sortal-benchmarks-model2vec")).exists():
            distill(self.ENCODER, pca_dims=256).save_pretrained(kept)
        return StaticModel.from_pretrained(kept), rows

    def fit(self, training_input: Any) -> Any:
        from model2vec.train import StaticModelForClassification

        vectors, rows = training_input
        model = StaticModelForClassification.from_static_model(model=vectors)
        return model.fit(rows.texts, rows.labels, max_epochs=30, device="cpu").to_pipeline()

    def save(self, model: Any, path: Path) -> None:
        model.save_pretrained(folder := path.with_suffix(".folder"))
        path.write_bytes(b"".join(own.read_bytes() for own in folder.iterdir() if own.is_file()))


# Each makes the peer for a data set, given the set's name.
PEERS: dict[str, Callable[[str], Tool]] = {
    "grid-search": lambda _: GridSearch(),
    "scikit-learn": lambda _: ScikitLearn(),
    "model2vec": lambda _: Model2Vec(),
    "fasttext": FastText,
    "fasttext-fixed": lambda _: FastText(),
    "fasttext-autotune": lambda _: FastTextAutotune(),
}
