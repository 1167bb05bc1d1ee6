"""The words that several pages explain."""

from typing import Any

from nnvitals.report.html.page import Column, shape_text

VERDICTS = {
    "well-trained": "Not noise, and alpha's whole interval lies between 2 and 6: the usual range.",
    "uncertain": "Not noise, but alpha's interval spans 2 or 6.",
    "over-trained": "Alpha's whole interval lies below 2: a few directions dominate.",
    "under-trained": "Alpha's whole interval lies above 6: no heavy tail has formed.",
    "random-like": "The spectrum cannot be told from that of random weights.",
    "unmeasurable": "No power law can be fitted.",
    "unchanged": "The weights are the same as before.",
}
ALPHA = (
    "The exponent of the power law that fits a layer's largest eigenvalues. "
    "Lower is a heavier tail."
)
USUAL = "Trained layers usually have an alpha between the dashed lines, at 2 and 6."
SPIKES = "Eigenvalues too large for noise to explain."
STABLE_RANK = "The sum of the eigenvalues over the largest: how many directions carry weight."
CCDF = "The CCDF is the share of eigenvalues at or above each size; a power law is a straight line."
KINDS = "A block is one numbered unit of the model, and a kind is the same layer in every block."


def interval(record: Any) -> tuple[float, float] | None:
    return (record.alpha_low, record.alpha_high) if record.alpha_low and record.alpha_high else None


def interval_text(ends: tuple[float, float]) -> str:
    return f"{ends[0]:.2f} to {ends[1]:.2f}"


def role(read: str = "role", place: str = "wide") -> Column:
    return Column("role", "The kind of weight, such as dense, conv or embedding.", read, "", place)


def shape(read: Any = "shape", place: str = "wide") -> Column:
    return Column("shape", "The size of the weight along each axis.", read, shape_text, place)
