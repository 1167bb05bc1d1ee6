"""A progress bar on stderr."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

from nnvitals.analysis.scheduling.jobs import Result, Sized, cost

_SECONDS_BETWEEN_LOG_UPDATES = 10


def with_progress(
    results: Iterable[tuple[int, Result]], jobs: Sequence[Sized], resumed: Collection[int]
) -> Iterator[tuple[int, Result]]:
    """Pass results through. The bar follows the work done, since large layers come first."""
    from tqdm import tqdm

    if resumed:
        print(f"Resuming: {len(resumed)} layers were done in an earlier run.", file=sys.stderr)
    terminal = sys.stderr.isatty()
    with tqdm(
        total=sum(map(cost, jobs)),
        initial=sum(cost(jobs[number]) for number in resumed),
        desc=f"Analysing {len(resumed)}/{len(jobs)} layers",
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}",
        leave=not terminal,
        miniters=0,
        mininterval=0.1 if terminal else _SECONDS_BETWEEN_LOG_UPDATES,
    ) as bar:
        for done, (number, result) in enumerate(results, start=len(resumed) + 1):
            bar.set_description_str(f"Analysing {done}/{len(jobs)} layers", refresh=False)
            bar.update(cost(jobs[number]))
            yield number, result
