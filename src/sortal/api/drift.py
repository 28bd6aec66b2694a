"""Does the work of `Model.drift`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sortal.api.description import plain
from sortal.api.options import announce, reading_from
from sortal.api.outputs import Outputs, paths_in
from sortal.cautions import Caution, cautions_in, collecting
from sortal.diagnosis.drift.checks import check_traffic
from sortal.diagnosis.drift.findings import Findings
from sortal.errors import SortalError
from sortal.model.fitted import FittedModel
from sortal.options import FileName, Options
from sortal.report.drift_text import describe_drift, limits
from sortal.runtime.threads import limit_threads
from sortal.tables.atomic import check_output
from sortal.tables.dataset import Inputs
from sortal.tables.loading import load_inputs, load_table

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Findings):
    """The result of `Model.drift`, with `drifted`, `reasons` and `new_topics`."""

    cautions: tuple[Caution, ...]
    _model: FittedModel
    _inputs: Inputs
    _files: tuple[str, ...]

    def sheet(self) -> pl.DataFrame:
        """Returns the texts of the new topics as a frame, with an empty label column."""
        from sortal.diagnosis.drift.sheet import sheet_to_label

        return sheet_to_label(self._model, self._inputs, self.new_topics)

    def save(self, path: FileName) -> None:
        """Writes that table. A file that has been edited is not replaced."""
        from sortal.tables.output.writing import write_table

        check_output(path, self._files)
        write_table(self.sheet(), Path(path), to_fill_in=True)

    def save_report(self, path: FileName) -> None:
        """Writes an HTML report, with samples of the texts."""
        from sortal.report.html import write_page
        from sortal.report.html.drift import drift_page

        Outputs(report=path).checked(self._files)
        write_page(path, drift_page(self, self._files, self.cautions))

    def to_dict(self) -> dict[str, Any]:
        signals = {name: getattr(self, name) for name in ("accepted", "unsure", "unknown_words")}
        return {
            **{name: getattr(self, name) for name in ("drifted", "reasons", "rows", "sampled")},
            **{name: own and plain(own) for name, own in signals.items()},
            "mix": list(map(plain, self.mix)),
            "new_topics": list(map(plain, self.new_topics)),
            "cautions": list(map(plain, self.cautions)),
        }

    def __repr__(self) -> str:
        return describe_drift(self)

    def _repr_html_(self) -> str:
        from sortal.report.html.drift import drift_fragment

        return drift_fragment(self, self.cautions)


def drift_of(model: FittedModel, data: Any, options: Options) -> Drift:
    if (seed := options["seed"]) < 0:
        raise SortalError(f"The seed must be 0 or more, not {seed}.")
    is_list = isinstance(data, list | tuple) and data and isinstance(data[0], Path)
    files = tuple(map(str, paths_in(data))) if is_list or isinstance(data, Path) else ()
    outputs, reading = Outputs(report=options["report"]).checked(files), reading_from(options)
    with limit_threads(options["threads"]), collecting() as raised:
        if files:
            from sortal.tables.columns.extraction import inputs_for

            table = load_table(files, reading, model.schema)
            announce("", *table.cautions)
            inputs = inputs_for(table, model.schema, reading)
        else:
            inputs = load_inputs(data, model.schema, reading)
        found = check_traffic(model, inputs, seed)
        cautions = *raised, *cautions_in(limits(found))
        return outputs.write(
            Drift(**vars(found), cautions=cautions, _model=model, _inputs=inputs, _files=files)
        )
