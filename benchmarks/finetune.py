"""Fine-tunes an encoder on each data set's training file, and scores its test file once."""

import tempfile
import time
from pathlib import Path

from common import announce, chosen_sets, data_parser, load_set, markdown_table, megabytes

import sortal
from sortal.runtime.progress import listening


def measure(folder: Path, recipe: str, threads: int, models: Path) -> dict[str, str]:
    """Times are the process's CPU time, which other work on the machine does not lengthen."""
    data, path = load_set(folder), models / f"{folder.name}.sortal"
    started = time.process_time()
    with listening(announce):
        model = sortal.train(data.train.texts, data.train.labels, recipe=recipe, threads=threads)
    trained = time.process_time()
    model.save(path)
    announce(f"Losses by epoch: {list(model.run.losses.values())}")

    loaded = sortal.load(path)
    loaded.predict(["builds the network"], threads=threads)
    ready = time.process_time()
    scores = loaded.evaluate(data.test.texts, data.test.labels, threads=threads)
    speed = len(data.test.texts) / (time.process_time() - ready)
    estimate = model.fitted.card.estimate
    return {
        "Data": data.name,
        "Estimate": f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})",
        "Test accuracy": f"{scores.accuracy:.1%}",
        "Calibration error": f"{scores.calibration_error:.3f}",
        "Training, CPU s": f"{trained - started:.0f}",
        "Texts a CPU second": f"{speed:.0f}",
        "File": megabytes(path.stat().st_size),
    }


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--recipe", default="finetune", help="such as finetune,encoder=NAME")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder to keep the models in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        settings = arguments.recipe, arguments.threads, arguments.keep or Path(scratch)
        print(markdown_table([measure(one, *settings) for one in chosen_sets(parser, arguments)]))


if __name__ == "__main__":
    main()
