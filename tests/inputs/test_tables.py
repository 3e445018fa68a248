"""Tables of every library, as people type and save them, give the clean matrix or a clear error."""

import datetime as dt
import io
import re
from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pytest
from condist.data import Dataset
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

MAKERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "pyarrow batch": pa.record_batch,
}
READERS = {"pandas": pd.read_csv, "polars": pl.read_csv, "pyarrow": pyarrow.csv.read_csv}
EAST = dt.timezone(dt.timedelta(hours=6))


@pytest.fixture(params=[1, 20], ids=["short", "long"])
def copies(request):
    """Short and long tables are read in different ways."""
    return request.param


@pytest.fixture(params=MAKERS)
def table(request, copies):
    return lambda **columns: MAKERS[request.param]({k: v * copies for k, v in columns.items()})


@pytest.fixture(params=READERS)
def read_csv(request):
    return lambda text: READERS[request.param](io.BytesIO(text.encode()))


def learn(X, missing="error"):
    data = Dataset.read(X, missing=missing)
    return data.schema, data.matrix


def learned(X, missing="error"):
    """The schema and the matrix, which predicting on the same table must give again."""
    schema, matrix = learn(X, missing)
    assert_array_equal(schema.read(X), matrix)
    assert_array_equal(schema.read(X[1:2]), matrix[1:2])
    assert schema.read(X[:0]).shape == (0, matrix.shape[1])
    return schema, matrix


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([3, 1, 2], [3, 1, 2]),
        ([0.1, -2.5, 1e300], [0.1, -2.5, 1e300]),
        ([True, False, True], [1, 0, 1]),
        ([Decimal("0.1"), Decimal("1234567.891"), Decimal(-3)], [0.1, 1234567.891, -3]),
        ([" 1.5", "2 ", "\u00a0-3e2", "+.5"], [1.5, 2, -300, 0.5]),
        (["Yes", "no", "TRUE", " false ", "Y", "n"], [1, 0, 1, 0, 1, 0]),
        (["yes", "0", "1", "No"], [1, 0, 1, 0]),
        ([dt.date(1970, 1, 3), dt.date(1969, 12, 31), dt.date(9999, 12, 31)], [2, -1, 2932896]),
        ([dt.datetime(1970, 1, 2, 6), dt.datetime(2000, 1, 1, 12)], [1.25, 10957.5]),
        ([dt.datetime(1970, 1, day, 12, tzinfo=EAST) for day in (1, 2)], [0.25, 1.25]),
        (["1970-01-03", " 1970-01-02 06:00", "1970-01-02T12:00:00"], [2, 1.25, 1.5]),
        (["1970-01-01T12:00+06:00", "1970-01-02T00:00Z"], [0.25, 1]),
        ([dt.timedelta(hours=36), dt.timedelta(days=-2)], [1.5, -2]),
    ],
    ids=lambda values: repr(values[0]),
)
def test_quantities_become_their_numbers(table, copies, cells, numbers):
    schema, matrix = learned(table(a=cells, b=["k"] * len(cells)))
    assert schema.levels == (None, ("k",))
    assert_array_equal(matrix[:, 0], numbers * copies)


@pytest.mark.parametrize(
    "categories",
    [
        ["blue", "green", "red"],
        ["None", "garage", "street"],
        ["maybe", "no", "yes"],
        ["False", "True", "unknown"],
        ["18-24", "25-34", "65+", "<18"],
        ["(0, 10]", "(10, 20]"],
        ["36 months", "60 months"],
        ["Feb", "Jan", "May"],
        ["1st", "2nd", "3rd"],
        ["Zürich", "東京"],
        ["1", "2", "3", "4", "5+"],
        [f"{year}-{month:02}" for year in (2022, 2023) for month in range(1, 13)],
        sorted(f"{month}-{year}" for year in range(2000, 2020) for month in ("Jan", "Jul")),
        sorted(f"{k}A" for k in range(1, 31)),
        ["APAC", "EU", "NA"],
        ["AA", "Aa", "aa"],
    ],
    ids=lambda values: values[0],
)
def test_text_becomes_sorted_categories_without_stray_spaces(table, copies, categories):
    schema, matrix = learned(table(a=[f" {c}\t" for c in categories[::-1]] + categories))
    assert schema.levels == (tuple(categories),)
    codes = list(range(len(categories)))
    assert_array_equal(matrix[:, 0], (codes[::-1] + codes) * copies)


def test_labels_that_look_the_same_are_one_category(table):
    X = table(a=["New York", "New\u00a0York", "New  York", "caf\u00e9", "cafe\u0301"])
    assert learned(X)[0].levels == (("New York", "caf\u00e9"),)
    assert learned(table(a=["male", "Male", "Female", "Male"]))[0].levels == (("Female", "Male"),)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([1.0, None], "missing"),
        ([1, None], "missing"),
        ([True, None], "missing"),
        ([Decimal(1), None], "missing"),
        (["a", "b", None], "missing"),
        (["a", "b", " "], "missing"),
        ([None, None], "missing"),
        ([dt.date(2020, 1, 1), None], "missing"),
        ([dt.datetime(2020, 1, 1, tzinfo=EAST), None], "missing"),
        ([dt.timedelta(1), None], "missing"),
        ([1.0, np.inf], "infinite"),
        (["1", "2", "-Infinity"], "infinite"),
        (["1", "NA", "NA", "null", "NA"], "missing"),
        (["yes", "no", "N/A"], "missing"),
        ([*map(str, range(30)), "?"], "'\\?'"),
        ([*map(str, range(30)), "<0.5"], "'<0.5'"),
        ([*map(str, range(30)), *["none"] * 50], "'none'"),
        ([*map(str, range(30)), "no"], "'no'"),
        *(
            ([form.format(k) for k in range(1, 26)], re.escape(repr(form.format(1))))
            for form in [
                *("{},5", "{} 200", "${}", "{}%", "({})", "{}.5 kg", "9:{:02} AM"),
                *("{:02}/02/2024", "{}.02.2024", "{} May 2024", "Mon, Jan {}, 2024"),
            ]
        ),
        ([f"2024-02-{day:02}" for day in range(1, 31)], "'2024-02-30'"),
        ([*(f"2024-02-{day:02}" for day in range(1, 29)), "45000"], "mixes dates"),
        ([f"2024-02-{d:02}T10:00{'Z' * (d % 2)}" for d in range(1, 29)], "mixes dates .*time zone"),
    ],
    ids=lambda value: repr(value[-1]) if isinstance(value, list) else "",
)
def test_what_is_unclear_is_refused_by_name(table, cells, cause):
    with pytest.raises(ValueError, match=f"column 'odd'.*{cause}"):
        learn(table(fine=[1.0] * len(cells), odd=cells))


@pytest.mark.parametrize(
    "cells", [[[1, 2], [3, 4]], [{"k": 1}, {"k": 2}], [dt.time(9), dt.time(10)]]
)
def test_cells_that_are_no_single_quantity_are_refused_by_name(table, cells):
    with pytest.raises(TypeError, match="column 'odd'"):
        learn(table(fine=[1, 2], odd=cells))


def test_a_column_of_identifiers_is_not_used():
    schema, _ = learned(pd.DataFrame({"id": [f"row {k}" for k in range(3000)], "x": range(3000)}))
    assert_array_equal(schema.read({"x": 4}), [[0, 4]])


CATEGORICALS = {
    "pandas": lambda cells: pd.DataFrame({"a": pd.Categorical(cells)}),
    "polars": lambda cells: pl.DataFrame({"a": cells}).cast(pl.String).cast(pl.Categorical),
    "pyarrow": lambda cells: pa.table({"a": pa.array(cells).dictionary_encode()}),
}


@pytest.mark.parametrize("make", CATEGORICALS.values(), ids=CATEGORICALS)
def test_a_categorical_type_settles_what_is_a_category(make, copies):
    schema, matrix = learned(make([10, 2, 30] * copies))
    assert schema.levels == (("2", "10", "30"),)
    assert_array_equal(matrix[:, 0], [1, 0, 2] * copies)
    for same in [30, 2], [30.0, 2.0], ["30", "2"]:
        assert_array_equal(schema.read(pd.DataFrame({"a": same})), [[2], [0]])
    assert learned(make(["NA", "a", "A", "007"] * copies))[0].levels == (("007", "A", "NA", "a"),)
    with pytest.raises(ValueError, match="column 'a' has a missing value"):
        learn(make(["p", "q", None] * copies))


def test_ordered_categories_keep_their_order_and_unused_ones_do_not_matter():
    declared = pd.DataFrame({"c": pd.Categorical(["a", "b"], ["z", "b", "a"], ordered=True)})
    enum = pl.Series(["a", "b"], dtype=pl.Enum(["z", "b", "a"]))
    for X in declared, pa.table(declared), pl.DataFrame({"c": enum}):
        assert learned(X)[0].levels == (("b", "a"),)
    assert learned(declared.apply(lambda c: c.cat.as_unordered()))[0].levels == (("a", "b"),)


def test_new_columns_are_found_by_name_in_any_library(table, copies):
    schema, _ = learn(pd.DataFrame({"a ": [1, 2], "b": ["p", "q"], "c": [5.0, 6.0]}))
    new = table(**{" c": [7, 8], "extra": [None, "?"], "b": ["q", "q"], "a": [3.5, 4.5]})
    assert_array_equal(schema.read(new), [[3.5, 1, 7], [4.5, 1, 8]] * copies)
    with pytest.raises(ValueError, match=r"lacks columns .*\['c'\]"):
        schema.read(table(a=[1], b=["p"], C=[2]))
    with pytest.raises(ValueError, match="column 'b' has the category 'r', not seen"):
        schema.read(table(a=[1], b=["r"], c=[2]))
    with pytest.raises(ValueError, match="column 'c' holds the text 'p'"):
        schema.read(table(a=[1], b=["p"], c=["p"]))


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (dt.datetime(2024, 1, 1), 45292),
        (20240101, dt.date(2024, 1, 1)),
        (dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=EAST)),
        (dt.datetime(2024, 1, 1, tzinfo=EAST), "2024-01-01"),
        (dt.timedelta(seconds=90), 90),
    ],
    ids=str,
)
def test_a_column_may_not_change_its_kind(table, then, now):
    schema, _ = learn(table(a=[then]))
    with pytest.raises(ValueError, match=r"column 'a' held .* at fit, but now holds"):
        schema.read(table(a=[now]))


def test_an_instant_is_one_number_in_every_unit_zone_and_spelling():
    micros = np.random.default_rng(0).integers(0, 2e15, 30)
    utc = pd.Series(micros.astype("M8[us]")).dt.tz_localize("UTC")
    schema, matrix = learned(utc.to_frame("t"))
    assert_array_equal(matrix[:, 0], [int(m) / 86_400_000_000 for m in micros])
    for same in utc.dt.as_unit("ns"), utc.dt.tz_convert("Asia/Tokyo"), utc.astype(str):
        for X in same.to_frame("t"), pl.from_pandas(same.to_frame("t")), pa.table({"t": same}):
            assert_array_equal(schema.read(X), matrix)
            assert_array_equal(learned(X)[1], matrix)


def test_integer_column_names_are_names():
    X = pd.DataFrame([[1, 2, 3]], columns=[2020, 0, 1])
    assert_array_equal(learn(X)[0].read(X[[0, 1, 2020]]), [[1, 2, 3]])


def test_repeated_names_are_refused_unless_unused():
    X = pd.DataFrame([[1, 2, 3]], columns=["a", "b", "b "])
    with pytest.raises(ValueError, match="two columns named 'b'"):
        learn(X)
    assert_array_equal(learn(X[["a"]])[0].read(X), [[1]])


def test_lists_and_records_may_mix_text_and_numbers():
    rows = [[0.1, "b", True], [1e-7, "a", False]]
    records = np.array(list(map(tuple, rows)), [("x", float), ("s", "S3"), ("t", bool)])
    for X in rows, np.array(rows, object), records:
        assert_array_equal(learn(X)[1], [[0.1, 1, 1], [1e-7, 0, 0]])


def test_masks_count_wherever_they_hide():
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [0, 1]])
    records = np.ma.array([(1, 2), (3, 4)], dtype="i8,i8", mask=[(0, 0), (0, 1)])
    for X in masked, masked.astype(float), masked.astype("M8[D]"), list(masked), records:
        with pytest.raises(ValueError, match=r"column (1|'f1') has a missing value .* row 1"):
            learn(X)


@pytest.mark.parametrize(
    ("X", "error", "cause"),
    [
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        ([[1, 2], [3]], ValueError, "differ in length"),
        (np.zeros((2, 2, 2)), ValueError, "rows and columns"),
        ("data.csv", ValueError, "rows and columns"),
        (pd.DataFrame(index=[0]), ValueError, "0 feature"),
        (pd.DataFrame({"a": []}), ValueError, "0 rows"),
        (pd.DataFrame({"a": [1j]}), ValueError, "column 'a' is complex"),
        ([[10**400]], ValueError, "column 0 holds a number too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_table_is_refused(X, error, cause):
    with pytest.raises(error, match=cause):
        learn(X)


@pytest.mark.parametrize(
    "text",
    [
        "size,town,lift\n1.5,b,true\n2,a,false\n",
        "\ufeffsize,town,lift\r\n1.5,b,TRUE\r\n2,a,FALSE\r\n",
        "size , town, lift\n 1.5 , b, Yes\n2 ,a , no\n",
        '"size","town","lift"\n"1.5","b","1"\n"2","a","0"\n',
        "size,town,lift,\n1.5,b,1,\n2,a,0,\n",
        "size,town,lift,,\n1.5,b,1,,\n2,a,0,,\n",
    ],
    ids=["clean", "windows", "spaces", "quoted", "one empty column", "two empty columns"],
)
def test_files_as_people_save_them(read_csv, text):
    schema, matrix = learned(read_csv(text))
    assert schema.names == ("size", "town", "lift")
    assert_array_equal(matrix, [[1.5, 1, 1], [2, 0, 0]])


def test_an_empty_row_is_skipped_but_a_missing_response_is_not(read_csv):
    table = read_csv("size,town,y,w\n1.5,b,7,1\n,,,\n2,a,8,3\n,,9,2\n")
    data = Dataset.read(
        nw.from_native(table)[["size", "town"]].to_native(),
        table["y"],
        table["w"],
        missing="indicate",
    )
    assert_array_equal(data.target, [7, 8, 9])
    assert_array_equal(data.matrix, [[1.5, 1, 0], [2, 0, 0], [2, 2, 1]])
    with pytest.raises(ValueError, match=r"y has a missing value .* row 2"):
        Dataset.read([[1], [None], [3]], [1, None, None], missing="indicate")


def test_saved_row_labels_are_never_fitted(read_csv):
    X = pd.DataFrame({"size": [1.5, 2.5, 2.0]}, index=[7, 3, 4])
    with pytest.raises(ValueError, match="at position 0, has no heading"):
        learn(read_csv(X.to_csv()))
    assert_array_equal(learn(X)[0].read(read_csv(X.to_csv())), X)
    assert learn(pa.table(X))[0].names == ("size",)


def test_gaps_get_a_level_or_an_indicator(table, copies):
    X = table(age=[30.0, None, 50, 41], town=["b", "a", None, "a"], empty=[None] * 4)
    schema, matrix = learned(X, "indicate")
    assert schema.labels == ["age", "town", "empty", "age is missing"]
    assert schema.levels[1] == ("a", "b", "(missing)")
    expected = [[30, 1, 0, 0], [41, 0, 0, 1], [50, 2, 0, 0], [41, 0, 0, 0]]
    assert_array_equal(matrix, expected * copies)


def test_what_the_fit_did_not_see_is_average_with_one_warning(table):
    schema, _ = learn(table(age=[1.0, 3], town=["a", "b"], rooms=["1", "2"], ok=[0, 1]), "indicate")
    new = table(age=[None, 5.0], town=["c", None], rooms=["5+", "1"], ok=[1, 1])
    with pytest.warns(UserWarning, match=r"\['age', 'town', 'rooms'\]") as caught:
        coded = schema.with_indicators(schema.read(new))[:2]
    assert len(caught) == 1
    assert_allclose(coded, [[2, 0.5, 1.5, 1], [5, 0.5, 1, 1]])


def test_a_refusal_lists_every_column_at_fault():
    X = pd.DataFrame({"a": [1, None], "fine": [1, 2], "b": ["p", None]})
    with pytest.raises(ValueError, match=r"column 'a' has a missing.*column 'b' has a missing"):
        learn(X)
    with pytest.raises(ValueError, match="'a' has an infinite"):
        learn(X.assign(a=[np.inf, np.nan]), "indicate")


def test_records_sparse_matrices_periods_and_arrow_views():
    X = pd.DataFrame(
        {"month": pd.period_range("1970-01", periods=40, freq="M"), "town": ["a", "b"] * 20}
    )
    schema, matrix = learned(X)
    assert_array_equal(matrix[:3], [[0, 0], [31, 1], [59, 0]])
    record = {"town": "b", "month": "1970-02-01", "other": None}
    for new in record, [record], {name: [cell] for name, cell in record.items()}:
        assert_array_equal(schema.read(new), [[31, 1]])
    assert_array_equal(learn(sparse.csr_array(np.eye(3)))[1], np.eye(3))
    for dtype in pl.String, pl.Categorical:
        views = pa.table(pl.DataFrame({"town": pl.Series(["b", None, "a"], dtype=dtype)}))
        assert_array_equal(learned(views, "indicate")[1], [[1], [2], [0]])


def test_a_null_in_an_arrow_dictionary_is_never_a_value():
    y = pa.array([5, 6, None]).dictionary_encode()
    for same in (
        y,
        pa.chunked_array([y]),
        pa.table({"y": y}),
        pd.Series(pd.arrays.ArrowExtensionArray(y)),
    ):
        with pytest.raises(ValueError, match=r"missing value .* row 2"):
            Dataset.read(np.eye(3), same)


def test_large_integers_are_not_merged():
    large = 2**60 + np.arange(3)
    with pytest.raises(ValueError, match="cannot tell them apart"):
        learn(pd.DataFrame({"a": large, "b": 0.5}))
    schema, _ = learn(pd.DataFrame({"a": pd.Categorical(large)}))
    assert_array_equal(schema.read(pd.DataFrame({"a": large})), [[0], [1], [2]])


def test_an_array_after_a_table_with_names_gets_a_warning():
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        learn(pd.DataFrame({"a": [1], "b": [2]}))[0].read([[2, 1]])
