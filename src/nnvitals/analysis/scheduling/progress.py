"""Progress on stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

_SECONDS_BETWEEN_LOG_UPDATES = 10
_SECONDS_BEFORE_A_BAR = 0.5  # a short run would spend a tenth of its time importing one


def with_progress(
    items: Iterable[Item],
    title: str,
    total: int,
    work: Callable[[Item], int] = lambda item: 1,
    done: int = 0,
) -> Iterator[Item]:
    """Pass finished items through. The bar goes from `done` to `total`, by the `work` of each."""
    print(title, file=sys.stderr)
    terminal = sys.stderr.isatty()
    due = time.monotonic() + (_SECONDS_BEFORE_A_BAR if terminal else _SECONDS_BETWEEN_LOG_UPDATES)
    items = iter(items)
    for item in items:
        if time.monotonic() > due:
            break
        yield item
        done += work(item)
    else:
        return

    from tqdm import tqdm

    with tqdm(
        total=total,
        initial=done + work(item),
        bar_format="{percentage:3.0f}%|{bar}| {remaining} left",
        leave=not terminal,
        miniters=0,
        mininterval=0.1 if terminal else _SECONDS_BETWEEN_LOG_UPDATES,
    ) as bar:
        yield item
        for item in items:
            bar.update(work(item))
            yield item
