"""Size of the page for 1,000 layers, and the time to write and to open it.

    python benchmarks/report.py

Writing is compared with saving the same result as JSON. Chromium is found on PATH or in $CHROMIUM.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from markdown_table import print_table
from playwright.sync_api import sync_playwright

import nnvitals as nv
from nnvitals.analysis.comparison.result import summarise_changes
from nnvitals.analysis.history.reading import take_snapshot
from nnvitals.analysis.history.result import history_of
from nnvitals.analysis.summary import summarise

LAYERS, STEPS, REPEATS = 1000, 100, 3
KINDS = [f"self_attn.{k}_proj" for k in "qkvo"] + [f"mlp.{k}_proj" for k in ("gate", "up", "down")]
NAMES = [f"model.layers.{i // len(KINDS)}.{KINDS[i % len(KINDS)]}" for i in range(LAYERS)]
COLD = """
import sys, time, nnvitals as nv
result = nv.load(sys.argv[1])
start = time.perf_counter()
nv.save(result, sys.argv[2])
print(time.perf_counter() - start)
"""


def weights(size, count, seed=0):
    rng = np.random.default_rng(seed)
    return {str(i): rng.standard_t(2.2 + i / 3, (size, size)) for i in range(count)}


def repeated(layers):
    """A few measured layers stand for all: the page does the same work for each."""
    return tuple(replace(layers[i % len(layers)], name=name) for i, name in enumerate(NAMES))


def analysis(size, count, seed=0):
    result = nv.analyze(weights(size, count, seed))
    layers = repeated(result.layers)
    return replace(result, layers=layers, summary=summarise(layers, ()))


def comparison():
    before, noise = weights(1024, 5), weights(1024, 5, seed=1)
    result = nv.compare(before, {name: before[name] + noise[name] / 10 for name in before})
    layers = repeated(result.layers)
    return replace(result, layers=layers, summary=summarise_changes(layers))


def history():
    states = [analysis(256, 5, seed) for seed in range(4)]
    return history_of("run", [take_snapshot(states[i % 4], 100 * i) for i in range(STEPS)])


def write(saved, page):
    """In a new process, so that loading the templates counts."""
    done = subprocess.run(
        [sys.executable, "-c", COLD, saved, page], capture_output=True, check=True
    )
    return float(done.stdout)


def respond(browser, file):
    """Seconds from opening the file until a filter has taken effect on the screen."""
    page = browser.new_page()
    start = perf_counter()
    page.goto(file.as_uri())
    page.fill("#filter", NAMES[-1])
    page.locator("#count", has_text=f"1 of {LAYERS}").wait_for()
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    seconds = perf_counter() - start
    page.close()
    return seconds


def main():
    results = {
        "Analysis, 768 eigenvalues each": lambda: analysis(768, 9),
        "Analysis, 4,096 eigenvalues each": lambda: analysis(4096, 2),
        "Comparison, 1,024 eigenvalues each": comparison,
        f"History of {STEPS} steps": history,
    }
    rows = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        browser = playwright.chromium.launch(executable_path=chromium)
        saved, page = Path(folder, "result.json"), Path(folder, "report.html")
        for name, make in results.items():
            result = make()
            start = perf_counter()
            nv.save(result, saved)
            as_json = perf_counter() - start
            written = min(write(saved, page) for _ in range(REPEATS))
            opened = min(respond(browser, page) for _ in range(REPEATS))
            size = page.stat().st_size / 1e6
            rows[name] = [size, written, written / as_json, opened]
    columns = ["MB", "Write, s", "Write / JSON", "Open and filter, s"]
    print_table("1,000 layers", pd.DataFrame(rows.values(), list(rows), columns), digits=1)


if __name__ == "__main__":
    main()
