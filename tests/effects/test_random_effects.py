"""`RandomEffects` as users meet it: building a model, sampling, summaries and new groups."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import pymc_simplex as ps

STARTS_AND_SLOPES = np.array([[0.0, 2.0], [2.0, -1.0]])
NOISE, PER_YEAR_OF_AGE, TREATMENT = 0.5, 0.05, 1.0


def simulate(seed, n_people, prefix="p", youngest=20):
    """Plant two kinds of line, seen at 2 to 5 irregular times, and shuffle the rows."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame(index=[f"{prefix}{i:03}" for i in range(n_people)])
    people["kind"], people["treated"] = rng.random(n_people) < 0.3, rng.random(n_people) < 0.5
    people["age"] = rng.uniform(youngest, 60, n_people)
    b = STARTS_AND_SLOPES[people["kind"].astype(int)] + 0.4 * rng.standard_normal((n_people, 2))
    people["start"], people["slope"] = b[:, 0] + PER_YEAR_OF_AGE * (people["age"] - 40), b[:, 1]
    rows = people.loc[people.index.repeat(rng.integers(2, 6, n_people))].reset_index(names="id")
    rows["t"] = rng.uniform(0, 2, len(rows))
    line = rows["start"] + rows["slope"] * rows["t"] + TREATMENT * rows["treated"]
    return people, rows.assign(y=rng.normal(line, NOISE)).sample(frac=1, random_state=0)


def line(b, t):
    return b[:, 0] + b[:, 1] * t


def growth_model(people, rows):
    with pm.Model(coords={"term": ["start", "slope"]}) as model:
        b = ps.RandomEffects("b", rows["id"], dims="term", covariates=people[["age"]][::-1])
        # Data variables let one compiled graph serve all the models.
        t, treated, y = (pm.Data(f"{x}_", rows[x].to_numpy(float)) for x in ("t", "treated", "y"))
        mean = line(b, t) + pm.Normal("treatment", 0, 3) * treated
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=y)
    return model


@pytest.fixture(scope="module")
def fitted():
    people, rows = simulate(0, 150)
    model = growth_model(people, rows)
    idata = pm.sample(300, tune=50, chains=2, cores=1, model=model, random_seed=0, quiet=True)
    return people, rows, model, idata


@pytest.mark.slow
def test_recovers_the_segments_and_the_other_parameters(fitted):
    people, _, model, idata = fitted
    assert ps.count_summary(idata, model=model, warn=False)["probability"][0].idxmax() == 2
    found = ps.membership(idata, model=model).to_pandas().idxmax(axis=1)
    assert (found == people["kind"]).mean() > 0.95
    truths = {"noise": NOISE, "treatment": TREATMENT, "b_slope": [[PER_YEAR_OF_AGE, 0]]}
    effects = people[["start", "slope"]].to_numpy()
    for name, truth in (truths | {"b_mean": effects.mean(0), "b_sd": effects.std(0)}).items():
        draws = idata.posterior[name]
        assert (abs(draws.mean(("chain", "draw")) - truth) < 4 * draws.std(("chain", "draw"))).all()
        # The treatment can stand in for the people's starts, which would pin it in a Gibbs sampler.
        assert az.ess(idata, var_names=name)[name].min() > 200


@pytest.mark.slow
def test_summaries_and_plots_go_by_group(fitted):
    people, rows, model, idata = fitted
    table = ps.cluster_table(idata, extra=people[["kind"]], model=model)
    location = table["location"].sel(stat="mean", feature=["start", "slope"])
    np.testing.assert_allclose(location, STARTS_AND_SLOPES, atol=0.4)
    means = ps.relabel(idata, model=model).posterior["b_segment_mean"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, location, atol=0.02)
    with model:
        assert ps.membership(idata, STARTS_AND_SLOPES).values.diagonal().min() > 0.99
        assert ps.point_partition(idata).sizes["group"] == len(people)
        for plot in (ps.plot_clusters, ps.plot_profiles, ps.plot_weights, ps.plot_coclustering):
            plot(idata)
        ax = ps.plot_trajectories(idata, rows, x="t", y="y", group="id", curve=line)
    assert len(ax.collections[0].get_segments()) == len(people)
    for curve, b in zip(ax.lines, location.values, strict=True):
        np.testing.assert_allclose(curve.get_ydata(), line(b[None], curve.get_xdata()), atol=0.02)
    plt.close("all")


@pytest.mark.slow
def test_new_groups_get_their_closed_form_posterior(fitted):
    fitted_people, _, model, idata = fitted
    # They have the labels of fitted people, and another mean age.
    people, rows = simulate(1, 12, youngest=50)
    rows = rows.groupby("id").head(1)
    scored = ps.score_groups(idata, draws=600, model=growth_model(people, rows), random_seed=0)
    draws = az.extract(idata).transpose("sample", ...)
    weights, covariances = draws["b_weights"].values, draws["b_segment_covariance"].values
    noise, treatment = (draws[name].values[:, None] for name in ("noise", "treatment"))
    falling = ps.membership(idata, scored, model=model).sel(cluster=1)
    for row in rows.itertuples():
        x, shift = np.array([1, row.t]), row.age - fitted_people["age"].mean()
        means = draws["b_segment_mean"].values + shift * draws["b_slope"].values
        gap = row.y - treatment * row.treated - means @ x
        variance = covariances @ x @ x + noise**2
        with np.errstate(divide="ignore"):
            chances = special.softmax(np.log(weights) + stats.norm.logpdf(gap, 0, variance**0.5), 1)
        exact = np.vecmat(chances, means + covariances @ x * (gap / variance)[..., None]).mean(0)
        own = scored.posterior["b"].sel(b_group=row.id).values.reshape(-1, 2)
        assert (abs(own.mean(axis=0) - exact) < 4.5 * stats.sem(own)).all()
        chance = (chances * (means[..., 1] < 0.5)).sum(axis=1).mean()
        assert abs(falling.sel(group=row.id) - chance) < 4.5 * 0.5 / np.sqrt(400)
    with pytest.raises(ValueError, match=r"membership\(idata, scored\)"):
        ps.membership(scored, model=model)


@pytest.mark.slow
def test_predictions_and_loo(fitted):
    _, rows, model, idata = fitted
    pointwise = pm.compute_log_likelihood(
        idata, model=model, extend_inferencedata=False, progressbar=False
    )
    assert pointwise["y"].shape == (2, 300, len(rows))
    people, rows = simulate(2, 150, prefix="q")
    with growth_model(people, rows):
        scored = ps.score_groups(idata, draws=100, random_seed=0)
        own = pm.sample_posterior_predictive(scored, random_seed=0, progressbar=False)
        with pytest.raises(pm.exceptions.ImplicitFreezeWarning, match="b_group"):
            pm.sample_posterior_predictive(idata)
    errors = own.posterior_predictive["y"].mean(("chain", "draw")).values - rows["y"]
    assert errors.std() < NOISE


@pytest.mark.slow
def test_outcomes_go_by_group(fitted):
    people, _, model, idata = fitted
    outcomes = ps.cluster_outcomes(idata, people["slope"].rename("true"), model=model).posterior[
        "mean"
    ]
    truth = people.groupby("kind")["slope"].mean()
    np.testing.assert_allclose(outcomes.mean(("chain", "draw")).squeeze(), truth, atol=0.15)


@pytest.mark.slow
def test_a_table_of_groups_is_matched_by_its_index_and_never_by_row_numbers(fitted):
    people, _, model, idata = fitted
    with pytest.raises(ValueError, match="label once in its index"):
        ps.cluster_outcomes(idata, people[["kind"]].reset_index(drop=True), model=model)
    numbered = idata.copy()
    numbered["posterior"] = idata.posterior.to_dataset().assign_coords(b_group=range(1, 151))
    by_number = people[["kind"]].set_axis(range(1, 151))
    long = by_number.loc[by_number.index.repeat(3)].reset_index(drop=True)
    with pytest.raises(ValueError, match="label once in its index"):
        ps.cluster_outcomes(numbered, long, model=model)
    result = ps.cluster_outcomes(numbered, by_number[::-1], model=model).posterior["probability"]
    np.testing.assert_allclose(result.mean(("chain", "draw")), np.eye(2), atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"survey_weight": np.ones(150)}, {"level": "cluster"}])
def test_segments_described_by_their_groups_agree_with_their_parameters(fitted, options):
    _, _, model, idata = fitted
    own, table = (ps.cluster_table(idata, model=model, **x) for x in ({}, options))
    assert (own.attrs["described_by"], table.attrs["described_by"]) == ("parameters", "rows")
    for name in "location", "spread":
        mean, lower, upper = own[name].transpose("stat", ...)
        assert (abs(table[name].sel(stat="mean") - mean) < (upper - lower) / 4).all()
    variances = np.linalg.diagonal(table["covariance"].values)
    np.testing.assert_allclose(variances**0.5, table["spread"].sel(stat="mean"), rtol=0.15)


@pytest.mark.slow
def test_scored_groups_are_summarised_in_the_draws_that_scored_them(fitted):
    _, _, model, idata = fitted
    people, rows = simulate(3, 12)
    scored = ps.score_groups(idata, draws=100, model=growth_model(people, rows), random_seed=0)
    with model:
        falling = ps.membership(idata, scored).sel(cluster=1)
        assignments = ps.sample_assignments(idata, scored, random_seed=0)
        assert np.isfinite(ps.predictive_density(idata, scored).to_dataarray()).all()
        assert ps.stray_probability(idata, scored, level="cluster").max() < 0.5
    assert assignments.indexes["draw"].equals(scored.posterior.indexes["draw"])
    assert abs((assignments == 1).mean(("chain", "draw")) - falling).max() < 4 * 0.5 / np.sqrt(100)


@pytest.mark.slow
def test_scoring_names_a_missing_answer(fitted):
    with pm.Model():
        b = ps.RandomEffects("b", ["a", "a"], shape=2)
        with pytest.warns(pm.exceptions.ImputationWarning):
            pm.Normal("y", b[:, 0], observed=[1.0, np.nan])
        with pytest.raises(ValueError, match="y has missing values"):
            ps.score_groups(fitted[-1])


def slope_spreads(seed):
    """Regress overlapping segments on a covariate, and then the mixture that they add up to."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(400)
    y = rng.normal(2 * (rng.random(400) < special.expit(x)) - 1, np.hypot(1, 0.5))
    with pm.Model():
        b = ps.RandomEffects("b", range(400), shape=1, max_segments=2, count=[0, 1])
        pm.Normal("y", b[:, 0], 1, observed=pm.Data("seen", y))
        idata = pm.sample(300, tune=50, chains=1, random_seed=0, quiet=True)
        ours = ps.cluster_regression(idata, {"x": x})
    parameters = {
        "w": idata.posterior["b_weights"].values,
        "mu": idata.posterior["b_segment_mean"].values[..., 0],
        "sigma": np.sqrt(1 + idata.posterior["b_segment_covariance"].values[..., 0, 0]),
    }
    with pm.Model():
        components = pm.Normal.dist(pm.Flat("mu", shape=2), pm.HalfFlat("sigma", shape=2))
        ps.SparseMixture("y", pm.Dirichlet("w", [1, 1]), components, observed=y)
        exact = ps.cluster_regression(az.from_dict({"posterior": parameters}), {"x": x})
    return [float(tree.posterior["slope"].sel(cluster=1).std()) for tree in (ours, exact)]


@pytest.mark.slow
def test_regression_is_as_doubtful_as_with_the_vectors_summed_out_exactly():
    ours, exact = np.log([slope_spreads(seed) for seed in range(3)]).T
    # The log ratio of two standard deviations of 1,000 draws has the standard error 1 / sqrt(1000).
    assert abs(np.mean(ours - exact)) < 4 / np.sqrt(1000)


@pytest.mark.slow
def test_refuses_a_likelihood_that_ties_groups_together():
    with pm.Model():
        b = ps.RandomEffects("b", [0, 1, 2], shape=1)
        pm.Normal("y", b[:, 0] - b[::-1, 0], observed=[0.0, 1.0, 2.0])
        with pytest.raises(ValueError, match="more than one group"):
            ps.RandomEffectsStep(compile_kwargs={"mode": "FAST_COMPILE"})


@pytest.mark.slow
def test_warns_of_a_coefficient_in_other_units():
    rng = np.random.default_rng(0)
    person, x = np.arange(40).repeat(8), rng.standard_normal((320, 2))
    y = rng.normal(np.vecdot(x, rng.normal(1, 0.5, (40, 2))[person]))

    def make_step(units, **options):
        with pm.Model(coords={"attribute": ["size", "price"]}):
            b = ps.RandomEffects("b", person, dims="attribute", **options)
            pm.Normal("y", (b * pm.Data("x", x * [1, units])).sum(axis=1), observed=y)
            ps.RandomEffectsStep()

    for units in (100, 0.01):
        with pytest.warns(UserWarning, match=r"\['price'\] are far from the size"):
            make_step(units)
        make_step(units, scale=[2.5, 2.5 / units])


@pytest.mark.slow
def test_thousands_of_groups_may_start_at_one_point():
    y = np.random.default_rng(0).normal(2, 1, 2500)
    with pm.Model():
        b = ps.RandomEffects("b", range(len(y)), shape=1, max_segments=1)
        pm.Normal("y", b[:, 0], 0.6, observed=y)
        draws = pm.sample(50, tune=0, chains=1, random_seed=0, quiet=True).posterior
    # The posterior standard deviation of each is about 0.02.
    assert abs(draws["b_mean"].mean() - y.mean()) < 0.08
    assert abs(draws["b_sd"].mean() - np.sqrt(y.var() - 0.36)) < 0.08


@pytest.mark.slow
def test_rankings_find_their_segments():
    rng = np.random.default_rng(0)
    kind, person = np.arange(80) < 25, np.arange(80).repeat(6)
    tastes = STARTS_AND_SLOPES[kind.astype(int)] + 0.3 * rng.standard_normal((80, 2))
    x = rng.standard_normal((len(person), 4, 2))
    orders = np.argsort(-np.matvec(x, tastes[person]) - rng.gumbel(size=x.shape[:2]))
    with pm.Model():
        b = ps.RandomEffects("b", person, shape=2, max_segments=3)
        ps.PerturbedRanking("order", (x * b[:, None]).sum(axis=-1), "gumbel", observed=orders)
        idata = pm.sample(100, tune=10, chains=1, random_seed=0, quiet=True)
        assert (ps.membership(idata).values.argmax(axis=1) == kind).all()
    draws = idata.posterior["b_mean"].values[0]
    assert (abs(draws.mean(axis=0) - tastes.mean(axis=0)) < 4 * draws.std(axis=0)).all()


def test_density_and_draws_agree_with_scipy():
    with pm.Model() as model:
        ps.RandomEffects("b", ["x", "y", "x"], shape=2, max_segments=2, covariates=[1.0, 3.0])
    values = {
        "b_weights": np.array([0.3, 0.7]),
        "b_segment_mean": np.array([[0.0, 1.0], [2.0, -1.0]]),
        "b_segment_covariance": np.array([[[1.0, 0.5], [0.5, 1.0]], [[0.5, 0.0], [0.0, 2.0]]]),
        "b_slope": np.array([[0.5, -2.0]]),
    }
    fixed, b = pm.do(model, values), np.array([[0.2, 2.0], [1.0, -2.5]])
    offsets = np.array([[-1], [1]]) * values["b_slope"]
    parts = zip(*list(values.values())[:3], strict=True)
    density = sum(w * stats.multivariate_normal(m, c).pdf(b - offsets) for w, m, c in parts)
    logp = pm.logp(fixed["b"], b).eval(mode="FAST_COMPILE")
    np.testing.assert_allclose(logp, np.log(density))
    draws = pm.draw(fixed["b"], 2000, random_seed=0, mode="FAST_COMPILE")
    mean, sd = (fixed[name].eval(mode="FAST_COMPILE") for name in ("b_mean", "b_sd"))
    assert (abs(draws.mean(axis=0) - mean - offsets) < 4.5 * stats.sem(draws)).all()
    squares = ((draws - mean) ** 2).mean(axis=1)
    assert (abs(squares.mean(axis=0) - sd**2) < 4.5 * stats.sem(squares)).all()


def test_rows_find_their_groups_by_label():
    with pm.Model(coords={"person": ["zoe", "al", "kim"], "term": ["a"]}) as model:
        rows = ps.RandomEffects("b", pd.Series(["kim", "zoe", "kim"]), dims=("person", "term"))
    picked = rows.eval({model["b"]: np.array([[0.0], [1.0], [2.0]])}, mode="FAST_COMPILE")
    assert picked.ravel().tolist() == [2, 0, 2]


def test_the_step_leaves_what_it_cannot_sample_exactly():
    with pm.Model() as model:
        ps.RandomEffects("b", [0, 1], shape=2)
        pm.Normal("few", shape=3)
        whole = pm.Poisson("whole", 3)
        assert ps.RandomEffectsStep.claims(model) == set(model.free_RVs) - {whole}
        pm.Normal("y", model["b_mean"], observed=[0.0, 1.0])
        assert not ps.RandomEffectsStep.claims(model)


def test_an_unobserved_mixture_is_warned_of():
    pilot = np.random.default_rng(0).standard_normal((20, 2))
    with pm.Model():
        components = ps.GaussianComponents("c", pilot, shape=2)
        ps.SparseMixture("b", ps.SparseWeights("w", shape=2), components, shape=(5, 2))
        with pytest.raises(UserWarning, match=r"b is an unobserved mixture.*RandomEffects"):
            pm.sample()
        at_the_cap = az.from_dict({"posterior": {"w": np.full((2, 100, 2), 0.5)}})
        with pytest.warns(ps.CountWarning, match="all 2 are in use"):
            ps.count_summary(at_the_cap)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": ["a", None]}, "no label in row 1"),
        ({"groups": [[1, 2], [3, 4]]}, "one label for each row"),
        ({"dims": ("person", "term")}, "lack the group b"),
        ({"groups": ["Ann", "ann "]}, "both 'Ann' and 'ann '"),
        ({"groups": pd.Series([("a", 1), ("a", 2)])}, "not tuples"),
        ({"groups": [1, 1, 2], "covariates": pd.Series([30, 30, 50])}, "label once in its index"),
        ({"shape": None}, "number of coefficients"),
        ({"shape": (2, 2)}, "one number of coefficients"),
        ({"max_segments": 0}, "at least 1"),
        ({"scale": [1, 0]}, "positive number"),
        ({"covariates": [1.0, 2.0, 3.0]}, "3 rows, but there are 2 groups"),
        ({"covariates": pd.DataFrame({"age": [1, 2]})}, "label once in its index"),
        ({"covariates": pd.DataFrame({"age": [1, None]}, ["a", "b"])}, "'age' .* missing for b"),
        ({"covariates": pd.DataFrame({"sex": ["f", "m"]}, ["a", "b"])}, "get_dummies"),
    ],
)
def test_bad_arguments_are_named_and_add_no_variable(options, message):
    with pm.Model(coords={"person": ["a"]}) as model, pytest.raises(ValueError, match=message):
        ps.RandomEffects("b", **{"groups": ["a", "b"], "shape": 2} | options)
    assert not model.named_vars
