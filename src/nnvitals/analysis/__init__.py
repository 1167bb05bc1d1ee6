"""Running the mathematics of `spectra` over the matrices of `sources`, and the results."""
