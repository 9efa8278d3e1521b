"""A table of untidy text is read as the clean one is, or refused by name."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pymc_simplex._families.table.columns import Column, Columns
from tests.tables.people import describe, make_answers, make_people, modelled

PEOPLE, ANSWERS = make_people().round(2), make_answers()
WORDS = ANSWERS.map({True: "Yes", False: "No"}.get)
CHILDREN = pd.DataFrame({"children": np.resize(["1", "2", "3", "4+"], 400), "age": PEOPLE["age"]})


def european(text):
    return text.translate(str.maketrans(".,", ",."))


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_case_and_spaces_make_no_level(dtype):
    spell = [str, lambda word: f"{word.lower()} ", str.upper, str, lambda word: f"\xa0{word}"]
    untidy = pd.DataFrame(
        [map(spell[i % 5], row) for i, row in enumerate(WORDS.values)], dtype=dtype
    )
    columns = describe(untidy)
    assert {frozenset(column.levels) for column in columns.all} == {frozenset({"No", "Yes"})}
    assert_array_equal(columns.decode(columns.encode(untidy)), WORDS)
    assert_array_equal(describe(WORDS).encode(untidy), ANSWERS)


@pytest.mark.parametrize("marker", ["?", "n/a", "N/A ", "", " ", "-", "NULL", "Unknown", "."])
@pytest.mark.parametrize("table", [WORDS, ANSWERS, PEOPLE, PEOPLE.astype(str)], ids=range(4))
def test_a_marker_is_a_gap(table, marker):
    is_gap = np.random.default_rng(0).random(table.shape) < 0.15
    marked, clean = table.astype(object).mask(is_gap, marker), table.mask(is_gap)
    assert_array_equal(modelled(marked), modelled(clean))
    assert_array_equal(describe(table).encode(marked), describe(table).encode(clean))


@pytest.mark.parametrize("levels", [("", "x"), ("+", "-"), ("+", "-", "o"), ("mild", "none", "x")])
def test_answers_that_only_resemble_gaps(levels):
    assert describe({"sign": np.resize(levels, 30)}).all[0].levels == levels


FORMATS = {
    "plain": str,
    "comma": lambda x: european(str(x)),
    "thousands": "{:,.2f}".format,
    "points": lambda x: european(f"{x:,.2f} €"),
    "spaces": lambda x: f"{x:_.2f}".replace("_", "\u202f").replace(".", ","),
    "dollars": lambda x: f"-${-x:,.2f}" if x < 0 else f" ${x:,.2f}",
    "accounts": lambda x: f"({-x:,.2f})" if x < 0 else f"{x:,.2f}",
    "percent": "{}%".format,
    "exponent": "{:.12E}".format,
}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=15, unique=True),
    st.sampled_from(sorted(FORMATS)),
)
def test_numbers_as_text_are_numbers(cents, format):
    numbers = pd.DataFrame({"x": cents}) / 100
    text = numbers.map(FORMATS[format])
    columns = Columns.from_json(describe(text).to_json())
    assert replace(columns.all[0], decimal_mark=".") == describe(numbers).all[0]
    for table in (text, numbers):
        assert_array_equal(columns.encode(table), numbers)
        assert_array_equal(describe(numbers).encode(table), numbers)


def test_the_column_decides_what_a_mark_means():
    whole = (PEOPLE[["pay"]] / 30).astype(int)
    for text in whole.map("{:,}".format), whole.map(lambda x: european(f"{x:,}")):
        assert_array_equal(modelled(text), whole)
    commas = describe({"x": ["1,5", "2,25", "3,125"]})
    assert_allclose(commas.encode({"x": ["1,234", "2.000"]}).ravel(), [1.234, 2000])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,234", "2,345", "3,456"], "'1,234' is ambiguous"),
        ([*map(str, np.arange(9) / 4), "<0.1"], "also '<0.1'"),
        ([f"{i} kg" for i in range(30)], "also '0 kg'"),
        ([f"{'$€'[i % 2]}{i}" for i in range(30)], "not plainly"),
    ],
)
def test_unclear_numbers_are_refused(cells, message):
    with pytest.raises(ValueError, match=f"column 'x' holds numbers as text.*{message}"):
        describe({"x": cells * 3})
    assert describe({"x": cells * 3}, {"x": "category"}).types == {"x": "category"}


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "02", "10"] * 9,
        pd.Categorical(["1", "2", "3"] * 9),
        pl.Series(["red", "green", "blue"] * 9, dtype=pl.Enum(["red", "green", "blue"])),
        pd.qcut(PEOPLE["age"], 8).astype(str).str.replace(" ", ""),
        [f"place {i % 54}" for i in range(105)],
    ],
    ids=["zeros", "declared", "enum", "bands", "many"],
)
def test_categories(cells):
    assert (
        describe(cells if isinstance(cells, pl.Series) else pd.Series(cells)).all[0].type
        == "category"
    )


def test_levels_that_are_numbers_come_by_size():
    ratings = {"x": ["9", "10", "11+", "2"]}
    assert describe(ratings, {"x": "ordered"}).all[0].levels == ("2", "9", "10", "11+")


def test_columns_with_nothing_to_read():
    table = PEOPLE.assign(gaps=np.resize(["?", "n/a"], 400), same=np.resize(["a", "A ", "?"], 400))
    table["lists"] = [[i] for i in range(400)]
    encoded = describe(table, {"lists": "ignored"}).encode(table)
    assert np.isnan(encoded[:, 2:]).all()


def test_no_single_cell_changes_the_type_of_whole_numbers():
    ratings = np.random.default_rng(0).normal(7, 2, (300, 5)).round().clip(1, 10)
    for first in (1, 0, 11, 2.5):
        ratings[0] = first
        assert set(describe(ratings).types.values()) == {"measurement"}


def test_new_rows_are_read_alike_in_any_dtype():
    columns, expected = describe(CHILDREN), [[0, 30], [np.nan, 40], [2, 50]]
    floats = pd.read_csv(io.StringIO("children,age\n1,30\n,40\n3,50"))
    for new in floats, floats.convert_dtypes(), floats.astype(str), floats.to_numpy():
        assert_array_equal(columns.encode(new), expected)
    for may_be_encoded in (False, True):
        assert_array_equal(columns.encode(np.array([[1, 30]]), may_be_encoded), [[0, 30]])
    for fitted, new in (ANSWERS, ANSWERS.astype(str)), (ANSWERS.astype(str), ANSWERS.astype(int)):
        assert_array_equal(describe(fitted).encode(new), ANSWERS)


def test_codes_are_never_taken_for_levels():
    columns = describe(CHILDREN)
    encoded = columns.encode(CHILDREN)
    assert_array_equal(columns.encode(encoded, may_be_encoded=True), encoded)
    assert_array_equal(columns.encode(columns.restore(encoded)), encoded)
    for fitted, codes in (columns, encoded), (describe(WORDS), ANSWERS.to_numpy(int)):
        with pytest.raises(ValueError, match="but got the number"):
            fitted.encode(codes)


def test_many_unknown_cells_get_a_warning():
    columns, new = describe(WORDS), WORDS.copy()
    new.loc[:3, 2] = "Maybe"
    assert np.isnan(columns.encode(new)).sum() == 4
    with pytest.warns(UserWarning, match=r"400 of the 400 cells of column 2 .*'[YN]'.*'No', 'Yes'"):
        columns.encode(WORDS.apply(lambda cells: cells.str[0] if cells.name == 2 else cells))
    with pytest.raises(ValueError, match="column 'age' is not numeric, since it holds 'old'"):
        describe(PEOPLE).encode(PEOPLE.assign(age="old"))


def test_stored_levels_that_are_spelled_alike_stay_apart():
    stored = Column("town", "category", ("?", "Bath", "bath"))
    assert_array_equal(stored.encode(pd.Series(["bath", "?", "Bath", "BATH"])), [2, 0, 1, 1])
