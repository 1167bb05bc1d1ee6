"""Judging a claimed gradient on flat arrays. docs/verifier.md explains the method.

`noise` measures how rough f is, `slope` measures one derivative with an error bar, `survey`
chooses the directions, `diagnosis` names the mistake, and `judge` gives the verdicts.
"""
