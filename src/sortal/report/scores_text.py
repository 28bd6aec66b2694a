"""An evaluation, in words and tables."""

from __future__ import annotations

from sortal.cautions import caution_line
from sortal.model.evaluation import Overlap, Scores
from sortal.report.layout import percent, shown, table
from sortal.report.levels_text import level_table, reach_lines
from sortal.report.promise_text import outcome_lines
from sortal.report.stakes_text import scored_lines
from sortal.tables.wording import counted, some_of

_CONFUSIONS = 8
_ALL_LABELS_UP_TO, _WEAKEST = 50, 15


def describe_scores(scores: Scores) -> str:
    count = len(scores.per_label)
    too_many = count > _ALL_LABELS_UP_TO
    labels = [
        (
            shown(row.label),
            *(f"{x:.3f}" for x in (row.precision, row.recall, row.f1)),
            f"{row.support:,}",
        )
        for row in (scores.weakest(_WEAKEST) if too_many else scores.per_label)
        if row.support or not too_many
    ]
    averages = [
        (
            f"{kind} average",
            *(f"{getattr(scores, f'{kind}_{m}'):.3f}" for m in ("precision", "recall", "f1")),
            "",
        )
        for kind in ("macro", "weighted")
    ]
    heading = ("Label", "Precision", "Recall", "F1", "Rows")
    weakest = f"The weakest {len(labels)} of {count:,} labels that occur here"
    title = f"{weakest} (--json lists all)\n" * too_many
    parts = ["\n".join([*headlines(scores), *area_lines(scores)])]
    parts += [*level_table(scores.levels), *_ranking(scores)]
    parts.append(title + table([heading, *labels, ("",) * 5, *averages]))
    mistakes = [
        (shown(cell.label), shown(cell.predicted), f"{cell.rows:,}")
        for cell in scores.confusion[:_CONFUSIONS]
        if cell.rows > 1 or not too_many  # among many labels, nearly every pair occurs once
    ]
    if mistakes:
        parts.append(
            "Commonest confusions\n" + table([("Label", "Predicted", "Rows"), *mistakes], 2)
        )
    return "\n\n".join(parts)


def area_lines(scores: Scores) -> list[str]:
    if scores.roc_auc is None:
        return []
    positive = scores.positive_label
    whose = "averaged over the labels" if positive is None else f"for {shown(positive)}"
    both = f"ROC AUC {scores.roc_auc:.3f} and average precision {scores.average_precision:.3f}"
    return [f"{both}, {whose}."]


def _ranking(scores: Scores) -> list[str]:
    rows = [
        (f"Best {own.k}", *(f"{x:.3f}" for x in (own.precision, own.recall, own.ndcg)))
        for own in scores.ranking
    ]
    return [table([("Labels given", "Precision", "Recall", "nDCG"), *rows])] if rows else []


def headlines(scores: Scores) -> list[str]:
    rows = counted(scores.rows, "row")
    if scores.multi_label:
        verdict = (
            f"Micro F1 {scores.micro_f1:.3f} and macro F1 {scores.macro_f1:.3f} on {rows}; "
            f"{percent(scores.accuracy)} have every label right."
        )
    else:
        verdict = f"Accuracy {percent(scores.accuracy)} on {rows}. Macro F1 {scores.macro_f1:.3f}."
    lines = [*scored_lines(scores), f"{verdict} Calibration error {scores.calibration_error:.3f}."]
    if scores.on_learned_rows:
        lines[0] = f"These scores are no guide to new texts: {lines[0]}"
    if scores.accepted.precision is None:
        message = f"The model accepts no answer in {rows}."
        lines.append(caution_line("accepts_nothing", "It accepts none of them.", message))
    elif scores.accepted.share < 1 or scores.promised_precision or scores.label_promises:
        lines.append(
            f"It accepts {percent(scores.accepted.share)} of them, "
            f"with {percent(scores.accepted.precision)} precision."
        )
    promised, precision = scores.promised_precision, scores.accepted.precision
    if promised and precision is not None and precision < promised:
        rest = (
            f"is below the promised {promised * 100:g}%: by chance if the rows are few, "
            "or because they differ from the training rows."
        )
        lines.append(caution_line("below_promise", f"That {rest}", f"Its precision {rest}"))
    lines += outcome_lines(scores.label_promises)
    if promised and precision is not None:
        lines += reach_lines(scores.levels, scores.levels)
    if scores.unknown_labels:
        names = some_of([shown(label) for label in scores.unknown_labels])
        line = f"Labels that the model has never seen count as errors: {names}."
        lines.append(caution_line("unknown_labels", line))
    return lines + ([_overlap(scores.overlap)] if scores.overlap else [])


def _overlap(overlap: Overlap) -> str:
    if overlap.accuracy is None:
        return "None of them repeats a training text."
    start = f"Repeats or near repeats of a training text: {counted(overlap.rows, 'row')}"
    if (rest := overlap.accuracy_on_the_rest) is None:
        line = f"{start}, which is all of them. So the score is no guide to new texts."
    else:
        both = f"{percent(overlap.accuracy)} on those and {percent(rest)} on the rest"
        line = f"{start}. Accuracy is {both}."
    return caution_line("test_repeats", line)
