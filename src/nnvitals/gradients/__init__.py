"""Checking gradients against finite differences.

`verify` and `backward` turn a caller's function into a `Problem`, with the help of `frameworks`.
`engine` judges it, and returns the records of `result`. `textbook` stands alone.
"""
