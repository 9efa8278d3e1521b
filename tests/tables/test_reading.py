import datetime
import decimal

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import index_coordinates, storable_coordinates, stored_index
from pymc_simplex._tables.frames import read_frame
from pymc_simplex._tables.numbers import float_array, read_numbers

CELLS = np.array([[1.0, 0.0], [np.nan, 4.0], [5.0, 6.0]])
COLUMNS = {"a": [1, None, 5], "b": [0, 4, 6]}
NAMED = {
    "pandas": pd.DataFrame(COLUMNS),
    "nullable": pd.DataFrame(COLUMNS, dtype="Int64"),
    "arrow_backed": pd.DataFrame(COLUMNS, dtype="int64[pyarrow]"),
    "objects": pd.DataFrame({"a": [decimal.Decimal(1), pd.NA, 5], "b": [0, 4, 6]}, dtype=object),
    "sparse_frame": pd.DataFrame(COLUMNS).astype("Sparse[float]"),
    "polars": pl.DataFrame(COLUMNS),
    "wide_integers": pl.DataFrame(COLUMNS).cast(pl.Int128),
    "lazy": pl.LazyFrame(COLUMNS),
    "pyarrow": pa.table(COLUMNS),
    "dict": COLUMNS,
    "records": pd.DataFrame(COLUMNS).to_records(index=False),
    "data_array": xr.DataArray(CELLS, {"x": ["a", "b"]}, ("i", "x")),
    "dataset": xr.Dataset({"a": ("i", CELLS[:, 0]), "b": ("i", CELLS[:, 1])}),
}
BARE = {
    "list": [[1, 0], [None, 4], [5, 6]],
    "pd_na": np.array([[1, 0], [pd.NA, 4], [5, 6]]),
    "float32": np.asfortranarray(CELLS, "float32"),
    "masked": np.ma.masked_equal([[1, 0], [9, 4], [5, 6]], 9),
    "sparse": scipy.sparse.csr_matrix(CELLS),
    "data_array": xr.DataArray(CELLS),
}


@pytest.mark.parametrize(("kinds", "labels"), [(NAMED, ["a", "b"]), (BARE, None)])
def test_every_container_gives_the_same_numbers(kinds, labels):
    for kind, data in kinds.items():
        table = read_numbers(data)
        assert table.labels == labels, kind
        np.testing.assert_array_equal(table.values, CELLS, kind)
        np.testing.assert_array_equal(float_array(data), CELLS, kind)


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pl.Series, xr.DataArray])
def test_vectors(make):
    assert read_numbers(make([1, 2])).is_vector
    np.testing.assert_array_equal(float_array(make([1, 2])), [1.0, 2.0], strict=True)


def test_results_are_copies():
    data = pd.DataFrame(CELLS.copy())
    read_numbers(data).values[:] = 0
    cells = read_frame(data).cells
    cells.iloc[:] = 0
    np.testing.assert_array_equal(data, CELLS)


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pl.DataFrame.lazy,
        pl.DataFrame.to_arrow,
        pl.DataFrame.to_pandas,
        lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    ],
)
def test_types_are_kept(convert):
    frame = pl.DataFrame(
        {
            "text": ["x", None, "y"],
            "flag": [True, None, False],
            "kind": pl.Series(["b", None, "a"], dtype=pl.Categorical),
            "grade": pl.Series(["low", None, "high"], dtype=pl.Enum(["low", "mid", "high"])),
            "day": [datetime.date(2020, 1, 1), None, datetime.date(2020, 1, 3)],
        }
    )
    cells = read_frame(convert(frame)).cells
    assert cells.isna().all(axis=1).tolist() == [False, True, False]
    assert cells.iloc[2].tolist() == ["y", False, "a", "high", pd.Timestamp("2020-01-03")]
    assert (cells["flag"].dtype, cells["day"].dtype.kind) == ("boolean", "M")
    assert not cells["kind"].cat.ordered
    assert cells["grade"].cat.categories.tolist() == ["low", "mid", "high"]


def test_only_a_declared_order_is_an_order():
    colours = pl.Series(["red", "blue"], dtype=pl.Enum(["red", "green", "blue"]))
    assert not read_frame(colours).cells[0].cat.ordered
    grades = pa.DictionaryArray.from_arrays([1, 0], ["low", "high"], ordered=True)
    assert read_frame(pa.table({"grade": grades})).cells["grade"].cat.ordered


def test_a_list_of_mixed_rows_keeps_its_numbers():
    cells = read_frame([[1, "a", 0.5], [2, "b", None]]).cells
    assert [cells[0].dtype.kind, cells[2].dtype.kind] == ["i", "f"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pl.DataFrame({"day": [datetime.date(2020, 1, 1)]}), "'day' holds dates"),
        (pa.table({"kind": ["a"]}), "'kind' is not numeric.*BayesianClustering"),
        ([[1, "a"]], "column 1 is not numeric"),
        ([1j], "real numbers"),
        ({"a": [np.inf]}, "'a' has infinite"),
        (np.zeros((2, 2, 2)), "shape"),
    ],
)
def test_errors_name_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        read_numbers(data)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.integers(0, 3) | st.sampled_from(["a", "b", -7, (1, 2)]), min_size=2, unique=True),
    st.randoms(),
)
def test_columns_are_matched_by_names_of_any_type(labels, random):
    frame = pd.DataFrame([range(len(labels))], columns=pd.Index(labels, tupleize_cols=False))
    shuffled = frame.iloc[:, random.sample(range(len(labels)), len(labels))].assign(extra="text")
    for fitted in (labels, list(map(str, labels))):
        np.testing.assert_array_equal(match_columns(shuffled, fitted).cells, frame)


def test_matching_other_containers():
    swapped = NAMED["data_array"].isel(x=[1, 0]).T
    for data in (swapped, pa.table(COLUMNS).select([1, 0]), CELLS, pd.DataFrame(CELLS)):
        np.testing.assert_array_equal(float_array(match_columns(data, ["a", "b"])), CELLS)
    for row in (pd.Series({"b": 0, "a": 1}), [1, 0]):
        np.testing.assert_array_equal(match_columns(row, ["a", "b"]).cells, [[1, 0]])
    with pytest.raises(ValueError, match=r"lacks the columns \[2020\]"):
        match_columns(pd.DataFrame(CELLS, columns=[2021, 2022]), [2020, 2021])
    with pytest.raises(ValueError, match="names that repeat"):
        match_columns(pd.DataFrame([[1, 2, 3]], columns=list("aba")), ["a", "b"])
    with pytest.raises(ValueError, match="3 features in each row, got 2"):
        match_columns(CELLS, range(3))


DAYS = pd.date_range("2020-03-28", periods=3, name="day")


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Europe/Paris"),
        DAYS.tz_localize("dateutil/Europe/Paris"),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-5), "EST5")),
        DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=5.5))),
        DAYS.tz_localize(dateutil.tz.tzoffset("IST", 19800)),
        DAYS.tz_localize(dateutil.tz.tzutc()),
        DAYS.to_period("M"),
        DAYS - DAYS[0],
        pd.Index(DAYS.date),
        pd.Index(["b", "é", "b"]),
        pd.Index([3, 1, 2], dtype="Int64"),
        pd.CategoricalIndex(["x", "y", "x"]),
        pd.MultiIndex.from_arrays([["a", "a", "b"], DAYS], names=["shop", None]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_an_index_survives_netcdf(index, tmp_path):
    xr.DataArray([1, 2, 3], storable_coordinates(index), "row").to_netcdf(tmp_path / "rows.nc")
    restored = stored_index(xr.load_dataarray(tmp_path / "rows.nc"))
    assert (restored.tolist(), restored.names) == (index.tolist(), index.names)
    assert list(map(str, restored.get_level_values(-1))) == list(
        map(str, index.get_level_values(-1))
    )
    result = xr.DataArray([1, 2, 3], index_coordinates(restored), "row").to_pandas()
    assert result.index.tolist() == index.tolist()


@pytest.mark.parametrize("names", [["cluster", "row"], ["label", "shop"], ["shop", "shop"], [0, 1]])
def test_levels_of_an_index_may_have_any_names(names):
    index = pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=names)
    coords = index_coordinates(index).assign(cluster=[0, 1])
    result = xr.Dataset({"label": (("row", "cluster"), np.ones((3, 2)))}, coords)
    assert result["label"].to_pandas().index.equals(index)


def test_labels_of_mixed_types_are_stored_as_text():
    assert storable_coordinates([1, "a", (2, 3)])["row"].values.tolist() == ["1", "a", "(2, 3)"]
