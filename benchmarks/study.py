"""Train small networks well and badly, and see which spectral metrics can tell them apart.

    python benchmarks/study.py

Prints the tables of docs/alpha.md. It is seeded, and takes a few minutes on one core.
"""

from itertools import product

import numpy as np
import pandas as pd
import torch
from digits import Recipe, accuracy, digits, network, trained
from markdown_table import print_table
from tqdm import tqdm

import nnvitals as nv
from nnvitals.spectra.verdict import VERDICTS

WIDTHS, SEEDS = (64, 128, 256), (0, 1, 2, 3)
REGIMES = {
    "untrained": [Recipe(0)],
    "stopped early": [Recipe(4), Recipe(2, "AdamW", 0.003)],
    "regularised": [Recipe(50, weight_decay=0.002), Recipe(50, "AdamW", 0.003, 0.3)],
    "half memorised": [Recipe(150, shuffled=0.5), Recipe(150, "AdamW", 0.003, shuffled=0.5)],
    "memorised": [Recipe(150, shuffled=1), Recipe(150, "AdamW", 0.003, shuffled=1)],
    # The choice that a user faces: true labels, and settings that are all plausible.
    "sweep": [
        Recipe(50, learning_rate=rate, weight_decay=decay)
        for rate, decay in product((0.01, 0.04, 0.16), (0, 0.002, 0.01))
    ],
}
METRICS = ["alpha", "weighted alpha", "log spectral norm", "well-trained share", "learned share"]


def run(regime: str, recipe: Recipe, width: int, seed: int) -> pd.DataFrame:
    """One row for each layer. `moved` is its distance from its start, relative to that."""
    model, start = trained(width, seed, recipe), network(width, seed)
    train, test = (accuracy(model, split) for split in digits(seed, recipe.shuffled))
    layers = nv.analyze(model, workers=1).to_pandas()
    weights = [(model.get_submodule(n).weight, start.get_submodule(n).weight) for n in layers.name]
    return layers.assign(
        moved=[((after - before).norm() / before.norm()).item() for after, before in weights],
        regime=regime,
        width=width,
        rate=recipe.learning_rate,
        decay=recipe.weight_decay,
        train=train,
        test=test,
        gap=train - test,
    )


def by_network(layers: pd.DataFrame) -> pd.DataFrame:
    scored = layers.assign(
        **{
            "weighted alpha": layers.alpha_weighted,
            "log spectral norm": layers.log_spectral_norm,
            "well-trained share": layers.verdict == "well-trained",
            "learned share": ~layers.verdict.isin(["random-like", "unmeasurable"]),
        }
    )
    columns = ["width", "rate", "decay", "train", "test", "gap", *METRICS]
    return scored.groupby(["run", "regime"])[columns].mean().reset_index()


def correlations(networks: pd.DataFrame) -> pd.DataFrame:
    """Kendall's tau within each width, averaged: width alone moves every metric."""
    groups = {
        "all five regimes": networks[networks.regime != "sweep"],
        "fully trained": networks[networks.regime.str.contains("regularised|memorised")],
        "sweep": networks[networks.regime == "sweep"],
    }
    rows = {}
    for (name, group), target in product(groups.items(), ("test", "gap")):
        taus = [
            part[[target, *METRICS]].corr("kendall")[target][METRICS]
            for _, part in group.groupby("width")
        ]
        rows[f"{name} ({len(group)}): {target}"] = pd.concat(taus, axis=1).mean(axis=1)
    return pd.DataFrame(rows).T


def separation(networks: pd.DataFrame) -> pd.DataFrame:
    """How often a network scores above a regularised one of its width; 0.5 is chance."""
    good = networks[networks.regime == "regularised"]
    others = networks[~networks.regime.isin(["regularised", "sweep"])]
    pairs = others.merge(good, on="width", suffixes=("", " good"))
    above = {name: (1 + np.sign(pairs[name] - pairs[f"{name} good"])) / 2 for name in METRICS}
    return pd.DataFrame(above).groupby(pairs.regime, sort=False).mean()


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # weight decay makes denormal numbers, which are slow
    plan = [
        (regime, *settings)
        for regime, recipes in REGIMES.items()
        for settings in product(recipes, WIDTHS, SEEDS)
    ]
    layers = pd.concat([run(*one).assign(run=i) for i, one in enumerate(tqdm(plan))])
    report(layers.reset_index(drop=True))


def report(every_layer: pd.DataFrame) -> None:
    layers = every_layer[every_layer.role != "head"]
    networks = by_network(layers)
    regimes = networks.groupby("regime", sort=False)
    means = regimes[["train", "test", *METRICS[:3]]].mean()
    print_table("Means", means.assign(networks=regimes.size()))
    verdicts = pd.crosstab(layers.regime, layers.verdict)
    verdicts = verdicts.reindex(index=list(REGIMES), columns=VERDICTS, fill_value=0)
    print_table("Layers", verdicts.drop(columns="unchanged"))
    print_table("Kendall's tau", correlations(networks))
    print_table("Above a regularised network", separation(networks))
    sweep = networks[networks.regime == "sweep"].groupby(["rate", "decay"])
    print_table("Sweep", sweep[["test", "alpha", "well-trained share"]].mean(), digits=3)
    moved = every_layer[every_layer.regime != "untrained"].groupby(["role", "verdict"]).moved
    print_table("Distance moved", moved.agg(["count", "min", "median", "max"]))


if __name__ == "__main__":
    main()
