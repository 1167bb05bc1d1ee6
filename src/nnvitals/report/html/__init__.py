"""A result as one self-contained page. Each kind of result has a module that fills in a `Page`."""
