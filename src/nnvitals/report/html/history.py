"""The page of a training history."""

from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.result import History
from nnvitals.analysis.tables import counted
from nnvitals.report.html import terms
from nnvitals.report.html.page import (
    Column,
    Figure,
    Look,
    Page,
    Row,
    Term,
    listing,
    share_of,
    tally_of,
)
from nnvitals.report.pictures.history import HistoryPictures

_MOST_MOVED = 5
_CAPTIONS = [
    "The band is a 90% interval: where alpha would fall if training were repeated. While a layer "
    "cannot be told from random weights, its alpha means nothing.",
    f"{terms.CCDF} Learning stretches the curve to the right.",
    terms.STABLE_RANK,
    f"{terms.SPIKES} They appear as a layer learns.",
]
_ALPHAS = f"Training tends to lower alpha. {terms.USUAL}"


def _shift(course: Course) -> float | None:
    alphas = [one.alpha for one in course.readings if one.alpha and one.verdict != "random-like"]
    return alphas[-1] - alphas[0] if len(alphas) > 1 else None


_COLUMNS = [
    Column("last alpha", terms.ALPHA, lambda course: course.readings[-1].alpha, ".2f", "always"),
    Column(
        "90% interval",
        "Where it would fall if training were repeated.",
        lambda course: terms.interval(course.readings[-1]),
        terms.interval_text,
    ),
    Column("alpha change", "Since the layer was first told from noise.", _shift, "+z.2f"),
    Column(
        "left noise",
        "The step by which it had stopped looking like random weights.",
        "left_noise",
        ",d",
    ),
    Column("settled", "The step from which alpha and stable rank stay level.", "settled", ",d"),
    Column("below 2", "The step by which alpha had fallen below 2.", "below_two", ",d"),
    terms.role(place="detail"),
    terms.shape(lambda course: course.readings[-1].shape, "detail"),
]


def history_page(history: History) -> Page:
    pictures, layers = HistoryPictures(history), history.layers
    passed = ((one.reason, one.source) for one in history.passed_over)
    return Page(
        kind="Training history",
        title=history.source,
        finding=_finding(history),
        notes=history.notes,
        stats=_stats(history),
        tally=tally_of((course.readings[-1].verdict for course in layers), terms.VERDICTS),
        looks=_looks(history),
        figures=[
            Figure(pictures.alphas(), _ALPHAS),
            Figure(pictures.map(), "Read along a row to follow its course."),
        ],
        verdict_title="last verdict",
        columns=_COLUMNS,
        rows=list(map(_row, layers)),
        pictures_of=pictures.course,
        captions=_CAPTIONS,
        listings=listing("Checkpoints passed over", "These could not be read.", passed),
    )


def _row(course: Course) -> Row:
    last = course.readings[-1]
    meaning = (
        f"There is no alpha ({last.cause})." if last.cause else terms.VERDICTS.get(last.verdict, "")
    )
    return Row(course.name, last.verdict, f"{meaning} (At step {last.step:,}.)", course)


def _finding(history: History) -> str:
    if not history.steps:
        return "No step has been measured."
    layers = history.layers
    left = sum(course.left_noise is not None for course in layers)
    settled = sum(course.settled is not None for course in layers)
    below = sum(course.below_two is not None for course in layers)
    events = (
        f"{share_of(left, len(layers))} differed clearly from random weights by step "
        f"{history.steps[-1]:,}. By then {settled or 'none'} had settled, and "
        f"{below or 'none'} had fallen below alpha 2."
    )
    if not (lost := history.lost):
        return events
    last = lost[0].readings[-1]
    alarm = (
        f"{share_of(len(lost), len(layers))} could no longer be measured at step {last.step:,} "
        f"({last.cause}, in {lost[0].name})."
    )
    return f"{alarm} {events}" if left else alarm


def _stats(history: History) -> list[Term]:
    steps = history.steps
    if not steps:
        return []
    span = f"From step {steps[0]:,} to {steps[-1]:,}, for {counted(len(history.layers), 'layer')}."
    stats = [Term(f"{len(steps):,}", f"step{'s' * (len(steps) > 1)} measured", span)]
    if median := history.checkpoints[-1].alpha_median:
        return [Term(f"{median:.2f}", "median alpha at the last step", terms.ALPHA), *stats]
    return stats


def _looks(history: History) -> list[Look]:
    layers, names = history.layers, {course.name for course in history.lost}
    lost = [
        (i, f"after step {max(reading.step for reading in one.readings if reading.alpha):,}")
        for i, one in enumerate(layers)
        if one.name in names
    ]
    noise = [(i, "") for i, one in enumerate(layers) if one.readings[-1].verdict == "random-like"]
    below = [
        (i, f"step {one.below_two:,}") for i, one in enumerate(layers) if one.below_two is not None
    ]
    below.sort(key=lambda row: layers[row[0]].below_two or 0)
    shifts = [(i, shift) for i, one in enumerate(layers) if (shift := _shift(one))]
    moved = [(i, f"{shift:+.2f}") for i, shift in sorted(shifts, key=lambda row: -abs(row[1]))]
    looks = [
        Look(
            "unmeasurable",
            f"{len(lost):,} no longer measurable",
            "They had an alpha, and end without one. Check whether the run diverged.",
            lost,
        ),
        Look(
            "random-like",
            f"{len(noise):,} still random-like",
            "They have moved little, or are too small to show it. Check that they get gradients.",
            noise,
        ),
        Look(
            "over-trained",
            f"{len(below):,} fell below alpha 2",
            "A few directions dominate. It is often harmless; check held-out results.",
            below,
        ),
        Look(
            "moved",
            "Alpha moved most",
            "The change since the layer was first told from noise.",
            moved[:_MOST_MOVED],
        ),
    ]
    return [look for look in looks if look.rows]
