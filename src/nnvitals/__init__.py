"""Check a neural network's gradients, and read what its layers have learned."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each module is imported on first use, so that no feature slows the start of another.
_EXPORTS = {
    "analysis.analyze": ["analyze"],
    "analysis.comparison.change": ["LayerChange"],
    "analysis.comparison.compare": ["compare"],
    "analysis.comparison.result": ["Comparison"],
    "analysis.history.course": ["Course"],
    "analysis.history.reading": ["Reading"],
    "analysis.history.result": ["History"],
    "analysis.history.track": ["track"],
    "analysis.layer": ["Layer"],
    "analysis.result": ["Analysis"],
    "analysis.summary": ["Summary"],
    "errors": [
        "AccessError",
        "Error",
        "InputError",
        "InputTypeError",
        "MissingExtraError",
        "NotFoundError",
        "StorageError",
    ],
    "gradients.backward": ["assert_backward", "verify_backward"],
    "gradients.result": ["ArgumentCheck", "GradientCheck", "Mismatch"],
    "gradients.textbook": ["gradient_check", "numerical_gradient"],
    "gradients.verify": ["assert_gradient", "verify_gradient"],
    "report.files": ["load", "save"],
    "sources.inventory": ["Skipped"],
    "spectra.fits": ["fit_power_law"],
    "spectra.fits.result": ["PowerLawFit"],
    "spectra.square": ["eigenvalues"],
    "training.allocation": ["allocate_decay", "allocate_sparsity"],
    "training.editing.smoothing": ["smooth"],
    "training.editing.traps": ["remove_traps"],
    "training.groups": ["group_by_layer"],
    "training.monitor": ["Monitor"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}

if TYPE_CHECKING:
    from nnvitals import plot as plot
    from nnvitals.analysis.analyze import analyze as analyze
    from nnvitals.analysis.comparison.change import LayerChange as LayerChange
    from nnvitals.analysis.comparison.compare import compare as compare
    from nnvitals.analysis.comparison.result import Comparison as Comparison
    from nnvitals.analysis.history.course import Course as Course
    from nnvitals.analysis.history.reading import Reading as Reading
    from nnvitals.analysis.history.result import History as History
    from nnvitals.analysis.history.track import track as track
    from nnvitals.analysis.layer import Layer as Layer
    from nnvitals.analysis.result import Analysis as Analysis
    from nnvitals.analysis.summary import Summary as Summary
    from nnvitals.errors import AccessError as AccessError
    from nnvitals.errors import Error as Error
    from nnvitals.errors import InputError as InputError
    from nnvitals.errors import InputTypeError as InputTypeError
    from nnvitals.errors import MissingExtraError as MissingExtraError
    from nnvitals.errors import NotFoundError as NotFoundError
    from nnvitals.errors import StorageError as StorageError
    from nnvitals.gradients.backward import assert_backward as assert_backward
    from nnvitals.gradients.backward import verify_backward as verify_backward
    from nnvitals.gradients.result import ArgumentCheck as ArgumentCheck
    from nnvitals.gradients.result import GradientCheck as GradientCheck
    from nnvitals.gradients.result import Mismatch as Mismatch
    from nnvitals.gradients.textbook import gradient_check as gradient_check
    from nnvitals.gradients.textbook import numerical_gradient as numerical_gradient
    from nnvitals.gradients.verify import assert_gradient as assert_gradient
    from nnvitals.gradients.verify import verify_gradient as verify_gradient
    from nnvitals.report.files import load as load
    from nnvitals.report.files import save as save
    from nnvitals.sources.inventory import Skipped as Skipped
    from nnvitals.spectra.fits import fit_power_law as fit_power_law
    from nnvitals.spectra.fits.result import PowerLawFit as PowerLawFit
    from nnvitals.spectra.square import eigenvalues as eigenvalues
    from nnvitals.training.allocation import allocate_decay as allocate_decay
    from nnvitals.training.allocation import allocate_sparsity as allocate_sparsity
    from nnvitals.training.editing.smoothing import smooth as smooth
    from nnvitals.training.editing.traps import remove_traps as remove_traps
    from nnvitals.training.groups import group_by_layer as group_by_layer
    from nnvitals.training.monitor import Monitor as Monitor
else:
    __all__ = sorted([*_HOME, "plot"])

    def __getattr__(name):
        if name == "plot":
            return import_module(f"{__name__}.plot")
        if name not in _HOME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
        return value

    def __dir__():
        return __all__
