"""Holds the result of `sortal.compare`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from sortal.api.description import plain
from sortal.api.model import Model
from sortal.api.outputs import Outputs
from sortal.cautions import Caution, cautions_in, collecting
from sortal.metrics import AREAS, METRICS
from sortal.model.recipe_toml import recipe_values
from sortal.options import FileName, takes
from sortal.report.comparison_text import caution_lines, describe_comparison
from sortal.runtime.threads import limit_threads
from sortal.training import trainer
from sortal.training.comparing.standings import Standings

_RESULT_KEYS = (
    "recipe",
    *METRICS,
    *AREAS,
    "train_accuracy",
    "seconds",
    "tied_with_best",
    "p_value",
)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Standings):
    """`results` has the scores of each recipe, and `best` is the first of them."""

    raised: tuple[Caution, ...] = ()  # during the work

    @property
    def cautions(self) -> tuple[Caution, ...]:
        return self.raised + cautions_in(caution_lines(self))

    @takes("refit")
    def refit(self, **options: Any) -> Model:
        """Trains the best recipe on all rows, and returns the `Model`."""
        with limit_threads(options["threads"]), collecting() as raised:
            raised += self.dataset.cautions  # already shown
            return Model(*trainer.train(self.dataset, self.settings), raised=raised)

    def save_report(self, path: FileName) -> None:
        """Writes an HTML report."""
        from sortal.report import html

        Outputs(report=path).checked(self.dataset.origins.files)
        html.write_page(path, html.comparison_page(self, self.cautions))

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": len(self.dataset),
            "folds": len(self.folds),
            "split": self.held.split,
            "metric": self.metric,
            "baseline": self.baseline,
            "seconds": self.seconds,
            "results": [
                {
                    **{key: getattr(result, key) for key in _RESULT_KEYS},
                    "settings": recipe_values(result.definition),
                    "losses": result.losses,
                }
                for result in self.results
            ],
            "skipped": list(map(plain, self.skipped)),
            "spread": self.spread and plain(self.spread),
            "curves": list(map(plain, self.curves)),
            "cautions": list(map(plain, self.cautions)),
        }

    def __repr__(self) -> str:
        return describe_comparison(self)

    def _repr_html_(self) -> str:
        from sortal.report import html

        return html.comparison_fragment(self, self.cautions)
