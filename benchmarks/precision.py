"""Compare the default route with float64 throughout, layer by layer, on real models.

    python benchmarks/precision.py [SOURCE ...]

This checks the error bound under which large layers are computed in float32.
"""

import sys
from dataclasses import asdict

import numpy as np

from nnvitals.analysis.layer import measure_layer
from nnvitals.analysis.route import single_blocks, suits_single
from nnvitals.analysis.run import count_workers, run_jobs
from nnvitals.sources.inventory import take_inventory
from nnvitals.sources.options import source_options
from nnvitals.spectra.gram import gram_spectrum
from nnvitals.spectra.solvers.single import single_spectrum
from nnvitals.spectra.solvers.smallest import rounding_errors

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "FacebookAI/roberta-base",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
]


def differences(matrix):
    """Each column's relative difference, or None if the layer is not done in float32."""
    if not (single := single_spectrum(single_blocks(matrix), matrix.factor)):
        return None
    double = gram_spectrum(matrix.blocks)
    quick, exact = (asdict(measure_layer(matrix, spectrum=s)) for s in (single, double))
    found = {
        column: abs(quick[column] - value)
        / max(abs(value), column in ("noise_p", "noise_z"), 1e-300)
        for column, value in exact.items()
        if type(value) in (int, float)
    }
    bound = rounding_errors(double.by_slice[0], np.float32)
    return found | {"bound": (np.abs(single.by_slice - double.by_slice) / bound).max()}


def main():
    print(
        "| Model | Large layers | In float32 | Share of bound used | alpha | sv_min | Any other |"
    )
    print("|---" * 7 + "|")
    for model in sys.argv[1:] or MODELS:
        large = list(filter(suits_single, take_inventory(model, source_options()).matrices))
        done = list(filter(None, run_jobs(differences, large, count_workers(None))))
        worst = {column: max(layer[column] for layer in done) for column in done[0]}
        named = [f"{worst.pop('bound'):.2f}", *(f"{worst.pop(c):.0e}" for c in ("alpha", "sv_min"))]
        other = max(worst, key=worst.get)
        cells = [model, str(len(large)), str(len(done)), *named, f"{worst[other]:.0e} ({other})"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
