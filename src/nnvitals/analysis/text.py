"""How an analysis prints in a terminal."""

import re
import textwrap
from collections.abc import Sequence

from nnvitals.analysis.findings import coverage, worth_a_look
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.analysis.summary import AVERAGED_METRICS, Summary
from nnvitals.analysis.tables import (
    BY_KIND,
    NO_VALUE,
    align,
    by_reason,
    commonest,
    counted,
    join_sections,
    kinds_of,
    median,
    number,
    rows_of,
)
from nnvitals.spectra.extras import EXTRAS, columns_of
from nnvitals.terminal import WIDTH, first_of, plain

_UNPRINTED = re.compile("conclusion|_var_|entropy")
_LEGENDS = {
    "goodness": [
        "A small power_law_p rules out a power law. A ratio above 0 favours the power law",
        "over its rival, and counts only if its own p is small.",
    ]
}


def describe(result: Analysis, full: bool) -> str:
    layers, summary = result.layers, result.summary
    kinds = kinds_of(layers, full)
    sections = [
        [*_headline(result.source, summary), *_verdict_counts(summary), *result.notes],
        _worth_a_look(layers),
        _kind_table(kinds) if kinds else _layer_table(layers),
        *(_extra_table(layers, extra, not kinds) for extra in EXTRAS),
        by_reason("Decoded", [(layer.scheme, layer.name) for layer in layers if layer.scheme]),
        _update_table(layers, not kinds),
        by_reason("No alpha", [(layer.cause, layer.name) for layer in layers if layer.cause]),
        by_reason("Skipped", [(tensor.reason, tensor.name) for tensor in result.skipped]),
        _averages(summary),
    ]
    return join_sections(sections)


def _verdict_counts(summary: Summary) -> list[str]:
    counts = [f"{count:,} {verdict}" for verdict, count in summary.verdicts.items() if count]
    return [", ".join(counts)] if counts else []


def _worth_a_look(layers: Sequence[Layer]) -> list[str]:
    lines = []
    for verdict, group in worth_a_look(layers).items():
        lines.append(f"  {verdict}: {first_of([layers[i].name for i in group], shown=2)}")
        text = textwrap.wrap(plain(layers[group[0]].explanation), WIDTH - 4)
        lines += [f"    {line}" for line in text]
    return ["Worth a look:", *lines] if lines else []


def _kind_table(kinds: list[tuple[str, list[Layer]]]) -> list[str]:
    rows = [["kind", "role", "layers", "alpha", "range", "spikes", "mostly"]]
    for kind, group in kinds:
        alphas = [layer.alpha for layer in group if layer.alpha]
        rows.append(
            [
                kind,
                group[0].role,
                f"{len(group):,}",
                median(alphas, ".2f"),
                f"{min(alphas):.2f} to {max(alphas):.2f}" if alphas[1:] else NO_VALUE,
                median((layer.mp_spikes for layer in group), "d"),
                commonest(layer.verdict for layer in group),
            ]
        )
    return [*align(rows, text_columns={0, 1, 6}, spare=[1, 5]), BY_KIND]


def _layer_table(layers: Sequence[Layer]) -> list[str]:
    header = ["layer", "role", "shape", "alpha", "90% interval", "spikes", "verdict"]
    rows = [
        [
            layer.name,
            layer.role,
            "x".join(map(str, layer.shape)),
            number(layer.alpha, ".2f"),
            f"{layer.alpha_low:.2f} to {layer.alpha_high:.2f}" if layer.alpha else NO_VALUE,
            number(layer.mp_spikes, "d"),
            layer.verdict,
        ]
        for layer in layers
    ]
    return align([header, *rows], text_columns={0, 1, 6}, spare=[5, 1, 2]) if rows else []


def _update_table(layers: Sequence[Layer], full: bool) -> list[str]:
    """An adapter's updates have too few eigenvalues for an alpha, so show what they do have."""
    columns = ["num_evals", "norm", "spectral_norm", "stable_rank", "effective_rank"]
    updates = [layer for layer in layers if layer.num_evals < layer.M * layer.rf]
    rows = [
        [name, *(median((getattr(one, column) for one in group), ".4g") for column in columns)]
        for name, group in rows_of(updates, full)
    ]
    return align([["update", *columns], *rows], text_columns={0}) if rows else []


def _extra_table(layers: Sequence[Layer], extra: str, full: bool) -> list[str]:
    measured = [layer for layer in layers if layer.alpha and f"{extra}_cause" in layer.extras]
    if not measured:
        return []
    # The rest is in the result, and would not fit a line.
    columns = [name for name in columns_of(extra) if not _UNPRINTED.search(name)]
    rows = [
        [name, *(median((one.extras.get(column) for one in group), ".4g") for column in columns)]
        for name, group in rows_of(measured, full)
    ]
    causes = [(layer.extras[f"{extra}_cause"], layer.name) for layer in measured]
    failures = by_reason("Not measured", [(str(why), name) for why, name in causes if why])
    table = align([["layer", *columns], *rows], text_columns={0})
    return [*table, *_LEGENDS.get(extra, []), *failures]


def _headline(source: str, summary: Summary) -> list[str]:
    counts = (
        f"{counted(summary.layers, 'layer')}, {summary.layers_fitted} with an alpha; "
        f"{coverage(summary)} of {counted(summary.parameters, 'parameter')} covered"
    )
    line = f"{source}: {counts}"
    return [line] if len(line) <= WIDTH else [f"{source}:", counts]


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
