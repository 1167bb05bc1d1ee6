"""Time whole processes of nnvitals and WeightWatcher on the same checkpoints, in one run.

    python benchmarks/versus_weightwatcher.py [--repeats N] [HUB_ID_OR_FOLDER ...]

Both sides use their defaults on a local model.safetensors; downloads are not timed. WeightWatcher
is run both ways that it can take the file, and is credited with its better time and its better
memory. Needs Linux or macOS, and an otherwise idle machine.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import hf_hub_download

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]

WEIGHTWATCHER = """
import sys, weightwatcher
from safetensors.torch import load_file
folder = sys.argv[1]
details = weightwatcher.WeightWatcher().analyze(model={model})
assert len(details)
print(details.to_string())
"""
# Each command takes the checkpoint's folder as its last argument.
OURS = {
    "command": ["-m", "nnvitals", "analyze"],
    "python": ["-c", "import sys, nnvitals; print(nnvitals.analyze(sys.argv[1]).to_pandas())"],
}
THEIRS = {
    "folder": ["-c", WEIGHTWATCHER.format(model="folder")],
    "dict": ["-c", WEIGHTWATCHER.format(model="load_file(folder + '/model.safetensors')")],
}
# These force a slower BLAS kernel than the processor has.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure(arguments: list[str]) -> tuple[float, float]:
    """Run Python once, and return its wall time in seconds and peak resident memory in MB."""
    environment = {key: value for key, value in os.environ.items() if key not in UNSET}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{arguments} failed:\n{log.read().decode()}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def compare(model: str, repeats: int) -> list[str]:
    local = Path(model).is_dir()
    folder = model if local else str(Path(hf_hub_download(model, "model.safetensors")).parent)
    measure([*OURS["command"], folder])  # brings the file into the page cache for both sides

    commands = OURS | THEIRS
    rounds = [
        {name: measure([*command, folder]) for name, command in commands.items()}
        for _ in range(repeats)
    ]
    seconds = {name: statistics.median(run[name][0] for run in rounds) for name in commands}
    memory = {name: max(run[name][1] for run in rounds) for name in commands}
    their_seconds = min(seconds[name] for name in THEIRS)
    their_memory = min(memory[name] for name in THEIRS)
    return [
        model,
        f"{their_seconds:.1f} s",
        *(f"{seconds[name]:.2f} s, {their_seconds / seconds[name]:.1f}x" for name in OURS),
        f"{their_memory:.0f} MB",
        f"{memory['command']:.0f} MB, {memory['command'] / their_memory:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    packages = ("nnvitals", "weightwatcher", "numpy", "scipy", "torch")
    print(", ".join(f"{name} {version(name)}" for name in packages), f"on {os.cpu_count()} cores\n")
    print("| Model | WeightWatcher | Command | Python | WeightWatcher's peak | Command's peak |")
    print("|---" * 6 + "|")
    for model in options.models:
        print("|", " | ".join(compare(model, options.repeats)), "|", flush=True)


if __name__ == "__main__":
    main()
