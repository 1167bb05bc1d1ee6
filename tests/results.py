"""Results of every kind, ordinary and awkward, for the tests of how they are shown."""

from dataclasses import replace
from functools import cache

import numpy as np
from support import heavy_tailed

import nnvitals as nv
from nnvitals.analysis.history.reading import take_snapshot
from nnvitals.analysis.history.result import history_of
from nnvitals.analysis.summary import summarise

KINDS = ("attn.q", "attn.out", "mlp.up")
HOSTILE = [
    "</script><script>window.ran = 1</script>",
    "<!--<script>",
    "<img src=x onerror='window.ran = 1'>",
    'a" onfocus="window.ran = 1" autofocus x="',
    "it's &amp; {{ 7 * 7 }} ${7 * 7}",
    "\x1b[2J\x1b]0;title\x07\r\nforged",
    "[bold red]markup[/bold red] [/]",
    "=SUM(A1:A9)",
    r"$\frac{$ _hidden",
    "\u202eright to left\u2028",
    "\u91cd\u307f" * 30,
    "long_" * 40,
]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def weights(blocks=10, learned=1.0):
    names = [f"h.{block}.{kind}" for block in range(blocks) for kind in KINDS]
    return {
        name: 0.01 * noise(96, 48, seed=i) + learned * heavy_tailed(96, 48, seed=i) * _rows(i)
        for i, name in enumerate(names)
    }


def _rows(seed):
    return np.random.default_rng(seed).pareto(3, 48) + 0.1


def history_from(models, steps):
    snapshots = [take_snapshot(nv.analyze(m), s) for m, s in zip(models, steps, strict=True)]
    return history_of("run", snapshots)


def degenerate():
    return {
        "h.0.zero": np.zeros((20, 20)),
        "h.1.zero": np.full((20, 20), np.nan),
        "h.0.eye": np.eye(20),
        "h.1.eye": np.outer(noise(20), noise(20)),
        "h.0.tiny": 1e-100 * weights(1)["h.0.attn.q"],
        "h.1.tiny": 1e100 * weights(1)["h.0.attn.q"],
        "narrow": noise(40, 2),
        "few": noise(9, 9),
        "low_rank": noise(60, 12) @ noise(12, 60, seed=1),
        "conv": noise(16, 16, 3, 3),
        "depthwise": noise(16, 1, 3, 3),
    }


def hostile(seed=0):
    blocks = {f"h.{i}.{name}": noise(24, 16, seed=seed + i) for i in (0, 1) for name in HOSTILE}
    return (
        blocks | {name: noise(24, 16, seed=seed) for name in HOSTILE} | {f"{HOSTILE[0]}!": noise(3)}
    )


def sine(x):
    return np.sin(x).sum()


def last_column_lost(x):
    gradient = np.cos(x)
    gradient[..., -1] = 0
    return gradient


def _without_spectra():
    result = make("analysis")
    return replace(
        result, layers=tuple(replace(one, eigenvalues=np.empty(0)) for one in result.layers[:2])
    )


MAKERS = {
    "analysis": lambda: nv.analyze(
        weights() | {"fresh": noise(96, 48), "dead": np.zeros((9, 9)), "h.0.bias": noise(9)}
    ),
    "degenerate layers": lambda: nv.analyze(degenerate()),
    "one layer": lambda: nv.analyze(noise(40, 30), extras=["hill", "detx"]),
    "no alphas": lambda: nv.analyze({f"h.{i}.q": noise(20, 3) @ noise(3, 20) for i in range(3)}),
    "no layers": lambda: replace(make("analysis"), layers=(), summary=summarise((), ())),
    "no spectra": _without_spectra,
    "update": lambda: nv.analyze(
        weights(1) | {"same": np.eye(9)}, base=weights(1, 0) | {"same": np.eye(9)}
    ),
    "comparison": lambda: nv.compare(weights(10, 0.05) | {"gone": noise(9, 9)}, weights()),
    "comparison of equals": lambda: nv.compare(degenerate(), degenerate()),
    "degenerate comparison": lambda: nv.compare(
        degenerate(), {name: noise(*w.shape, seed=5) for name, w in degenerate().items()}
    ),
    "history": lambda: history_from([weights(10, s) for s in (0, 0.1, 0.3, 1)], [0, 10, 20, 30]),
    "uneven history": lambda: history_from(
        [weights(1, s) for s in (0, 0.1, 0.3, 1)], [0, 1, 1000, 10**9]
    ),
    "degenerate history": lambda: history_from([{"few": noise(9, 9)}, degenerate()], [0, 5]),
    "one step": lambda: history_from([weights(1)], [7]),
    "no steps": lambda: history_of("run", []),
    "hostile analysis": lambda: replace(
        nv.analyze(hostile()), source=HOSTILE[0], notes=tuple(HOSTILE)
    ),
    "hostile comparison": lambda: replace(nv.compare(hostile(), hostile(9)), after=HOSTILE[2]),
    "hostile history": lambda: history_from([{n: noise(24, 16) for n in HOSTILE}] * 2, [0, 1]),
}
CHECKS = {
    "wrong gradient": lambda: nv.verify_gradient(sine, last_column_lost, noise(6, 5)),
    "large gradient": lambda: nv.verify_gradient(sine, lambda x: 2 * np.cos(x), noise(30, 20, 10)),
    "scalar gradient": lambda: nv.verify_gradient(sine, np.cos, 1.0),
    "NaN gradient": lambda: nv.verify_gradient(sine, lambda x: x * np.nan, noise(70)),
    "misshapen gradient": lambda: nv.verify_gradient(sine, lambda x: x[1:], noise(3)),
    "hostile gradient": lambda: nv.verify_gradient(
        lambda x: sum(map(sine, x.values())), lambda x: x, dict.fromkeys(HOSTILE, noise(2))
    ),
}


@cache
def make(kind):
    return (MAKERS | CHECKS)[kind]()
