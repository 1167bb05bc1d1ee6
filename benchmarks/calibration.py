"""Check the verdicts, the interval and the goodness of fit on matrices whose origin is known.

    python benchmarks/calibration.py [--seed N] [untrained trained interval retrained goodness]

Prints the tables of docs/verdicts.md and docs/optional-metrics.md, in about five minutes.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import digits
import ml_dtypes
import numpy as np
import pandas as pd
from markdown_table import print_table
from reference_models import MODELS

import nnvitals as nv

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import ensembles as e

# Each shape, with how many layers to draw for each initialiser and type.
SHAPES = {
    (10, 512): 20,
    (64, 64): 20,
    (128, 128): 20,
    (512, 64): 20,
    (256, 1024): 8,
    (768, 768): 2,
    (2048, 2048): 1,
    (64, 3, 7, 7): 20,
    (32, 16, 3, 3): 20,
    (128, 128, 3, 3): 4,
    (256, 64, 1, 1): 10,
    (64, 128, 5): 5,
}
DRAWS = 200
POWER_LAWS = {
    "power-law covariance, alpha 1.7, 256x128": lambda: e.planted(1.7, 256, 128),
    "power-law covariance, alpha 3, 256x256": lambda: e.planted(3, 256, 256),
    "power-law covariance, alpha 4, 1024x256": lambda: e.planted(4, 1024, 256),
    "power-law covariance, alpha 2.5, 64x64x3x3": lambda: e.planted(2.5, 64, 64, 3, 3),
    "power-law column scales, alpha 2.5, 512x128": lambda: e.scaled_columns(2.5, 512, 128),
    "random column scales, alpha 2.5, 512x128": lambda: e.random_columns(2.5, 512, 128),
    "independent Pareto eigenvalues, alpha 3, 256x256": lambda: e.pareto_eigenvalues(3, 256, 256),
    "Student entries, 2.5 degrees, 512x256": lambda: e.student_entries(2.5, 512, 256),
    "Pareto entries, index 1.5, 256x256": lambda: e.pareto_entries(1.5, 256, 256),
}
OTHERS = {
    "random Pareto covariance, drawn once, 400x200": lambda: e.rough(3, 400, 200, redrawn=False),
    "random Pareto covariance, redrawn, 400x200": lambda: e.rough(3, 400, 200, redrawn=True),
    "inverse of noise, 260x256": lambda: e.inverse(260, 256),
    "Student entries, 3.5 degrees, 256x256": lambda: e.student_entries(3.5, 256, 256),
    "Student rows, 4 degrees, 512x256": lambda: e.student_rows(4, 512, 256),
}
NO_POWER_LAW = {
    "rank 64 plus noise, 512x256": lambda: e.signal_and_noise(2.5, 64, 512, 256),
    "product of three noise matrices, 256x256": lambda: e.product(3, 256),
    "noise, 512x256": lambda: lambda rng: rng.standard_normal((512, 256)),
}


def untrained(seed: int) -> None:
    rows = {}
    for name, initialiser in e.INITIALISERS.items():
        rng, tables = np.random.default_rng(seed), []
        for (shape, count), dtype in product(SHAPES.items(), (np.float32, ml_dtypes.bfloat16)):
            weights = [(0.02 * initialiser(rng, shape)).astype(dtype) for _ in range(count)]
            tables.append(nv.analyze(weights).to_pandas())
        layers = pd.concat(tables)
        silent = {v: sum(layers.verdict == v) for v in ("random-like", "unmeasurable")}
        rows[name] = {
            "layers": len(layers),
            **silent,
            "any other": len(layers) - sum(silent.values()),
            "alpha in 2 to 6": sum(layers.alpha.between(2, 6)),
        }
    print_table("Initialiser", pd.DataFrame(rows).T)


def trained(seed: int) -> None:
    counts = {model.partition("/")[2]: nv.analyze(model).summary.verdicts for model in MODELS}
    print_table("Model", pd.DataFrame(counts).T.drop(columns="unchanged"))


def interval(seed: int) -> None:
    rows = {}
    for name, ensemble in (POWER_LAWS | OTHERS | NO_POWER_LAW).items():
        layers = e.draw_layers(ensemble(), DRAWS, np.random.default_rng(seed))
        median = np.median([layer.alpha for layer in layers])
        by_sigma = np.mean([abs(one.alpha - median) <= 1.645 * one.sigma for one in layers])
        rows[name] = median, *e.coverage_and_width(layers), by_sigma
    columns = ["median alpha", "coverage", "width / spread", "coverage by sigma"]
    print_table("Ensemble", pd.DataFrame(rows, index=columns).T)


def retrained(seed: int) -> None:
    """The interval on real layers: one recipe, trained from many seeds."""
    recipes = [digits.Recipe(30, weight_decay=0.002), digits.Recipe(15, "AdamW", 0.003, 0.3)]
    rows = {}
    for recipe in recipes:
        models = [digits.trained(128, seed + run, recipe) for run in range(100)]
        runs = [nv.analyze(model, include="hidden*").layers for model in models]
        for layers in zip(*runs, strict=True):
            rows[recipe.optimiser, layers[0].name] = e.coverage_and_width(layers)
    print_table("Layer", pd.DataFrame(rows, index=["coverage", "width / spread"]).T)


def goodness(seed: int) -> None:
    rows = {}
    for name, ensemble in (POWER_LAWS | NO_POWER_LAW).items():
        layers = e.draw_layers(ensemble(), 100, np.random.default_rng(seed), extras="goodness")
        rows[name] = [np.mean([layer.extras["power_law_p"] <= 0.1 for layer in layers])]
    for model in MODELS:
        table = nv.analyze(model, extras="goodness").to_pandas()
        rows[model.partition("/")[2]] = [(table.power_law_p.dropna() <= 0.1).mean()]
    print_table("Ensemble", pd.DataFrame(rows, index=["share with p <= 0.1"]).T)


def main() -> None:
    parts = {part.__name__: part for part in (untrained, trained, interval, retrained, goodness)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.seed)


if __name__ == "__main__":
    main()
