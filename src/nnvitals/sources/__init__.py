"""From a file, folder, hub id or live model to named matrices, in separate steps.

`storage` supplies bytes, `containers` lists the tensors in them, `selection` picks one set of
weights, `decoding` turns codes and factors into weights, `layout` turns weights into matrices,
and `inventory` accounts for every tensor.
"""
