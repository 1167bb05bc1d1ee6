"""How an analysis prints, in a terminal or a notebook."""

from collections import defaultdict
from collections.abc import Sequence

from nnvitals.analysis.layer import Layer
from nnvitals.analysis.summary import AVERAGED_METRICS, Summary
from nnvitals.sources.inventory import Skipped

_NO_VALUE = "-"


def plain(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal or forge a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def describe(
    source: str,
    notes: Sequence[str],
    summary: Summary,
    layers: Sequence[Layer],
    skipped: Sequence[Skipped],
) -> str:
    sections = [
        _layer_table(layers),
        _by_reason("No alpha", [(layer.cause, layer.name) for layer in layers if layer.cause]),
        _by_reason("Skipped", [(tensor.reason, tensor.name) for tensor in skipped]),
        [_headline(source, summary), *notes],
        _averages(summary),
    ]
    return "\n\n".join("\n".join(map(plain, lines)) for lines in sections if lines)


def _layer_table(layers: Sequence[Layer]) -> list[str]:
    header = ["layer", "role", "shape", "alpha", "D", "tail", "weighted"]
    rows = [
        [
            plain(layer.name),
            layer.role,
            "x".join(map(str, layer.shape)),
            _number(layer.alpha, ".2f"),
            _number(layer.D, ".3f"),
            _number(layer.num_pl_spikes, "d"),
            _number(layer.alpha_weighted, ".2f"),
        ]
        for layer in layers
    ]
    return _align([header, *rows], text_columns=2) if rows else []


def _by_reason(title: str, entries: list[tuple[str, str]]) -> list[str]:
    groups = defaultdict(list)
    for reason, name in entries:
        groups[reason].append(name)
    lines = [
        f"  {reason} ({names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''})"
        for reason, names in groups.items()
    ]
    return [f"{title}:", *lines] if lines else []


def _headline(source: str, summary: Summary) -> str:
    # Rounding down keeps "100%" for models that are covered in full.
    share = summary.parameters_covered * 1000 // max(summary.parameters, 1) / 10
    return (
        f"{source}: {_count(summary.layers, 'layer')}, {summary.layers_fitted} with an alpha; "
        f"{share:g}% of {_count(summary.parameters, 'parameter')} covered"
    )


def _averages(summary: Summary) -> list[str]:
    if not summary.layers_averaged:
        return []
    kinds = ("mean", "median")
    rows = [
        [metric, *(_number(getattr(summary, f"{metric}_{kind}"), ".2f") for kind in kinds)]
        for metric in AVERAGED_METRICS
    ]
    header = [f"over {_count(summary.layers_averaged, 'hidden layer')}", *kinds]
    return _align([header, *rows], text_columns=1)


def _align(rows: list[list[str]], text_columns: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust if i < text_columns else str.rjust for i in range(len(widths))]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(sides, row, widths, strict=True))
        for row in rows
    ]


def _number(value: float | None, style: str) -> str:
    return _NO_VALUE if value is None else format(value, style)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
