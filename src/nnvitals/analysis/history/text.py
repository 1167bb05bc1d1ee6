"""How a history prints, in a terminal or a notebook."""

from collections.abc import Sequence

from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.result import Checkpoint, History
from nnvitals.analysis.tables import NO_VALUE, align, counted, join_sections, number
from nnvitals.spectra.verdict import VERDICTS
from nnvitals.terminal import plain

_STEPS_SHOWN = 12


def describe(history: History) -> str:
    passed = [f"  {one.source}: {one.reason}" for one in history.passed_over]
    return join_sections(
        [
            [*_findings(history), *history.notes],
            _step_table(history.checkpoints),
            _layer_table(history.layers),
            ["Passed over:", *passed] if passed else [],
        ]
    )


def _findings(history: History) -> list[str]:
    steps, layers = history.steps, history.layers
    if not steps:
        return [f"{history.source}: no step has been measured"]
    left = sum(layer.left_noise is not None for layer in layers)
    settled = sum(layer.settled is not None for layer in layers)
    below = sum(layer.below_two is not None for layer in layers)
    return [
        f"{history.source}: {counted(len(layers), 'layer')} at {counted(len(steps), 'step')}, "
        f"from {steps[0]} to {steps[-1]}",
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


def _layer_table(layers: Sequence[Course]) -> list[str]:
    header = ["layer", "first", "last", "left noise", "settled", "below 2", "verdict"]
    rows = [
        [
            plain(layer.name),
            *(number(layer.readings[i].alpha, ".2f") for i in (0, -1)),
            *(_event(layer, step) for step in (layer.left_noise, layer.settled, layer.below_two)),
            layer.readings[-1].verdict,
        ]
        for layer in layers
    ]
    return align([header, *rows], text_columns={0, 6}) if rows else []


def _event(layer: Course, step: int | None) -> str:
    if step is None:
        return NO_VALUE
    return f"by {step}" if step == layer.readings[0].step else str(step)
