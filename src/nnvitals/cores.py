"""Using the cores in a way that leaves every digit of a result the same.

Threads inside BLAS would change the order of its sums. So BLAS gets one thread, and a large job is
cut into fixed pieces that idle cores may take.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class _Helpers(NamedTuple):
    pool: ThreadPoolExecutor
    share: Callable[[], int]
    turn: AbstractContextManager[object]


_helpers: ContextVar[_Helpers | None] = ContextVar("helpers", default=None)


@contextmanager
def helped_by(
    pool: ThreadPoolExecutor, share: Callable[[], int], turn: AbstractContextManager[object]
) -> Iterator[None]:
    """Let this thread's job keep as many cores busy as `share` says at the time."""
    token = _helpers.set(_Helpers(pool, share, turn))
    try:
        yield
    finally:
        _helpers.reset(token)


def in_turn() -> AbstractContextManager[object]:
    """For a stretch of small NumPy calls. Two at once would pass the GIL to and fro at each one."""
    return helpers.turn if (helpers := _helpers.get()) else nullcontext()


def in_order(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
    """As `map`, on any cores that are idle."""
    helpers = _helpers.get()
    pending: deque[Future[Result]] = deque()
    for piece in pieces:
        share = helpers.share() if helpers else 1
        if not helpers or (share == 1 and not pending):
            yield work(piece)
            continue
        pending.append(helpers.pool.submit(work, piece))
        while len(pending) > share:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
