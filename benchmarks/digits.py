"""Small networks on scikit-learn's handwritten digits, for the studies.

The data are 1,797 images of 8 x 8 pixels: E. Alpaydin and C. Kaynak, "Optical Recognition of
Handwritten Digits", UCI Machine Learning Repository.
"""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
from sklearn.datasets import load_digits
from torch import nn

TRAINING_IMAGES, BATCH = 1000, 100


class Split(NamedTuple):
    images: torch.Tensor
    labels: torch.Tensor


@dataclass(frozen=True)
class Recipe:
    epochs: int
    optimiser: str = "SGD"
    learning_rate: float = 0.05
    weight_decay: float = 0
    shuffled: float = 0  # the share of the training labels that are permuted


@cache
def digits(seed: int, shuffled: float = 0) -> tuple[Split, Split]:
    """Return a training and a test split. The test labels are always the true ones."""
    images, labels = map(torch.tensor, load_digits(return_X_y=True))
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(labels), generator=generator)
    images, labels = images[order].float(), labels[order]
    seen = images[:TRAINING_IMAGES]
    images = (images - seen.mean(dim=0)) / (seen - seen.mean(dim=0)).std()
    count = round(shuffled * TRAINING_IMAGES)
    labels[:count] = labels[torch.randperm(count, generator=generator)]
    training, test = slice(TRAINING_IMAGES), slice(TRAINING_IMAGES, None)
    return Split(images[training], labels[training]), Split(images[test], labels[test])


def network(width: int, seed: int) -> nn.Module:
    """Three hidden ReLU layers, named hidden0 to hidden2, and a head; torch's initialisation."""
    torch.manual_seed(seed)
    model = nn.Sequential()
    for index, sizes in enumerate(pairwise([64, width, width, width])):
        model.add_module(f"hidden{index}", nn.Linear(*sizes))
        model.add_module(f"relu{index}", nn.ReLU())
    model.add_module("head", nn.Linear(width, 10))
    return model


def optimiser_for(model: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    """Each layer is a parameter group, so that it can be given a learning rate of its own."""
    groups = [{"params": layer.parameters()} for layer in model if isinstance(layer, nn.Linear)]
    options = {"lr": recipe.learning_rate, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimiser == "SGD":
        return torch.optim.SGD(groups, momentum=0.9, **options)
    return torch.optim.AdamW(groups, **options)


def train_epoch(model: nn.Module, optimiser: torch.optim.Optimizer, split: Split) -> None:
    for batch in torch.randperm(len(split.labels)).split(BATCH):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(split.images[batch]), split.labels[batch]).backward()
        optimiser.step()


def trained(width: int, seed: int, recipe: Recipe) -> nn.Module:
    """Train on `digits(seed, recipe.shuffled)`, with a cosine schedule."""
    model = network(width, seed)
    optimiser = optimiser_for(model, recipe)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.epochs)
    for _ in range(recipe.epochs):
        train_epoch(model, optimiser, digits(seed, recipe.shuffled)[0])
        schedule.step()
    return model


@torch.no_grad()
def accuracy(model: nn.Module, split: Split) -> float:
    return (model(split.images).argmax(dim=1) == split.labels).float().mean().item()
