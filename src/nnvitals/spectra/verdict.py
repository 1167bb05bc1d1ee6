"""From the measurements of a layer to one word, and a sentence that explains it.

The sentences claim no more than the study in docs/alpha.md found.
"""

from typing import Literal, get_args

Verdict = Literal[
    "well-trained",
    "uncertain",
    "over-trained",
    "under-trained",
    "random-like",
    "unmeasurable",
    "unchanged",  # from the base that it is measured against
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

NOISE_LEVEL = 1e-3
LOWER, UPPER = 2, 6

_READINGS: dict[Verdict, str] = {
    "well-trained": (
        "That is the usual range for trained layers, but memorised labels can give it too; "
        "check the model on held-out data."
    ),
    "over-trained": (
        "A few directions dominate. A high learning rate, strong weight decay and memorised labels "
        "can all do that, and it is often harmless; act only if held-out results are poor, and "
        "look at those three first."
    ),
    "under-trained": (
        "Training has left a mark but no heavy tail, which a good model can have too; if the loss "
        "is still falling, try training longer or with a higher learning rate."
    ),
}
_LOW_EMBEDDING = (
    "A few directions dominate. That is normal in a table of positions, whose neighbouring rows "
    "are alike; act on any other embedding only if held-out results are poor."
)


def judge(alpha: float, low: float, high: float, noise_p: float, role: str) -> tuple[Verdict, str]:
    if noise_p > NOISE_LEVEL:
        return "random-like", (
            f"The spectrum cannot be told from that of random weights (p = {noise_p:.2g}, "
            f"above {NOISE_LEVEL}), so alpha {alpha:.2f} means nothing. Either the layer has moved "
            "little from its initialisation or it is too small to show it; check that it gets "
            "gradients."
        )
    measured = f"Alpha is {alpha:.2f} ({low:.2f} to {high:.2f}), a {_tail(alpha)} tail."
    verdict = _band(low)
    if verdict == _band(high):
        by_design = verdict == "over-trained" and role == "embedding"
        return verdict, f"{measured} {_LOW_EMBEDDING if by_design else _READINGS[verdict]}"
    crossed = " and ".join(str(bound) for bound in (LOWER, UPPER) if low <= bound <= high)
    return "uncertain", (
        f"{measured} The layer is not noise, but the interval spans {crossed}, so another run "
        "could fall on either side; compare several seeds or checkpoints before you act."
    )


def unmeasurable(cause: str) -> tuple[Verdict, str]:
    return "unmeasurable", (
        f"There is no alpha ({cause}). The spectrum says nothing about training here; "
        "unless the layer is like this by design, inspect its weights."
    )


def _band(alpha: float) -> Verdict:
    return "over-trained" if alpha < LOWER else "under-trained" if alpha > UPPER else "well-trained"


def _tail(alpha: float) -> str:
    if alpha < 2:
        return "very heavy"
    return "typical" if alpha <= 3 else "moderate" if alpha <= 4 else "steep"
