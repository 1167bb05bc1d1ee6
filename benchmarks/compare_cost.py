"""The time and memory of `compare`, beside one `analyze` of the model after.

    python benchmarks/compare_cost.py

Prints the table of docs/compare.md. Times are the best of three, after a first run. Memory is the
peak of what Python and NumPy allocate.
"""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from markdown_table import print_table
from safetensors.numpy import load_file, save_file

import nnvitals as nv

BASE = "distilbert/distilbert-base-uncased"
RANDOM = [(4, 768, 3072), (16, 768, 3072), (2, 2048, 2048), (200, 128, 128)]


def from_hub(model: str) -> Path:
    return Path(hf_hub_download(model, "model.safetensors"))


def pairs(folder: Path) -> Iterator[tuple[str, Path, Path]]:
    yield (
        "DistilBERT and its SST-2 fine-tune",
        from_hub(BASE),
        from_hub(f"{BASE}-finetuned-sst-2-english"),
    )
    rng, before, after = (
        np.random.default_rng(0),
        folder / "a.safetensors",
        folder / "b.safetensors",
    )
    resnet = from_hub("microsoft/resnet-50")
    save_file({n: w.astype(np.float16) for n, w in load_file(resnet).items() if w.ndim}, after)
    yield "ResNet-50 and its float16 copy", resnet, after
    # Noise is the hard case: its leading singular values lie closest together.
    for count, *shape in RANDOM:
        for path in before, after:
            save_file({str(i): rng.standard_normal(shape, np.float32) for i in range(count)}, path)
        yield f"{count} random layers of {shape[0]} x {shape[1]}", before, after


def megabytes(job: Callable[[], object]) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    rows = {}
    with TemporaryDirectory() as folder:
        for name, before, after in pairs(Path(folder)):
            jobs = partial(nv.analyze, after), partial(nv.compare, before, after)
            memory = list(map(megabytes, jobs))
            one, both = np.min([list(map(seconds, jobs)) for _ in range(3)], axis=0)
            rows[name] = [one, both, both / one, *memory]
    columns = ["analyze, s", "compare, s", "ratio", "analyze, MB", "compare, MB"]
    print_table("Models", pd.DataFrame.from_dict(rows, "index", columns=columns))


if __name__ == "__main__":
    main()
