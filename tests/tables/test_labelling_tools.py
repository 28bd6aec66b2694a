"""Each labelling tool's export gives the right rows, with no flags and through every door."""

import json
import zipfile

import pandas as pd
import polars as pl
import pytest

import sortal
from sortal.errors import SortalError
from sortal.tables import limits
from sortal.tables.counting import ShardCounts
from sortal.tables.dataset import Schema
from sortal.tables.formats.files import read_files
from sortal.tables.loading import Reading, load_labelled, load_rows, load_training
from sortal.tables.output.streaming import rewrite
from sortal.task import SINGLE_LABEL


def read(data, **options):
    dataset = load_training(data, reading=Reading(**options))
    return dict(zip(dataset.inputs.texts, dataset.targets.answers(), strict=True))


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv(records):
    return pd.DataFrame(records).to_csv(index=False)


def annotation(*labels, question="topic", key="choices", **more):
    return {"result": [{"from_name": question, "value": {key: list(labels)}}], **more}


def task(text, *annotations, **more):
    return {"id": 1, "data": {"review": text}, "annotations": list(annotations), **more}


def chat(*turns):
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def rasa(rows):
    return "nlu:\n" + "".join(f"- intent: {to}\n  examples: |\n    - {t}\n" for t, to in rows)


def each(record, write=lines):
    return lambda rows: write([record(text, label) for text, label in rows])


FLAT = {"annotation_id": 7, "annotator": 1, "id": 3, "lead_time": 2.5}
EXPORTS = {
    "studio.json": each(lambda t, to: task(t, annotation(to)), json.dumps),
    "studio.csv": each(lambda t, to: {**FLAT, "annotator": len(t) % 2, "t": t, "pick": to}, csv),
    "prodigy.jsonl": lambda rows: lines(
        {"text": t, "accept": [to], "options": [{"id": to}], "answer": "accept"} for t, to in rows
    ),
    "doccano.jsonl": each(lambda t, to: {"id": 1, "data": t, "label": [to], "Comments": []}),
    "spacy.jsonl": each(lambda t, to: [t, {"cats": {"other": 0, to: 1}}]),
    "chat.jsonl": each(lambda t, to: chat(("system", "Sort it"), ("user", t), ("assistant", to))),
    "jira.csv": lambda rows: (
        "Summary,Issue key,Labels,Labels\n" + "".join(f"{t},A-1,,{to}\n" for t, to in rows)
    ),
    "nlu.yml": rasa,
    "nlu.json": each(
        lambda t, to: {"text": t, "intent": to, "entities": []},
        lambda found: json.dumps({"rasa_nlu_data": {"common_examples": found, "regex": []}}),
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_every_door(save, rows, tmp_path, name):
    path = tmp_path / save(EXPORTS[name](rows), name)
    assert read(path) == dict(rows)
    model = sortal.train(path, effort="quick")
    assert model.evaluate(path).rows == model.update(path).rows == len(rows)

    output, schema = tmp_path / "out.jsonl", model.fitted.schema
    rewrite([str(path)], output, schema, Reading(), model.predict_columns, "m")
    assert pl.read_ndjson(output)["predicted"].to_list() == [label for _, label in rows]

    # Shards take the columns that were chosen for the first.
    table = read_files([str(path)], Reading())
    counts, _ = ShardCounts.take(table, Reading(text=schema.text, label=schema.label), schema)
    assert counts.finish(schema, flat=True)[0].rows == (4, 4, 4)

    for sheet in tmp_path / "sheet.csv", tmp_path / "sheet.jsonl":
        sortal.audit(path).save(sheet)
        assert read(sheet, text=schema.text, label=schema.label) == dict(rows)


def test_a_correction_in_an_audits_sheet_outranks_the_export(save, rows, tmp_path):
    sheet = tmp_path / "sheet.jsonl"
    sortal.audit(save(EXPORTS["studio.json"](rows), "a.json")).save(sheet)
    first, *others = map(json.loads, sheet.read_text().splitlines())
    corrected = save(lines([first | {"topic": "new"}, *others]), "b.jsonl")
    assert read(corrected, text=("review",), label=("topic",))[first["review"]] == "new"


def test_an_audits_sheet_does_not_label_the_unannotated(save, rows, tmp_path):
    tasks = [task(text, annotation(label, "all")) for text, label in rows] + [task("unseen")]
    sortal.audit(save(json.dumps(tasks), "a.json")).save(sheet := tmp_path / "sheet.csv")
    found = read(sheet, text=("review",), label=("topic",), label_separator="|")
    assert found == {text: ["all", label] for text, label in rows}


def test_label_studio_learns_only_what_annotators_settled(save):
    a, b = annotation("a"), annotation("b")
    span = {"from_name": "part", "value": {"start": 0, "end": 1, "choices": ["c"]}}
    tasks = [
        task("majority", a, a, b, predictions=[b]),
        task("truth", a, a, annotation("b", ground_truth=True)),
        task("newest", annotation("b", updated_at="2024"), annotation("a", updated_at="2023")),
        task("cancelled", a, annotation("b", was_cancelled=True)),
        task("skipped", annotation("b", was_cancelled=True)),
        task("only predicted", predictions=[a]),
        task("spans", {"result": [span, *b["result"]]}),
        task("path", annotation(["x", "y"], key="taxonomy")),
        {"id": 9, "data": {"review": "unseen"}},
    ]
    assert read(save(json.dumps(tasks), "a.json")) == {
        **{"majority": "a", "truth": "b", "newest": "b", "cancelled": "a"},
        **{"spans": "b", "path": "x > y"},
    }


def test_label_studio_with_several_choices_questions_or_files(save):
    tasks = [task("p q", annotation("a", "b")), task("r s", annotation("b")), task("t u")]
    files = [save(json.dumps(one), f"{place}.json") for place, one in enumerate(tasks)]
    assert read(tasks) == read(files) == {"p q": ["a", "b"], "r s": ["b"]}
    tasks.append(task("v w", annotation("x", question="mood")))
    with pytest.raises(SortalError, match="--label topic or --label mood"):
        read(tasks)
    with pytest.raises(SortalError, match="2 without a label"):
        read([task("p q", predictions=[annotation("a")]), task("r s")])


@pytest.mark.parametrize(("name", "write"), [("a.json", json.dumps), ("a.csv", csv)])
def test_label_studios_flat_exports(save, name, write):
    several = {"choices": ["a", "b"]}
    cells = [json.dumps(several) if write is csv else several, "b", None, "a"]
    records = [
        {**FLAT, "text": text, "sentiment": cell, "was_cancelled": text == "s"}
        for text, cell in zip("pqrs", cells, strict=True)
    ]
    assert read(save(write(records), name)) == {"p": ["a", "b"], "q": ["b"]}


def prodigy(labels):
    verdicts = zip("pqrs", labels, ["accept", "reject", "ignore", "accept"], strict=True)
    return [{"text": text, "label": label, "answer": answer} for text, label, answer in verdicts]


def test_prodigys_rejected_label_is_not_learned(save):
    assert read(path := save(lines(prodigy("aabb")), "a.jsonl")) == {"p": "a", "s": "b"}
    assert "1 ignored, 1 rejected" in load_training(path).cautions[0].message
    assert read(path, label=("answer",))["q"] == "reject"


def test_prodigy_with_one_label_asks_yes_or_no(save):
    path = save(lines(prodigy("aAaa")), "a.jsonl")
    assert read(path) == {"p": "a", "q": "not a", "s": "a"}
    for known, texts in [(("a", "not a"), "pqs"), (("a", "b"), "ps")]:
        dataset = load_labelled(path, None, Reading(), Schema(), known, SINGLE_LABEL)
        assert (dataset.targets.labels, "".join(dataset.inputs.texts)) == (known, texts)

    counts = ShardCounts()
    for part in path, save(lines(prodigy("bbcc")), "b.jsonl"):
        counts.add(
            ShardCounts.take(read_files([part], Reading()), Reading(), Schema())[0], Schema()
        )
    with pytest.raises(SortalError, match="asks about one label"):
        counts.finish(Schema(), flat=True)


def test_prodigys_options():
    chosen = {"p": ["a", "b"], "q": [], "r": ["a"], "s": ["b"]}
    config = {"choice_style": "multiple"}
    records = [
        {"text": t, "accept": own, "config": config, "answer": "reject" if t == "r" else "accept"}
        for t, own in chosen.items()
    ]
    assert read(records) == {"p": ["a", "b"], "q": [], "s": ["b"]}


def test_spacys_cats():
    def cats(*rows):
        return read([{"text": t, "cats": row} for t, row in zip("pqr", rows, strict=True)])

    assert cats({"a": 1, "b": 0.9}, {"a": 0, "b": False}, {}) == {"p": ["a", "b"], "q": []}
    assert cats({"a": True}, {"a": False}, {"a": 1.0}) == {"p": "a", "q": "not a", "r": "a"}
    assert cats({"a": 1}, {"a": 0}, {"b": 1}) == {"p": "a", "r": "b"}


def test_doccano(save):
    def export(key, *cells, **more):
        records = (
            {"id": ord(t), "text": t, key: c, **more} for t, c in zip("pqr", cells, strict=True)
        )
        return read(save(lines(records), "a.jsonl"))

    assert export("label", ["a"], [], ["b"], Comments=[]) == {"p": "a", "r": "b"}
    old = [{"label": 4, "user": 1}], [], [{"label": 5, "user": 1}, {"label": 5, "user": 2}]
    assert export("annotations", *old, annotation_approver=None) == {"p": "4", "r": "5"}
    with pytest.raises(SortalError, match=r"holds objects|no label column"):
        spans = [[{"label": n, "start_offset": 0}] for n in (1, 1, 2)]
        export("annotations", *spans, annotation_approver=None)
    with pytest.raises(SortalError, match="not spans"):
        export("label", [[0, 1, "ORG"]], [], [[0, 1, "LOC"]], Comments=[])


def test_chat_takes_the_last_exchange():
    parts = [{"type": "text", "text": "r s"}, {"type": "image_url", "image_url": {}}]
    records = [
        chat(("user", "a sample"), ("assistant", "b"), ("user", "p q"), ("assistant", " a\n")),
        chat(("developer", "Sort it"), ("user", parts), ("assistant", "b")),
        chat(("user", "a sample"), ("assistant", "b"), ("user", "unanswered")),
    ]
    assert read(records) == {"p q": "a", "r s": "b"}
    turns = [[{"from": "human", "value": t}, {"from": "gpt", "value": t * 2}] for t in "pq"]
    assert read([{"conversations": own} for own in turns]) == {"p": "pp", "q": "qq"}


def test_jira(save):
    header = "Summary,Issue key,Labels,Labels,Component/s,Component/s,Description,Comment\n"
    path = save(header + "p,A-1,a,b,x,,more,hi\nq,A-2,b,,x,y,,hi\nr,A-3,,,,,,hi\n")
    assert read(path) == {"p\nmore": ["a", "b"], "q\n": ["b"]}
    assert read(path, label=("Component/s",)) == {"p\nmore": ["x"], "q\n": ["x", "y"]}


def test_only_a_heading_that_is_repeated_joins_columns(save):
    body = "a,b,p\nb,,q\n"
    assert read(save("label,label,text\n" + body)) == {"p": ["a", "b"], "q": ["b"]}
    assert read(save("label,label_2,text\n" + body)) == {"p": "a", "q": "b"}


@pytest.mark.parametrize("name", ["a.json", "a.parquet"])
def test_dotted_names_reach_into_lists(tmp_path, name):
    tags = {"p": ["a", "b"], "q": [], "r": ["b"]}
    issues = [
        {"title": t, "body": "x", "labels": [{"id": 1, "name": tag} for tag in own]}
        for t, own in tags.items()
    ]
    frame, path = pl.DataFrame(issues), tmp_path / name
    (frame.write_json if name == "a.json" else frame.write_parquet)(path)
    assert read(path) == {f"{t}\nx": own for t, own in tags.items()}
    assert read(path, text=("title",), label=("labels.name",)) == tags
    assert read(path, text=("title",), label=("labels.0.name",)) == {"p": "a", "r": "b"}
    with pytest.raises(SortalError, match=r"as in --label labels\.name"):
        read(path, label=("labels",))
    with pytest.raises(SortalError, match=r"no column 'labels\.nme'"):
        read(path, label=("labels.nme",))


RASA = """version: "3.1"
nlu:
- intent: no
  examples: |
    - not to [Paris](city), [LA]{"entity": "city", "role": "to"} or [NY][{"entity": "city"}]
    # a comment
    - no: [never] - ever
- synonym: savings
  examples: |
    - pink pig
- intent: faq/hours
  examples:
  - text: |
      when do you open
    metadata: {sentiment: neutral}
"""


@pytest.mark.parametrize("name", ["nlu.yaml", "nlu"])
def test_rasa(save, name):
    assert read(save(RASA, name)) == {
        "not to Paris, LA or NY": "no",
        "no: [never] - ever": "no",
        "when do you open": "faq/hours",
    }


@pytest.mark.parametrize(
    "line",
    [
        *(" __label__{1} {0}", "__label__{1}\t{0}", "{0}\t__label__{1}", "__label__{1} , {0}"),
        *("__label__{1},{0}", "{0};__label__{1}", "__label__{1} {0} __comment__seen by me"),
    ],
)
def test_fasttext_however_the_label_is_set_off(save, rows, line):
    assert read(save("\n".join(line.format(*row) for row in rows), "a.txt")) == dict(rows)


def test_a_table_with_fasttexts_labels_is_a_table(save, rows):
    body = "".join(f"{n}\t{text}\t__label__{label}\n" for n, (text, label) in enumerate(rows))
    assert load_rows(save(body, "a.txt")).width == 3


def test_a_zip_with_one_table(tmp_path, rows, monkeypatch):
    def packed(*names):
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
            for name in names:
                archive.writestr(name, rasa(rows))
        return path

    assert read(packed("data/nlu.yml", "__MACOSX/._nlu.yml", "readme", ".DS_Store")) == dict(rows)
    with pytest.raises(SortalError, match=r"holds 'a\.yml', 'b\.yml'"):
        read(packed("a.yml", "b.yml"))
    monkeypatch.setattr(limits, "unpacked_bytes", lambda size: 100)
    with pytest.raises(SortalError, match="unpacks to over"):
        read(packed("a.yml"))


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("a.txt", "% Notes\n\n@RELATION x\n@attribute text string\n@data\n'a'\n", "ARFF"),
        ("a.csv", "\n<!DOCTYPE html>\n<html><body>a,b</body></html>\n", "web page"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\nsize 3\n", "Git LFS"),
        ("a.xml", '<?xml version="1.0"?>\n<rows/>', "XML"),
        ("a.yml", "stories:\n- story: a\n", "without Rasa's list"),
        ("a.yml", "nlu:\n- intent: [a\n", "line 3: it is not valid YAML"),
        ("a.zip", "PK\x03\x04 and no more", "cut short"),
    ],
)
def test_other_formats_are_named(save, name, content, named):
    with pytest.raises(SortalError, match=named):
        load_rows(save(content, name))


def test_a_model_is_called_a_model(rows, tmp_path):
    sortal.train(*zip(*rows, strict=True), effort="quick").save(path := tmp_path / "m.sortal")
    with pytest.raises(SortalError, match="a sortal model, not data"):
        load_rows(path)


def test_web_pages_in_cells_are_data(save):
    assert load_rows(save("<html>p q</html>,a\n<html>r s</html>,b\n")).height == 2


def test_doccano_without_its_own_keys(save):
    def export(*cells):
        records = ({"id": n, "text": "pqr"[n], "label": c} for n, c in enumerate(cells))
        return save(lines(records), "a.jsonl")

    assert read(export(["a"], [], ["b"])) == {"p": "a", "r": "b"}
    told = load_training(export(["a"], [], ["b"]), reading=Reading(label_separator="|"))
    assert told.targets.answers() == [["a"], [], ["b"]]
    assert read(export(["a", "b"], [], ["b"])) == {"p": ["a", "b"], "q": [], "r": ["b"]}


def test_prodigy_saved_as_csv(save):
    path = save("text,accept,answer\np,['a'],accept\nq,['a'],reject\nr,['b'],accept\n")
    assert read(path) == {"p": "a", "r": "b"}


@pytest.mark.parametrize("span", ["[{'start': 0, 'labels': ['%s']}]", "[[0, 1, '%s']]"])
def test_spans_saved_as_text_are_no_labels(save, span):
    with pytest.raises(SortalError, match="not spans"):
        read(save("text,label\n" + "".join(f'{t} q,"{span % t}"\n' for t in "abab")))


def test_a_question_may_share_the_name_of_the_text(save):
    def answered(text, label):
        result = [{"from_name": "review", "value": {"choices": [label]}}]
        return {"data": {"review": text}, "annotations": [{"result": result}]}

    path = save(lines([answered("p q r", "a"), answered("s t u", "b")]), "a.jsonl")
    assert read(path) == {"p q r": "a", "s t u": "b"}


def test_the_time_of_a_tweet_is_no_text(save, rows):
    tweets = (f"{to},Mon Apr 06 22:19:{n:02} PDT 2009,{t}\n" for n, (t, to) in enumerate(rows))
    assert read(save("".join(tweets))) == dict(rows)
