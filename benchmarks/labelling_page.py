"""Times the labelling page in Chromium: from a key press until the next text is painted.

The data's own labels answer, through the search. Refits and measuring run meanwhile, as they do
for a person. It needs playwright, and chromium on PATH.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from common import chosen_sets, data_parser, load_set
from playwright.sync_api import sync_playwright

# A timer set in an animation frame fires once that frame is painted.
WATCH = """() => {
    let pressed = null;
    window.waits = [];
    addEventListener("keydown", event => { if (event.key === "Enter") pressed = event.timeStamp; });
    new MutationObserver(() => {
        if (pressed === null || !state.question) return;
        const start = pressed;
        pressed = null;
        requestAnimationFrame(() => setTimeout(() => waits.push(performance.now() - start)));
    }).observe(document.getElementById("text"), { childList: true });
}"""
FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def waits_on(url: str, truth: list[str], answers: int, pause: float) -> list[float]:
    with sync_playwright() as driver:
        tab = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=FLAGS
        ).new_page()
        tab.goto(url)
        tab.locator("#text:not(.absent):not(:empty)").wait_for()
        tab.evaluate(WATCH)
        for done in range(1, answers + 1):
            tab.locator("#search").fill(truth[tab.evaluate("state.question.row")])
            tab.wait_for_timeout(1000 * pause)
            tab.keyboard.press("Enter")
            while tab.evaluate("waits.length") < done:
                tab.wait_for_timeout(100)
        return tab.evaluate("waits")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--answers", type=int, default=300)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds of thought a text")
    parser.add_argument("--output", default="labels.csv", help="its suffix sets the format")
    arguments = parser.parse_args()
    print("| Set | Median ms | 95% | 99% | Most | Over 100 ms |\n|---|--:|--:|--:|--:|--:|")
    for data in map(load_set, chosen_sets(parser, arguments)):
        with tempfile.TemporaryDirectory() as folder:
            pl.DataFrame({"text": data.train.texts}).write_parquet(Path(folder, "pool.parquet"))
            Path(folder, "names.txt").write_text("\n".join(sorted(set(data.train.labels))), "utf-8")
            command = [sys.executable, "-m", "sortal", "label", "pool.parquet", "--port", "0"]
            command += ["--names", "names.txt", "-o", arguments.output]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
                try:
                    url = re.search(r"http\S+", server.stdout.readline())[0]
                    waits = waits_on(url, data.train.labels, arguments.answers, arguments.pause)
                finally:
                    server.kill()
        figures = " | ".join(f"{ms:.0f}" for ms in np.percentile(waits, [50, 95, 99, 100]))
        print(f"| {data.name} | {figures} | {sum(ms > 100 for ms in waits)} of {len(waits)} |")


if __name__ == "__main__":
    main()
