"""Train the 512-unit ELU network in sortal and in PyTorch, on the same matrix and split.

The twin reads sparse rows through an EmbeddingBag. `lazy` moves only the rows that a batch touches,
as sortal does, with SparseAdam; `dense` is fused Adam on all rows.
"""

import copy
import time
from dataclasses import replace

import numpy as np
import torch
from common import THREADS, announce, chosen_sets, data_parser, load_set, markdown_table
from learners import Task, timed
from torch import nn
from torch.nn import functional

from sortal.features.featurizer import Features
from sortal.learners import Mlp
from sortal.learners.mlp.learner import split_off
from sortal.runtime.threads import limit_threads

SETTINGS = Mlp(
    hidden=(512,), activation="elu", dropout=0.3, rate=0.003, weight_decay=1e-6, batch=128
)


class Twin(nn.Module):
    def __init__(self, features, labels):
        super().__init__()
        (units,), bound = SETTINGS.hidden, features**-0.5
        self.table = nn.Parameter(torch.empty(features, units).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(units).uniform_(-bound, bound))
        self.rest = nn.Sequential(nn.ELU(), nn.Dropout(SETTINGS.dropout), nn.Linear(units, labels))

    def forward(self, batch, table=None, columns=None):
        sums = functional.embedding_bag(
            torch.from_numpy(batch.indices if columns is None else columns).long(),
            self.table if table is None else table,
            torch.from_numpy(batch.indptr[:-1]).long(),
            mode="sum",
            per_sample_weights=torch.from_numpy(batch.data),
        )
        return self.rest(sums + self.bias)


def stepper(twin, lazy):
    """A function that learns from one batch."""
    parameters = [twin.bias, *twin.rest.parameters(), *([] if lazy else [twin.table])]
    adam = torch.optim.Adam(
        parameters, SETTINGS.rate, weight_decay=SETTINGS.weight_decay, fused=True
    )
    sparse_adam = torch.optim.SparseAdam([twin.table], SETTINGS.rate)

    def step(batch, truth):
        twin.zero_grad()
        if lazy:  # a gradient for each distinct column: sparse=True would make one for each entry
            touched, columns = np.unique(batch.indices, return_inverse=True)
            touched = torch.from_numpy(touched).long()
            rows = twin.table.detach().index_select(0, touched).requires_grad_()
            functional.cross_entropy(twin(batch, rows, columns), truth).backward()
            slopes = rows.grad.add_(rows.detach(), alpha=SETTINGS.weight_decay)
            twin.table.grad = torch.sparse_coo_tensor(
                touched[None], slopes, twin.table.shape, is_coalesced=True, check_invariants=False
            )
            sparse_adam.step()
        else:
            functional.cross_entropy(twin(batch), truth).backward()
        adam.step()

    return step


def fit_twin(problem, lazy, epochs):
    torch.manual_seed(problem.seed)
    matrix, truth = problem.matrix.to_scipy(), torch.from_numpy(problem.targets.values).long()
    rows, held = split_off(problem, SETTINGS.validation)
    twin = Twin(problem.matrix.width, len(problem.targets.labels))
    step, random, losses = stepper(twin, lazy), np.random.default_rng(problem.seed), []
    for epoch in range(epochs):
        twin.train()
        order = random.permutation(rows)
        for start in range(0, len(order), SETTINGS.batch):
            batch = order[start : start + SETTINGS.batch]
            step(matrix[batch], truth[batch])
        with torch.no_grad():
            losses.append(functional.cross_entropy(twin.eval()(matrix[held]), truth[held]).item())
        announce(f"PyTorch, epoch {epoch + 1}: validation loss {losses[-1]:.3f}")
        if np.argmin(losses) == epoch:
            best = copy.deepcopy(twin.state_dict())
        elif epoch - np.argmin(losses) >= SETTINGS.patience:
            break
    twin.load_state_dict(best)
    return twin, losses


def main():
    parser = data_parser(__doc__)
    parser.add_argument("--twin", choices=("lazy", "dense", "none"), default="lazy")
    parser.add_argument("--epochs", type=int, default=SETTINGS.epochs, help="at most")
    parser.add_argument("--threads", type=int, default=THREADS, help="1 counts CPU seconds")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    clock = time.process_time if arguments.threads == 1 else time.perf_counter
    learner = replace(SETTINGS, epochs=arguments.epochs)
    for folder in chosen_sets(parser, arguments):
        task = Task(load_set(folder))
        problem, test = task.matrices(Features())
        task.warm_up(learner)
        with limit_threads(arguments.threads):
            head, seconds = timed(clock, learner.fit, problem)
        results = {"sortal": (head.scores(test), problem.losses["validation"], seconds)}
        if arguments.twin != "none":
            how = arguments.twin == "lazy", arguments.epochs
            (twin, losses), seconds = timed(clock, fit_twin, problem, *how)
            scores = twin(test.to_scipy()).detach().numpy()
            results[f"PyTorch, {arguments.twin}"] = scores, losses, seconds
        rows = [
            {
                "Network": name,
                "Accuracy": task.accuracy(scores),
                "Best validation loss": f"{min(losses):.3f}",
                "Epochs": str(len(losses)),
                "Seconds": f"{seconds:.1f}",
            }
            for name, (scores, losses, seconds) in results.items()
        ]
        print(f"{folder.name}\n\n{markdown_table(rows)}\n", flush=True)


if __name__ == "__main__":
    main()
