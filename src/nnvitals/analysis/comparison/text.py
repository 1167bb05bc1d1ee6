"""How a comparison prints in a terminal."""

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.tables import (
    BY_KIND,
    align,
    by_reason,
    counted,
    join_sections,
    listed,
    median,
    rows_of,
)
from nnvitals.terminal import first_of

_MOST_MOVED = 3


def describe(result: Comparison, full: bool) -> str:
    layers = result.layers
    changed = [layer for layer in layers if layer.changed is not False]
    unchanged = [layer.name for layer in layers if layer.changed is False]
    return join_sections(
        [
            [f"{result.before} -> {result.after}", *_findings(result), *result.notes],
            _layer_table(changed, full),
            [f"Unchanged: {first_of(unchanged, 2)}"] if unchanged and changed else [],
            by_reason("Not measured", [(one.cause, one.name) for one in layers if one.cause]),
            listed(
                "Reshaped", [_reshaped(*vars(layer).values()) for layer in result.reshaped], full
            ),
            listed("Unpaired", [f"{one.name} ({one.reason})" for one in result.unpaired], full),
            by_reason("Not compared", [(tensor.reason, tensor.name) for tensor in result.skipped]),
        ]
    )


def _findings(result: Comparison) -> list[str]:
    summary = result.summary
    counts = {
        "changed": summary.layers_changed,
        "unchanged": summary.layers_unchanged,
        "not measured": sum(layer.changed is None for layer in result.layers),
        "reshaped": len(result.reshaped),
        "unpaired": len(result.unpaired),
    }
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    lines = [f"{counted(summary.layers, 'layer')} paired" + f"; {told}" * bool(told)]
    if not summary.layers_changed:
        return lines
    if summary.distance is not None:
        lines.append(f"The paired weights moved by {100 * summary.distance:.3g}% of their size.")
    lines.append(
        f"Alpha rose beyond its uncertainty in {counted(summary.alphas_rose, 'layer')}, "
        f"and fell in {summary.alphas_fell:,}."
    )
    moved = sorted((one for one in result.layers if one.distance), key=lambda one: -_distance(one))
    if len(moved) > _MOST_MOVED:
        lines.append("Moved most:")
        lines += [f"  {one.name} ({100 * _distance(one):.3g}%)" for one in moved[:_MOST_MOVED]]
    return lines


def _distance(layer: LayerChange) -> float:
    return layer.distance or 0


def _layer_table(layers: list[LayerChange], full: bool) -> list[str]:
    groups = rows_of(layers, full)
    grouped = len(groups) < len(layers)
    header = [
        "kind" if grouped else "layer",
        "alpha",
        "change ",
        "distance",
        "rank",
        "CKA",
        "overlap",
    ]
    rows = [
        [
            name,
            median((one.after.alpha for one in group), ".2f"),
            median((one.alpha_change for one in group), "+z.2f")
            + ("*" if any(one.significant for one in group) else " "),
            median((one.distance for one in group), "#.3g"),
            median((one.update_rank for one in group), ".1f"),
            median((one.cka for one in group), ".4f"),
            median((one.overlap for one in group), ".4f"),
        ]
        for name, group in groups
    ]
    legend = [BY_KIND] * grouped
    if any(layer.significant for layer in layers):
        legend.append("* beyond the uncertainty" + " in at least one layer" * grouped)
    return [*align([header, *rows], text_columns={0}, spare=[5]), *legend] if rows else []


def _reshaped(name: str, _: str, *shapes: tuple[int, ...]) -> str:
    return f"{name} ({' -> '.join('x'.join(map(str, shape)) for shape in shapes)})"
