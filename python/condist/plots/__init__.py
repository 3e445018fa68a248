"""Plots of fitted models and forecasts. They need matplotlib, the ``plots`` extra."""

from condist.plots.bands import plot_bands
from condist.plots.coefficients import plot_coefficients
from condist.plots.forecasts import plot_cdfs, plot_exceedances, plot_pit, plot_reliability
from condist.plots.level import plot_level
from condist.plots.profiles import plot_centiles, plot_fan, plot_quantiles
from condist.plots.residuals import plot_residuals
from condist.plots.spline_products import plot_surface, plot_varying_coefficient
from condist.plots.splines import (
    component_grid,
    plot_component,
    plot_components,
    plot_random_effects,
)
from condist.plots.survival import plot_incidence, plot_kaplan_meier, plot_survival

__all__ = [
    "component_grid",
    "plot_bands",
    "plot_cdfs",
    "plot_centiles",
    "plot_coefficients",
    "plot_component",
    "plot_components",
    "plot_exceedances",
    "plot_fan",
    "plot_incidence",
    "plot_kaplan_meier",
    "plot_level",
    "plot_pit",
    "plot_quantiles",
    "plot_random_effects",
    "plot_reliability",
    "plot_residuals",
    "plot_surface",
    "plot_survival",
    "plot_varying_coefficient",
]
