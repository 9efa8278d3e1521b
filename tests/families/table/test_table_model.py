"""`TableComponents` in a model, from a frame as users hold it."""

import arviz as az
import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy.special import logsumexp

import pymc_simplex as ps
from pymc_simplex._families.table.columns import Columns

QUIET = {"cores": 1, "quiet": True, "compute_convergence_checks": False, "random_seed": 0}
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
BACKENDS = ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)]
encode, decode = ps.TableComponents.encode, ps.TableComponents.decode


def two_groups(size=120):
    rng, group = np.random.default_rng(0), np.arange(size) % 3 == 0
    frame = pd.DataFrame(
        {
            "height": rng.normal(160 + 40 * group, 4),
            "debt": rng.lognormal(3, 0.3, size) * (rng.random(size) < 0.7),
            "eyes": np.where(group, "blue", rng.choice(["brown", "grey"], size)),
            "visits": rng.poisson(1 + 9 * group),
            "smokes": rng.random(size) < 0.1 + 0.8 * group,
        }
    )
    return frame.mask(np.eye(size, 5, dtype=bool))


FRAME = two_groups()


def mixture(frame=FRAME, observed=None):
    counted = {"visits": "count"} if "visits" in frame else None
    components = ps.TableComponents("c", frame, shape=4, column_types=counted)
    data = frame if observed is None else observed
    ps.SparseMixture("y", ps.SparseWeights("w", shape=4), components, observed=data)
    return components


def counts_of(idata):
    return (idata.posterior["w"].values > 0).sum(-1)


@pytest.fixture(scope="module")
def fit():
    with pm.Model() as model:
        components = mixture(observed=pm.Data("data", np.zeros((9, 5))))
        model["data"].set_value(encode(components, FRAME))
        return model, components, pm.sample(100, tune=50, chains=2, **QUIET)


def test_finds_the_groups_and_labels_the_parameters(fit):
    *_, idata = fit
    assert np.median(counts_of(idata)) == 2
    assert "n_occupied" in idata.sample_stats
    posterior = idata.posterior.to_dataset()
    blue = (posterior["w"].rename(w_dim_0="c_component") * posterior["c_probability"]).sel(
        c_answer="eyes=blue"
    )
    assert blue.sum("c_component").mean() == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize("backend", BACKENDS)
def test_predictive_rows_resemble_the_table(fit, backend):
    model, components, idata = fit
    few = idata.isel(draw=slice(10))
    options = {"random_seed": 0, "progressbar": False, "compile_kwargs": {"mode": backend}}
    replicas = pm.sample_posterior_predictive(few, model, **options)
    rows = decode(components, replicas.posterior_predictive["y"])
    assert len(rows) == 20 * len(FRAME)
    assert rows.notna().all(axis=None)
    blue = rows[rows["eyes"] == "blue"]
    assert len(blue) / len(rows) == pytest.approx(1 / 3, abs=0.06)
    assert blue["height"].median() == pytest.approx(200, abs=3)
    assert blue["visits"].median() == pytest.approx(10, abs=2)
    assert (rows["debt"] == 0).mean() == pytest.approx((FRAME["debt"] == 0).mean(), abs=0.06)


@pytest.mark.parametrize("backend", BACKENDS)
def test_prior_predictive_rows_are_valid_rows(fit, backend):
    model, components, _ = fit
    prior = pm.sample_prior_predictive(20, model, random_seed=0, compile_kwargs={"mode": backend})
    rows = decode(components, prior.prior_predictive["y"])
    assert set(rows["eyes"]) == {"blue", "brown", "grey"}
    assert ((rows["visits"] % 1 == 0) & (rows["visits"] >= 0)).all()
    assert np.isfinite(rows["height"]).all()


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")  # from so few draws
def test_log_likelihood_loo_and_netcdf(fit, tmp_path):
    model, _, idata = fit
    idata = pm.compute_log_likelihood(idata.copy(), model=model, progressbar=False)
    idata.to_netcdf(tmp_path / "fit.nc")
    loaded = xr.load_datatree(tmp_path / "fit.nc")
    xr.testing.assert_equal(loaded.posterior.to_dataset(), idata.posterior.to_dataset())
    pointwise = loaded.log_likelihood["y"].values.reshape(200, len(FRAME))
    elpd = az.loo(loaded).elpd
    # The cost of leaving a row out is about the number of parameters, some two dozen.
    assert 10 < logsumexp(pointwise, axis=0, b=1 / 200).sum() - elpd < 40


def test_follows_new_data(fit):
    model, components, idata = fit
    new = FRAME.iloc[6::3, ::-1].assign(eyes=None)
    with model.copy() as copy:
        copy["data"].set_value(encode(components, new))
        assert np.median(counts_of(pm.sample(50, tune=50, chains=1, **QUIET))) == 1
        few, options = idata.isel(draw=slice(2)), {"progressbar": False} | QUICK
        predicted = pm.sample_posterior_predictive(few, **options).posterior_predictive["y"]
        scored = pm.compute_log_likelihood(few, extend_inferencedata=False, **options)["y"]
    assert predicted.shape == (2, 2, len(new), 5)
    assert scored.shape == (2, 2, len(new))
    assert np.isfinite(scored).all()


@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_seeds_reproduce_in_any_number_of_processes(context):
    with pm.Model():
        mixture()
        options = QUIET | {"draws": 10, "tune": 5, "chains": 2}
        apart = pm.sample(**options | {"cores": 2, "mp_ctx": context}).posterior
        assert pm.sample(**options).posterior.equals(apart)


def test_the_step_is_chosen_for_copies_but_not_for_altered_models():
    with pm.Model() as model:
        mixture()
    for copy in model.copy(), cloudpickle.loads(cloudpickle.dumps(model)):
        assert ps.TableSplitMerge.claims(copy) == set(copy.free_RVs)
    assert not ps.TableSplitMerge.claims(pm.do(model, {"c_dof": 5.0}))
    with model:
        pm.Potential("penalty", -model["c_stray"])
    assert not ps.TableSplitMerge.claims(model)


@pytest.mark.parametrize("columns", [["height"], ["eyes", "smokes"], ["visits"]], ids=str)
def test_any_part_of_the_family_may_be_absent(columns):
    with pm.Model() as model:
        mixture(FRAME[columns])
        idata = pm.sample(20, tune=50, chains=1, **QUIET)
        pm.compute_log_likelihood(idata, progressbar=False, **QUICK)
    assert np.median(counts_of(idata)) >= 2
    assert np.isfinite(idata.log_likelihood["y"]).all()
    assert len(idata.posterior.data_vars) == len(model.free_RVs)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_nuts_can_take_a_step(dtype):
    with pytensor.config.change_flags(floatX=dtype), pm.Model() as model:
        mixture(FRAME[:30])
        nuts = pm.NUTS(max_treedepth=1, early_max_treedepth=1, mode="FAST_COMPILE")
        _, [statistics] = nuts.step(model.initial_point())
    assert np.isfinite([statistics["model_logp"], statistics["energy"]]).all()


def components_for(frame, **options):
    with pm.Model():
        return ps.TableComponents("c", frame, shape=2, **options)


def test_types_follow_the_frame():
    rng, size = np.random.default_rng(0), len(FRAME)
    frame = FRAME.assign(
        code=rng.choice([10, 20, 30], size),
        grade=pd.Categorical(rng.choice([*"abc"], size), [*"cba"], ordered=True),
        rating=rng.integers(1, 11, size),
        age=rng.integers(18, 90, size),
        constant=3,
        empty=np.nan,
        inches=FRAME["height"] / 2.54,
        shouted=FRAME["eyes"].str.upper(),
    )
    expected = {
        **dict.fromkeys(["height", "debt", "age", "code", "rating", "visits"], "measurement"),
        **dict.fromkeys(["constant", "empty"], "ignored"),
        "inches": "ignored: follows from 'height'",
        "shouted": "ignored: follows from 'eyes'",
        "eyes": "category",
        "grade": "ordered",
        "smokes": "binary",
    }
    assert ps.TableComponents.column_types(components_for(frame)) == expected
    chosen = {"age": "count", "eyes": "ignored", "shouted": "ignored"}
    overridden = components_for(frame, column_types=chosen)
    assert ps.TableComponents.column_types(overridden) == expected | chosen
    columns = overridden.owner.op.prior.columns
    assert Columns.from_json(columns.to_json()) == columns


def test_tables_of_any_kind_are_encoded_alike():
    components = components_for(FRAME)
    types = ps.TableComponents.column_types(components)
    expected, cells = encode(components, FRAME), FRAME.astype(object).where(FRAME.notna(), None)
    for table in [
        FRAME.iloc[:, ::-1],
        FRAME.convert_dtypes(),
        FRAME.astype({"eyes": "category"}),
        cells.to_dict("list"),
        pl.DataFrame(cells.to_dict("list")),
        decode(components, expected),
    ]:
        np.testing.assert_array_equal(encode(components, table), expected)
        assert ps.TableComponents.column_types(components_for(table)) == types


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (np.arange(120), "looks like an identifier"),
        ([f"P{i:04}" for i in range(120)], "looks like an identifier or free text"),
        ([f"said {i % 90} things" for i in range(120)], "looks like an identifier or free text"),
        (pd.date_range("2020", periods=120), "holds dates or times"),
        (pd.date_range("2020", periods=120).astype(str), "holds dates as text"),
        ([f"{i / 7} kg" for i in range(120)], "holds numbers as text"),
    ],
)
def test_a_column_that_is_no_data_is_refused_by_name(cells, message):
    frame = FRAME.assign(extra=cells)
    with pytest.raises(ValueError, match=f"column 'extra' {message}"):
        components_for(frame)
    components_for(frame, column_types={"extra": "ignored"})


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"weight": "count"}, r"names \['weight'\]"),
        ({"height": "real"}, "must be one of"),
        ({"height": "count"}, "column 'height' is modelled as a count"),
        ({"eyes": "binary"}, "column 'eyes' has 3 categories"),
        ({"eyes": "measurement"}, "column 'eyes' is not numeric"),
        (["count"], "each of the 5 columns"),
    ],
)
def test_bad_column_types(column_types, message):
    with pytest.raises(ValueError, match=message):
        components_for(FRAME, column_types=column_types)
