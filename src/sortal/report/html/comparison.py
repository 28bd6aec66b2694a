"""The page of `compare`."""

from __future__ import annotations

from collections.abc import Sequence

from markupsafe import Markup

from sortal.cautions import Caution
from sortal.report.comparison_text import beats_guessing, describe_spread
from sortal.report.html import charts
from sortal.report.html.rendering import recipe_name, render_page
from sortal.report.html.verdict import GUESSING, Bar, Step, Tile, Verdict
from sortal.report.layout import figure, metric_words, percent
from sortal.tables.wording import counted
from sortal.training.comparing.standings import Standings

_MOST_CHARTS = 12
_MUCH_FASTER = 2


def comparison_page(standings: Standings, cautions: Sequence[Caution] = ()) -> str:
    with_losses = [result for result in standings.results if result.losses][:_MOST_CHARTS]
    return render_page(
        "comparison.html",
        "Comparison of recipes",
        standings.dataset.origins.files,
        cautions,
        verdict=comparison_verdict(standings),
        steps=_steps(standings),
        standings=standings,
        curves={c.recipe: charts.setting_chart(c) for c in standings.curves[:_MOST_CHARTS]},
        losses={result.recipe: charts.loss_chart(result.losses) for result in with_losses},
    )


def comparison_verdict(standings: Standings) -> Verdict:
    best, results, metric = standings.best, standings.results, standings.metric
    score, ties = best.score(metric), sum(result.tied_with_best for result in results[1:])
    if not beats_guessing(standings):
        standing = "may be no better than guessing" + ", nor may the rest" * (len(results) > 1)
    elif len(results) == 1:
        standing = "was the only recipe tried"
    elif ties:
        standing = f"came first, but {counted(ties, 'other recipe')} did about as well"
    else:
        standing = f"is clearly the best of {len(results)} recipes"
    texts = f"{percent(best.accuracy)} of {counted(len(standings.held), 'text')}"
    texts = texts.replace(" of ", " by weight of ") if standings.dataset.weighted else texts
    exclusive = standings.dataset.targets.task.exclusive
    did = "gave the right label to" if exclusive else "got every label right for"
    lead = (
        f"It {did} {texts} that it had not seen. A recipe is a way to turn texts into a model; "
        f"each was scored on the same texts, by {metric_words(metric)}."
    )
    lead += " Every score counts each text as much as its weight." * standings.dataset.weighted
    rows = [("The best recipe", score), ("The worst recipe", results[-1].score(metric))]
    bars = [Bar(title, value, figure(value, metric)) for title, value in rows[: len(results)]]
    bars.append(Bar(GUESSING, standings.baseline, figure(standings.baseline, metric), muted=True))
    tiles = [
        Tile.of(len(results), "recipe", "compared" if len(results) > 1 else ""),
        Tile.of(len(standings.dataset), "labelled text"),
        Tile(f"{standings.seconds:,.1f} s", "in all"),
    ]
    return Verdict(Markup("{} {}").format(recipe_name(best.recipe), standing), lead, bars, tiles)


def _steps(standings: Standings) -> list[Step]:
    best, steps = standings.best, []
    if not beats_guessing(standings):
        body = "None clearly beats guessing the commonest label. Check the labels, or add texts."
        return [Step("Do not rely on any of these yet", body)]
    keep = Markup(
        "Add <code>-o MODEL</code> to the same command to save it. The best of many scores "
        "is a little optimistic, so check it on new texts."
    )
    steps.append(Step(Markup("Keep {}").format(recipe_name(best.recipe)), keep, "recipes"))
    fastest = min((r for r in standings.results if r.tied_with_best), key=lambda r: r.seconds)
    if best.seconds > _MUCH_FASTER * fastest.seconds > 0:
        body = f"It is about as good, and {best.seconds / fastest.seconds:.0f} times as fast."
        title = Markup("If speed matters, take {}").format(recipe_name(fastest.recipe))
        steps.append(Step(title, body, "recipes"))
    if spread := standings.spread:
        more = "features" if spread.features >= spread.learner else "learner"
        body = f"{describe_spread(spread, standings.metric)} Features are what a model is shown."
        steps.append(Step(f"Spend further effort on the {more}", body))
    blend = Markup(
        "<code>sortal train</code> tries several recipes and combines those that help. "
        "Give it the same data, and the same flags for its columns."
    )
    return [*steps, Step("Try an ensemble", blend)]
