"""Finds the texts and labels in the exports of labelling tools, with one rule for each tool.

A rule knows its tool by the column names. It adds plain columns, and never adds or drops a row.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from sortal.tables.cells import as_text, series_from, spelled
from sortal.tables.columns.label_cells import choices_in, labels_in_cells, one_or_several
from sortal.tables.columns.marks import with_roles
from sortal.tables.columns.nested import first_object, is_nested, items, reach, with_fields
from sortal.tables.names import added_columns, folded
from sortal.tables.table import Table

Rule = Callable[[Table], Table | None]

_VERDICTS = ("accept", "reject", "ignore")
_ANNOTATION_COLUMNS = frozenset(
    "id annotation_id annotator agreement created_at updated_at lead_time was_cancelled".split()  # noqa: SIM905
)


def unpacked(table: Table, label: Sequence[str] = (), multilabel: bool = False) -> Table:
    """Returns the table with its tool's texts and labels as columns.

    `label` is what is sought, and `multilabel` says that a flag or the model allows several.
    """
    if table.label or table.bookkeeping:  # it is unpacked already
        return table
    adding = partial(_label_studio, label=label), partial(_prodigy, label=label)
    rules: list[Rule] = [*adding, _spacy, partial(_doccano, multilabel=multilabel), _chat, _github]
    if findings := [n for n in added_columns(table.frame.columns) if n.endswith("finding")]:
        # An audit's sheet has the added columns already, perhaps corrected.
        table, rules = _audited(table, max(findings), label), []
    found = (rule(table) for rule in (with_roles, *rules, _label_studio_rows, _jira))
    return next(filter(None, found), table)


def _audited(table: Table, finding: str, label: Sequence[str]) -> Table:
    """In a row that the audit left out, an empty cell still does not say that no label applies."""
    column = table.find(label[0]) if len(label) == 1 else None
    if column is None or is_nested(table.frame[column]):
        return table
    is_blank = as_text(table.frame[column]).fill_null("") == ""
    rows = is_blank & as_text(table.frame[finding]).eq_missing("left out")
    return replace(table, unusable={"still without a label": rows.to_numpy()})


def _label_studio(table: Table, label: Sequence[str]) -> Table | None:
    """Each task has its fields under `data`. Its `predictions` are a model's, so no labels."""
    names = set(table.frame.columns)
    is_task = names & {"annotations", "completions", "predictions"} or names <= {"id", "data"}
    if not is_task or not _has_objects(table, "data"):
        return None
    data = _cells(table, "data")
    keys = {key: None for row in data if isinstance(row, dict) for key in row if key not in names}
    answers = list(map(_agreed, _cells(table, "annotations", "completions")))
    questions = [*{question: None for answer in answers for question in answer}]
    # Where nothing is annotated, no other column may pass for the label.
    questions = questions or [name for name in label or ["label"] if name not in {*keys, *names}]
    labels = {question: [answer.get(question) for answer in answers] for question in questions}
    rows = [row if isinstance(row, dict) else {} for row in data]
    fields = {f"data.{k}" if k in labels else k: [row.get(k) for row in rows] for k in keys}
    return _with(table, "Label Studio", fields, labels, bookkeeping=frozenset(names))


def _agreed(annotations: Any) -> dict[str, Any]:
    """Returns each question's answer: the ground truth, else the commonest, else the newest."""
    done = [a for a in items(annotations) if not reach(a, "was_cancelled") and reach(a, "result")]
    if len(done) > 1:
        done = [annotation for annotation in done if reach(annotation, "ground_truth")] or done
        done.sort(key=lambda annotation: str(reach(annotation, "updated_at") or ""))
    votes = defaultdict(list)
    for annotation in reversed(done):
        for result in items(reach(annotation, "result")):
            if chosen := choices_in(reach(result, "value")):
                votes[str(reach(result, "from_name") or "label")].append(sorted(chosen))
    return {question: one_or_several(max(own, key=own.count)) for question, own in votes.items()}


def _label_studio_rows(table: Table) -> Table | None:
    """CSV and JSON-MIN have a row for each annotation."""
    names = _ANNOTATION_COLUMNS.intersection(table.frame.columns)
    if "annotator" not in names or names.isdisjoint(("id", "annotation_id")):
        return None
    cancelled = table.frame.get_column("was_cancelled", default=None)
    marks = None if cancelled is None else as_text(cancelled).str.to_lowercase().eq_missing("true")
    unusable = {} if marks is None else {"cancelled": marks.to_numpy()}
    return replace(table, bookkeeping=names, unusable={**table.unusable, **unusable})


def _prodigy(table: Table, label: Sequence[str]) -> Table | None:
    """The `answer` is a verdict on the `label` that was shown, or on the options in `accept`."""
    column = table.frame.get_column("answer", default=None)
    if column is None or "answer" in map(folded, label) or not _are_verdicts(column):
        return None
    verdicts = [verdict or "accept" for verdict in column.to_list()]  # as Prodigy takes a gap
    unusable = {"ignored": column.eq_missing("ignore").to_numpy()}
    denial = None
    if "accept" in table.frame.columns:
        name, labels = "accept", []
        accepted = table.frame[name]  # in a CSV file, its lists are saved as text
        lists = accepted.to_list() if is_nested(accepted) else labels_in_cells(accepted, None)
        rows = lists, _cells(table, "label"), _cells(table, "config"), verdicts
        for chosen, shown, config, verdict in zip(*rows, strict=True):
            answer = shown if chosen in (None, "") else one_or_several(items(chosen))
            none_applies = chosen == [] and reach(config, "choice_style") == "multiple"
            labels.append(None if verdict != "accept" else [] if none_applies else answer)
    elif "label" in table.frame.columns:
        shown = zip(_cells(table, "label"), verdicts, strict=True)
        name = "label"
        labels, denial = _yes_or_no(
            [(None if v == "ignore" else s, v == "accept") for s, v in shown]
        )
    else:
        marked = replace(table, unusable=unusable) if "_task_hash" in table.frame.columns else None
        return marked and (_spacy(marked) or marked)
    if not denial:
        unusable["rejected"] = column.eq_missing("reject").to_numpy()
    return _with(table, "Prodigy", {}, {name: labels}, unusable=unusable, denial=denial)


def _are_verdicts(column: pl.Series) -> bool:
    if column.dtype != pl.String or column.first() not in (*_VERDICTS, "", None):
        return False
    filled = column.filter(column != "")
    return len(filled) > 0 and filled.is_in(_VERDICTS).all()


def _yes_or_no(asked: list[tuple[Any, bool]]) -> tuple[list[Any], str | None]:
    """Returns the labels from answers to "Does this label apply?", and the label that means no.

    With one label, "no" is the other class. With several it does not say which is right.
    """
    names = Counter(str(spelled(name)).strip() for name, _ in asked if name not in (None, ""))
    is_one = len(set(map(folded, names))) == 1
    denial = f"not {names.most_common(1)[0][0]}" if is_one else None
    return [None if name in (None, "") else name if yes else denial for name, yes in asked], denial


def _spacy(table: Table) -> Table | None:
    """`cats` gives each label a score from 0 to 1."""
    if not _has_objects(table, "cats"):
        return None
    rows = [row if isinstance(row, dict) else {} for row in _cells(table, "cats")]
    rows = [{k: v >= 0.5 for k, v in row.items() if isinstance(v, int | float)} for row in rows]
    if not any(rows):
        return None
    labels, denial = _yes_or_no([next(iter(row.items()), (None, False)) for row in rows])
    if any(len(row) > 1 for row in rows):
        chosen = [one_or_several([name for name in row if row[name]]) for row in rows]
        labels = [own or ([] if len(row) > 1 else None) for own, row in zip(chosen, rows)]  # noqa: B905
        denial = None
    return _with(table, "spaCy", {}, {"cats": labels}, denial=denial)


def _doccano(table: Table, multilabel: bool) -> Table | None:
    """Labels come in a list even where a text has one, and `[]` is a text that nobody labelled."""
    names = set(table.frame.columns)
    is_marked = not names.isdisjoint(("Comments", "annotation_approver", "data"))
    if "id" not in names or not (is_marked or (not multilabel and _lists_one_class(table))):
        return None
    name = next((n for n in ("label", "cats", "labels", "annotations") if n in names), None)
    if not name or not is_nested(table.frame[name]) or _has_objects(table, "data"):
        return None
    cells = _cells(table, name)
    if name == "annotations" and "start_offset" not in first_object(table.frame[name]):
        # Before version 1.3, an export may give only a label's number.
        name, cells = "label", [reach(c, "label_name") or reach(c, "label") for c in cells]
    elif _has_objects(table, name):
        return None
    labels = [cell if _has_spans(cell) else one_or_several(items(cell)) for cell in cells]
    return _with(table, "doccano", {}, {name: labels}, bookkeeping=frozenset({"Comments", "meta"}))


def _lists_one_class(table: Table) -> bool:
    """Returns whether each `label` is a list of at most one of several classes."""
    column = table.frame.get_column("label", default=None)
    if column is None or column.dtype != pl.List(pl.String):
        return False
    classes: int = column.list.first().drop_nulls().n_unique()
    return classes > 1 and bool((column.list.len() <= 1).all())


def _has_spans(cell: Any) -> bool:
    return any(isinstance(item, list) for item in items(cell))


def _chat(table: Table) -> Table | None:
    """The user's last message is the text, and the assistant's reply to it is the label."""
    names = ("messages", "conversations", "contents")  # OpenAI's, ShareGPT's and Gemini's
    name = next((name for name in names if _has_objects(table, name)), None)
    exchanges = list(map(_last_exchange, _cells(table, name))) if name else []
    if not name or not any(text for text, _ in exchanges):
        return None
    texts, replies = map(list, zip(*exchanges, strict=True))
    fields = {} if table.find("text") else {"text": texts}
    labels = {} if table.find("label") else {"label": replies}
    return _with(table, "chat messages", fields, labels, bookkeeping=frozenset({name}))


def _last_exchange(messages: Any) -> tuple[str | None, str | None]:
    reply = None
    for message in reversed(items(messages)):
        role = folded(reach(message, "role") or reach(message, "from"))
        if role in ("user", "human"):
            return _said(message), reply or None
        if role in ("assistant", "gpt", "model") and reply is None:
            reply = _said(message).strip()
    return None, reply or None


def _said(message: Any) -> str:
    content = reach(message, "content") or reach(message, "value") or reach(message, "parts") or ""
    if isinstance(content, str):
        return content
    parts = (reach(part, "text") if isinstance(part, dict) else part for part in items(content))
    return "\n".join(filter(None, map(spelled, parts)))


def _jira(table: Table) -> Table | None:
    if not {"Summary", "Issue key"} <= set(table.frame.columns):
        return None
    text = tuple(filter(None, map(table.find, ("Summary", "Description"))))
    # In a table that sortal wrote, the repeated headings are numbered already.
    return replace(table, text=text, repeated=frozenset(table.frame.columns))


def _github(table: Table) -> Table | None:
    if not {"title", "body"} <= set(table.frame.columns) or not _has_objects(table, "labels"):
        return None
    table = with_fields(table, ["labels.name"])
    label = ("labels.name",) if table.find("labels.name") else ()
    return replace(table, text=("title", "body"), label=label)


def _has_objects(table: Table, name: str) -> bool:
    return name in table.frame.columns and bool(first_object(table.frame[name]))


def _cells(table: Table, *names: str) -> list[Any]:
    """Returns the cells of the first of these columns that the table has, or else gaps."""
    name = next((name for name in names if name in table.frame.columns), None)
    return table.frame[name].to_list() if name else [None] * table.frame.height


def _with(
    table: Table,
    tool: str,
    fields: Mapping[str, list[Any]],
    labels: Mapping[str, list[Any]],
    **more: Any,
) -> Table:
    # As objects, a label that is missing stays apart from an empty cell, which may mean "none".
    columns = {name: series_from(name, values) for name, values in fields.items()}
    columns |= {name: series_from(name, values, pl.Object) for name, values in labels.items()}
    frame = table.frame.with_columns(columns.values())
    return replace(table, frame=frame, details=(*table.details, tool), label=tuple(labels), **more)
