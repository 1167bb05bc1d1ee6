"""From weights to matrices: which tensors are layers, of what kind, and what their axes mean."""
