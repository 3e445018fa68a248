"""Predict the whole distribution of a response."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from condist._core import __version__ as __version__
from condist.storage.records import _restore as _restore

if TYPE_CHECKING:
    from condist._cross_validation import cross_val_forecast as cross_val_forecast
    from condist._pipelines import predict_distribution as predict_distribution
    from condist._pipelines import predict_interval as predict_interval
    from condist.data.survival import survival_target as survival_target
    from condist.distributions import Distributions as Distributions
    from condist.index.estimators.distributional import (
        DistributionalIndexRegressor as DistributionalIndexRegressor,
    )
    from condist.index.estimators.isotonic import (
        IsotonicDistributionalRegressor as IsotonicDistributionalRegressor,
    )
    from condist.index.estimators.learned import LearnedIndexRegressor as LearnedIndexRegressor
    from condist.index.estimators.monotone import MonotoneIndexRegressor as MonotoneIndexRegressor
    from condist.index.inference.bands import confidence_bands as confidence_bands
    from condist.index.search.losses import criterion as criterion
    from condist.splines.estimators.classification import SplineClassifier as SplineClassifier
    from condist.splines.estimators.conditional_density import (
        SplineConditionalDensity as SplineConditionalDensity,
    )
    from condist.splines.estimators.cox import SplineCox as SplineCox
    from condist.splines.estimators.density import SplineDensity as SplineDensity
    from condist.splines.estimators.effects import average_effect as average_effect
    from condist.splines.estimators.hazard import SplineHazard as SplineHazard
    from condist.splines.estimators.nested import anova as anova
    from condist.splines.estimators.regression import SplineRegressor as SplineRegressor
    from condist.splines.estimators.spectrum import SplineSpectrum as SplineSpectrum
    from condist.splines.solver.newton import NoMaximumError as NoMaximumError
    from condist.weighting import Atoms as Atoms

# Names load on first use, because importing scikit-learn takes about a second.
_HOMES = {
    "Atoms": "weighting",
    "Distributions": "distributions",
    "DistributionalIndexRegressor": "index.estimators.distributional",
    "IsotonicDistributionalRegressor": "index.estimators.isotonic",
    "LearnedIndexRegressor": "index.estimators.learned",
    "MonotoneIndexRegressor": "index.estimators.monotone",
    "anova": "splines.estimators.nested",
    "average_effect": "splines.estimators.effects",
    "confidence_bands": "index.inference.bands",
    "criterion": "index.search.losses",
    "cross_val_forecast": "_cross_validation",
    "NoMaximumError": "splines.solver.newton",
    "SplineClassifier": "splines.estimators.classification",
    "SplineConditionalDensity": "splines.estimators.conditional_density",
    "SplineCox": "splines.estimators.cox",
    "SplineDensity": "splines.estimators.density",
    "SplineHazard": "splines.estimators.hazard",
    "SplineRegressor": "splines.estimators.regression",
    "SplineSpectrum": "splines.estimators.spectrum",
    "predict_distribution": "_pipelines",
    "predict_interval": "_pipelines",
    "survival_target": "data.survival",
}
_SUBMODULES = ("metrics", "plots", "terms")

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"condist.{name}")
    if name in _HOMES:
        return getattr(import_module(f"condist.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'condist' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
