"""The colours of every picture. The hues are Okabe and Ito's, which colour-blind readers can tell
apart; verdicts differ in shape as well, and amounts in lightness alone.
"""

from typing import NamedTuple


class Colour(NamedTuple):
    light: str
    dark: str


PALETTE = {
    "ink": Colour("#1b2430", "#e6eaf0"),
    "muted": Colour("#596473", "#a3adba"),
    "grey": Colour("#8a94a1", "#828d9b"),
    "pale": Colour("#e6e6e6", "#343b45"),
    "blue": Colour("#0072b2", "#56b4e9"),
    "red": Colour("#d55e00", "#f4713b"),
    "amber": Colour("#edbb2f", "#f0dc5a"),
    "green": Colour("#009e73", "#35c79d"),
    "purple": Colour("#cc79a7", "#dc9cc0"),
    "most": Colour("#0b4577", "#a9dbf7"),
    "more": Colour("#2273ad", "#5ba7d8"),
    "less": Colour("#74b0da", "#2d6d9e"),
    "least": Colour("#c3def1", "#1f4462"),
}
RAMP = ("least", "less", "more", "most")
SERIES = ("blue", "red", "green", "amber", "purple", "ink")

_VERDICTS = {
    "well-trained": ("blue", "circle"),
    "uncertain": ("blue", "ring"),
    "over-trained": ("red", "down"),
    "under-trained": ("amber", "up"),
    "random-like": ("grey", "cross"),
    "unmeasurable": ("ink", "square"),
    # What became of a layer between two models.
    "moved": ("blue", "circle"),
    "alpha fell": ("red", "down"),
    "alpha rose": ("amber", "up"),
    # Of a gradient.
    "pass": ("blue", "circle"),
    "fail": ("red", "cross"),
    "inconclusive": ("amber", "ring"),
}


def look_of(verdict: str) -> tuple[str, str]:
    """A verdict's tone and symbol."""
    return _VERDICTS.get(verdict, ("grey", "ring"))


def text_on(colour: str) -> str:
    red, green, blue = (value / 255 for value in bytes.fromhex(colour[1:]))
    luminance = 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2
    return "#ffffff" if luminance < 0.19 else "#0c1118"
