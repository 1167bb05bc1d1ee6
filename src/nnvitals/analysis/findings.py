"""What the terminal and the page both put first."""

from collections.abc import Callable, Sequence

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.summary import Summary

_CLEAREST_FIRST: dict[str, Callable[[Layer], float]] = {
    "unmeasurable": lambda layer: 0,
    "random-like": lambda layer: -layer.N * layer.num_evals,
    "over-trained": lambda layer: layer.alpha_high or 0,
    "under-trained": lambda layer: -(layer.alpha_low or 0),
}


def worth_a_look(layers: Sequence[Layer]) -> dict[str, list[int]]:
    """For each verdict that may call for action: its layers' positions, the clearest case first."""
    groups = {}
    for verdict, order in _CLEAREST_FIRST.items():
        group = [(order(one), i) for i, one in enumerate(layers) if one.verdict == verdict]
        if verdict == "unmeasurable":
            group = [(_, i) for _, i in group if not layers[i].norm]  # zero, non-finite, unreadable
        if group:
            groups[verdict] = [position for _, position in sorted(group)]
    return groups


def coverage(summary: Summary) -> str:
    # Rounding down keeps "100%" for models that are covered in full.
    return f"{summary.parameters_covered * 1000 // max(summary.parameters, 1) / 10:g}%"
