"""Does acting on the spectra help? TempBalance against a tuned schedule, and edited weights.

    python benchmarks/study_interventions.py

Prints the tables of docs/interventions.md. It is seeded, and takes a few minutes on one core.
"""

import copy
from dataclasses import replace
from functools import partial
from itertools import product
from pydoc_data.topics import topics

import pandas as pd
import torch
from digits import Recipe, accuracy, digits, network, optimiser_for, train_epoch, trained
from markdown_table import print_table
from scipy import stats
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

import nnvitals as nv
from nnvitals.training.tempbalance import TempBalance

WIDTH, EPOCHS = 128, 30
TUNING_SEEDS, SEEDS = (10, 11, 12), (0, 1, 2, 3, 4)
GRIDS = {
    "SGD": list(product((0.025, 0.05, 0.1, 0.2), (0.0005, 0.003, 0.01, 0.03))),
    "AdamW": list(product((0.0025, 0.005, 0.01, 0.02), (0.03, 0.3, 1, 3))),
}
REGIMES = {
    "true labels": Recipe(50, weight_decay=0.002),
    "half shuffled": Recipe(150, shuffled=0.5),
}
EDITS = {
    **{f"keep={keep!r}": partial(nv.smooth, keep=keep) for keep in ("detx", "tail", "spikes", 0.2)},
    "remove_traps": nv.remove_traps,
}


def deep_network(seed: int) -> nn.Module:
    """Five hidden layers, since TempBalance leaves the first layer and the head alone."""
    *body, head = network(WIDTH, seed)
    more = [part for _ in range(2) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    model = nn.Sequential(*body, *more, head)
    for layer in model[:-1:2]:  # torch's own initialisation fades at this depth
        nn.init.kaiming_normal_(layer.weight)
    return model


def score(recipe: Recipe, balanced: bool, seed: int) -> float:
    model, (train, test) = deep_network(seed), digits(seed)
    optimiser = optimiser_for(model, recipe)
    schedulers = [TempBalance(optimiser, model)] if balanced else []
    schedulers.append(torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs))
    for _ in range(recipe.epochs):
        train_epoch(model, optimiser, train)
        for scheduler in schedulers:
            scheduler.step()
    return 100 * accuracy(model, test)


def tuned(optimiser: str, balanced: bool) -> Recipe:
    """Each method gets the same grid, on other seeds than those reported."""
    base = Recipe(EPOCHS, optimiser)
    recipes = [replace(base, learning_rate=r, weight_decay=d) for r, d in GRIDS[optimiser]]
    return max(recipes, key=lambda r: sum(score(r, balanced, s) for s in TUNING_SEEDS))


def gain(differences: pd.Series) -> str:
    """The mean of paired differences, with its 95% interval."""
    margin = stats.t.ppf(0.975, len(differences) - 1) * differences.sem()
    return f"{differences.mean():+.2f} ± {margin:.2f}"


def tempbalance() -> pd.DataFrame:
    rows = {}
    for optimiser in GRIDS:
        scores = {}
        for balanced, name in (False, "cosine"), (True, "cosine and TempBalance"):
            recipe = tuned(optimiser, balanced)
            scores[balanced] = pd.Series([score(recipe, balanced, seed) for seed in SEEDS])
            rows[f"{optimiser}, {name}"] = {
                "rate": f"{recipe.learning_rate:g}",
                "decay": f"{recipe.weight_decay:g}",
                "test accuracy, %": scores[balanced].mean(),
                "gain": gain(scores[True] - scores[False]) if balanced else "",
            }
    return pd.DataFrame(rows).T


def edits(recipe: Recipe) -> pd.DataFrame:
    rows = []
    for seed in SEEDS:
        model, (_, test) = trained(WIDTH, seed, recipe), digits(seed, recipe.shuffled)
        before, edited = 100 * accuracy(model, test), copy.deepcopy(model)
        rows.append(("none", before, 0, 0))
        for name, edit in EDITS.items():
            result = edit(model, workers=1)
            edited.load_state_dict(result.weights)
            after = 100 * accuracy(edited, test)
            rows.append((name, after, after - before, sum(one.removed for one in result.layers)))
    groups = pd.DataFrame(rows, columns=["edit", "test", "gain", "removed"]).groupby(
        "edit", sort=False
    )
    return pd.DataFrame(
        {
            "removed": groups.removed.mean().round().astype(int),
            "test accuracy, %": groups.test.mean(),
            "gain": groups.gain.apply(gain),
        }
    )


@torch.no_grad()
def language_model(name: str = "distilbert/distilgpt2") -> pd.DataFrame:
    """Predict 2,048 tokens of Python's language reference, which every interpreter carries."""
    model, rows = AutoModelForCausalLM.from_pretrained(name), {}
    text = " ".join(topics["specialnames"].split()[:2000])
    ids = AutoTokenizer.from_pretrained(name)(text, verbose=False).input_ids
    ids, edited = torch.tensor(ids[:2048]).reshape(4, -1), copy.deepcopy(model)
    for label, edit in {"none": None, **EDITS}.items():
        result = edit and edit(model, workers=1)
        edited.load_state_dict(result.weights if result else model.state_dict())
        output = edited(ids, labels=ids)
        right = output.logits[:, :-1].argmax(dim=2) == ids[:, 1:]
        rows[label] = {
            "removed": sum(one.removed for one in result.layers) if result else 0,
            "next token right, %": 100 * right.float().mean().item(),
            "perplexity": round(output.loss.exp().item()),
        }
    return pd.DataFrame.from_dict(rows, "index")


def main() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # weight decay makes denormal numbers, which are slow
    for name, recipe in REGIMES.items():
        print_table(f"Trained on {name}", edits(recipe))
    print_table("DistilGPT2", language_model(), digits=1)
    print_table("Schedule", tempbalance())


if __name__ == "__main__":
    main()
