"""Watching a training run, and acting on what the spectra show.

Only `tempbalance`, `trainer` and `lightning` import a framework.
"""
