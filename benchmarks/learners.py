"""Time and score sortal's learners beside scikit-learn's.

alone       each learner on the same matrix, in CPU seconds on one thread
perceptron  raw strings to a fitted model, beside TfidfVectorizer and Perceptron
adam        80 epochs of plain Adam on 64 ReLU units, by size of vocabulary, in CPU seconds
"""

import time
import warnings

import numpy as np
from common import (
    THREADS,
    chosen_sets,
    comma_separated,
    data_parser,
    load_set,
    markdown_table,
    median_seconds,
    times,
)
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sortal.features.corpus import Corpus
from sortal.features.featurizer import Features
from sortal.learners import Logistic, Mlp, Perceptron, Sgd
from sortal.model.recipe import Examples, Recipe
from sortal.runtime.threads import limit_threads
from sortal.tables.dataset import Inputs
from sortal.tables.loading import load_training
from sortal.tables.texts import Texts
from sortal.task import SINGLE_LABEL

REPRESENTATIONS = {
    "binary": Features(tf="binary", idf=False, l2=False),
    "counts": Features(tf="counts", idf=False, l2=False),
    "tfidf": Features(),
    "word pairs": Features(words=(1, 2)),
}
PAIRS = [
    (Perceptron(), linear_model.Perceptron(random_state=0)),
    (Sgd(), linear_model.SGDClassifier(random_state=0)),
    (Logistic(), linear_model.LogisticRegression()),
]
PLAIN_ADAM = Mlp(rate=0.005, weight_decay=0.001, batch=16, epochs=80, patience=0, lazy=False)


class Task:
    """A data set's training examples, and its test rows with their labels' numbers."""

    def __init__(self, data):
        self.data = data
        self.examples = self.read()
        self.test_rows = Corpus(Inputs(Texts.from_strings(data.test.texts))).rows()
        self.truth = np.array([*map(self.examples.targets.labels.index, data.test.labels)])

    def read(self):
        return Examples.of(load_training(self.data.train.texts, self.data.train.labels))

    def matrices(self, features):
        featurizer = features.fit(self.examples.rows)
        return self.examples.problem(featurizer), featurizer.transform(self.test_rows)

    def accuracy(self, scores):
        return f"{np.mean(SINGLE_LABEL.label_logits(scores).argmax(axis=1) == self.truth):.1%}"

    def warm_up(self, learner):
        few = self.examples.take(np.arange(0, len(self.examples), 100))
        Recipe(Features(top_k=50), learner).fit(few)


def timed(clock, work, *arguments):
    start = clock()
    return work(*arguments), clock() - start


def alone(task, _):
    for name, features in REPRESENTATIONS.items():
        problem, test = task.matrices(features)
        matrix = problem.matrix.to_scipy().sorted_indices()
        for ours, theirs in PAIRS:
            task.warm_up(ours)
            with limit_threads(1), threadpool_limits(1):
                head, seconds = timed(time.process_time, ours.fit, problem)
                peer, slower = timed(time.process_time, theirs.fit, matrix, problem.targets.values)
            yield {
                "Features": name,
                "Learner": ours.name,
                "Accuracy": task.accuracy(head.scores(test)),
                "scikit-learn's": f"{peer.score(test.to_scipy(), task.truth):.1%}",
                "Seconds": f"{seconds:.3f}",
                "Faster by": times(slower / seconds),
            }


def perceptron(task, _):
    train, test = task.data.train, task.data.test
    for learner in Perceptron(), Perceptron(margin=0), Perceptron(margin=0, average=True):
        recipe = Recipe(Features(), learner)
        member = recipe.fit(task.read())
        seconds = median_seconds(lambda r=recipe: r.fit(task.read()), repeats=5, budget=2)
        yield {
            "Pipeline": f"margin {learner.margin:g}" + ", averaged" * learner.average,
            "Accuracy": task.accuracy(member.scores(task.test_rows)),
            "Seconds": f"{seconds:.2f}",
        }
    peer = make_pipeline(
        TfidfVectorizer(sublinear_tf=True), linear_model.Perceptron(n_jobs=THREADS)
    )
    seconds = median_seconds(lambda: peer.fit(train.texts, train.labels), repeats=3, budget=5)
    accuracy = peer.score(test.texts, test.labels)
    yield {"Pipeline": "scikit-learn", "Accuracy": f"{accuracy:.1%}", "Seconds": f"{seconds:.2f}"}


def adam(task, arguments):
    task.warm_up(PLAIN_ADAM)
    for size in map(int, arguments.vocabularies):
        problem, test = task.matrices(Features(tf="counts", idf=False, top_k=size))
        head, seconds = timed(time.process_time, PLAIN_ADAM.fit, problem)
        accuracy = task.accuracy(head.scores(test))
        yield {"Vocabulary": f"{size:,}", "Accuracy": accuracy, "Seconds": f"{seconds:.1f}"}


def main():
    parts = {part.__name__: part for part in (alone, perceptron, adam)}
    parser = data_parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--vocabularies", type=comma_separated, default="200,5000", metavar="A,B")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for folder in chosen_sets(parser, arguments):
        with limit_threads(THREADS):
            rows = list(parts[arguments.part](Task(load_set(folder)), arguments))
        table = markdown_table(rows, text_columns=1 + (arguments.part == "alone"))
        print(f"{folder.name}\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
