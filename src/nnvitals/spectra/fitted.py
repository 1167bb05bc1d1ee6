"""A layer whose tail has been fitted: what the interval and the optional metrics start from."""

from dataclasses import dataclass

from nnvitals.numeric import Floats
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.gram import Blocks


@dataclass(frozen=True, kw_only=True)
class Fitted:
    blocks: Blocks  # reads the weights again
    factor: float  # eigenvalues are squared singular values times this
    longer_side: int
    by_slice: Floats  # ascending eigenvalues, one row for each slice
    longest: Floats  # each slice's greatest squared length of a row or a column, times factor
    values: Floats  # all of them, ascending
    signal: Floats  # those above rounding error, which are the ones fitted
    fit: PowerLawFit
    vectors: Floats | None  # those of `spectrum_with_vectors`, if it gave the eigenvalues
