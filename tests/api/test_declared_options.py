"""Flags, keywords and estimators follow one declaration, and no path drops an option."""

import inspect
from dataclasses import fields

import numpy as np
import pytest
from support import TICKETS

import sortal
import sortal.cli
from sortal import options
from sortal.api import training
from sortal.model.recipe_names import recipe_named
from sortal.model.recipe_toml import from_toml, to_toml
from sortal.tables.reading import Reading
from sortal.training.settings import Settings

FUNCTIONS = {
    **{"train": sortal.train, "compare": sortal.compare, "audit": sortal.audit},
    **{"update": sortal.Model.update, "evaluate": sortal.Model.evaluate},
}
WAYS = {
    "train:quick": {"effort": "quick"},
    "train:search": {},
    "train:recipe": {"recipe": "tfidf:svm"},
    "train:shards": {"memory": "1GB"},
    "compare:shards": {"memory": "1GB"},
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_keywords_are_flags_and_help_explains_each(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    keywords = {own.name for own in parameters if own.kind is own.KEYWORD_ONLY}
    flags = {flag.name for flag in sortal.cli.app.commands[name].params}
    own = {"data", "model", "output", "as_json", "max_drop"}
    assert keywords == {flag for flag in flags - own if not flag.startswith("min_")}
    assert all(f"    {keyword}: " in FUNCTIONS[name].__doc__ for keyword in keywords)


def test_every_option_is_on_a_path_and_every_listed_name_is_declared():
    assert {o.name for o in options.DECLARED} == set(" ".join(options.PATHS.values()).split())
    assert WAYS.keys() == {path for path in options.PATHS if ":" in path}


@pytest.mark.parametrize("name", ["train", "compare"])
def test_every_option_reaches_the_work(name):
    """It is a field of the settings or the reading, or the function asks for it by name."""
    passed = {field.name for kind in (Settings, Reading) for field in fields(kind)}
    source = inspect.getsource(FUNCTIONS[name]) + inspect.getsource(training._load)
    for option in options.options_of(name).keys() - passed - {"memory", "cluster"}:
        assert f'"{option}"' in source


@pytest.mark.parametrize("path", WAYS)
def test_a_new_option_is_refused_where_it_is_not_listed(path, monkeypatch):
    from sortal.api.paths import choose_path

    function = path.split(":")[0]
    monkeypatch.setattr(options, "DECLARED", [*options.DECLARED, options.Option("--new", bool, "")])
    monkeypatch.setitem(options.PATHS, f"{function}:other", "new")
    if path == "train:shards":
        monkeypatch.setitem(options.PATHS, "train:search", options.PATHS["train:search"] + " new")
    with pytest.raises(sortal.SortalError, match="--new"):
        choose_path(function, "absent.csv", None, {**WAYS[path], "new": True})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"effort": "quick", "group": "customer"}, "quick takes no --group"),
        ({"effort": "quick", "date": "day"}, "quick takes no --date"),
        ({"effort": "quick", "time_limit": 5}, "quick takes no --time-limit"),
        ({"effort": "best", "recipe": "nbsvm"}, "recipe takes no --effort"),
        ({"recipe": "tfidf:svm", "vectors": "v.txt"}, "No recipe here uses"),
        ({"metric": "made_up"}, "made_up"),
        ({"recipe": "subwords+binary:svm"}, "binary does not apply"),
        ({"recipe": "subwords+counts:svm"}, "counts does not apply"),
        ({"recipe": "subwords:svm,tf=sublinear"}, "tf does not apply"),
    ],
)
def test_refused_before_the_data_is_read(keywords, message):
    with pytest.raises(sortal.SortalError, match=message):
        sortal.train("absent.csv", **keywords)


def test_defaults_and_numpy_values_are_not_refused():
    sortal.train(TICKETS, effort="quick", group=None, bundle=np.False_, seed=np.int64(1))


def test_tf_with_subwords():
    for spec in "subwords+top500:nbsvm", "words+subwords+binary:svm":
        assert from_toml(to_toml([recipe_named(spec)]), "") == [recipe_named(spec)]
    with pytest.raises(sortal.SortalError, match="tf does not apply"):
        from_toml('[features]\nwords=[]\nsubwords=[2,5]\ntf="binary"\n[learner]\nname="svm"', "")
    with pytest.raises(sortal.SortalError, match="tf does not apply"):
        sortal.TextVectorizer(words=(), subwords=(2, 5), tf="binary").fit(["some text"])
