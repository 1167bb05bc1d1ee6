"""The page of a gradient check."""

from nnvitals.gradients.result import ArgumentCheck, GradientCheck
from nnvitals.report.html import terms
from nnvitals.report.html.page import Column, Figure, Page, Row, Term, share_of, tally_of
from nnvitals.report.pictures import gradients
from nnvitals.report.pictures.chart import Picture

_VERDICTS = {
    "pass": "The claim agrees with the measured slopes.",
    "fail": "The claim is off by more than the error bars allow.",
    "inconclusive": "The slopes could not be measured well enough to tell.",
}
_CAPTIONS = [
    "Each point is a slope: as the gradient claims it, and as finite differences measure it, with "
    "its error bar. A right gradient lies on the diagonal; a wrong factor tilts the line.",
    "A pattern points to the cause: one row or column suggests an index that is off by one.",
]
_COLUMNS = [
    Column(
        "wrong entries",
        "Those found. In a large array there may be more.",
        lambda a: len(a.mismatches),
        ",d",
        "always",
    ),
    Column("entries read", "Those that were checked on their own.", "entries_read", ",d"),
    Column("cause", "The kind of mistake, where one was identified.", "cause"),
    Column("factor", "The claim over the true gradient, where that is constant.", "factor", ".4g"),
    Column(
        "detection limit",
        "The least relative error in one entry that would have shown.",
        "detection_limit",
        ".2g",
    ),
    terms.shape(lambda argument: argument.shape or None),
]


def gradient_page(check: GradientCheck) -> Page:
    worst = gradients.worst_argument(check)
    alike = sum(argument.verdict == check.verdict for argument in check.arguments)
    verb = {"pass": "passed", "fail": "failed", "inconclusive": "could not be judged"}[
        check.verdict
    ]
    return Page(
        kind="Gradient check",
        title=check.verdict.capitalize() + (f": {check.cause}" if check.cause else ""),
        finding=f"{share_of(alike, len(check.arguments), 'array')} {verb}. {_explanation(worst)}",
        notes=check.notes,
        stats=[Term(f"{check.evaluations:,}", "evaluations", "How often the function was called.")],
        tally=tally_of((argument.verdict for argument in check.arguments), _VERDICTS),
        figures=list(map(Figure, _pictures(worst), _CAPTIONS)),
        paired=True,
        noun="array",
        columns=_COLUMNS,
        rows=[Row(one.name, one.verdict, _explanation(one), one) for one in check.arguments],
        pictures_of=_pictures,
        captions=_CAPTIONS,
    )


def _pictures(argument: ArgumentCheck) -> list[Picture]:
    return [gradients.claimed_vs_measured([argument]), gradients.wrong_elements(argument)]


def _explanation(argument: ArgumentCheck) -> str:
    return f"In {argument.name}, {argument.finding}."
