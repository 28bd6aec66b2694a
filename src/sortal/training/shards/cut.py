"""Sets whole groups, or the newest rows, aside from data that is too large to sort."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sortal.errors import SortalError
from sortal.model.card import SplitKind
from sortal.runtime.arrays import Bools, Doubles, Hashes

_SHARE = 0.1  # of the rows
# Scores differ from group to group, so a larger share goes where that makes for enough groups.
_ENOUGH_GROUPS, _SHARE_FOR_ENOUGH = 30, 0.3
_FEWEST_GROUPS, _MOST_SHARE = 2, 0.55
_LARGE_GROUP = 0.25  # of the rows; such a group is learned, and not scored


@dataclass(frozen=True, eq=False)
class NewestRows:
    start: float
    kind: SplitKind = "newest"

    @classmethod
    def among(cls, times: Doubles) -> NewestRows:
        """Rows of one moment stay together. If all share one, none is set aside."""
        later = times[times > times.min()].min(initial=np.inf)
        return cls(max(np.quantile(times, 1 - _SHARE, method="higher"), later))

    def aside(self, groups: Hashes | None, times: Doubles | None) -> Bools:
        assert times is not None
        return times >= self.start


@dataclass(frozen=True, eq=False)
class SomeGroups:
    last: np.uint64  # the groups up to this hash are set aside, but for the `large` ones
    large: Hashes
    kind: SplitKind = "groups"

    @classmethod
    def among(cls, groups: Hashes) -> SomeGroups:
        hashes, sizes = np.unique(groups, return_counts=True)
        small = sizes <= _LARGE_GROUP * len(groups)
        shares, counts = sizes[small] / len(groups), np.arange(1, small.sum() + 1)
        totals = shares.cumsum()
        wanted = (totals - shares < _SHARE) | (counts <= _FEWEST_GROUPS)
        wanted |= (counts <= _ENOUGH_GROUPS) & (totals <= _SHARE_FOR_ENOUGH)
        taken = hashes[small][wanted & (totals <= _MOST_SHARE)]
        if len(taken) < _FEWEST_GROUPS:
            raise SortalError(
                f"Shards hold out only once, so --group needs {_FEWEST_GROUPS} groups that each "
                f"have at most {_LARGE_GROUP:.0%} of the rows, and there are not so many. Name a "
                "column with smaller groups, or pass --memory all."
            )
        return cls(taken[-1], hashes[~small])

    def aside(self, groups: Hashes | None, times: Doubles | None) -> Bools:
        assert groups is not None
        return (groups <= self.last) & ~np.isin(groups, self.large)


Cut = NewestRows | SomeGroups
