"""Time the command on a 7B-shaped bfloat16 checkpoint with --device cuda, and check it by the CPU.

    python benchmarks/gpu.py

Needs a CUDA build of torch, and 14 GB in the temporary folder.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from synthetic import llama_blocks, write_checkpoint

SHARDS = 16


def analyse(folder, *options):
    command = [sys.executable, "-m", "nnvitals", "analyze", folder, "--json", "--quiet", *options]
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return time.perf_counter() - start, json.loads(output)["layers"]


def write_model(folder):
    shapes = llama_blocks(32) | dict.fromkeys(
        ["embed_tokens.weight", "lm_head.weight"], (32000, 4096)
    )
    parts = [dict(list(shapes.items())[i::SHARDS]) for i in range(SHARDS)]
    names = [f"model-{i + 1:05}-of-{SHARDS:05}" for i in range(SHARDS)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_checkpoint, [Path(folder)] * SHARDS, parts, range(SHARDS), names))


def main():
    with tempfile.TemporaryDirectory() as folder:
        write_model(folder)
        (gpu, on_gpu), (cpu, on_cpu) = (analyse(folder, "--device", d) for d in ("cuda", "cpu"))
    print(f"{len(on_gpu)} layers: {gpu:.1f} s on {torch.cuda.get_device_name()}, CPU {cpu:.1f} s")
    pairs = list(zip(on_gpu, on_cpu, strict=True))
    for column in ("alpha", "D", "alpha_weighted", "stable_rank", "sv_min"):
        print(f"{column}: within {max(abs(a[column] / b[column] - 1) for a, b in pairs):.0e}")
    print(sum(a["verdict"] != b["verdict"] for a, b in pairs), "verdicts differ")


if __name__ == "__main__":
    main()
