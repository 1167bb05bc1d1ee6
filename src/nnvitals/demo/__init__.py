"""A small NumPy network for `nnvitals demo` to examine."""
