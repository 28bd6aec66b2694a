"""Reads Rasa's training data, in which YAML lists the examples of each intent."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import IO, Any

import polars as pl
import yaml

from sortal.tables.cells import series_from
from sortal.tables.formats.source import Source
from sortal.tables.table import Table

# [Paris](city), [Paris]{"entity": "city"} or [Paris][{"entity": "city"}, ...]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\s*\{[^\[\]]+\])")


def read_rasa(stream: IO[bytes], source: Source) -> Iterator[Table]:
    try:
        # This loader builds only strings, lists and dicts, so the intent `no` stays a word.
        document = yaml.load(source.decoded(stream.read()), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        reason = f" ({problem})" if problem else ""
        raise source.error(f"it is not valid YAML{reason}.", mark and mark.line + 1) from None
    blocks = document.get("nlu") if isinstance(document, dict) else None
    if not isinstance(blocks, list):
        raise source.error(
            "it is YAML without Rasa's list `nlu`, and sortal reads no other YAML. "
            "Save the rows as CSV or JSON."
        )
    # Synonyms, patterns and lookup tables have examples too. An alias must not multiply rows.
    intents = {id(b): b for b in blocks if isinstance(b, dict) and isinstance(b.get("intent"), str)}
    texts, labels = [], []
    for block in intents.values():
        for example in _examples(block.get("examples")):
            texts.append(_ENTITY.sub(r"\1", example).strip())
            labels.append(block["intent"])
    source.details.append("Rasa")
    yield source.batch(pl.DataFrame([series_from("text", texts), series_from("intent", labels)]))


def _examples(examples: Any) -> list[str]:
    if isinstance(examples, str):  # Rasa passes over a line without a dash, such as a comment
        return re.findall(r"(?m)^[ \t]*-(.*)", examples)
    listed = examples if isinstance(examples, list) else []
    texts = (example.get("text") if isinstance(example, dict) else example for example in listed)
    return [text for text in texts if isinstance(text, str)]
