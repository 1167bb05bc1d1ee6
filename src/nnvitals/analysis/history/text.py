"""How a history prints in a terminal."""

from collections.abc import Sequence

from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.result import Checkpoint, History
from nnvitals.analysis.tables import (
    BY_KIND,
    NO_VALUE,
    align,
    by_reason,
    commonest,
    counted,
    join_sections,
    kinds_of,
    listed,
    median,
    number,
)
from nnvitals.spectra.verdict import VERDICTS

_STEPS_SHOWN = 12


def describe(history: History, full: bool) -> str:
    passed = [f"{one.source}: {one.reason}" for one in history.passed_over]
    kinds = kinds_of(history.layers, full)
    return join_sections(
        [
            [*_findings(history), *history.notes],
            by_reason(
                "No longer measurable",
                [(one.readings[-1].cause or "", one.name) for one in history.lost],
            ),
            _step_table(history.checkpoints),
            _kind_table(kinds) if kinds else _layer_table(history.layers),
            listed("Passed over", passed, full),
        ]
    )


def _findings(history: History) -> list[str]:
    steps, layers = history.steps, history.layers
    if not steps:
        return [f"{history.source}: no step has been measured"]
    left = sum(layer.left_noise is not None for layer in layers)
    settled = sum(layer.settled is not None for layer in layers)
    below = sum(layer.below_two is not None for layer in layers)
    span = f"{len(steps):,} steps, from {steps[0]} to" if len(steps) > 1 else "step"
    return [
        f"{history.source}: {counted(len(layers), 'layer')} at {span} {steps[-1]}",
        f"{left:,} left noise, {settled:,} settled, {below:,} fell below alpha 2",
    ]


def _step_table(checkpoints: Sequence[Checkpoint]) -> list[str]:
    last = len(checkpoints) - 1
    evenly = {round(i * last / (_STEPS_SHOWN - 1)) for i in range(_STEPS_SHOWN)}
    shown = [one for i, one in enumerate(checkpoints) if i in evenly]
    verdicts = [name for name in VERDICTS if any(name in one.verdicts for one in shown)]
    rows = [
        [
            str(one.step),
            number(one.alpha_median, ".2f"),
            *(str(one.verdicts.get(name, 0)) for name in verdicts),
        ]
        for one in shown
    ]
    return align([["step", "median alpha", *verdicts], *rows], set()) if rows else []


def _kind_table(kinds: list[tuple[str, list[Course]]]) -> list[str]:
    header = ["kind", "layers", "first", "last", "left noise", "settled", "below 2", "mostly"]
    rows = [
        [
            kind,
            f"{len(group):,}",
            *(median((one.readings[i].alpha for one in group), ".2f") for i in (0, -1)),
            *(
                f"{sum(getattr(one, event) is not None for one in group):,}"
                for event in ("left_noise", "settled", "below_two")
            ),
            commonest(one.readings[-1].verdict for one in group),
        ]
        for kind, group in kinds
    ]
    table = align([header, *rows], text_columns={0, 7}, spare=[2, 5])
    return [*table, BY_KIND, "Events are counts of layers."]


def _layer_table(layers: Sequence[Course]) -> list[str]:
    header = ["layer", "first", "last", "left noise", "settled", "below 2", "verdict"]
    rows = [
        [
            layer.name,
            *(number(layer.readings[i].alpha, ".2f") for i in (0, -1)),
            *(_event(layer, step) for step in (layer.left_noise, layer.settled, layer.below_two)),
            layer.readings[-1].verdict,
        ]
        for layer in layers
    ]
    return align([header, *rows], text_columns={0, 6}, spare=[1]) if rows else []


def _event(layer: Course, step: int | None) -> str:
    if step is None:
        return NO_VALUE
    return f"by {step}" if step == layer.readings[0].step else str(step)
