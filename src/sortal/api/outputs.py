"""Checks the files of `errors=` and `report=` before the work, and writes them after it."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from sortal.errors import SortalError
from sortal.options import FileName
from sortal.tables.atomic import check_output
from sortal.tables.values import is_path

Result = TypeVar("Result", bound=Any)


class NothingHeldOutError(SortalError):
    """Training scored no row that it had not learned from."""


@dataclass(frozen=True)
class Outputs:
    errors: FileName | None = None
    report: FileName | None = None

    def checked(self, data: Any = (), labels: Any = None, *others: Any) -> Self:
        """Refuses a name that cannot be written, or that would overwrite the data or `others`."""
        named = {flag: path for flag, path in vars(self).items() if path is not None}
        if not named:
            return self
        are_texts = labels is not None and not isinstance(data, os.PathLike)
        spared = paths_in(() if are_texts else data, *others)
        for flag, path in named.items():
            if not is_path(path):
                raise SortalError(f"{flag}= takes the name of a file to write, not {path!r:.40}.")
            check_output(path, spared)
            check_apart(path, spared)
        if self.errors is not None:
            from sortal.tables.output.writing import check_sheet

            check_sheet(Path(self.errors))
        if self.report is not None and Path(self.report).suffix.lower() not in (".html", ".htm"):
            raise SortalError(f"A report is a web page. End the name {self.report} with .html.")
        return self

    def write(self, result: Result) -> Result:
        """Writes the files. A model is not thrown away for having no errors to list."""
        if self.errors is not None:
            try:
                result.errors.save(self.errors)
                _announce(f"the mistakes ({len(result.errors):,})", self.errors)
            except NothingHeldOutError as error:
                logging.getLogger("sortal").warning("Did not write %s. %s", self.errors, error)
        if self.report is not None:
            result.save_report(self.report)
            _announce("the report", self.report)
        return result


def nothing_held_out(*, quick: bool) -> NothingHeldOutError:
    cause = (
        "effort quick holds none out. Leave the effort at auto, or"
        if quick
        else "these rows are too few, or too alike, to hold any out. Add rows, or"
    )
    return NothingHeldOutError(
        f"Mistakes are found on held-out rows, and {cause} evaluate the model on other rows."
    )


def _announce(what: str, path: FileName) -> None:
    logging.getLogger("sortal").info("Wrote %s to %s.", what, path)


def paths_in(*given: Any) -> list[FileName]:
    """Each of `given` is a value or a list of values. Those that cannot be paths are left out."""
    items = [item for one in given for item in (one if isinstance(one, list | tuple) else [one])]
    return [item for item in items if is_path(item) and "\0" not in os.fspath(item)]


def check_apart(path: FileName, spared: list[FileName]) -> None:
    """Refuses to overwrite a model that is yet to be saved, or a file in a folder of data."""
    target = Path(os.path.realpath(path))
    for other in spared:
        place = Path(os.path.realpath(other))
        if target == place or (target.is_file() and place in target.parents):
            raise SortalError(f"Writing {path} would overwrite {other}. Choose another name.")
