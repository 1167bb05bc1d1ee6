"""From a file, folder, hub id or live model to named matrices.

`containers` lists stored tensors, `decoding` says which of them hold plain weights, `layout` and
`roles` say what kind of layer each is, `inventory` accounts for every one, and `matrix` reads them.
"""
