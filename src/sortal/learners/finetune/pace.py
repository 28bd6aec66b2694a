"""How far a fit has come: for its learning rate, its deadline and the time it has left."""

from __future__ import annotations

import time

from sortal.runtime.progress import report

_WARM_UP = 0.1  # of the fit


class Pace:
    def __init__(self, epochs: int, steps_an_epoch: int, deadline: float | None) -> None:
        self.epochs, self.steps, self.done = epochs, epochs * steps_an_epoch, 0
        self._steps_an_epoch, self._deadline = steps_an_epoch, deadline
        self._started = time.monotonic()

    @property
    def out_of_time(self) -> bool:
        return self._by_clock() >= 1

    def rate(self) -> float:
        """The share of the full rate for the next step. A deadline hurries the whole curve."""
        along = max((self.done + 0.5) / self.steps, self._by_clock())
        return max(min(along / _WARM_UP, (1 - along) / (1 - _WARM_UP)), 0)

    def step(self, where: str) -> None:
        epoch = self.done // self._steps_an_epoch + 1
        self.done += 1
        report(
            f"Fine-tuning on {where}: epoch {epoch} of {self.epochs}, "
            f"{self.done / self.steps:.0%}, {self.time_left()}"
        )

    def time_left(self) -> str:
        """At the speed so far, if no early stop comes."""
        now = time.monotonic()
        left = (now - self._started) / self.done * (self.steps - self.done)
        if self._deadline is not None:
            left = min(left, max(self._deadline - now, 0))
        return f"about {_duration(left)} left"

    def _by_clock(self) -> float:
        if self._deadline is None:
            return 0
        allowed = self._deadline - self._started
        return (time.monotonic() - self._started) / allowed if allowed > 0 else 1


def _duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"
