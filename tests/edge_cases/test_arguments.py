"""Every argument of every method may come in any layout, and bad values are named."""

from itertools import product

import condist
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from condist.terms import linear
from estimators import CASES, each, every_case, every_forecaster, every_supervised, every_weighted
from numpy.testing import assert_allclose, assert_array_equal


def layouts(array):
    """The same numbers, stored in every way."""
    record = np.zeros(len(array), [("flag", "u1"), ("values", "f8", array.shape[1:])])
    record["values"] = array
    read_only = array.copy()
    read_only.flags.writeable = False
    yield from (np.asfortranarray(array), array.repeat(2, axis=0)[::2], array[::-1].copy()[::-1])
    yield from (read_only, array.astype(">f8"), array.astype("f4"), record["values"])
    yield from (array.tolist(), array.astype(object), np.ma.array(array))
    if (array == array.round()).all():
        yield from (array.astype(np.int16), array.astype(">u4"))
    if array.ndim == 1:
        yield from (pd.Series(array), pl.Series(array), pa.chunked_array([array[:1], array[1:]]))
    else:
        yield from (pd.DataFrame(array), pl.DataFrame(array, orient="row"))
        yield pa.table(pd.DataFrame(array))


def with_gaps(vector):
    """The vector with its row 3 missing or infinite, in every way."""
    is_gap = np.arange(len(vector)) == 3
    yield from (np.where(is_gap, gap, vector) for gap in (np.nan, np.inf, -np.inf))
    yield from (np.where(is_gap, gap, vector.astype(object)) for gap in (None, pd.NA, pd.NaT))
    yield np.ma.array(vector, mask=is_gap)


@every_case
def test_the_layout_of_the_data_does_not_matter(case):
    X, y = case.draw(40)
    X, weights = X * 1024, None if case.is_series else 1.0 + np.arange(40) % 3
    model = case.fit(X, y, weights)
    expected = case.predict(model, X)
    for same in layouts(X):
        assert_array_equal(case.predict(model, same), expected)
        assert_array_equal(case.predict(case.fit(same, y, weights), X), expected)
    if y is not None:
        for same in layouts(y):
            assert_array_equal(case.predict(case.fit(X, same, weights), X), expected)
    if weights is not None:
        for same in layouts(weights):
            assert_array_equal(case.predict(case.fit(X, y, same), X), expected)


@every_supervised
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_y_may_be_one_column_or_text(case):
    X, y = case.draw(40)
    expected = case.predict(case.fit(X, y), X)
    tables = [make({"y": y}) for make in (pd.DataFrame, pl.DataFrame, pa.table)]
    for same in y[:, None], *tables, [f" {value}" for value in y]:
        assert_array_equal(case.predict(case.fit(X, same), X), expected)
    with pytest.raises(ValueError, match=r"y .*shape \(40, 2\)"):
        case.fit(X, np.column_stack([y, y]))
    with pytest.raises(ValueError, match=r"y has shape \(39,\), but X has 40 rows"):
        case.fit(X, y[1:])


@every_forecaster
def test_the_layout_of_a_query_does_not_matter(case):
    X, y = case.draw()
    forecast = case.fit(X, y).predict_distribution(X[:4])
    values, levels = np.array([1.0, 3, 2, 1]), np.array([0.25, 0.5, 0.875, 0.125])
    own = ["pdf", "logpdf", "pmf", "hazard", "cumulative_hazard"]
    methods = ["cdf", "ccdf", "crps", "cdf_grid", *(m for m in own if hasattr(forecast, m))]
    for name, argument in [
        *((m, values) for m in methods),
        ("icdf", levels),
        ("quantiles", levels),
    ]:
        method = getattr(forecast, name)
        for same in layouts(argument):
            assert_array_equal(method(same), method(argument), err_msg=name)
    for same in layouts(values):
        assert_array_equal(forecast.pit(same, rng=0), forecast.pit(values, rng=0))


def test_the_layout_of_the_other_arguments_does_not_matter():
    X, y = CASES["poisson"].draw(40)
    offset, times, alphas = X[:, 0], np.array([1.0, 2, 3]), np.array([[1.0, 2], [3, 0]])
    hazard, density = condist.SplineHazard().fit(X, y + 1), condist.SplineDensity().fit(X[:, 0])
    calls = [
        (alphas, lambda a: condist.criterion(X, y, a)),
        (X, lambda a: condist.criterion(a, y, alphas)),
        (offset, lambda a: condist.criterion(X, a, alphas, sample_weight=a)),
        (times, lambda a: condist.criterion(X, y, alphas, weighting=condist.Atoms(a, a))),
        (offset, lambda a: CASES["poisson"].make().fit(X, y, offset=a).predict(X, offset=a)),
        (times, lambda a: condist.survival_target(a, [1, 0, 1])["stop"]),
        (times, lambda a: hazard.predict_survival(X, a)),
        (times, lambda a: hazard.predict_eta(X[:3], a)),
        (times, lambda a: hazard.predict_path(X[:3], a, a)),
        (offset, density.cdf),
        (offset, density.quantiles),
    ]
    for argument, call in calls:
        for same in layouts(argument):
            assert_array_equal(call(same), call(argument))


@every_case
def test_a_model_neither_changes_nor_keeps_its_arguments(case):
    X, y = case.draw(40)
    given = [X, y, None if case.is_series else 1.0 + np.arange(40) % 3]
    copies = [None if array is None else array.copy() for array in given]
    model = case.fit(*copies)
    expected = case.predict(model, copies[0]).copy()
    for array, copy in zip(given, copies, strict=True):
        assert_array_equal(copy, array)
        if copy is not None:
            copy[:] = 0
    case.predict(model, X)[:] = 0
    assert_array_equal(case.predict(model, X), expected)


@each(lambda case: not case.is_series)
def test_a_gap_in_x_is_named_at_fit_and_at_prediction(case):
    X, y = case.draw(40)
    clean = pd.DataFrame(X, columns=["age", "dose"][-case.columns :])
    strict = {"missing": "error"} if hasattr(case.estimator, "missing") else {}
    model = case.fit(clean, y, **strict)
    dates = np.where(np.arange(40) == 3, np.datetime64("NaT", "D"), np.arange(40).astype("M8[D]"))
    calls = [lambda X: case.fit(X, y, **strict), lambda X: case.predict(model, X)]
    for column, call in [*product(with_gaps(X[:, -1]), calls), (dates, calls[0])]:
        with pytest.raises(ValueError, match=r"column 'dose' has an? (missing|inf).* row 3"):
            call(clean.assign(dose=column))


def test_a_gap_in_a_series_is_named():
    for series in with_gaps(np.arange(40.0)):
        with pytest.raises(ValueError, match=r"X column 0|X has an? (missing|inf).* row 3"):
            condist.SplineSpectrum().fit(series)
    with pytest.raises(ValueError, match="column 'flow'"):
        condist.SplineSpectrum().fit(pd.Series([1, 2, None, 4], name="flow"))


@every_supervised
def test_a_gap_in_y_is_refused(case):
    X, y = case.draw(40)
    for response in with_gaps(y):
        with pytest.raises(ValueError, match=r"\by\b.* (missing|infinite)"):
            case.fit(X, response)
    with pytest.raises(ValueError, match="column 'price'"):
        case.fit(X, pd.Series(y, name="price").mask(np.arange(40) == 3))


@every_weighted
def test_bad_weights_are_named(case):
    X, y = case.draw(40)
    ones = np.ones(40)
    for weights in *with_gaps(ones), 0 * ones, np.r_[-1, ones[1:]], ones[1:], ["heavy"] * 40:
        with pytest.raises(ValueError, match="sample_weight"):
            case.fit(X, y, weights)


@every_supervised
def test_pandas_rows_out_of_step_are_refused(case):
    X, y = case.draw(40)
    table, response = pd.DataFrame(X), pd.Series(y)
    with pytest.raises(ValueError, match="y has the index labels of X in another order"):
        case.fit(table, response.sort_values())
    with pytest.raises(ValueError, match="sample_weight has the index labels"):
        case.fit(table, y, pd.Series(np.ones(40))[::-1])
    # Labels that have nothing to do with each other can only pair by position.
    relabelled = case.fit(table.set_axis(range(100, 140)), response)
    assert_array_equal(case.predict(relabelled, X), case.predict(case.fit(X, y), X))


@each(lambda case: case.columns > 1)
def test_a_table_of_mixed_columns_is_held_to_its_names(case):
    X, y = case.draw()
    town, day = np.where(X[:, 1] > 0.5, "Bern", "Chur"), (X[:, 0] * 1024).astype("M8[D]")
    table = pl.DataFrame({"day": day, "town": town})
    untimed = {"time": None} if hasattr(case.estimator, "time") else {}
    model, coded = case.fit(table, y, **untimed), np.column_stack([X[:, 0] * 1024, town == "Chur"])
    expected = case.predict(model, table)
    assert_array_equal(case.predict(model, table.to_pandas()[["town", "day"]]), expected)
    if not case.is_spline:
        assert_array_equal(case.predict(case.fit(coded, y), coded), expected)
    with pytest.raises(ValueError, match="column 'town' has the category 'Thun'"):
        case.predict(case.fit(table, y, missing="error"), table.with_columns(town=pl.lit("Thun")))
    with pytest.raises(ValueError, match="column 'size' holds the text '0,5'"):
        case.fit(table.with_columns(size=pl.Series([f"{k},5" for k in range(120)])), y)


@every_case
def test_no_new_rows_give_no_predictions(case):
    X, y = case.draw(40)
    assert len(case.predict(case.fit(X, y), X[:0])) == 0


@pytest.mark.parametrize("odd", ["cat ", "Cat", "NA"])
def test_classes_that_look_like_slips_are_refused(odd):
    with pytest.raises(ValueError, match=f"y .*{odd!r}"):
        condist.SplineClassifier().fit([[1], [2], [3]], ["cat", "dog", odd])


def test_a_number_in_a_term_never_picks_the_wrong_column():
    X = pd.DataFrame(np.random.default_rng(0).random((30, 3)), columns=[1, 2, 2020])
    for name in 2020, "1":
        model = condist.SplineRegressor(linear(name), penalty=0).fit(X, X[int(name)])
        assert_allclose(model.predict(X), X[int(name)], atol=1e-12)
    with pytest.raises(ValueError, match="Write '1' or '2'"):
        condist.SplineRegressor(linear(1)).fit(X, X[1])
