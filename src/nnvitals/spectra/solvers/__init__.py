"""Ways to the eigenvalues of a Gram matrix: in float32, in two stages, or on a GPU."""
