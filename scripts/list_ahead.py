"""Writes src/sortal/runtime/ahead.json, after a change to the arguments of a kernel in it."""

import json
from pathlib import Path

import sortal
from sortal.runtime import ahead, kernels

# Together they take a little under half of a first `train`'s compiling.
COSTLIEST = {
    ("sortal.learners.svm", "_run"),
    ("sortal.model.linear_kernel", "score_texts"),
}


def listing() -> str:
    """Returns the file's text. Only a process that has run no kernel sees them all loaded."""
    used, code = [], kernels.Kernel.code

    def noted(kernel, signature):
        if (name := (kernel.__module__, kernel.__name__)) in COSTLIEST:
            used.append(json.dumps([*name, signature]))
        return code(kernel, signature)

    kernels.Kernel.code = noted
    sortal.train(Path(__file__).parents[1] / "examples/tickets.csv", threads=1)
    return "[\n" + ",\n".join(dict.fromkeys(used)) + "\n]\n"


if __name__ == "__main__":
    ahead.LIST.write_text(listing())
