"""Deciding when a reading of the whole model fits within a share of the training time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_CHEAP = 0.25  # seconds: a first or last reading this quick need not wait to be earned
_MARGIN = 1.2  # the next reading may be slower than the last
_USED = 0.85  # of the share: the rest covers asking at every step, and caches left cold


class Budget:
    """Training time is all the time since the first question, less that of the readings."""

    def __init__(self, share: float | None, expected: float) -> None:
        self.share = share and share * _USED
        self.expected = expected  # seconds for one reading
        self.spent = 0.0
        self._started: float | None = None
        self._rested_until = 0.0

    @property
    def trained(self) -> float:
        self._started = time.perf_counter() if self._started is None else self._started
        return time.perf_counter() - self._started - self.spent

    def allows(self, *, last: bool = False) -> bool:
        trained = self.trained
        if self.share is None or (self.expected < _CHEAP and (last or not self.spent)):
            return True
        # Time is kept back for the last reading. Time saved in a pause is not spent in a burst.
        needed = self.expected * _MARGIN * (1 if last else 2)
        rested = last or trained >= self._rested_until
        return rested and self.spent + needed <= self.share * trained

    @contextmanager
    def spending(self) -> Iterator[None]:
        trained, start = self.trained, time.perf_counter()
        try:
            yield
        finally:
            self.expected = time.perf_counter() - start
            self.spent += self.expected
            self._rested_until = trained + self.expected / (self.share or 1)
