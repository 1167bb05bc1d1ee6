"""Check a neural network's gradients, and read what its layers have learned."""

from nnvitals.analysis.analyze import analyze
from nnvitals.analysis.comparison.change import LayerChange
from nnvitals.analysis.comparison.compare import compare
from nnvitals.analysis.comparison.result import Comparison
from nnvitals.analysis.history.course import Course
from nnvitals.analysis.history.reading import Reading
from nnvitals.analysis.history.result import History
from nnvitals.analysis.history.track import track
from nnvitals.analysis.layer import Layer
from nnvitals.analysis.result import Analysis
from nnvitals.analysis.summary import Summary
from nnvitals.errors import (
    AccessError,
    Error,
    InputError,
    InputTypeError,
    MissingExtraError,
    NotFoundError,
    StorageError,
)
from nnvitals.gradients.backward import assert_backward, verify_backward
from nnvitals.gradients.result import ArgumentCheck, GradientCheck, Mismatch
from nnvitals.gradients.textbook import gradient_check, numerical_gradient
from nnvitals.gradients.verify import assert_gradient, verify_gradient
from nnvitals.report.files import load, save
from nnvitals.sources.inventory import Skipped
from nnvitals.spectra.fits import fit_power_law
from nnvitals.spectra.fits.result import PowerLawFit
from nnvitals.spectra.square import eigenvalues

__all__ = [
    "AccessError",
    "Analysis",
    "ArgumentCheck",
    "Comparison",
    "Course",
    "Error",
    "GradientCheck",
    "History",
    "InputError",
    "InputTypeError",
    "Layer",
    "LayerChange",
    "Mismatch",
    "MissingExtraError",
    "NotFoundError",
    "PowerLawFit",
    "Reading",
    "Skipped",
    "StorageError",
    "Summary",
    "analyze",
    "assert_backward",
    "assert_gradient",
    "compare",
    "eigenvalues",
    "fit_power_law",
    "gradient_check",
    "load",
    "numerical_gradient",
    "save",
    "track",
    "verify_backward",
    "verify_gradient",
]
