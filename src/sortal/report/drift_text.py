"""What `sortal drift` prints."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from sortal.cautions import caution_line
from sortal.diagnosis.drift.findings import FEWEST_ROWS, Findings, LabelShare, NewTopic, Signal
from sortal.report.layout import in_words, one_line, percent, shown, table
from sortal.tables.wording import counted

_MOST_LABELS, _MOST_TOPICS, _EXAMPLES = 8, 10, 2
_REASONS = {
    "mix": "the mix of labels has moved",
    "accepted": "fewer answers are accepted",
    "unsure": "the model is unsure more often",
    "unknown_words": "more words are unknown",
    "new_topics": "there are new topics",
}
_SIGNALS = {"accepted": "Accepted", "unsure": "Unsure", "unknown_words": "Unknown words"}
NO_ACCURACY = "Accuracy cannot be known without labels. For that, label some texts and evaluate."
MIX_WITH_TOPICS = "The texts of new topics count under the labels that they resemble."


def describe_drift(found: Findings) -> str:
    lines = [f"{headline(found)}. {lead(found)}", *limits(found), ""]
    rows = [[name, before(own), *now(own)] for name, own in signals(found)]
    lines += [table([["", "Before", "Now", "95% interval", ""], *rows]), "", _mix(found)]
    if topics := found.new_topics:
        lines += [
            "",
            counted(len(topics), "possible new topic")
            + ", the largest first" * (len(topics) > 1)
            + ":",
        ]
        for number, topic in enumerate(topics[:_MOST_TOPICS], 1):
            lines.append(f"{number:>3}. {shown(', '.join(topic.terms), 90)}")
            taken = "" if topic.taken_for is None else f", predicted as {shown(topic.taken_for)}"
            lines.append(f"     {size(found, topic)}{taken}")
            lines += [f'     "{one_line(text, 90)}"' for text in topic.examples[:_EXAMPLES]]
    else:
        lines += ["", "No new topic was found."]
    return "\n".join([*lines, "", NO_ACCURACY])


def headline(found: Findings) -> str:
    if found.drifted is None:
        return "It is unclear whether the traffic has changed"
    return "The traffic has changed" if found.drifted else "No change in the traffic was found"


def lead(found: Findings) -> str:
    some = f"a sample of {found.sampled:,} of " if found.sampled < found.rows else ""
    rows = f"{some}{counted(found.rows, 'row')}"
    reasons = in_words([_REASONS[name] for name in found.reasons])
    return f"In {rows}, {reasons}." if reasons else f"This is based on {rows}."


def limits(found: Findings) -> Iterator[str]:
    if not found.compared:
        yield caution_line(
            "no_profile",
            "This model holds no record of held-out rows, so only a clear new topic can show a "
            "change, and others may be chance. "
            "Train it again on labelled rows without --effort quick, or update it with --holdout.",
        )
    if found.distinct < FEWEST_ROWS:
        texts = counted(found.distinct, "distinct text")
        yield caution_line("few_rows", f"With {texts}, only a very large change can be seen.")


def signals(found: Findings) -> list[tuple[str, Signal]]:
    return [(title, own) for name, title in _SIGNALS.items() if (own := getattr(found, name))]


def before(own: Signal | LabelShare) -> str:
    return "-" if own.before is None else percent(own.before)


def now(own: Signal | LabelShare) -> list[str]:
    """Returns the share, its range and whether it has changed."""
    assert own.share is not None and own.low is not None and own.high is not None
    reach = f"{percent(own.low)} to {percent(own.high)}"
    return [percent(own.share), reach, "changed" * own.changed]


def size(found: Findings, topic: NewTopic) -> str:
    rows = round(topic.share * found.sampled)
    if rows == len(topic.rows) and found.sampled == found.rows:
        return f"{counted(rows, 'row')} ({percent(topic.share)})"
    return f"About {counted(round(topic.share * found.rows), 'row')} ({percent(topic.share)})"


def next_step(found: Findings, model: Path, sheet: Path | None) -> str:
    if sheet is None:
        return "Next: add -o SHEET.xlsx for the new topics' texts to label." * bool(
            found.new_topics
        )
    name = shlex.quote(str(sheet))
    if not found.new_topics:
        return shown(f"Wrote {name}, which has no rows.", 2000)
    return shown(
        f"Wrote {name}. Label its rows and delete the rest. Then train on it with the old data, "
        f"or: sortal update {shlex.quote(str(model))} {name}",
        2000,
    )


def _mix(found: Findings) -> str:
    mix = found.mix[:_MOST_LABELS]
    if found.compared:
        rows = [["Label", "Before", "Now", "95% interval", ""]]
        rows += [[shown(own.label), before(own), *now(own)] for own in mix]
    else:
        rows = [["Label", "Predicted"], *([shown(o.label), percent(o.predicted)] for o in mix)]
    lines = [table(rows)]
    if len(mix) < len(found.mix):
        lines.append(
            f"These are the {len(mix)} {'that moved most' if found.compared else 'commonest'}."
        )
    if found.compared and found.new_topics:
        lines.append(MIX_WITH_TOPICS)
    return "\n".join(lines)
