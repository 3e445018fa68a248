"""The tables of a linear index's coefficients and tests."""

from typing import Any

import numpy as np
from scipy.special import stdtr

from condist._summary import Summary
from condist.data import Schema
from condist.index.inference.uncertainty import CoefficientErrors
from condist.index.linear import LinearIndex


def coefficient_summary(index: LinearIndex, schema: Schema, confidence: float) -> Summary:
    columns: dict[str, Any] = {"column": schema.indicator_labels, "coef": index.coef}
    notes = [f"Criterion {index.criterion:.6g}. The coefficients form a unit vector."]
    if index.penalty:
        notes.append(f"The fit is penalised, with strength {index.penalty:.3g}.")
    if (errors := index.errors) is None:
        notes.append("Standard errors need method='score', with no signs and no penalty of yours.")
        return Summary("Distributional single index model", columns, notes)

    if index.penalty:
        columns["unpenalised"] = errors.root()
    rows = np.full((3, len(index.coef)), np.nan)
    if not (is_unknown := np.isnan(errors.standard_errors)).all():
        rows = np.where(is_unknown, np.nan, [errors.z_statistics(), *errors.intervals(confidence)])
    columns |= {
        "std err": errors.standard_errors,
        "z": rows[0],
        "p": 2 * stdtr(min(errors.freedom, 1e9), -np.abs(rows[0])),
        f"lower {100 * confidence:g}%": rows[1],
        f"upper {100 * confidence:g}%": rows[2],
    }
    notes.append("z tests for no effect, on a scale that is free of the columns' units.")
    if index.penalty:
        notes.append("The tests are of the unpenalised fit, whose intervals are widened to coef.")
    if is_unknown.any():
        notes.append("A constant or collinear column has no standard error.")
    tests = joint_tests(errors, schema)
    pairs = zip(tests["term"], tests["p"], strict=True)
    notes += [f"No effect of {term}: p = {p:.3g}." for term, p in pairs if not np.isnan(p)]
    return Summary("Distributional single index model", columns, notes)


def joint_tests(errors: CoefficientErrors, schema: Schema) -> Summary:
    widths = schema.indicator_widths
    terms, sizes, values = ["any column"], [len(errors.alpha)], [errors.model_p]
    for label, levels, width, end in zip(
        schema.labels, schema.levels, widths, np.cumsum(widths), strict=True
    ):
        if levels:
            terms, sizes = [*terms, label], [*sizes, width]
            values.append(errors.joint_p(slice(end - width, end)))
    return Summary("Tests for no effect", {"term": terms, "df": sizes, "p": values})
