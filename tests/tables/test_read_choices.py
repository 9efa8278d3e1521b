"""From a long table of choices to arrays."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import pymc_simplex as ps

ROLES = {"situation": "task", "option": "mode", "choice": "took", "person": "who"}
LONG = pd.DataFrame(
    [
        ("bo", 1, "car", "no", 4.0, "red"),
        ("bo", 1, "bus", "yes", 2.0, "blue"),
        ("al", 2, "car", "Yes ", 3.0, "red"),
        ("al", 1, "rail", "no", 5.0, "green"),
        ("al", 1, "car", "yes", 6.0, "blue"),
    ],
    columns=["who", "task", "mode", "took", "cost", "paint"],
)
FLAGS = np.array([False, True, True, False, True])


@given(st.permutations(range(len(LONG))))
def test_any_order_gives_the_same_arrays(order):
    data = ps.read_choices(LONG.iloc[order], **ROLES)
    assert data["option"].values.tolist() == ["bus", "car", "rail"]
    assert data["person"].values.tolist() == ["al", "al", "bo"]
    assert data["situation"].values.tolist() == [1, 2, 1]
    assert data["chosen"].values.tolist() == [1, 1, 0]
    cost = data["attributes"].sel(attribute="cost")
    assert cost.values.tolist() == [[0, 6, 5], [0, 3, 0], [2, 4, 0]]
    assert (data["on_offer"] == (cost > 0)).all()


@pytest.mark.parametrize(
    "took", [FLAGS, FLAGS * 1, np.where(FLAGS, 1, np.nan), ["bus", "bus", "car", "car", "car"]]
)
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_every_way_to_mark_the_choice(took, library):
    frame = library(LONG.assign(took=took).to_dict("list"))
    xr.testing.assert_identical(ps.read_choices(frame, **ROLES), ps.read_choices(LONG, **ROLES))


def test_a_repeated_label_of_0_or_1_is_not_a_flag():
    frame = pd.DataFrame({"task": [1, 1, 2, 2], "mode": [0, 1, 0, 1], "took": [0, 0, 1, 1]})
    assert ps.read_choices(frame, **ROLES | {"person": None})["chosen"].values.tolist() == [0, 1]


def test_categories_set_the_order_and_the_base_level():
    frame = LONG.astype({"mode": pd.CategoricalDtype(["rail", "car", "bus", "boat"])})
    frame = frame.astype({"paint": pd.CategoricalDtype(["pink", "red", "green", "blue"])})
    data = ps.read_choices(frame, **ROLES, attributes=["paint", "cost"])
    assert data["option"].values.tolist() == ["rail", "car", "bus"]
    assert data["attribute"].values.tolist() == ["paint=green", "paint=blue", "cost"]
    assert data["attributes"][0].values.tolist() == [[1, 0, 5], [0, 1, 6], [0, 0, 0]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"took": [0, 0, 1, 0, 1]}, {}, "who bo, task 1 has no choice"),
        ({"took": [1, 1, 1, 1, 1]}, {}, r"who al, task 1 \(and 1 more\) has more than one choice"),
        ({"took": ["bus", "bus", "bus", "car", "car"]}, {}, "who al, task 2 has no choice"),
        ({"took": [1, 2, 1, 2, 1]}, {}, "must flag the chosen lines"),
        ({"mode": ["car", "car", "car", "rail", "car"]}, {}, "who bo, task 1 has an option more"),
        ({}, {"person": None}, "task 1 has an option more than once.*give person="),
        ({"cost": [1, 2, np.nan, 4, 5]}, {}, "who al, task 2 has no finite 'cost'"),
        ({"task": [1, 1, None, 1, 1]}, {}, "'task' is missing in line 2"),
        ({}, {"option": "Mode"}, "0 columns 'Mode'"),
    ],
)
def test_refuses_by_name(change, options, message):
    with pytest.raises(ValueError, match=message):
        ps.read_choices(LONG.assign(**change), **ROLES | options)


@pytest.mark.parametrize("dtype", [object, "category"])
def test_options_and_levels_are_read_as_people_type_them(dtype):
    typed = LONG.assign(
        mode=pd.Series(["car", "bus", "Car", "rail ", "car"], dtype=dtype),
        took=["BUS", "bus", "car", " car", "car"],
        paint=pd.Series(["red", "blue ", "red", "green", " blue"], dtype=dtype),
        cost=["$4.00", "$2", "$3", "$5.0", "$6"],
    )
    for attributes in None, ["cost", "paint"]:
        ours, clean = (ps.read_choices(x, **ROLES, attributes=attributes) for x in (typed, LONG))
        xr.testing.assert_identical(ours, clean)


def test_a_marked_gap_and_two_spellings_of_a_person_are_refused():
    gappy = LONG.assign(paint=["red", "blue", "?", "green", "blue"])
    with pytest.raises(ValueError, match="who al, task 2 has no finite 'paint'"):
        ps.read_choices(gappy, **ROLES, attributes="paint")
    with pytest.raises(ValueError, match="column 'who' has both 'Al' and 'al'"):
        ps.read_choices(LONG.assign(who=["bo", "bo", "Al", "al", "al"]), **ROLES)
