"""The page of an analysis."""

from nnvitals.analysis.findings import coverage, worth_a_look
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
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
from nnvitals.report.pictures.model import alpha_by_depth, block_map, in_depth_order, rank_by_depth
from nnvitals.report.pictures.spectrum import LayerPictures

_COLUMNS = [
    Column("alpha", terms.ALPHA, "alpha", ".2f", "always"),
    Column(
        "90% interval",
        "Where alpha would fall if training were repeated.",
        terms.interval,
        terms.interval_text,
    ),
    Column(
        "KS distance", "The widest gap between the tail and the law. Lower fits better.", "D", ".3f"
    ),
    Column("spikes", terms.SPIKES, "mp_spikes", ",d"),
    Column("stable rank", terms.STABLE_RANK, "stable_rank", ".1f"),
    Column(
        "effective rank",
        "How many directions count, by the singular values' entropy.",
        "effective_rank",
        ".1f",
        "detail",
    ),
    terms.role(),
    terms.shape(),
    Column(
        "weighted alpha",
        "Alpha times log\u2081\u2080 of the largest eigenvalue.",
        "alpha_weighted",
        ".2f",
        "detail",
    ),
    Column(
        "noise p",
        "How often random weights look this unlike noise.",
        "noise_p",
        lambda p: f"{p:.2g}" if p >= 1e-6 else "< 0.000001",
        "detail",
    ),
    Column(
        "stored as",
        "The number format, and how it was decoded.",
        lambda layer: ", ".join(filter(None, [layer.dtype, layer.scheme])),
        place="detail",
    ),
]
_DEPTH = (
    "Each point is a layer, and its bar is a 90% interval: where alpha would fall if training were "
    f"repeated. {terms.USUAL}"
)
_CAPTIONS = [
    "The spectrum is the eigenvalues of W\u1d40W. The dashed curve is what random weights would "
    "give (the Marchenko-Pastur law); eigenvalues beyond the noise bulk are the spikes.",
    "On these axes a power law is a straight line, with slope \N{MINUS SIGN}alpha. It is fitted "
    "to the tail: the eigenvalues from xmin up.",
    f"{terms.CCDF} Points that bend away from the line are poorly described by it.",
    "The Kolmogorov-Smirnov (KS) distance is the widest gap between a tail and its fitted law. "
    "The xmin with the least distance is chosen; a second dip nearly as deep makes alpha unsure.",
]
# For one layer, and for several.
_FINDINGS = {
    "well-trained": ("has", "have", "the heavy-tailed spectrum that training usually leaves"),
    "uncertain": ("is", "are", "too close to a boundary to call"),
    "over-trained": ("has", "have", "a very heavy tail"),
    "under-trained": ("has", "have", "no heavy tail"),
    "random-like": ("looks", "look", "like random weights"),
    "unmeasurable": ("has", "have", "no alpha"),
    "unchanged": ("is", "are", "the same as in the base"),
}


def analysis_page(result: Analysis) -> Page:
    layers = in_depth_order(result.layers)
    looks = worth_a_look(layers)
    skipped = (
        (one.reason, f"{one.name} ({shape_text(one.shape) or 'scalar'})") for one in result.skipped
    )
    extras = {
        name: None for layer in layers for name, value in layer.extras.items() if value is not None
    }
    return Page(
        kind="Spectral analysis",
        title=result.source,
        finding=_finding(result)
        + (" No layer stands out." if result.summary.layers_fitted > 1 and not looks else ""),
        notes=[
            *result.notes,
            "Spectra describe the weights. They do not replace a test on held-out data.",
        ],
        stats=_stats(result),
        tally=tally_of((layer.verdict for layer in layers), terms.VERDICTS),
        looks=[_look(layers, verdict, group) for verdict, group in looks.items()],
        figures=_figures(layers),
        columns=[*_COLUMNS, *map(_extra, extras)],
        rows=[Row(layer.name, layer.verdict, layer.explanation, layer) for layer in layers],
        pictures_of=lambda layer: LayerPictures(layer).all(),
        captions=_CAPTIONS,
        listings=listing(
            "Skipped tensors", "These have no row in the table, for the reasons given.", skipped
        ),
    )


def _figures(layers: list[Layer]) -> list[Figure]:
    if not any(layer.alpha for layer in layers):
        return [Figure(rank_by_depth(layers), terms.STABLE_RANK)]
    return [Figure(alpha_by_depth(layers), _DEPTH), Figure(block_map(layers), terms.KINDS)]


def _finding(result: Analysis) -> str:
    counts = result.summary.verdicts
    found = [
        (count, f"{one if count == 1 else several} {words}")
        for verdict, (one, several, words) in _FINDINGS.items()
        if (count := counts.get(verdict))
    ]
    if not found or not result.layers:
        return "No tensor could be analysed as a layer. The reasons are listed below."
    if counts.get("unmeasurable") == len(result.layers):
        return f"No layer has an alpha ({result.layers[0].cause}, in {result.layers[0].name})."
    (count, words), *others = sorted(found, key=lambda entry: -entry[0])
    opening = f"{share_of(count, len(result.layers))} {words}."
    if not others:
        return opening
    *first, last = [f"{count:,} {words}" for count, words in others]
    if not first:
        return f"{opening} The other {last}."
    return f"{opening} Of the rest, {', '.join(first)}, and {last}."


def _stats(result: Analysis) -> list[Term]:
    summary = result.summary
    hidden = counted(summary.layers_averaged, "hidden layer")
    covered = f"That is {summary.parameters_covered:,} of {summary.parameters:,}."
    stats = [Term(coverage(summary), "of the parameters analysed", covered)]
    if summary.alpha_median is None:
        return stats
    return [Term(f"{summary.alpha_median:.2f}", f"median alpha of {hidden}", terms.ALPHA), *stats]


def _look(layers: list[Layer], verdict: str, group: list[int]) -> Look:
    def figure(layer: Layer) -> str:
        meaningful = layer.alpha and verdict != "random-like"
        return f"alpha {layer.alpha:.2f}" if meaningful else shape_text(layer.shape)

    text = "Take the first. " * (len(group) > 1) + layers[group[0]].explanation
    return Look(verdict, f"{len(group):,} {verdict}", text, [(i, figure(layers[i])) for i in group])


def _extra(name: str) -> Column:
    def text(value: object) -> str:
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    return Column(name, "An optional metric.", lambda layer: layer.extras.get(name), text, "detail")
