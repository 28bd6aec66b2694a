"""Every kind of caution is provoked, and shows once wherever its result does."""

import json
import logging
import re
from html import unescape
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from pretrained import write_encoder, write_json
from support import ROOT, topical, write_csv

import sortal
from sortal.api import paths
from sortal.cautions import KINDS
from sortal.features.featurizer import Features
from sortal.learners.finetune.settings import Finetune
from sortal.learners.svm import Svm
from sortal.model.finetuning import FinetuneRecipe
from sortal.model.recipe import Recipe
from sortal.tables.names import LABELLED_BY, PICK
from sortal.training.shards import budget
from sortal.training.teaching import spaces, student
from sortal.training.teaching.teacher import Lesson, teach

TEXTS, LABELS = topical(150)
NOISE, NEW = topical(150, signal=0, seed=1), topical(90, seed=2)
HARD = topical(300, signal=0.3)
ROWS = "".join(f"{text},{label}\n" for text, label in zip(TEXTS, LABELS, strict=True))
ROTATED = [f"L{(int(label[1:]) + 1) % 3:02}" for label in LABELS]
DAYS = np.arange(150).astype("datetime64[D]")


def train(*data, **options):
    return sortal.train(*data or (TEXTS, LABELS), **{"recipe": "tfidf:svm"} | options)


def table(after="", before="text,label\n"):
    (path := Path("rows.csv").resolve()).write_text(before + ROWS + after)
    return path


def two_sheets():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([("text", "label"), *zip(TEXTS, LABELS, strict=True)]):
            sheet.write_row(row, 0, cells)
        book.add_worksheet().write(0, 0, "notes")
    return "book.xlsx"


def split_folders():
    for row, text in enumerate(TEXTS[:30]):
        (folder := Path("data", ("train", "test")[row % 2], LABELS[row])).mkdir(0o777, True, True)
        (folder / f"{row}.txt").write_text(text)
    return "data"


def encoded(texts=TEXTS, pooling=True, **options):
    write_encoder(folder := Path("encoder"))
    if not pooling:
        write_json(folder / "modules.json", [{"type": "m.Transformer", "path": ""}])
    return train(texts, LABELS, encoder=folder, **{"recipe": "encoder:svm"} | options)


def patched(module, name, value, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, value)
        return train(table(), **options)


class FittedOnce(FinetuneRecipe):
    def fit_until(self, examples, held, deadline, losses):
        return Recipe(Features(), Svm()).fit(examples)


def dated(labels, **options):
    return train({"text": TEXTS, "label": labels, "day": DAYS}, date="day", **options)


def taught_by_encoder():
    write_encoder(folder := Path("encoder"))
    return train(unlabelled=NEW[0], encoder=folder, recipe="top3:svm")


def wrong_teacher(*arguments):
    lesson = teach(*arguments)
    moved = lesson.targets.with_values((lesson.targets.values + 1) % 3)
    return Lesson(np.roll(lesson.probabilities, 1, axis=1), moved)


def priced(*prices):
    return {"text": TEXTS, "label": LABELS, "price": list(prices) * 75}


CASES = {
    "rows_left_out": lambda: sortal.audit(table("no label here,\n")),
    "rows_without_labels": lambda: train(TEXTS, [[], *([label] for label in LABELS[1:])]),
    "titles_skipped": lambda: train(table(before="Export of tickets\n\ntext,label\n")),
    "sheets_not_read": lambda: train(two_sheets()),
    "unclosed_quote": lambda: train(table('"opens,L00\ncloses",L00\n')),
    "stray_quotes": lambda: train(table('"never closed,L00\n')),
    "text_runs_on": lambda: train(
        write_csv(Path("a.csv"), text=TEXTS, **{"": ["more"] + [""] * 149}, label=LABELS)
    ),
    "folder_as_label": lambda: train(split_folders()),
    "labels_merged": lambda: sortal.compare(table("some text,l00\n"), recipe="tfidf:svm"),
    "similar_labels": lambda: train().update(["some text"], ["l00"]),
    "joined_labels": lambda: train(table("some text,L00|L01\n")),
    "path_labels": lambda: train(TEXTS, [f"All > {label}" for label in LABELS]),
    "two_parents": lambda: train(
        TEXTS, ["B > L00", *(f"A > {label}" for label in LABELS[1:])], level_separator=" > "
    ),
    "notation_differs": lambda: train(priced("1.5", "2"), extra="price").evaluate(
        priced("1,875", "12,50")
    ),
    "read_in_shards": lambda: patched(paths, "usable_bytes", lambda: 1_000),
    "terms_cut": lambda: patched(budget, "_BYTES_A_TERM", 2_000_000, memory="1GB"),
    "texts_cut": lambda: encoded([f"{text} " * 3 for text in TEXTS]),
    "unknown_words": lambda: encoded([f"{text} 你 好 吗" for text in TEXTS]),
    "pooling_guessed": lambda: encoded(pooling=False),
    "encoder_left_out": lambda: encoded(recipe=None, time_limit=1e-9),
    "label_not_learned": lambda: dated(
        [*LABELS[:-1], "late"], recipe=FittedOnce(Features(raw=True), Finetune())
    ),
    "time_limit": lambda: train(time_limit=1e-9),
    "no_estimate": lambda: train(recipe=None, effort="quick"),
    "no_skill": lambda: train(*NOISE),
    "late_fall": lambda: dated(LABELS[:-15] + ROTATED[-15:]),
    "neglected_label": lambda: train(TEXTS, ["rare"] * 6 + LABELS[6:]),
    "accepts_nothing": lambda: train(accept_precision=0.999),
    "labels_below_promise": lambda: train(
        HARD[0], ["rare"] * 6 + HARD[1][6:], accept_precision=0.9
    ),
    "label_not_accepted": lambda: train(accept_precision={"each": 0.999}),
    "training_rows": lambda: train(once := unique(), LABELS).evaluate(once, LABELS),
    "learned_by_one": lambda: train().evaluate(*NEW, against=train(NEW[0][:30], NEW[1][:30])),
    "test_repeats": lambda: train(test=(TEXTS[:20], LABELS[:20])),
    "unknown_labels": lambda: train().evaluate(NEW[0], ["new", *NEW[1][1:]]),
    "below_estimate": lambda: train(test=NOISE),
    "below_promise": lambda: train(accept_precision=0.8).evaluate(TEXTS, ROTATED),
    "recipe_skipped": lambda: sortal.compare(
        TEXTS, LABELS, features=["tfidf", "svd5"], learner="multinomial"
    ),
    "no_encoder": lambda: patched(spaces, "_LIBRARIES", ["absent"], unlabelled=NEW[0]),
    "label_without_rows": lambda: train(names=[*set(LABELS), "unheard"], encoder="none"),
    "model_labelled": lambda: train(
        write_csv(
            Path("a.csv"),
            text=TEXTS,
            label=LABELS,
            **{PICK: ["random"] * 150, LABELLED_BY: ["model"] * 150},
        )
    ),
    "pool_left_out": lambda: patched(
        student, "teach", wrong_teacher, unlabelled=topical(900, seed=4)[0], encoder="none"
    ),
    "above_cap": lambda: train(positive=LABELS[0], max_fpr=0.2).evaluate(NEW[0], NEW[1][::-1]),
    "no_profile": lambda: train(recipe=None, effort="quick").drift(NEW[0]),
    "few_rows": lambda: train().drift(NEW[0][:9]),
    "encoder_would_gain": taught_by_encoder,
    "low_agreement": lambda: sortal.audit(*NOISE),
    "correction_missed": lambda: train().update(
        TEXTS[:1] * 2, [ROTATED[0], "other"], corrections=True
    ),
    "promise_dropped": lambda: train(accept_precision=0.8).update(*NEW, drop_promise=True),
}


def unique():
    return [f"{text} {'x' * (row + 1)}" for row, text in enumerate(TEXTS)]


def listed_in(html):
    found = re.findall(r'<li data-kind="(\w+)">(.*?)</li>', html)
    return [(kind, unescape(message)) for kind, message in found]


@pytest.mark.parametrize("kind", sorted({*KINDS, *CASES}))
def test_a_caution_shows_once_everywhere(kind, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.WARNING, "sortal")
    result = CASES[kind]()
    cautions = [(caution.kind, caution.message) for caution in result.cautions]
    message = dict(cautions)[kind]

    printed = result.summary() if isinstance(result, sortal.Model) else repr(result)
    ending = message.split(" ", 3)[3]  # on a terminal, the start may lean on the line before
    assert "\n".join([*caplog.messages, printed]).count(ending) == 1
    as_json = json.loads(json.dumps(result.to_dict()))["cautions"]
    assert as_json == [{"kind": kind, "message": message} for kind, message in cautions]
    assert listed_in(view := result._repr_html_()) == cautions
    assert unescape(view).count(ending) == 1
    if not isinstance(result, sortal.Update) and not hasattr(result, "sharded_run"):  # no page
        result.save_report("page.html")
        page = Path("page.html").read_text("utf-8")
        assert [own for own, _ in listed_in(page)] == [own for own, _ in cautions]
        assert message[-20:] in unescape(page) or "/" in message
        assert str(tmp_path) not in page
    assert f"`{kind}`" in (ROOT / "docs/reference/results.md").read_text("utf-8")


def test_a_sound_run_has_no_caution_and_an_update_drops_the_old_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert train().cautions == ()
    model = train(table("no label here,\n"))
    model.update(*NEW)
    assert [caution.kind for caution in model.cautions] == ["no_estimate"]


def test_a_kind_must_be_listed():
    with pytest.raises(ValueError, match="kinds of caution"):
        sortal.Caution("made_up", "A message.")
