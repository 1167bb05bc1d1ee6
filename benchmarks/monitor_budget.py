"""What a Monitor with default settings adds to real training runs.

    python benchmarks/monitor_budget.py

Prints the table of docs/monitor.md. The clock is this script's own, not the monitor's.
"""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch
from digits import network
from markdown_table import print_table
from torch.utils.tensorboard import SummaryWriter
from transformers import GPT2Config, GPT2LMHeadModel

from nnvitals import Monitor

Job = tuple[torch.nn.Module, Callable[[], torch.Tensor]]


def perceptron() -> Job:
    model = network(256, seed=0)
    return model, lambda: torch.nn.functional.cross_entropy(
        model(torch.randn(100, 64)), torch.randint(10, (100,))
    )


def transformer(width: int, depth: int) -> Job:
    sizes = {"vocab_size": 2000, "n_positions": 128, "bos_token_id": 0, "eos_token_id": 0}
    model = GPT2LMHeadModel(GPT2Config(n_embd=width, n_layer=depth, n_head=4, **sizes))
    return model, lambda: model(ids := torch.randint(2000, (4, 128)), labels=ids).loss


def run(job: Job, duration: float) -> dict[str, object]:
    model, loss = job
    optimiser = torch.optim.AdamW(model.parameters())
    with TemporaryDirectory() as folder, SummaryWriter(folder) as writer:
        start = time.perf_counter()
        monitor = Monitor(model, log=writer, history=Path(folder, "history.jsonl"))
        steps = []
        while (began := time.perf_counter()) < start + duration:
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
            steps.append(time.perf_counter() - began)
            monitor.step()
        monitor.finish()
        total, training = time.perf_counter() - start, sum(steps)
        return {
            "parameters, M": sum(p.numel() for p in model.parameters()) / 1e6,
            "training, s": round(training),
            "steps": len(steps),
            "readings": len(monitor.history.steps),
            "added, %": 100 * (total - training) / training,
        }


def main() -> None:
    rows = {
        "Perceptron": run(perceptron(), 15),
        "GPT-2, 4 blocks of 256": run(transformer(256, 4), 30),
        "GPT-2, 6 blocks of 768": run(transformer(768, 6), 110),
    }
    print_table("Model", pd.DataFrame.from_dict(rows, "index"))


if __name__ == "__main__":
    main()
