"""The page of a comparison."""

from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.comparison.result import Comparison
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
    shape_text,
    share_of,
    tally_of,
)
from nnvitals.report.pictures import comparison
from nnvitals.report.pictures.chart import rounded
from nnvitals.report.pictures.model import in_depth_order

_MOST_MOVED = 5
_DISTANCE = "The size of the update as a share of the layer's size before."
_OUTCOMES = {
    "moved": "The weights changed, with no change in alpha beyond its uncertainty.",
    "alpha fell": "The tail grew heavier, by more than alpha's uncertainty.",
    "alpha rose": "The tail grew lighter, by more than alpha's uncertainty.",
    "not measured": "The two could not be compared.",
    "unchanged": terms.VERDICTS["unchanged"],
}
_CAPTIONS = [
    "The spectrum is the eigenvalues of W\u1d40W. Where the outline follows the bars, the layer "
    "has kept its spectrum, though its directions may have turned.",
    terms.CCDF,
    "The largest eigenvalue after against the largest before, the second against the second, and "
    "so on. It shows changes too small to see in the overlays.",
    "The eigenvalues of the update: after less before. A cliff after the first few means that the "
    "update has low rank.",
]


def _percent(share: float) -> str:
    return f"{100 * share:#.3g}%" if share < 0.999 else f"{rounded(100 * share)}%"


_COLUMNS = [
    Column("distance", _DISTANCE, "distance", _percent, "always"),
    Column("alpha before", terms.ALPHA, "before.alpha", ".2f"),
    Column("alpha after", "The same in the second model.", "after.alpha", ".2f"),
    Column("alpha change", "After less before.", "alpha_change", "+z.2f"),
    Column(
        "update rank", "The effective number of directions in the update.", "update_rank", ".1f"
    ),
    Column(
        "CKA", "Likeness of the two matrices, up to rotation and scale. 1 is alike.", "cka", ".4f"
    ),
    Column("overlap", "How far their leading directions coincide, from 0 to 1.", "overlap", ".4f"),
    Column(
        "margin",
        "A smaller change in alpha is within its uncertainty.",
        "alpha_margin",
        ".2f",
        "detail",
    ),
    terms.role("after.role", "detail"),
    terms.shape("after.shape", "detail"),
]


def comparison_page(result: Comparison) -> Page:
    layers = in_depth_order(result.layers)
    reshaped = (
        (
            "reshaped",
            f"{one.name} ({shape_text(one.shape_before)} to {shape_text(one.shape_after)})",
        )
        for one in result.reshaped
    )
    unpaired = [*reshaped, *((one.reason, one.name) for one in result.unpaired)]
    skipped = ((one.reason, one.name) for one in result.skipped)
    return Page(
        kind="Comparison",
        title=f"{result.before} \N{RIGHTWARDS ARROW} {result.after}",
        finding=_finding(result),
        notes=result.notes,
        stats=_stats(result),
        tally=tally_of(map(_outcome, layers), _OUTCOMES),
        looks=_looks(layers),
        figures=[
            Figure(
                comparison.distance_by_depth(layers),
                f"Each point is a layer. Distance: {_DISTANCE.lower()}",
            ),
            Figure(comparison.distance_map(layers), terms.KINDS),
            Figure(
                comparison.alpha_shifts(layers),
                f"A ring that does not show is under its point. {terms.USUAL}",
            ),
        ],
        verdict_title="outcome",
        columns=_COLUMNS,
        rows=[Row(one.name, _outcome(one), _explanation(one), one) for one in layers],
        pictures_of=comparison.overlaid,
        captions=_CAPTIONS,
        listings=[
            *listing(
                "Layers without a partner", "These could not be paired by name and shape.", unpaired
            ),
            *listing("Skipped tensors", "These were not compared, for the reasons given.", skipped),
        ],
    )


def _outcome(layer: LayerChange) -> str:
    if layer.significant:
        return "alpha rose" if (layer.alpha_change or 0) > 0 else "alpha fell"
    return {True: "moved", False: "unchanged", None: "not measured"}[layer.changed]


def _explanation(layer: LayerChange) -> str:
    verdicts = f"It was {layer.before.verdict}, and is {layer.after.verdict}."
    if layer.before.verdict == layer.after.verdict:
        verdicts = f"It is {layer.after.verdict} in both models."
    cause = f"Not all could be measured ({layer.cause})." if layer.cause else ""
    return f"{_OUTCOMES[_outcome(layer)]} {verdicts} {cause}".strip()


def _finding(result: Comparison) -> str:
    summary = result.summary
    alone = len(result.reshaped) + len(result.unpaired)
    rest = f" {counted(alone, 'layer')} could not be paired." if alone else ""
    if not summary.layers:
        return f"The two models share no layer of the same name and shape.{rest}"
    changed = f"{share_of(summary.layers_changed, summary.layers, 'paired layer')} changed."
    if unknown := [one for one in result.layers if one.changed is None]:
        alarm = (
            f"{share_of(len(unknown), summary.layers, 'paired layer')} could not be compared "
            f"({unknown[0].cause}, in {unknown[0].name})."
        )
        if len(unknown) == summary.layers:
            return alarm + rest
        changed = f"{alarm} Of the others, {summary.layers_changed or 'none'} changed."
    if not summary.layers_changed:
        return changed + rest
    if not summary.alphas_rose + summary.alphas_fell:
        return f"{changed} No alpha moved beyond its uncertainty.{rest}"
    return (
        f"{changed} Alpha fell beyond its uncertainty in {summary.alphas_fell:,}, "
        f"and rose in {summary.alphas_rose:,}.{rest}"
    )


def _stats(result: Comparison) -> list[Term]:
    summary, stats = result.summary, []
    if summary.distance is not None:
        meaning = "The size of the whole update as a share of the paired weights' size before."
        stats.append(Term(_percent(summary.distance), "distance moved", meaning))
    if all(medians := (summary.alpha_median_before, summary.alpha_median_after)):
        both = " \N{RIGHTWARDS ARROW} ".join(f"{median:.2f}" for median in medians)
        stats.append(Term(both, "median alpha", terms.ALPHA))
    return stats


def _looks(layers: list[LayerChange]) -> list[Look]:
    moved = sorted(
        ((one.distance, i) for i, one in enumerate(layers) if one.distance), reverse=True
    )
    rows = [(i, _percent(distance)) for distance, i in moved[:_MOST_MOVED]]
    unknown = [(i, "") for i, one in enumerate(layers) if one.distance is None]
    why = f"Such as: {layers[unknown[0][0]].cause}." if unknown else ""
    looks = [
        Look("not measured", f"{len(unknown):,} without a distance", why, unknown),
        Look("moved", "Moved most", _DISTANCE, rows),
    ]
    for outcome in ("alpha fell", "alpha rose"):
        shifts = [
            (i, one.alpha_change or 0) for i, one in enumerate(layers) if _outcome(one) == outcome
        ]
        rows = [(i, f"{shift:+.2f}") for i, shift in sorted(shifts, key=lambda row: -abs(row[1]))]
        looks.append(
            Look(outcome, f"{outcome.capitalize()} in {len(rows):,}", _OUTCOMES[outcome], rows)
        )
    return [look for look in looks if look.rows]
