"""Two models, layer by layer: `names` and `pairing` find the pairs, and `change` measures each."""
