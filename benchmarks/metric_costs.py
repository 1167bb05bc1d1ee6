"""Time what the verdicts add to an analysis, and each optional metric beside WeightWatcher's.

    python benchmarks/metric_costs.py [defaults] [optional] [samples]

Needs an otherwise idle machine.
"""

import os

# These force a slower BLAS kernel than the processor has, and are read when NumPy loads.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from fnmatch import fnmatch
from functools import partial, wraps
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from markdown_table import print_table
from reference_models import MODELS

import nnvitals as nv
from nnvitals.analysis import layer
from nnvitals.sources.matrix import Matrix
from nnvitals.spectra.bulk import Bulk
from nnvitals.spectra.extras import EXTRAS
from nnvitals.spectra.noise import NoiseTest

# Everything that a verdict needs beyond the spectrum and the fit, and a stand-in that is free.
VERDICT_STEPS = [
    (layer, "alpha_interval", lambda *_: (3, 3)),
    (layer, "compare_with_noise", lambda *_: NoiseTest(0, 0)),
    (layer, "fit_bulk", lambda *_: Bulk(0, 0, 0)),
    (layer, "judge", lambda *_: ("well-trained", "")),
    (layer, "orthogonal_rows", lambda *_: False),
    (Matrix, "leading_rows", lambda *_: None),
]
SAMPLES = {
    "GPT-2": ("openai-community/gpt2", "h.5.*.weight"),
    "MiniLM": ("sentence-transformers/all-MiniLM-L6-v2", "encoder.layer.3.*.weight"),
    "ResNet-50": ("microsoft/resnet-50", "*.stages.2.layers.1.*.weight"),
}
# WeightWatcher's option for each of ours, and the methods in which it does that work.
COUNTERPARTS = {
    "clipped": ({"fix_fingers": "clip_xmax"}, ["apply_powerlaw"]),
    "shuffle": ({"randomize": True}, ["apply_random_esd", "apply_mp_fit"]),
    "detx": ({"detX": True}, ["apply_detX"]),
    "vectors": ({"vectors": True}, ["apply_analyze_eigenvectors"]),
}


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def folder_of(model: str) -> Path:
    return Path(hf_hub_download(model, "model.safetensors")).parent


def defaults() -> None:
    """Alternate whole analyses with and without the verdicts' steps, and keep the best of each."""
    rows = {}
    for model in [*MODELS, "facebook/detr-resnet-50"]:  # that one has many small layers
        analyse = partial(nv.analyze, folder_of(model))
        pairs = []
        for _ in range(max(5, round(8 / seconds(analyse)))):
            with ExitStack() as stack:
                for step in VERDICT_STEPS:
                    stack.enter_context(patch.object(*step))
                without = seconds(analyse)
            pairs.append((without, seconds(analyse)))
        bare, full = np.min(pairs, axis=0)
        rows[model.partition("/")[2]] = bare, full, f"{full / bare - 1:.0%}"
    print_table("Model", pd.DataFrame(rows, index=["Without, s", "With, s", "Added"]).T)


def timed(function: Callable, spent: Counter, key: str) -> Callable:
    def wrapper(*args, **options):
        start = time.perf_counter()
        result = function(*args, **options)
        spent[key] += time.perf_counter() - start
        return result

    return wrapper


def optional() -> None:
    """The time inside each metric alone, on one block of each model, with one core each."""
    from safetensors.torch import load_file
    from threadpoolctl import threadpool_limits
    from weightwatcher import WeightWatcher

    def theirs(weights: dict, options: dict, methods: list[str]) -> float:
        spent, watcher = Counter(), WeightWatcher()
        for method in methods:
            setattr(watcher, method, timed(getattr(watcher, method), spent, method))
        with threadpool_limits(1):
            watcher.analyze(model=weights, **options)
        return spent.total()

    def ours(weights: dict) -> Counter:
        spent = Counter()
        wrappers = {name: wraps(f)(timed(f, spent, name)) for name, f in EXTRAS.items()}
        with patch.dict(EXTRAS, wrappers):
            nv.analyze(weights, extras="all", workers=1)
        # The vectors come with the eigenvalues, so only whole analyses show what they cost.
        analyse = partial(nv.analyze, weights, workers=1)
        spent["vectors"] = seconds(partial(analyse, extras="vectors")) - seconds(analyse)
        return spent

    columns = {}
    for title, (model, pattern) in SAMPLES.items():
        tensors = load_file(folder_of(model) / "model.safetensors")
        weights = {k: v for k, v in tensors.items() if fnmatch(k, pattern) and v.ndim > 1}
        runs = pd.DataFrame([ours(weights) for _ in range(5)]).median()
        columns[title] = {name: f"{1000 * spent:.3g} ms" for name, spent in runs.items()}
        for name, (options, methods) in COUNTERPARTS.items():
            # Clipping happens inside the default fit, which is not its cost.
            spent = theirs(weights, options, methods) - theirs(weights, {}, methods)
            columns[title][name] += f", {spent / runs[name]:.1f}x"
    print_table("Metric", pd.DataFrame(columns))


def samples() -> None:
    size, rng = 1_000_000, np.random.default_rng(0)
    laws = {
        "Pareto": 1 + rng.pareto(1.5, size),
        "lognormal": rng.lognormal(size=size),
        "exponential": rng.exponential(size=size),
        "uniform": rng.uniform(size=size),
        "counts, with ties": rng.zipf(2, size),
        "exact power-law quantiles": np.arange(1, size + 1) ** -0.5,
        "geometric series": np.geomspace(1, 1e6, size),
    }
    rows = {name: [seconds(partial(nv.fit_power_law, values))] for name, values in laws.items()}
    print_table("A million values", pd.DataFrame(rows, index=["Seconds"]).T)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (defaults, optional, samples)}
    for name in sys.argv[1:] or parts:
        parts[name]()
