"""Holds `sortal.audit` and its result."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sortal.api.description import plain
from sortal.api.options import announce, reading_from
from sortal.api.outputs import Outputs
from sortal.cautions import Caution, cautions_in, collecting
from sortal.diagnosis.audit.checks import check_data
from sortal.diagnosis.audit.findings import Findings
from sortal.options import FileName, takes
from sortal.report.audit_text import describe_audit, weakness
from sortal.runtime.threads import limit_threads
from sortal.tables.assembly import for_training
from sortal.tables.atomic import check_output
from sortal.tables.dataset import Dataset, Schema
from sortal.tables.loading import load_inputs, load_rows, load_training
from sortal.tables.reading import Reading
from sortal.tables.texts import Texts
from sortal.tables.values import is_frame, is_path
from sortal.training.settings import Settings

if TYPE_CHECKING:
    import polars as pl

_LISTS = ("doubtful", "duplicates", "conflicts", "rare_labels", "shortcuts")


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Findings):
    """`doubtful` ranks the rows whose labels may be wrong, and `flagged` holds the likeliest."""

    _rows: Callable[[], pl.DataFrame]
    cautions: tuple[Caution, ...]

    def sheet(self) -> pl.DataFrame:
        """Returns the original rows as a frame, worst first, with the findings beside them."""
        from sortal.diagnosis.audit.sheet import marked_sheet

        return marked_sheet(self, self._rows())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes that table. A file that has been edited is not replaced."""
        from sortal.tables.output.writing import write_table

        check_output(path, self.dataset.origins.files)
        write_table(self.sheet(), Path(path), to_fill_in=True)

    def save_report(self, path: FileName) -> None:
        """Writes an HTML report, with samples of the texts."""
        from sortal.report import html

        Outputs(report=path).checked(self.dataset.origins.files)
        html.write_page(path, html.audit_page(self, self.cautions))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.dataset),
            "labels": list(self.dataset.targets.labels),
            "agreement": self.agreement,
            "flagged": len(self.flagged),
            **{name: list(map(plain, getattr(self, name))) for name in _LISTS},
            "overlap": self.overlap and plain(self.overlap),
            "seconds": self.seconds,
            "cautions": list(map(plain, self.cautions)),
        }

    def __repr__(self) -> str:
        return describe_audit(self)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.audit_fragment(self, self.cautions)


@takes("audit")
def audit(data: Any, labels: Any = None, **options: Any) -> Audit:
    """Finds doubtful labels, duplicates, conflicts, rare labels and shortcuts.

    The data is given as to `sortal.train`. `test` needs no labels.
    """
    settings = Settings(**{name: options[name] for name in ("seed", "vectors", "encoder")})
    reading, test = reading_from(options), options["test"]
    outputs = Outputs(report=options["report"]).checked(data, labels, test)
    with limit_threads(options["threads"]), collecting() as raised:
        dataset, rows = _load(data, labels, reading)
        announce(dataset.summary, *dataset.cautions)
        texts = None if test is None else _test_texts(test, dataset, reading)
        found = check_data(dataset, texts, settings)
        cautions = *raised, *cautions_in([weakness(found)])
        return outputs.write(Audit(**vars(found), _rows=rows, cautions=cautions))


def _load(data: Any, labels: Any, reading: Reading) -> tuple[Dataset, Callable[[], pl.DataFrame]]:
    """Returns the data and a way to its original rows. A pipe can be read only once."""
    if labels is not None or not (paths := _paths(data)):
        return load_training(data, labels, reading), partial(_given_rows, data, labels, reading)
    from sortal.tables.columns.extraction import draft_from
    from sortal.tables.formats.files import read_files

    table = read_files(paths, reading)
    return for_training(draft_from(table, None, reading, None)), table.frame.clone


def _paths(data: Any) -> list[str]:
    """Returns the files that the data names, if any."""
    names = [data] if is_path(data) else data if isinstance(data, list | tuple) else []
    if not names or not all(map(is_path, names)):
        return []
    is_file = is_path(data) or not isinstance(names[0], str) or os.path.lexists(names[0])
    return list(map(os.fspath, names)) if is_file or names[0] == "-" else []


def _given_rows(data: Any, labels: Any, reading: Reading) -> pl.DataFrame:
    from sortal.tables.names import column_names

    if labels is None:
        return load_rows(data, reading)
    left, right = _as_table(data, "text", reading), _as_table(labels, "label", reading)
    right.columns = column_names([*left.columns, *right.columns])[left.width :]
    return left.hstack(right)


def _as_table(values: Any, name: str, reading: Reading) -> pl.DataFrame:
    from sortal.tables.values import as_column

    if is_frame(values) or is_path(values):
        return load_rows(values, reading)
    values = values.toarray() if hasattr(values, "toarray") else values
    if getattr(values, "ndim", 1) == 2:
        return load_rows({f"{name}_{at}": column for at, column in enumerate(values.T)})
    column = as_column(values, f"{name}s")
    records = isinstance(column, list | tuple) and isinstance(column[0], dict)
    return load_rows(column if records else {name: column})


def _test_texts(test: Any, dataset: Dataset, reading: Reading) -> Texts:
    if isinstance(test, tuple) and len(test) == 2 and not is_path(test[1]):  # texts and labels
        test = test[0]
    schema = Schema(dataset.schema.text, dataset.schema.label)
    own = replace(reading, text=(), label=(), extra=(), group=None)
    return load_inputs(list(map(Path, _paths(test))) or test, schema, own).texts
