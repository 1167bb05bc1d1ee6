"""What a job costs in time and in memory."""

from typing import Protocol, TypeVar

from nnvitals.sources.matrix import block_rows


class Sized(Protocol):
    """A matrix, or any other job on `rf` matrices of N >= M rows and columns."""

    @property
    def name(self) -> str: ...
    @property
    def N(self) -> int: ...
    @property
    def M(self) -> int: ...
    @property
    def rf(self) -> int: ...
    @property
    def held_bytes(self) -> int:
        """Of weights that cannot be read a few rows at a time."""


Job = TypeVar("Job", bound=Sized)
Result = TypeVar("Result")


def cost(job: Sized) -> int:
    """Relative time: the Gram product, plus an eigenvalue step worth about three square ones."""
    return job.rf * job.M**2 * (job.N + 3 * job.M)


def footprint(job: Sized) -> int:
    """Bytes at the peak of the costliest route, an SVD in float64. Most layers need half."""
    rows = min(job.N, block_rows(job.M, job.rf))
    return 8 * job.rf * job.M * (3 * job.M + 4 * rows) + job.held_bytes
