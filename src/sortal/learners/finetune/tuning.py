"""The training loop: AdamW on batches of like length, keeping the epoch that validates best."""

from __future__ import annotations

import json
import logging
import math
import time
from typing import Any

import numpy as np

from sortal.cautions import warn
from sortal.errors import DamagedModelError, SortalError
from sortal.learners.finetune.device import Device, own_threads, torch
from sortal.learners.finetune.head import TransformerHead
from sortal.learners.finetune.network import Classifier, used_weights
from sortal.learners.finetune.pieces import Pieces, TextProblem
from sortal.learners.finetune.published import Published
from sortal.learners.finetune.settings import Finetune
from sortal.runtime.arrays import Array, Offsets
from sortal.runtime.progress import report

_log = logging.getLogger("sortal")

_ENOUGH_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 500, 3, 20
_BATCHES_SORTED = 16  # at a time; sorting all rows would make the same batches in every epoch
_TOP_RATE, _EXTRAS_RATE = 10, 200  # times the encoder's: these weights start from nothing
_SCALES = np.geomspace(0.25, 4, 17).tolist()
_WARM_UP = 0.1  # of the fit


def tune(
    settings: Finetune, learnt: TextProblem, held: TextProblem, deadline: float | None
) -> TransformerHead:
    device = Device.best(mixed=settings.mixed)
    advice = "Try --recipe finetune,batch=8,length=64 or a smaller encoder."
    try:
        with (
            device.explaining(advice),
            device.seeded(learnt.seed),
            own_threads(),
            torch.inference_mode(False),  # the caller may have switched gradients off
        ):
            published = Published.load(settings.encoder, settings.length)
            return _Tuning(settings, published, device, learnt, held).run(deadline)
    except DamagedModelError as error:
        raise SortalError(f"Cannot fine-tune {settings.encoder}: {error}.") from None


class _Rows:
    """A problem's rows as word pieces, with what their loss needs."""

    def __init__(self, problem: TextProblem, published: Published) -> None:
        self.problem, self.costs = problem, problem.costs()
        self.pieces = Pieces.of(problem.texts, published.tokenizer)
        self.rows = np.flatnonzero(problem.row_weights() > 0)
        self._softmax = problem.softmax
        self._truth = problem.targets.values if self._softmax else problem.positives()

    def loss(self, network: Classifier, logits: Any, rows: Offsets) -> Any:
        """Summed over the rows, as a multiple of the mean row's weight."""
        truth, functions = network.tensor(self._truth[rows]), torch.nn.functional
        if self._softmax:
            each = functions.cross_entropy(logits, truth.long(), reduction="none")[:, None]
        else:
            each = functions.binary_cross_entropy_with_logits(
                logits, truth.float(), reduction="none"
            )
        return (each * network.tensor(self.costs[rows].astype(np.float32))).sum()

    def mean(self, loss: float, rows: Offsets) -> float:
        """As other learners report it: for one decision of one row."""
        decisions = 1 if self._softmax else self.problem.outputs
        return loss / (decisions * len(rows) * float(self.costs[rows].mean()))


class _Tuning:
    def __init__(
        self,
        settings: Finetune,
        published: Published,
        device: Device,
        learnt: TextProblem,
        held: TextProblem,
    ) -> None:
        self.settings, self.published, self.problem = settings, published, learnt
        self.learnt, self.held = _Rows(learnt, published), _Rows(held, published)
        if not len(self.learnt.rows):
            raise SortalError("Every row to learn from has a weight of 0.")
        self.random = np.random.default_rng(self.problem.seed)
        self.network = network = Classifier(published.encoder, device, *self._first_top())
        # Frozen: it is most of a multilingual model, and the rows that moved would tell which
        # pieces the training texts hold.
        network.encoder.get_input_embeddings().requires_grad_(False)
        tuned = [p for p in used_weights(network.encoder).values() if p.requires_grad]
        top = [p.requires_grad_() for p in (network.pooled, network.bias, network.extras)]
        groups = [
            {"params": [p for p in tuned if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in tuned if p.ndim == 1]},
            {"params": top[:2], "times": _TOP_RATE},
            {"params": top[2:], "times": _EXTRAS_RATE},
        ]
        self.tuned, self.scaler = tuned + top, device.scaler()
        self.optimiser = torch.optim.AdamW(groups, settings.rate, weight_decay=0, fused=True)

    def run(self, deadline: float | None) -> TransformerHead:
        settings, losses = self.settings, self.problem.losses
        _log.info("  Fine-tuning %s on %s", self.published.source, self.network.device)
        self._warn_of_unread_text()
        steps = math.ceil(len(self.learnt.rows) / settings.batch)
        enough = min(max(math.ceil(_ENOUGH_STEPS / steps), _FEWEST_EPOCHS), _MOST_EPOCHS)
        pace, best = Pace(settings.epochs or enough, steps, deadline), None
        losses["training"], checks = [], []
        for epoch in range(pace.epochs):
            losses["training"].append(self._run_epoch(pace))
            if len(self.held.rows):
                checks.append(self._validation_loss())
                losses["validation"], since_best = checks, epoch - int(np.argmin(checks))
                if settings.patience and not since_best:
                    best = self._head()
                if 0 < settings.patience <= since_best:
                    break
            if pace.out_of_time:
                break
            if epoch + 1 < pace.epochs:  # for a log, where progress is not drawn
                loss = f" validation loss {checks[-1]:.3f}," if checks else ""
                _log.info("  Epoch %s of %s:%s %s", epoch + 1, pace.epochs, loss, pace.time_left())
        return best or self._head()

    def _first_top(self) -> tuple[Array, Array, Array]:
        """Yes-or-no outputs start at their labels' shares, which would be slow to learn."""
        problem, hidden = self.problem, self.published.encoder.config.hidden_size
        bias = np.zeros(problem.outputs)
        if not problem.exclusive:
            yes = problem.targets.values[self.learnt.rows].sum(axis=0)
            bias = np.log((yes + 0.5) / (len(self.learnt.rows) - yes + 0.5))
        extras = np.zeros((problem.matrix.width, problem.outputs))
        return self.random.normal(0, 0.02, (hidden, problem.outputs)), extras, bias

    def _batches(self) -> list[Offsets]:
        size, rows = self.settings.batch, self.random.permutation(self.learnt.rows)
        # A batch of one length is often of one label too, so an epoch is never sorted whole.
        window = size * min(_BATCHES_SORTED, len(rows) // size // 4 + 1)
        rows = rows[np.lexsort((self.learnt.pieces.sizes[rows], np.arange(len(rows)) // window))]
        batches = np.split(rows, range(size, len(rows), size))
        return [batches[at] for at in self.random.permutation(len(batches))]

    def _run_epoch(self, pace: Pace) -> float:
        total, seen = 0.0, []
        self.network.encoder.train()
        for batch in self._batches():
            total += self._step(batch, self.settings.rate * pace.rate())
            seen.append(batch)
            pace.step(str(self.network.device))
            if pace.out_of_time:
                break
        return self.learnt.mean(total, np.concatenate(seen))

    def _step(self, batch: Offsets, rate: float) -> float:
        """A batch of long texts goes through in several passes, whose gradients add up."""
        network, learnt, scaler, total = self.network, self.learnt, self.scaler, 0.0
        for rows in learnt.pieces.runs(batch, network.device.pieces_a_pass):
            logits = network.logits(learnt.pieces, learnt.problem.matrix, rows)
            loss = learnt.loss(network, logits, rows)
            scaler.scale(loss / min(self.settings.batch, len(learnt.rows))).backward()
            total += loss.item()
        if not math.isfinite(total):
            raise SortalError(
                f"The loss of fine-tuning overflowed. Try a rate below {self.settings.rate:g}, "
                "or --recipe finetune,mixed=false."
            )
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group.get("times", 1)
        scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.tuned, 1.0)
        scaler.step(self.optimiser)
        scaler.update()
        self.optimiser.zero_grad()
        return total

    def _validation_loss(self) -> float:
        """At the best temperature.

        The plain loss rises with a confidence that calibration will remove, and would stop the
        fit while its accuracy still grows.
        """
        network, held = self.network, self.held
        network.encoder.eval()
        logits = network.tensor(network.scores(held.pieces, held.problem.matrix, held.rows))
        # Scaling about the bias keeps rare labels rare.
        centre = network.bias.detach()
        tempered = (centre + scale * (logits - centre) for scale in _SCALES)
        return held.mean(min(held.loss(network, t, held.rows).item() for t in tempered), held.rows)

    def _head(self) -> TransformerHead:
        network, published = self.network, self.published
        weights = used_weights(network.encoder)
        top = (
            p.detach().cpu().numpy().copy() for p in (network.pooled, network.extras, network.bias)
        )
        return TransformerHead(
            published.source,
            json.dumps(published.config),
            np.frombuffer(published.definition.encode(), np.uint8),
            published.length,
            tuple(weights),
            tuple(map(_rounded, weights.values())),
            *top,
        )

    def _warn_of_unread_text(self) -> None:
        published, rows = self.published, self.learnt.rows
        if cut := int(self.learnt.pieces.cut[rows].sum()):
            start = f"{cut:,} of the {len(rows):,} texts to learn from "
            start += "is cut short" if cut == 1 else "are cut short"
            warn("texts_cut", f"{start}, at {published.length} word pieces (the setting length).")
        texts = [self.problem.texts[row] for row in rows.tolist()]
        published.tokenizer.warn_of_unknown(self.settings.encoder, texts)


def _rounded(weight: Any) -> Array:
    """Half the size, where float16 has the range."""
    half = weight.detach().half()
    array: Array = (half if half.isfinite().all() else weight.detach().clone()).cpu().numpy()
    return array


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
