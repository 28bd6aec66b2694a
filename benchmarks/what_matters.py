"""Measures the claims that published walk-throughs make about text classifiers, one by one.

Scores are cross-validated accuracies on samples of the training files, unless a table says "test".
A star marks a table's best, and those not significantly worse.

python benchmarks/what_matters.py DATA_FOLDER [--claims 1,8,12]
"""

import argparse
import functools
import itertools
import re
import time
from pathlib import Path

import numpy as np
from common import DataSet, Rows, comma_separated, load_set, markdown_table

import sortal
from sortal.metrics import confusions
from sortal.model.recipe import Examples, Member
from sortal.model.recipe_names import recipe_named
from sortal.tables.loading import load_training
from sortal.task import SINGLE_LABEL
from sortal.training.splitting.folds import stratified

HOBBIES = ("rec.", "sci.electronics", "sci.space")
RELIGIONS = ("alt.atheism", "soc.religion.christian", "talk.religion.misc")
NEGATION = re.compile(r"\b(not|no|never|neither|nor|nothing|without)\b|n't\b")
REPRESENTATIONS = ("binary", "counts", "ngrams", "tfidf")
PLAIN = "sublinear+punctuation:svm"
SAMPLES = ("sst2", 6_920), ("20news", 3_000)


class Data:
    def __init__(self, folder: Path) -> None:
        self.load = functools.cache(lambda name: load_set(folder / name))

    def sample(self, name: str, size: int, seed: int = 0, only: tuple[str, ...] = ("",)) -> Rows:
        rows = self.load(name).train
        allowed = [at for at, label in enumerate(rows.labels) if label.startswith(only)]
        chosen = np.random.default_rng(seed).permutation(allowed)[:size]
        return Rows([rows.texts[at] for at in chosen], [rows.labels[at] for at in chosen])


def compare(rows: Rows, **keywords) -> sortal.Comparison:
    return sortal.compare(rows.texts, rows.labels, metric="accuracy", **keywords)


def cell(result) -> str:
    return f"{result.accuracy:.1%}" + ("*" if result.tied_with_best else " ")


def show(rows: list[dict[str, str]]) -> None:
    print(markdown_table(rows), end="\n\n", flush=True)


def show_columns(recipes: list[str], columns: dict[str, sortal.Comparison]) -> None:
    cells = {name: {r.recipe: cell(r) for r in found.results} for name, found in columns.items()}
    show([{"Recipe": r, **{name: own[r] for name, own in cells.items()}} for r in recipes])


def predictions(member: Member, examples: Examples) -> np.ndarray:
    return SINGLE_LABEL.label_logits(member.scores(examples.rows)).argmax(axis=1)


def accuracy(member: Member, examples: Examples) -> float:
    return float(np.mean(predictions(member, examples) == examples.targets.values))


def examples_of(rows: Rows) -> Examples:
    return Examples.of(load_training(rows.texts, rows.labels))


def train_and_test(data_set: DataSet) -> list[Examples]:
    """On one corpus, so that each text is lemmatised once. A fit sees only its own rows."""
    train, test = data_set.train, data_set.test
    both = examples_of(Rows(train.texts + test.texts, train.labels + test.labels))
    return [both.take(rows) for rows in np.split(np.arange(len(both)), [len(train.texts)])]


def careless_folds(examples: Examples):
    """Five random folds that ignore duplicates."""
    fold_of = stratified(examples.targets, None, 5, seed=0)
    for number in range(5):
        yield [
            examples.take(np.flatnonzero(side)) for side in (fold_of != number, fold_of == number)
        ]


def leaks(data: Data) -> None:
    """1. A vocabulary built on all rows inflates accuracy by a few points."""
    recipe, lines = recipe_named("stop+l2+top200:lemma-mlp"), []
    for size, samples in (80, 40), (320, 20), (3_200, 2):
        scores = []
        for seed in range(samples):
            examples = examples_of(data.sample("agnews", size, seed))
            leaky = recipe.features.fit(examples.rows)
            for train, held in careless_folds(examples):
                cheat = Member(recipe, leaky, recipe.learner.fit(train.problem(leaky)))
                scores.append([accuracy(member, held) for member in (recipe.fit(train), cheat)])
        honest, inflated = np.mean(scores, axis=0)
        lines.append(
            {
                "Rows": f"{size:,} ({samples} samples)",
                "Vocabulary of training rows": f"{honest:.1%}",
                "Of all rows": f"{inflated:.1%}",
            }
        )
    show(lines)
    rows = data.sample("agnews", 80)
    repeated = Rows(rows.texts * 4, rows.labels * 4)
    folds = careless_folds(examples_of(repeated))
    careless = np.mean([accuracy(recipe.fit(train), held) for train, held in folds])
    careful = compare(repeated, recipe=recipe).best.accuracy
    print(f"80 texts four times: {careless:.1%} split at random, {careful:.1%} by compare.\n")


def lemma_mlp(data: Data) -> None:
    """2. lemma-mlp reaches 90 to 91% on AG News."""
    train, test = train_and_test(data.load("agnews"))
    in_dev = stratified(train.targets, None, 8, seed=0) == 0
    rest, dev = train.take(np.flatnonzero(~in_dev)), train.take(np.flatnonzero(in_dev))

    @functools.cache
    def on_dev(spec: str) -> float:
        return accuracy(recipe_named(spec).fit(rest), dev)

    lines, specs = [], []
    for top_k, decay in itertools.product((2_000, 20_000), ("1e-3", "1e-4", "1e-5", "1e-6")):
        own = {n: f"lemma-mlp,top_k={top_k},weight_decay={decay},epochs={n}" for n in (1, 2, 4)}
        scores = {f"Dev, epochs={n}": f"{on_dev(spec):.1%}" for n, spec in own.items()}
        lines.append({"Vocabulary": f"{top_k:,}", "Decay": decay, **scores})
        specs += own.values()
    show(lines)
    finalists = "lemma-mlp", max(specs, key=on_dev)
    show(
        [
            {"Recipe": s, "Test": f"{accuracy(recipe_named(s).fit(train), test):.2%}"}
            for s in finalists
        ]
    )


def weighting_and_pairs(data: Data) -> None:
    """3. tf-idf and word pairs each add 2 to 5 points."""
    rows, lines = data.sample("agnews", 10_000), []
    for limit, learner in itertools.product(("+top200", ""), ("mlp", "svm")):
        steps = {words: f"stop+{words}{limit}:{learner}" for words in ("l2", "tfidf", "ngrams")}
        found = {r.recipe: cell(r) for r in compare(rows, recipe=steps.values(), folds=3).results}
        start = {"Terms": limit[4:] or "all", "Learner": learner}
        lines.append(start | {words: found[spec] for words, spec in steps.items()})
    show(lines)


def hidden_layer(data: Data) -> None:
    """4. On small data the hidden layer buys nothing over Naive Bayes or logistic regression."""
    recipes = [f"stop+l2+top200:{name}" for name in ("lemma-mlp", "multinomial", "logistic")]
    recipes += [f"stop+tfidf:{name}" for name in ("mlp", "multinomial", "logistic")]
    sizes = 320, 1_000, 3_200
    show_columns(
        recipes, {f"{n:,}": compare(data.sample("agnews", n), recipe=recipes) for n in sizes}
    )


def pretrained(data: Data) -> None:
    """5. Averaged word vectors, then a fine-tuned transformer, are the next steps up."""
    print("Measured by efforts.py and finetune.py.\n")


def textbook(data: Data) -> None:
    """6. SGD, then logistic regression, then Naive Bayes; and SVD does not help."""
    rows = data.sample("20news", 900, only=HOBBIES)
    found = compare(rows, recipe=["textbook", "textbook100"])
    show([{"Recipe": result.recipe, "Accuracy": cell(result)} for result in found.results])
    for skip in found.skipped:
        print(f"Skipped {skip.recipe}: {skip.reason}")


def complexity(data: Data) -> None:
    """7. As complexity grows, training error falls while test error turns back up."""
    for name, size in SAMPLES:
        for vary in "c=0.01,0.1,1,10,100", "top_k=100,1000,10000,0":
            [curve] = compare(data.sample(name, size), recipe="tfidf:svm", vary=vary).curves
            errors = {
                p.value: f"{1 - p.train_accuracy:.1%} / {1 - p.accuracy:.1%}" for p in curve.points
            }
            show([{curve.setting: f"{name}, training / held-out error", **errors}])


def representations(data: Data) -> None:
    """8 and 9. Which representation suits which data, and whether it outweighs the learner."""
    features = [f"{words},min_df=2" for words in REPRESENTATIONS]
    learners = ["perceptron,margin=0", "perceptron", "elu-mlp,hidden=64"]
    for name, size in SAMPLES:
        found = compare(data.sample(name, size), features=features, learner=learners, folds=3)
        lines = {words: {name: words} for words in REPRESENTATIONS}
        for result in sorted(found.results, key=lambda result: result.recipe, reverse=True):
            words, _, learner = result.recipe.replace(",min_df=2", "").partition(":")
            lines[words][learner] = cell(result)
        show(list(lines.values()))
        print(f"Spread: features {found.spread.features:.0%}, learner {found.spread.learner:.0%}\n")


def activations(data: Data) -> None:
    """10. ELU does better than ReLU on sparse input, where ReLU units die."""
    lines = []
    for name, size in SAMPLES:
        rows = data.sample(name, size)
        recipe = recipe_named("elu-mlp,min_df=2")
        found = compare(rows, recipe=recipe, vary="activation=elu,relu", folds=3)
        examples = examples_of(rows)
        member = recipe_named(f"{recipe},activation=relu").fit(examples)
        inputs = member.head.layers[0].scores(member.featurizer.transform(examples.rows))
        scores = {result.definition.learner.activation: cell(result) for result in found.results}
        dead = f"{np.sum(inputs.max(axis=0) <= 0)} of {inputs.shape[1]}"
        lines.append({"Data": name, **dict(sorted(scores.items())), "Dead ReLU units": dead})
    show(lines)


def show_errors(marked: list[bool], mistakes: dict[str, np.ndarray]) -> None:
    """How each recipe's mistakes fall on the marked rows."""
    kind = np.array(marked)
    show(
        [
            {
                "Recipe": recipe,
                "Accuracy": f"{1 - wrong.mean():.1%}",
                "Marked rows": f"{kind.mean():.1%}",
                "Their share of errors": f"{kind[wrong].mean():.1%}",
                "Their error rate": f"{wrong[kind].mean():.1%}",
                "The others'": f"{wrong[~kind].mean():.1%}",
            }
            for recipe, wrong in mistakes.items()
        ]
    )


def mostly_quoted(text: str) -> bool:
    body = text.partition("\n\n")[2]
    return 2 * sum(len(line) for line in body.splitlines() if line.lstrip()[:1] == ">") > len(body)


def newsgroup_errors(data: Data) -> None:
    """11. Many errors are mostly quoted replies (marked); the religion groups absorb each other."""
    news = data.load("20news")
    train, test = train_and_test(news)  # in folds, a reply would meet the post that it quotes
    specs = PLAIN, f"quotes+{PLAIN}"
    predicted = {spec: predictions(recipe_named(spec).fit(train), test) for spec in specs}
    mistakes = {f"{spec} (test)": own != test.targets.values for spec, own in predicted.items()}
    show_errors(list(map(mostly_quoted, news.test.texts)), mistakes)
    cells = [c for c in confusions(test.targets, predicted[PLAIN]) if c.label in RELIGIONS]
    inside = sum(c.rows for c in cells if c.predicted in RELIGIONS)
    print(f"{inside} of the {sum(c.rows for c in cells)} errors on religion stay among the three.")


def negation_errors(data: Data) -> None:
    """12. SST-2's errors cluster on negation (marked)."""
    rows = data.load("sst2").train
    found = compare(rows, recipe=[PLAIN, f"negation+{PLAIN}"])
    mistakes = {r.recipe: r.predicted != found.dataset.targets.values for r in found.results}
    show_errors([bool(NEGATION.search(text)) for text in rows.texts], mistakes)
    print(f"The two recipes differ with p = {found.results[1].p_value:.2f}.")


CLAIMS = {
    "1": leaks, "2": lemma_mlp, "3": weighting_and_pairs, "4": hidden_layer, "5": pretrained,
    "6": textbook, "7": complexity, "8": representations, "9": representations,
    "10": activations, "11": newsgroup_errors, "12": negation_errors,
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_folder", type=Path, help="with the folders agnews, 20news and sst2")
    parser.add_argument("--claims", type=comma_separated, default=list(CLAIMS), metavar="A,B")
    arguments = parser.parse_args()
    if strangers := set(arguments.claims) - CLAIMS.keys():
        parser.error(f"there is no claim {min(strangers)}; they run from 1 to {len(CLAIMS)}")
    data = Data(arguments.data_folder)
    for measure in dict.fromkeys(CLAIMS[number] for number in arguments.claims):
        print(f"## {measure.__doc__}\n")
        start = time.process_time()
        measure(data)
        print(f"({time.process_time() - start:.0f} s of CPU)\n", flush=True)
