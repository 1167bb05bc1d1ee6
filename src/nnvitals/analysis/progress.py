"""A progress bar on stderr."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from nnvitals.analysis.scheduler import Job, Result, cost

_SECONDS_BETWEEN_LOG_UPDATES = 10


def with_progress(
    results: Iterable[tuple[Job, Result]], matrices: Sequence[Job]
) -> Iterator[tuple[Job, Result]]:
    """Pass results through. The bar follows the work done, since large layers come first."""
    from tqdm import tqdm

    terminal = sys.stderr.isatty()
    with tqdm(
        total=sum(map(cost, matrices)),
        desc=f"Analysing 0/{len(matrices)} layers",
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        leave=not terminal,
        miniters=0,
        mininterval=0.1 if terminal else _SECONDS_BETWEEN_LOG_UPDATES,
    ) as bar:
        for done, (matrix, layer) in enumerate(results, start=1):
            bar.set_description_str(f"Analysing {done}/{len(matrices)} layers", refresh=False)
            bar.update(cost(matrix))
            yield matrix, layer
