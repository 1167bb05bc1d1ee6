"""Mathematics on plain arrays: eigenvalues, tail fits and the metrics of a spectrum."""
