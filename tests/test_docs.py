"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas
import pytest

import sortal
import sortal.cli
from sortal.training.teaching import spaces

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [(language, code) for language, code in found if language in languages]


def commands(code, prompt):
    """The arguments of each sortal command, and the text that `echo` pipes into it."""
    for line in code.replace("\\\n", "").splitlines():
        if match := re.match(rf'{prompt}(?:echo "(.*)" \| )?sortal (.*)', line):
            yield shlex.split(match[2], comments=True), match[1] or ""


@each_page
def test_examples_run(page, cli, tickets, quick_model, monkeypatch):
    monkeypatch.setattr(spaces, "find_spec", lambda name: None)  # or it would download encoders
    shutil.copytree(ROOT / "examples", "examples")
    quick_model.save("tickets.sortal")
    texts, labels = tickets
    names = {"sortal": sortal, "texts": texts, "labels": labels}
    columns = {"subject": texts, "body": texts, "priority": 1, "queue": labels}
    names["frame"] = pandas.DataFrame(columns)
    names["model"] = sortal.load("tickets.sortal")
    for language, code in blocks(page, "console", "python"):
        if language == "python":
            exec(code, names)
            continue
        for arguments, text in commands(code, r"\$ "):
            outcome = cli(*arguments, stdin=text)
            assert outcome.status == 0, (arguments, outcome.err)
            assert outcome.out or outcome.err


@each_page
def test_other_commands_have_real_flags(page):
    known = sortal.cli.app.commands
    for _, code in blocks(page, "sh"):
        for (name, *arguments), _ in commands(code, ""):
            flags = {flag for p in known[name].params for flag in p.opts + p.secondary_opts}
            assert {word for word in arguments if re.match("--?[a-z]", word)} <= flags


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[2:] if f"docs/{page.name}" not in readme] == []
