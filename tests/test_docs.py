"""The manual's examples run and print what it shows, and its links lead somewhere.

A page's `console` and `python` blocks run in order, in a folder that holds `examples/` and
`tickets.sortal`. What `$ ` and `>>> ` lines print must match the lines under them, but for times,
dates and rounding. A line `...` stands for any lines, and a command that should fail ends with
`# exits with 1`. To write the real output into some pages:

    python tests/test_docs.py [PAGE...]
"""

import contextlib
import difflib
import io
import logging
import math
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pandas
import pytest
from support import ROOT, TICKETS, read_tickets

import sortal
import sortal.cli
from sortal.training.teaching import spaces

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
MOST_WORDS = 26_000

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
EXAMPLES = {  # what is typed, and then what it prints
    "console": re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.M),
    "python": re.compile(r"^>>> (.*\n(?:\.\.\. .*\n)*)((?:(?!>>> ).*\n)*)", re.M),
}
UNSTEADY = re.compile(r"[\d.,]+ (?:s|ms|seconds?)\b|\d{4}-\d\d-\d\dT[\d:+]+|^Versions .*")
SECONDS_COLUMN = re.compile(r" +(\d+\.\d\d|Seconds)$")
NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def is_close(shown, printed):
    """Processors round differently, which may move a last digit or a small probability."""
    decimals = min(len(shown.partition(".")[2]), 3)
    digit = 1.1 * 10**-decimals if decimals else 0
    return math.isclose(float(shown), float(printed), rel_tol=0.015, abs_tol=digit)


def same_line(shown, printed):
    own, real = (NUMBER.split(" ".join(UNSTEADY.sub("", s).split())) for s in (shown, printed))
    return own[::2] == real[::2] and all(map(is_close, own[1::2], real[1::2]))


def matches(shown, printed):
    if shown and printed and shown[0].endswith("Seconds"):  # a table, whose last column is times
        shown, printed = ([SECONDS_COLUMN.sub("", s) for s in own] for own in (shown, printed))
    if shown and shown[0].strip() == "...":
        return any(matches(shown[1:], printed[start:]) for start in range(len(printed) + 1))
    if not shown or not printed:
        return not shown and not printed
    return same_line(shown[0], printed[0]) and matches(shown[1:], printed[1:])


def refreshed(shown, printed):
    """Returns the lines that a page should show. It keeps leaving out what it left out."""
    if matches(shown, printed):
        return shown
    if "..." not in map(str.strip, shown):
        return printed
    return [
        line
        if line.strip() in ("", "...")
        else difflib.get_close_matches(line, [*printed, ""], 1, 0)[0]
        for line in shown
    ]


def run_command(line, patch):
    if match := re.fullmatch(r"(?:cat|head -(\d+)) (\S+)\n", line):
        lines = Path(match[2]).read_text("utf-8").splitlines()
        print(*lines[: match[1] and int(match[1])], sep="\n")
        return
    (arguments, text), logger = next(commands(line)), logging.getLogger("sortal")
    with patch.context() as own, pytest.raises(SystemExit) as stopped:
        for name in "handlers", "propagate":
            own.setattr(logger, name, getattr(logger, name))
        own.setattr(sys, "argv", ["sortal", *arguments])
        own.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        sortal.cli.main()
    logger.setLevel(logging.NOTSET)
    expected = re.search(r"# exits with (\d)", line)
    assert (stopped.value.code or 0) == (int(expected[1]) if expected else 0), line


def with_real_output(page, model_file, patch):
    """Runs the page in the working folder, and returns it with what its examples printed."""
    patch.setattr(spaces, "find_spec", lambda name: None)  # or it would download encoders
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(model_file, "tickets.sortal")
    texts, labels = read_tickets()
    frame = pandas.DataFrame({"subject": texts, "body": texts, "priority": 1, "queue": labels})
    names = {"sortal": sortal, "texts": texts, "labels": labels, "frame": frame}
    names["model"] = sortal.load("tickets.sortal")

    def run(language, example):
        output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        try:
            with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
                if language == "python":
                    exec(compile(example[1].replace("\n... ", "\n"), page, "single"), names)
                else:
                    run_command(example[1], patch)
        except AssertionError as error:
            raise AssertionError(output.buffer.getvalue().decode()) from error
        lines = output.buffer.getvalue().decode().rstrip().splitlines()
        printed = [line.rstrip() for line in lines if not line.startswith("Compiling")]
        shown = example[2].rstrip().splitlines()
        gap = "\n" * (example[2].endswith("\n\n") or example[2] == "\n")
        typed = example[0].removesuffix(example[2])
        return typed + "".join(f"{line}\n" for line in refreshed(shown, printed)) + gap

    def run_block(block):
        language, code = block.groups()
        if language == "python" and not code.startswith(">>> "):
            exec(code, names)
        elif language in EXAMPLES:
            code = EXAMPLES[language].sub(lambda example: run(language, example), code)
        return f"```{language}\n{code}```"

    return BLOCK.sub(run_block, page.read_text("utf-8"))


def commands(code):
    """The arguments of each sortal command, and the text that `echo` pipes into it."""
    for line in code.replace("\\\n", "").splitlines():
        if match := re.match(r'(?:echo "(.*)" \| )?sortal (.*)', line):
            yield shlex.split(match[2], comments=True), match[1] or ""


@pytest.fixture(scope="module")
def default_model(tmp_path_factory):
    sortal.train(TICKETS).save(path := tmp_path_factory.mktemp("manual") / "tickets.sortal")
    return path


@each_page
def test_examples_print_what_the_page_shows(page, default_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert with_real_output(page, default_model, monkeypatch) == page.read_text("utf-8")


def test_output_must_match_but_for_times_and_rounding():
    printed = ["Tried 13 recipes in 0.4 s.", "Accuracy 76%", "billing,0.998679"]
    assert matches(["Tried 13 recipes in 12.5 s.", "...", "billing,0.998512"], printed)
    for shown in ["Tried 14 recipes in 0.4 s.", "..."], ["...", "Accuracy 79%", "..."], printed[:2]:
        assert refreshed(shown, printed) != shown


@each_page
def test_other_commands_have_real_flags(page):
    known = sortal.cli.app.commands
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        for (name, *arguments), _ in commands(code if language == "sh" else ""):
            flags = {flag for p in known[name].params for flag in p.opts + p.secondary_opts}
            assert {word for word in arguments if re.match("--?[a-z]", word)} <= {*flags, "--help"}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = MANUAL[0].read_text("utf-8")
    assert [page for page in MANUAL[1:] if page.relative_to(ROOT).as_posix() not in readme] == []


def test_the_manual_stays_short():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= MOST_WORDS


if __name__ == "__main__":
    os.environ["SORTAL_CACHE"] = "off"
    with tempfile.TemporaryDirectory() as scratch:
        sortal.train(TICKETS).save(model_file := Path(scratch, "tickets.sortal"))
        for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(tempfile.mkdtemp(dir=scratch))
                page.write_text(with_real_output(page, model_file, patch), "utf-8")
