"""Watching a training run, and acting on what the spectra show.

Only `tempbalance`, `trainer` and `lightning` import a framework. Every spectrum is computed on the
CPU, since the memory of a GPU belongs to the training.
"""
