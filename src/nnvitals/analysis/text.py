"""How an analysis prints, in a terminal or a notebook."""

import re
import textwrap
from collections.abc import Callable, Sequence

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.summary import AVERAGED_METRICS, Summary
from nnvitals.analysis.tables import (
    NO_VALUE,
    align,
    by_reason,
    counted,
    first_of,
    join_sections,
    number,
)
from nnvitals.sources.inventory import Skipped
from nnvitals.spectra.extras import EXTRAS, columns_of
from nnvitals.terminal import plain

_WIDTH = 80
_UNPRINTED = re.compile("conclusion|_var_|entropy")
_LEGENDS = {
    "goodness": [
        "A small power_law_p rules out a power law. A ratio above 0 favours the power law",
        "over its rival, and counts only if its own p is small.",
    ]
}
_WORTH_A_LOOK: dict[str, Callable[[Layer], float]] = {
    "unmeasurable": lambda layer: 0,
    "random-like": lambda layer: -layer.N * layer.num_evals,
    "over-trained": lambda layer: layer.alpha_high or 0,
    "under-trained": lambda layer: -(layer.alpha_low or 0),
}


def describe(
    source: str,
    notes: Sequence[str],
    summary: Summary,
    layers: Sequence[Layer],
    skipped: Sequence[Skipped],
) -> str:
    sections = [
        [_headline(source, summary), *_verdict_counts(summary), *notes],
        _worth_a_look(layers),
        _layer_table(layers),
        *(_extra_table(layers, extra) for extra in EXTRAS),
        by_reason("Decoded", [(layer.scheme, layer.name) for layer in layers if layer.scheme]),
        _update_table(layers),
        by_reason("No alpha", [(layer.cause, layer.name) for layer in layers if layer.cause]),
        by_reason("Skipped", [(tensor.reason, tensor.name) for tensor in skipped]),
        _averages(summary),
    ]
    return join_sections(sections)


def _verdict_counts(summary: Summary) -> list[str]:
    counts = [f"{count:,} {verdict}" for verdict, count in summary.verdicts.items() if count]
    return [", ".join(counts)] if counts else []


def _worth_a_look(layers: Sequence[Layer]) -> list[str]:
    """For each verdict that may call for action: its clearest case, and that one's explanation."""
    lines = []
    for verdict, clearest_first in _WORTH_A_LOOK.items():
        group = sorted((one for one in layers if one.verdict == verdict), key=clearest_first)
        if verdict == "unmeasurable":
            group = [one for one in group if not one.norm]  # zero, non-finite or unreadable
        if group:
            lines.append(f"  {verdict}: {first_of([one.name for one in group], shown=2)}")
            text = textwrap.wrap(plain(group[0].explanation), _WIDTH - 4)
            lines += [f"    {line}" for line in text]
    return ["Worth a look:", *lines] if lines else []


def _layer_table(layers: Sequence[Layer]) -> list[str]:
    header = ["layer", "role", "shape", "alpha", "90% interval", "spikes", "verdict"]
    rows = [
        [
            plain(layer.name),
            layer.role,
            "x".join(map(str, layer.shape)),
            number(layer.alpha, ".2f"),
            f"{layer.alpha_low:.2f} to {layer.alpha_high:.2f}" if layer.alpha else NO_VALUE,
            number(layer.mp_spikes, "d"),
            layer.verdict,
        ]
        for layer in layers
    ]
    return align([header, *rows], text_columns={0, 1, 6}) if rows else []


def _update_table(layers: Sequence[Layer]) -> list[str]:
    """An adapter's updates have too few eigenvalues for an alpha, so show what they do have."""
    columns = ["num_evals", "norm", "spectral_norm", "stable_rank", "effective_rank"]
    rows = [
        [plain(layer.name), *(number(getattr(layer, column), ".4g") for column in columns)]
        for layer in layers
        if layer.num_evals < layer.M * layer.rf
    ]
    return align([["update", *columns], *rows], text_columns={0}) if rows else []


def _extra_table(layers: Sequence[Layer], extra: str) -> list[str]:
    measured = [layer for layer in layers if layer.alpha and f"{extra}_cause" in layer.extras]
    if not measured:
        return []
    # The rest is in the result, and would not fit a line.
    columns = [name for name in columns_of(extra) if not _UNPRINTED.search(name)]
    rows = [
        [plain(layer.name), *(number(layer.extras.get(name), ".4g") for name in columns)]
        for layer in measured
    ]
    causes = [(layer.extras[f"{extra}_cause"], layer.name) for layer in measured]
    failures = by_reason("Not measured", [(str(why), name) for why, name in causes if why])
    table = align([["layer", *columns], *rows], text_columns={0})
    return [*table, *_LEGENDS.get(extra, []), *failures]


def _headline(source: str, summary: Summary) -> str:
    # Rounding down keeps "100%" for models that are covered in full.
    share = summary.parameters_covered * 1000 // max(summary.parameters, 1) / 10
    return (
        f"{source}: {counted(summary.layers, 'layer')}, {summary.layers_fitted} with an alpha; "
        f"{share:g}% of {counted(summary.parameters, 'parameter')} covered"
    )


def _averages(summary: Summary) -> list[str]:
    if not summary.layers_averaged:
        return []
    kinds = ("mean", "median")
    rows = [
        [metric, *(number(getattr(summary, f"{metric}_{kind}"), ".2f") for kind in kinds)]
        for metric in AVERAGED_METRICS
    ]
    header = [f"over {counted(summary.layers_averaged, 'hidden layer')}", *kinds]
    return align([header, *rows], text_columns={0})
