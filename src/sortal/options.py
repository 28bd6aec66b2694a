"""Every option is declared here once, and every path lists the options that it honours.

The flags, the keywords with their checks and help, and the estimators' parameters all come from
these tables. `sortal --help` reads them, so only the standard library is imported.
"""

from __future__ import annotations

import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar, cast

from sortal.errors import SortalError

Function = TypeVar("Function", bound=Callable[..., Any])
FileName = str | os.PathLike[str]
Names = str | Sequence[str]
Options = Mapping[str, Any]

_CHECKS: dict[Any, tuple[type, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "a string"),
    bool: (bool, "True or False"),
}


class Option(NamedTuple):
    """An option is a keyword and a flag. `flag` reads as the help does, as in "--seed N"."""

    flag: str
    type: Any
    help: str
    default: Any = None
    section: str = "Options"
    repeatable: bool = False
    only: str = ""  # the one function for which this replaces an earlier option of the same name

    @property
    def name(self) -> str:
        return self.flag.split()[0].split("/")[0].removeprefix("--").replace("-", "_")

    def is_default(self, value: Any) -> bool:
        is_scalar = isinstance(value, Real | str) or getattr(value, "ndim", None) == 0
        return value is self.default or (is_scalar and value == self.default)

    def check(self, value: Any) -> None:
        """Refuses a wrong type, for which Python would raise late, or take "no" for yes."""
        if self.type in _CHECKS and value is not self.default:
            kind, words = _CHECKS[self.type]
            is_numpy = getattr(value, "ndim", None) == 0
            if not isinstance(value.item() if is_numpy else value, kind):
                raise SortalError(f"{self.name}= takes {words}, not {value!r:.40}.")


def _section(title: str, *options: Option) -> list[Option]:
    return [option._replace(section=title) for option in options]


_RECIPE = "a name from `sortal recipes`, a TOML file, or FEATURES:LEARNER such as ngrams:svm"
# fmt: off
DECLARED = [
    Option("--effort quick|auto|best", str,
           "quick fits one model and does not measure it. auto, the default, tries several. "
           "best also downloads a sentence encoder and tries that.", "auto"),
    Option("--recipe RECIPE", FileName, f"Fit only this: {_RECIPE}."),
    Option("--recipe RECIPE", FileName | Sequence[FileName], f"One to try: {_RECIPE}.",
           repeatable=True, only="compare"),
    Option("--features NAME", Names, "Features to try with each learner, such as tfidf or chars.",
           repeatable=True),
    Option("--learner NAME", Names, "A learner to try, such as svm or logistic.", repeatable=True),
    Option("--vary SETTING=A,B,C", str | Mapping[str, Sequence[Any]],
           "Try each value of a setting, as in c=0.1,1,10.", repeatable=True),
    Option("--folds K", int, "How many folds to use. Default: 5, or 12 for the recipe textbook."),
    Option("--test DATA", Any, "Also score the finished model on these rows.", repeatable=True),
    Option("--test DATA", Any, "Also check these rows for duplicates of the data.",
           repeatable=True, only="audit"),
    Option("--accept-precision P", float | Mapping[Any, float],
           "Set a confidence threshold at which accepted answers have this precision, such as "
           "0.95. LABEL=P sets it for one label, and each=P for every label.", repeatable=True),
    Option("--metric NAME", str, "The score to optimise, such as accuracy, macro_f1 or roc_auc."),
    Option("--metric NAME", str, "The score to sort by. Default: weighted_f1.", only="compare"),
    Option("--balance", bool, "Make rare labels count as much as common ones.", False),
    Option("--time-limit SECONDS", float, "Try fewer models, to finish in about this time."),
    Option("--max-size SIZE", int | str, "Shrink the model's file to this size, such as 1MB."),
    Option("--corrections", bool, "The rows correct mistakes, so each must get its label."),
    Option("--holdout DATA", Any, "Other labelled rows, to measure the model again.",
           repeatable=True),
    Option("--drop-promise", bool,
           "Give up the --accept-precision that the model was trained with.", False),
    Option("--top K", int, "Give this many of the likeliest labels.", 1),
    Option("--top K", int, "Without a text, the words to list for each label. Default: 10.", 10,
           only="explain"),
    Option("--top K", int, "Also give precision and recall at 1 to K. Default: 5 past 500 labels.",
           only="evaluate"),
    Option("--probabilities", bool, "Add each label's probability, as columns p_LABEL.", False),
    Option("--against MODEL", Any, "Also score this model, and compare the two on each row."),
    Option("--explain", bool, "Add the words that most support each prediction.", False),
    Option("--errors FILE", FileName, "Write a table of mistakes and the words behind them."),
    Option("--report FILE.html", FileName,
           "Write an HTML report, which includes samples of the texts."),
    Option("--seed N", int, "Seed for shuffling. Default: 0.", 0),
    Option("--threads N", int, "Threads to use. Default: one for each core."),
    *_section(
        "What mistakes cost",
        Option("--cost LABEL=N", Mapping[Any, float],
               "What missing this label costs, where any other mistake costs 1.", repeatable=True),
        Option("--costs FILE", Any,
               "A table of costs: a row for each true label, and a column for each prediction."),
        Option("--ordered", bool, "The labels are ratings, so a near miss costs less.", False),
        Option("--positive LABEL", Any, "The label whose false positives --max-fpr limits."),
        Option("--max-fpr P", float, "The highest false positive rate to allow for that label."),
    ),
    *_section(
        "Few labels or none",
        Option("--names FILE", FileName | Sequence[Any] | Mapping[Any, str],
               "The labels, as `name` or `name: description` on each line."),
        Option("--unlabelled DATA", Any, "Also learn from these texts, which need no labels.",
               repeatable=True),
    ),
    *_section(
        "Columns",
        Option("--text COLUMN", Names, "The text column, if it is misdetected.", repeatable=True),
        Option("--label COLUMN", Names, "The label, or each column of 0 and 1.", repeatable=True),
        Option("--label-separator MARK", str, "What separates several labels in one cell."),
        Option("--levels COLUMN", Names, "A level of a taxonomy, the top one first.",
               repeatable=True),
        Option("--level-separator MARK", str, "What separates a label's levels, such as ' > '."),
        Option("--extra COLUMN", Names,
               "Also learn from this category or number, such as the sender. "
               "COLUMN:category keeps digits from being read as a number.", repeatable=True),
        Option("--weight COLUMN", str | int, "How much each row counts."),
        Option("--group COLUMN", str | int, "Hold out whole groups, such as customers or threads."),
        Option("--date COLUMN", str | int, "Hold out the newest rows, instead of random ones."),
    ),
    *_section(
        "Pretrained models",
        Option("--vectors FILE", FileName,
               "Word vectors to try: GloVe, word2vec, fastText or Model2Vec."),
        Option("--encoder NAME|FOLDER", FileName,
               "A sentence encoder to try, or to learn from names and unlabelled rows with. A name "
               "is downloaded; `none` does without one."),
        Option("--bundle", bool, "Save the encoder inside the model.", False),
    ),
    *_section(
        "Large data",
        Option("--memory SIZE|all", int | str,
               "Read the data in parts, to stay under a size such as 2GB. `all` reads it whole."),
        Option("--cluster local|ADDRESS", str, "Share the work among Dask workers."),
    ),
    *_section(
        "If a file is misread",
        Option("--sheet NAME", str, "The sheet of a workbook."),
        Option("--encoding NAME", str, "The encoding, such as utf-8 or cp1252."),
        Option("--quote MARK|none", str, "The mark around a cell of CSV, if it is not \"."),
        Option("--header/--no-header", bool, "Whether the first row names the columns."),
        Option("--day-first/--month-first", bool, "How to read the date 01/02/2024."),
        Option("--decimal-comma/--decimal-point", bool, "How to read the number 1,234."),
    ),
    *_section(
        "Features",
        Option("words", Sequence[int] | None, "The shortest and longest word n-gram.", (1, 1)),
        Option("chars", Sequence[int] | None, "The shortest and longest character n-gram.", ()),
        Option("subwords", Sequence[int] | None, "As chars, but from each distinct word once.", ()),
        Option("tf", str, "How a count is weighted: binary, counts or sublinear.", "sublinear"),
        Option("idf", bool, "Multiply by the inverse document frequency.", True),
        Option("l2", bool, "Scale each text to length 1.", True),
        Option("min_df", int, "How many rows must contain a term.", 1),
        Option("top_k", int, "Keep only this many of the commonest terms; 0 keeps all.", 0),
        Option("svd", int, "Replace the terms by this many components; 0 keeps the terms.", 0),
        Option("cleaners", Sequence[str] | None, "The cleaners to run first, such as html.", ()),
        Option("lemmas", str | None, "Where lemmas come from: dictionary, spacy or wordnet.", ""),
        Option("language", str, "The language of the texts.", "en"),
        Option("drop_stop_words", bool, "Leave out stop words.", False),
        Option("drop_punctuation", bool, "Leave out punctuation marks.", False),
    ),
]
# fmt: on

_FILE = "sheet encoding quote header day_first decimal_comma"
_READ = f"text label label_separator {_FILE} threads"
_FIT = f"{_READ} metric balance weight seed memory cluster"
_PRETRAINED = "vectors encoder bundle"
_TRAIN = f"{_FIT} test extra max_size report names unlabelled levels level_separator"
_COSTS = "cost costs ordered positive max_fpr"
_HELD_OUT = f"accept_precision errors group date time_limit {_COSTS}"

# A path is a function or, after a colon, one way of running it. It refuses what it does not list.
PATHS = {
    "train:quick": f"{_TRAIN} effort",
    "train:search": f"{_TRAIN} effort {_HELD_OUT} {_PRETRAINED}",
    "train:recipe": f"{_TRAIN} recipe {_HELD_OUT} {_PRETRAINED}",
    "train:shards": f"{_FIT} effort recipe test extra max_size report accept_precision errors "
    f"group date {_COSTS}",
    "compare": f"{_FIT} recipe features learner vary folds extra group date report {_PRETRAINED}",
    "compare:shards": f"{_FIT} recipe features learner vary extra group date",
    "audit": f"{_READ} test extra group vectors encoder report seed",
    "label": f"{_READ} names extra encoder seed",
    "update": f"{_READ} levels corrections holdout drop_promise seed",
    "evaluate": f"{_READ} levels top errors report against",
    "predict": _READ,
    "predict_columns": f"{_READ} top probabilities explain",
    "drift": f"text {_FILE} threads report seed",
    "explain": "top",
    "refit": "threads",
    "classifier": f"effort recipe metric balance text extra time_limit max_size seed threads "
    f"accept_precision {_COSTS} {_PRETRAINED}",
    "vectorizer": " ".join(o.name for o in DECLARED if o.section == "Features") + " threads",
}


def options_of(function: str) -> dict[str, Option]:
    """Returns, by name, the options that any path of a function lists."""
    own = " ".join(names for path, names in PATHS.items() if path.split(":")[0] == function)
    listed = set(own.split())
    return {o.name: o for o in DECLARED if o.only in ("", function) and o.name in listed}


def unsupported(path: str, options: Options) -> list[str]:
    """Returns the flags that were given a value, but that the path does not list."""
    listed = set(PATHS[path].split())
    return [
        option.flag.split()[0]
        for name, option in options_of(path.split(":")[0]).items()
        if name not in listed and not option.is_default(options.get(name))
        if name in options
    ]


def takes(function: str, *, check: bool = True) -> Callable[[Function], Function]:
    """Gives `**options` a signature, help and checks. It then holds every option, given or not."""
    options = options_of(function)
    defaults = {name: option.default for name, option in options.items()}

    def decorate(run: Any) -> Any:
        signature = inspect.signature(run)
        *own, _ = signature.parameters.values()

        @functools.wraps(run)
        def checked(*arguments: Any, **given: Any) -> Any:
            for name, value in given.items():
                if name not in options and name not in [parameter.name for parameter in own]:
                    raise TypeError(f"{run.__qualname__}() got an unexpected keyword {name!r}")
                if check and name in options:
                    options[name].check(value)
            return run(*arguments, **defaults | given)

        keywords, lines = [], [inspect.cleandoc(run.__doc__ or ""), "", "Keywords:"]
        for name, option in options.items():
            hint = option.type | None if option.default is None else option.type
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=hint)
            keywords.append(keyword.replace(default=option.default))
            lines += textwrap.wrap(f"    {name}: {option.help}", 92, subsequent_indent=" " * 8)
        cast(Any, checked).__signature__ = signature.replace(parameters=[*own, *keywords])
        checked.__doc__ = "\n".join(lines)
        return checked

    return decorate
