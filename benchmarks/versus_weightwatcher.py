"""Time whole processes of nnvitals and its peers on the same checkpoints, in one run.

    python benchmarks/versus_weightwatcher.py [--repeats N] [--diffract PYTHON] [PART_OR_MODEL ...]

The parts are `models`, `block` and `memory`; any other name is a hub id or a folder. Every side
uses its defaults on a local model.safetensors; downloads are not timed. WeightWatcher is run both
ways that it can take the file, and is credited with its better time and its better memory.
Diffract needs Python 3.12: name an interpreter that has diffract-core, pandas, safetensors and
ml_dtypes. Needs Linux or macOS, and an otherwise idle machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple

from huggingface_hub import hf_hub_download
from synthetic import equal_layers, llama_blocks, write_checkpoint

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai/whisper-small",
    "facebook/wav2vec2-base-960h",
    # These two had no part in the tuning.
    "google/flan-t5-base",
    "facebook/bart-large-mnli",
]

WEIGHTWATCHER = """
import sys, weightwatcher
from safetensors.torch import load_file
folder = sys.argv[1]
details = weightwatcher.WeightWatcher().analyze(model={model})
assert len(details)
print(details.to_string())
"""
DIFFRACT = """
import sys, diffract, ml_dtypes
from safetensors.numpy import load_file
weights = load_file(sys.argv[1] + "/model.safetensors")
matrices = {name: w.astype("float32") for name, w in weights.items() if w.ndim == 2}
with (session := diffract.Session(profile="ram")):
    session.models.add(matrices, model_id="model")
    session.compute.apply("pl_alpha")
    print(session.results.export_metrics("pl_alpha", export_format="pandas").to_string())
"""
# Each command takes the checkpoint's folder as its last argument.
COMMAND = [sys.executable, "-m", "nnvitals", "analyze"]
PYTHON = [sys.executable, "-c", "import sys, nnvitals; print(nnvitals.analyze(sys.argv[1]))"]
BARE = [sys.executable, str(Path(__file__).with_name("bare_calls.py"))]
THEIRS = [
    [sys.executable, "-c", WEIGHTWATCHER.format(model=model)]
    for model in ("folder", "load_file(folder + '/model.safetensors')")
]
# The first two force a slower BLAS kernel. The last compiles an editable install at each start.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class Run(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    last_line: str


def measure(command, folder):
    environment = {key: value for key, value in os.environ.items() if key not in UNSET}
    with tempfile.TemporaryFile() as log, tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        process = subprocess.Popen(
            [*command, folder], env=environment, cwd=scratch, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        output = log.read().decode()
    if process.returncode:
        sys.exit(f"{command} failed:\n{output}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Run(seconds, megabytes, output.splitlines()[-1])


def apart(function, *arguments):
    """A child's peak memory starts from its parent's, so this process must stay small."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def compare(title, folder, repeats, diffract, theirs=THEIRS):
    measure(COMMAND, folder)  # brings the file into the page cache for all sides
    commands = [COMMAND, PYTHON, BARE, *theirs]
    rounds = [[measure(command, folder) for command in commands] for _ in range(repeats)]
    command, python, bare, *peers = zip(*rounds, strict=True)

    def seconds(runs):
        return median(run.seconds for run in runs)

    def peak(runs):
        return max(run.megabytes for run in runs)

    their_seconds = min(map(seconds, peers))
    inner = [list(map(float, run.last_line.split())) for run in bare]
    print_row(
        title,
        f"{their_seconds:.1f} s, {min(map(peak, peers)):,.0f} MB",
        f"{measure([diffract, '-c', DIFFRACT], folder).seconds:.1f} s" if diffract else "not run",
        f"{seconds(command):.2f} s, {peak(command):,.0f} MB",
        f"{their_seconds / seconds(command):.1f}x",
        f"{their_seconds / seconds(python):.1f}x",
        f"{median(whole / calls for whole, calls in inner):.2f}x",
        f"{seconds(command) / median(calls for _, calls in inner):.2f}x",
    )


def memory():
    print_header("Checkpoint", "Seconds", "Peak memory")
    for title, shapes in {
        "12 layers of 3,072 x 768": equal_layers(12, (3072, 768)),
        "120 such layers": equal_layers(120, (3072, 768)),
        "An embedding of 256,000 x 2,048": {"embed_tokens.weight": (256_000, 2048)},
        "1,000 experts of 256 x 128": equal_layers(1000, (256, 128)),
        "10,000 such experts": equal_layers(10_000, (256, 128)),
    }.items():
        with tempfile.TemporaryDirectory() as folder:
            run = measure(COMMAND, apart(write_checkpoint, folder, shapes))
        print_row(title, f"{run.seconds:.1f}", f"{run.megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=["models", "block", "memory"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--diffract", metavar="PYTHON")
    options = parser.parse_args()

    packages = ("nnvitals", "weightwatcher", "numpy", "scipy", "torch")
    print(", ".join(f"{name} {version(name)}" for name in packages), f"on {os.cpu_count()} cores")
    ratios = "Command's lead", "Python's lead", "Analysis ÷ bare", "Process ÷ bare"
    print_header("Model", "WeightWatcher", "Diffract", "Command", *ratios)
    for part in options.parts:
        if part == "memory":
            memory()
        elif part == "block":
            with tempfile.TemporaryDirectory() as folder:
                apart(write_checkpoint, folder, llama_blocks(1))
                compare("One 7B-shaped block", folder, 1, None, THEIRS[1:])
        else:
            for model in MODELS if part == "models" else [part]:
                local = Path(model).is_dir()
                folder = (
                    model
                    if local
                    else Path(apart(hf_hub_download, model, "model.safetensors")).parent
                )
                compare(model, Path(folder).absolute(), options.repeats, options.diffract)


if __name__ == "__main__":
    main()
