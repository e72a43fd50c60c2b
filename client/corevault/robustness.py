"""Tools for images that come from outsiders: the TT-SVD slope, the robust SVD, defences and screening."""

from corevault_engine.robustness.binned_svd import RESIDUAL_THRESHOLD, residual, robust_svd
from corevault_engine.robustness.defences import DEFENCES
from corevault_engine.robustness.screening import THRESHOLD, calibrate, score
from corevault_engine.robustness.spectrum import Profile, plot_spectra, profile, slope

__all__ = [
    "DEFENCES",
    "RESIDUAL_THRESHOLD",
    "THRESHOLD",
    "Profile",
    "calibrate",
    "plot_spectra",
    "profile",
    "residual",
    "robust_svd",
    "score",
    "slope",
]
