"""Each fact counts once, and columns that merely agree all count."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from pymc_simplex._families.table.columns import Columns
from tests.tables.people import describe, make_answers, make_people, modelled, set_aside

PEOPLE = make_people()
REGION = np.random.default_rng(1).choice(["east", "north", "south", "west"], 400)
BANDS = ["young", "adult", "middle", "old"]


def coin(table, p=0.5):
    return np.random.default_rng(2).random(len(table)) < p


DERIVED = {
    "copy": lambda t: t.age,
    "months": lambda t: (12 * t.age).astype("float32"),
    "whole years": lambda t: t.age // 1,
    "log": lambda t: np.log(t.pay),
    "rounded log": lambda t: np.log(t.pay).round(1),
    "square": lambda t: (t.age - 40) ** 2,
    "rank": lambda t: (t.pay.rank(pct=True) * 100).round(),
    "capped": lambda t: t.pay.clip(upper=40_000),
    "threshold": lambda t: t.age > 60,
    "interval": lambda t: t.age.between(25, 55),
    "bands": lambda t: pd.qcut(t.age, 4, BANDS),
    "bands as text": lambda t: pd.qcut(t.age, 4, BANDS).astype(str),
    "bands as codes": lambda t: pd.cut(t.age, 4, labels=False),
    "tax": lambda t: (0.19 * t.pay).round(2),
    "born": lambda t: 2024 - t.age - coin(t),
    "born, asked in February": lambda t: 2024 - t.age - coin(t, 0.9),
    "born in a whole year": lambda t: 2024 - t.age // 1 - coin(t),
}


@pytest.mark.parametrize("name", DERIVED)
@pytest.mark.parametrize("form", ["exact", "whole", "gaps", "typos"])
def test_a_function_of_one_column_counts_once(name, form):
    table = PEOPLE.round() if form == "whole" else PEOPLE
    table = table.assign(derived=DERIVED[name](table))
    if form == "gaps":
        table = table.mask(np.random.default_rng(0).random(table.shape) < 0.15)
    if form == "typos":
        table.loc[7, ["age", "pay"]] *= 100
    aside = set_aside(table)
    assert len(aside) == 1
    if table["derived"].nunique() < min(table[["age", "pay"]].nunique()) / 2:
        assert aside == {"derived"}
    assert set_aside(table.iloc[::-1]) == aside
    # Of two exact copies, either gives the same clusters.
    if name not in ("copy", "months", "tax") and (name, form) != ("whole years", "whole"):
        assert set_aside(table.iloc[:, ::-1]) == aside


def test_bands_of_an_age_that_was_then_rounded():
    table = PEOPLE.round().assign(band=pd.qcut(PEOPLE.age, 4, BANDS), old=PEOPLE.age > 60)
    assert set_aside(table) == {"band", "old"}


def test_a_rare_threshold_and_rare_dummies():
    table = make_people(size=100)
    assert set_aside(table.assign(oldest=table.age.rank() > 94)) == {"oldest"}
    shops = np.repeat([*"abcd"], [80, 15, 4, 1])
    dummies = pd.get_dummies(table.assign(shop=shops), drop_first=True)
    assert modelled(dummies).shape == (100, 3)


def test_columns_computed_from_several():
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.gamma(9, 5, (300, 3)), columns=[*"abc"])
    height, weight = rng.normal(1.7, 0.1, 300).round(2), rng.normal(75, 12, 300).round()
    answers = make_answers(size=1000)
    tables = [
        parts.assign(result=parts.sum(axis=1)),
        parts.assign(result=parts.sum(axis=1)).round(1),
        parts.assign(result=parts.mean(axis=1).round()),
        parts.assign(result=parts.a * parts.b),
        pd.DataFrame({"height": height, "weight": weight, "result": (weight / height**2).round(1)}),
        answers.assign(result=answers.sum(axis=1)),
        answers.assign(result=answers.any(axis=1)),
        parts.assign(result=parts.a + parts.b > 100),
        pd.DataFrame({"height": height, "weight": weight, "result": weight / height**2 > 30}),
        (parts // 20).assign(result=(parts // 20).sum(axis=1)),
    ]
    for table in tables:
        for variant in table, table.iloc[:, ::-1], table.mask(rng.random(table.shape) < 0.05):
            assert set_aside(variant) == {"result"}
    logged = tables[0].assign(log=np.log(tables[0]["result"]))
    assert set_aside(logged) == {"result", "log"}
    assert describe(tables[0]).types["result"].count("'") == 6


def test_what_a_category_determines():
    towns = np.random.default_rng(0).integers(12, size=400)
    table = PEOPLE.assign(
        country=np.array([*"XYZ"])[towns % 3],
        code=towns,
        town=[f"town {i}" for i in towns],
        size=np.sin(towns),
        is_capital=towns == 3,
    )
    assert set_aside(table) == {"country", "code", "size", "is_capital"}
    assert describe(table).types["code"] == "ignored: follows from 'town'"
    answers = make_answers()
    assert set_aside(answers.assign(opposite=~answers[0], same=answers[1][:300])) == {
        "opposite",
        "same",
    }


def test_a_column_that_is_given_a_type_stays():
    table = PEOPLE.assign(old=PEOPLE.age > 60)
    assert describe(table, {"old": "binary"}).types["old"] == "binary"
    counted = describe(table.assign(age=table.age // 1), {"age": "count"})
    assert counted.types["old"] == "ignored: follows from 'age'"
    table = pd.get_dummies(table.assign(region=REGION))
    assert describe(table, describe(table).types) == describe(table)


@pytest.mark.parametrize(
    "options",
    [{}, {"drop_first": True}, {"dtype": float}, {"prefix": "", "prefix_sep": ""}],
    ids=str,
)
def test_dummies_are_their_category(options):
    clean = PEOPLE.assign(region=REGION, shop=np.resize([*"abcabcd"], 400))
    table = pd.get_dummies(clean, **options)
    for variant in table, table.iloc[:, ::-1], table.to_numpy(float):
        found = {pd.factorize(cells)[0].tobytes() for cells in modelled(variant).T}
        assert found == {pd.factorize(cells)[0].tobytes() for cells in modelled(clean).T}
        columns = Columns.from_json(describe(variant).to_json())
        encoded = columns.encode(variant)
        assert_array_equal(columns.restore(encoded).astype(float), np.asarray(variant, float))
        assert_array_equal(columns.encode(variant, may_be_encoded=True), encoded)
        assert_array_equal(columns.encode(encoded, may_be_encoded=True), encoded)


def test_dummies_are_named_and_new_rows_are_read():
    table = pd.get_dummies(PEOPLE.assign(region=REGION))
    columns = describe(table)
    assert columns.types["region_west"] == "dummy: a level of the category 'region'"
    assert_array_equal(columns.decode(columns.encode(table))["region"], REGION)
    for is_on in (True, False):
        new = table.assign(**dict.fromkeys(table.columns[2:], is_on))
        assert columns.decode(columns.encode(new))["region"].isna().all()
    assert set_aside(table.assign(region=REGION)) == set(table.columns[2:])


@pytest.mark.parametrize("distance", [8, 20, 2000])
@pytest.mark.parametrize("n_groups", [2, 3, 10])
@pytest.mark.parametrize("decimals", [0, 6])
def test_columns_that_the_same_groups_drive_all_stay(distance, n_groups, decimals):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=400)
    table = pd.DataFrame(rng.normal(distance * groups[:, None], size=(400, 3)).round(decimals))
    assert not set_aside(table)
    if distance > 8:
        assert not set_aside(table.assign(group=[f"group {i}" for i in groups]))
        assert not set_aside(table.assign(is_first=groups == 0))


def test_columns_that_are_merely_correlated_all_stay():
    for load in (load_iris, load_wine):
        assert not set_aside(load(as_frame=True).data)
    # A nucleus's radius, perimeter and area are all but one fact.
    for label in set_aside(load_breast_cancer(as_frame=True).data):
        assert label.split()[1] in ("radius", "perimeter", "area")
    rng = np.random.default_rng(0)
    assert not set_aside(rng.normal(rng.normal(30, 7, (200, 1)), 0.3, (200, 5)).round(1))
    assert not set_aside(rng.random((400, 8)) < 0.02 + 0.96 * rng.integers(2, size=(400, 1)))
    answers = rng.random((400, 8)) < 0.8 * (rng.integers(2, size=(400, 1)) == np.arange(8) // 4)
    assert set(describe(answers).types.values()) == {"binary"}
    groups = rng.integers(2, size=3000)
    assert not set_aside({"visits": rng.poisson(1 + 29 * groups), "group": groups})
    spends = rng.lognormal(size=(400, 3)) * (rng.random((400, 1)) < 0.2)
    assert not set_aside(spends)


@pytest.mark.parametrize("size", [5, 12, 30, 300])
def test_chance_and_copies_of_rows_set_nothing_aside(size):
    rng = np.random.default_rng(size)
    table = pd.concat(
        [
            pd.DataFrame(rng.normal(size=(size, 20))),
            pd.DataFrame(rng.poisson(0.3, (size, 20))),
            pd.DataFrame(rng.random((size, 100)) < 0.05),
            pd.DataFrame(rng.choice([*"abc"], (size, 10))),
        ],
        axis=1,
        ignore_index=True,
    )
    for variant in table, table.sample(frac=3, replace=True, random_state=0):
        assert not [type for type in describe(variant).types.values() if ":" in type]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from([0, 1, 2, 3, -999, 1e6, np.nan]), min_size=1), max_size=6),
    st.integers(3, 150),
)
@example([[-999, -999, 1], [1, 2, 3]], 60)
def test_odd_columns_never_displace_one_that_is_unrelated(choices, size):
    rng = np.random.default_rng(size)
    table = np.column_stack([rng.lognormal(size=size), *(rng.choice(c, size) for c in choices)])
    assert describe(table).types[0] == "measurement"
