"""The table of a linear index's coefficients."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from condist._summary import Summary
from condist.data import Schema
from condist.index.linear import LinearIndex


def coefficient_summary(index: LinearIndex, schema: Schema, confidence: float) -> Summary:
    columns: dict[str, Any] = {"column": schema.indicator_labels, "coef": index.coef}
    notes = [f"Criterion {index.criterion:.6g}. The coefficients form a unit vector."]
    if (errors := index.errors) is not None:
        rows = [errors.z_statistics(), *errors.intervals(confidence)]
        z, lower, upper = np.where(is_unknown := np.isnan(errors.standard_errors), np.nan, rows)
        columns |= {
            "std err": errors.standard_errors,
            "z": z,
            "p": 2 * ndtr(-np.abs(z)),
            f"lower {100 * confidence:g}%": lower,
            f"upper {100 * confidence:g}%": upper,
        }
        notes.append("z tests for no effect, on a scale that is free of the columns' units.")
        if is_unknown.any():
            notes.append("A constant or collinear column has no standard error.")
    else:
        notes.append("For standard errors, fit with method='score'.")
    return Summary("Distributional single index model", columns, notes)
