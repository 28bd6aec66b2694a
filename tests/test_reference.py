"""The generated reference pages are up to date, and leave nothing out."""

import runpy

import pytest
from support import ROOT

import sortal
import sortal.cli


@pytest.fixture(scope="module")
def pages():
    return runpy.run_path(str(ROOT / "scripts/make_reference.py"))["pages"]()


def test_the_pages_are_not_stale(pages):
    for path, page in pages.items():
        assert path.read_text("utf-8") == page, "Run: python scripts/make_reference.py"


def test_every_flag_and_method_of_a_model_is_listed(pages):
    commands, python = pages.values()
    for name, command in sortal.cli.app.commands.items():
        assert f"## `sortal {name}" in commands
        flags = [flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"]
        assert [flag for flag in flags if flag not in commands] == []
    methods = [name for name in vars(sortal.Model) if name[0] != "_" and name != "to_dict"]
    assert [name for name in methods if f"- `{name}" not in python] == []
