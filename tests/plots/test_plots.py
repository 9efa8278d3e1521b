import arviz as az
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._plots import style
from tests.summaries.trees import blobs, joint_densities, shares, tree

mpl.use("Agg")

COLOURS = ["#0173b2", "#de8f05", "#029e73"]
ON_ONE_AXES = [
    ps.plot_clusters,
    ps.plot_coclustering,
    ps.plot_count,
    ps.plot_density,
    ps.plot_profiles,
    ps.plot_tree,
    ps.plot_weights,
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    fit = blobs(draws=100)
    fit.shares = shares(joint_densities(fit, fit.y))[fit.modal].mean(axis=0)[:, :3]
    return fit


def fixed_mixture(w, y, family, **parameter):
    """A fit whose four draws are all the same."""
    ((name, values),) = parameter.items()
    with pm.Model() as model:
        ps.SparseMixture("y", w, family(pm.Flat(name, shape=np.shape(values))), observed=y)
    return tree(**{name: np.array([values] * 4, float)}), model


def of_type(ax, kind):
    return [artist for artist in ax.collections if isinstance(artist, kind)]


def histogram_outlines(ax, clusters):
    return {
        to_hex(layer.get_facecolor()): layer.get_paths()[0].vertices.T
        for layer in ax.collections[:clusters]
    }


def areas_by_colour(ax, clusters):
    outlines = histogram_outlines(ax, clusters)
    return {colour: abs(np.trapezoid(y, x)) for colour, (x, y) in outlines.items()}


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().texts]


def test_weights_of_two_models_fill_their_sticks(fit):
    other = fixed_mixture(
        [0.7, 0.2, 0.1], [-5.0] * 7 + [0] * 2 + [5], pm.Normal.dist, mu=[-5, 0, 5]
    )
    ax = ps.plot_weights({"sparse": (fit.idata, fit.model), "fixed": other})
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sparse", "fixed"]
    for stick, expected in zip(ax.containers, [fit.w.mean(axis=0), [0.7, 0.2, 0.1]], strict=True):
        assert_allclose([bar.get_width() for bar in stick], expected, atol=1e-12)
        assert_allclose([bar.get_x() + bar.get_width() for bar in stick], np.cumsum(expected))
    colours = [to_hex(bar.get_facecolor()) for bar in ax.containers[0]]
    assert colours == COLOURS + [to_hex(style.SPARE)] * 2
    assert legend_texts(ax) == ["Cluster 0", "Cluster 1", "Cluster 2", "Spare"]
    assert [text.get_text() for text in ax.texts][-3:] == ["0.70", "0.20", "0.10"]


def test_points_have_their_clusters_colour_and_fade_with_doubt(fit):
    ax = ps.plot_clusters(fit.idata, ["north", "east"], model=fit.model)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("north", "east")
    assert len(ax.collections) == 3
    for cluster, points in enumerate(ax.collections):
        members = fit.shares.argmax(axis=1) == cluster
        assert_array_equal(points.get_offsets(), fit.y[members, ::-1])
        assert {to_hex(colour) for colour in points.get_facecolors()} == {COLOURS[cluster]}
        confidence = fit.shares[members, cluster].clip(0.5)
        assert_allclose(points.get_facecolors()[:, 3], 0.15 + 1.6 * (confidence - 0.5))


def test_ellipses_hold_the_stated_probability(fit):
    ax = ps.plot_clusters(fit.idata, ellipses=True, prob=0.5, model=fit.model)
    assert [to_hex(line.get_color()) for line in ax.lines] == COLOURS
    for cluster, line in enumerate(ax.lines):
        offsets = line.get_xydata() - fit.mean[fit.modal, cluster].mean(axis=0)
        precision = np.linalg.inv(fit.cov[fit.modal, cluster].mean(axis=0))
        assert_allclose(stats.chi2(2).cdf((offsets @ precision * offsets).sum(axis=1)), 0.5)


def test_rows_that_lack_a_feature_become_ticks():
    y = np.array([[0, 0.5], [0.2, np.nan], [-1, 0], [np.nan, 6.5], [6, 6]])
    idata, model = fixed_mixture(
        [0.6, 0.4], y, lambda mu: pm.MvNormal.dist(mu, np.eye(2)), mu=[[0, 0], [6, 6]]
    )
    ax = ps.plot_clusters(idata, model=model)
    assert sum(len(points.get_offsets()) for points in of_type(ax, PathCollection)) == 3
    on_x, on_y = of_type(ax, LineCollection)
    assert (on_x.get_segments()[0][0, 0], on_y.get_segments()[0][0, 1]) == (0.2, 6.5)
    assert [to_hex(ticks.get_color()[0]) for ticks in (on_x, on_y)] == COLOURS[:2]
    assert ax.get_xlabel() == "Feature 0"


def test_one_feature_is_drawn_against_confidence(fit):
    ax = ps.plot_clusters(fit.idata, "east", model=fit.model)
    first = fit.shares.argmax(axis=1) == 0
    assert_allclose(ax.collections[0].get_offsets().data.T, [fit.y[first, 0], fit.shares[first, 0]])


def test_pairs_show_each_pair_once():
    y = np.random.default_rng(0).normal(size=(9, 3))
    idata, model = fixed_mixture([1.0], y, lambda mu: pm.MvNormal.dist(mu, np.eye(3)), mu=[[0] * 3])
    grid = ps.plot_pairs(idata, [2, 0, 1], model=model)
    assert_array_equal([[ax is not None for ax in row] for row in grid], np.tri(3))
    for (i, j), columns in {(1, 0): [2, 0], (2, 0): [2, 1], (2, 1): [0, 1]}.items():
        assert_array_equal(grid[i, j].collections[0].get_offsets(), y[:, columns])
        assert len(grid[i, j].lines) == 1
    assert grid[1, 0].get_xlim() == grid[0, 0].get_xlim()
    assert grid[2, 1].get_ylim() == grid[2, 0].get_ylim() != grid[2, 2].get_ylim()
    assert [ax.get_xlabel() for ax in grid[-1]] == ["Feature 2", "Feature 0", "Feature 1"]
    assert [ax.get_ylabel() for ax in grid[:, 0]] == ["", "Feature 0", "Feature 1"]
    assert areas_by_colour(grid[1, 1], 1) == pytest.approx({COLOURS[0]: 1})


def test_count_against_its_prior(fit):
    ax = ps.plot_count(fit.idata, model=fit.model)
    on, filled = ([bar.get_height() for bar in bars] for bars in ax.containers)
    assert_allclose(on, [0, 0, 0.8, 0.2, 0])
    assert filled[2] > 0.8
    assert_allclose(ax.lines[0].get_xydata().T, [[1, 2, 3, 4, 5], [0.1, 0.3, 0.3, 0.2, 0.1]])


def test_marginal_density_band_and_histogram(fit):
    ax = ps.plot_density(fit.idata, "north", prob=0.5, model=fit.model)
    grid, mean = ax.lines[0].get_data()
    spread = np.sqrt(fit.cov[..., 1, 1])
    draws = (fit.w * stats.norm.pdf(grid[:, None, None], fit.mean[..., 1], spread)).sum(axis=-1)
    assert_allclose(mean, draws.mean(axis=1))
    outline = ax.collections[-1].get_paths()[0].vertices
    assert_allclose(
        np.unique(outline[outline[:, 0] == grid[200], 1]), np.quantile(draws[200], [0.25, 0.75])
    )
    assert areas_by_colour(ax, 3) == pytest.approx(
        dict(zip(COLOURS, fit.shares.mean(axis=0), strict=True))
    )
    assert ax.get_xlabel() == "north"
    assert "50% band" in legend_texts(ax)


def test_counts_get_a_mass_function_on_whole_numbers():
    idata, model = fixed_mixture([0.7, 0.3], [0, 1, 1, 2, 3, 9, 12], pm.Poisson.dist, mu=[1, 10])
    ax = ps.plot_density(idata, model=model)
    grid, mass = ax.lines[0].get_data()
    assert_array_equal(grid, np.arange(14))
    assert_allclose(mass, 0.7 * stats.poisson.pmf(grid, 1) + 0.3 * stats.poisson.pmf(grid, 10))
    assert_array_equal(np.unique(histogram_outlines(ax, 2)[COLOURS[0]][0]), np.arange(-0.5, 13))


def test_regressions_have_no_one_density():
    x = np.array([[1.0], [2.0], [3.0]])
    idata, model = fixed_mixture([0.5, 0.5], [1, -2, 3], lambda b: pm.Normal.dist(b * x), b=[-1, 1])
    with pytest.raises(ValueError, match="no one density"):
        ps.plot_density(idata, model=model)


def test_rounded_data_fill_their_bins_evenly():
    idata, model = fixed_mixture([1.0], np.arange(100) / 10, pm.Normal.dist, mu=[5])
    _, heights = histogram_outlines(ps.plot_density(idata, model=model), 1)[COLOURS[0]]
    assert_allclose(heights[heights != 0], 0.1)


def test_coclustering_is_sorted_into_blocks():
    y = np.array([4, -4, 0.5, -3, 3, -0.2, -5])
    idata, model = fixed_mixture([0.5, 0.5], y, pm.Normal.dist, mu=[-1, 1])
    ax = ps.plot_coclustering(idata, model=model)
    left = 1 / (1 + np.exp(2 * np.array([-5, -4, -3, -0.2, 4, 3, 0.5])))
    expected = np.outer(left, left) + np.outer(1 - left, 1 - left)
    np.fill_diagonal(expected, 1)
    assert_allclose(ax.images[0].get_array(), expected)
    matrix = ps.coclustering(idata, model=model)
    assert_allclose(matrix.values[np.ix_(matrix["order"], matrix["order"])], expected)
    strip = [(bar.get_width(), to_hex(bar.get_facecolor())) for bar in ax.containers[0]]
    assert strip == [(4, COLOURS[0]), (3, COLOURS[1])]
    assert ps.plot_coclustering(idata, 5, model=model).images[0].get_array().shape == (5, 5)


@pytest.mark.parametrize("plot", ON_ONE_AXES)
def test_draws_on_the_given_axes_and_changes_nothing_else(fit, plot):
    figure, (ax, other) = plt.subplots(1, 2)
    settings, before = dict(mpl.rcParams), fit.idata.copy(deep=True)
    with fit.model:
        assert plot(fit.idata, ax=ax, legend=False) is ax
    assert ax.has_data()
    assert not other.has_data()
    assert ax.get_legend() is None
    assert (plt.get_fignums(), figure.axes) == ([figure.number], [ax, other])
    assert dict(mpl.rcParams) == settings
    assert fit.idata.identical(before)


def test_names_stay_plain_text(fit):
    names = [r"$\nonsense$", "cost in $ or $^"]
    idata = fit.idata.copy()
    idata["posterior"] = idata.posterior.to_dataset().assign_coords(axis=names)
    with fit.model:
        scatter, pairs = ps.plot_clusters(idata), ps.plot_pairs(idata)[1, 0]
        others = [
            ps.plot_density(idata),
            ps.plot_profiles(idata),
            ps.plot_weights({names[0]: idata}),
        ]
    for ax in scatter, pairs:
        assert [ax.get_xlabel(), ax.get_ylabel()] == names
    for ax in scatter, pairs, *others:
        ax.figure.canvas.draw()  # as mathematics, the names would not parse


def test_many_clusters_stay_distinct():
    assert len({(style.colour(k), style.marker(k)) for k in range(72)}) == 72


@pytest.mark.parametrize(
    ("plot", "options", "message"),
    [
        (ps.plot_clusters, {"features": ["east", "up"]}, r"no feature 'up'.*'east', 'north'"),
        (ps.plot_clusters, {"features": [0, 1, 0]}, "one or two, got 3"),
        (ps.plot_clusters, {"features": [0], "ellipses": True}, "need two features"),
        (ps.plot_pairs, {"features": [0]}, "2 to 20 features, got 1"),
        (ps.plot_pairs, {"prob": 0}, "between 0 and 1"),
        (ps.plot_density, {"feature": 2}, "no feature 2"),
        (ps.plot_density, {"prob": 89}, "between 0 and 1"),
    ],
)
def test_bad_options_leave_no_figure_behind(fit, plot, options, message):
    with pytest.raises(ValueError, match=message):
        plot(fit.idata, model=fit.model, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("family", "density"),
    [
        (lambda a: pm.Weibull.dist(5, a), lambda x, a: stats.weibull_min.pdf(x, 5, scale=a)),
        (
            lambda a: pm.ZeroInflatedPoisson.dist(0.7, a),
            lambda x, a: 0.7 * stats.poisson.pmf(x, a) + 0.3 * (x == 0),
        ),
    ],
    ids=["Weibull", "zero-inflated"],
)
def test_density_of_families_that_are_built_from_others(family, density):
    with pm.Model():
        components = family(pm.HalfNormal("a", shape=2))
        ps.SparseMixture("y", [0.5, 0.5], components, observed=[2, 3, 8, 9])
        idata = az.from_dict({"posterior": {"a": np.tile([3.0, 9.0], (1, 4, 1))}})
        curves = [line.get_data() for line in ps.plot_density(idata).lines]
    assert any(np.allclose(y, (density(x, 3) + density(x, 9)) / 2) for x, y in curves)


def test_profiles_show_standardised_means_and_probabilities(fit):
    extra = {"class": np.array(list("abc"))[fit.classes], "last": fit.classes == 2}
    table = ps.cluster_table(fit.idata, extra=extra, model=fit.model)
    means = ((table["location"].T - fit.y.mean(axis=0)[:, None]) / fit.y.std(axis=0)[:, None]).T
    ax = ps.plot_profiles(fit.idata, ["east", "north"], model=fit.model)
    markers = [line for line in ax.lines if line.get_marker() != "None"]
    assert [to_hex(line.get_color()) for line in markers] == COLOURS
    assert_allclose([line.get_xdata() for line in markers], means[..., 0])
    ends = [np.array(bars.get_segments())[..., 0] for bars in ax.collections[-3:]]
    assert_allclose(ends, means[..., 1:])

    ax = ps.plot_profiles(fit.idata, ["class", "last"], extra=extra, model=fit.model)
    labels = ["class = a", "class = b", "class = c", "last = True"]
    assert [label.get_text() for label in ax.get_yticklabels()] == labels
    assert [x.get_text() for x in ax.child_axes[0].get_yticklabels()] == [
        "50%",
        "33%",
        "17%",
        "17%",
    ]
    markers = [line for line in ax.lines if line.get_marker() != "None"]
    assert {line.get_linestyle() for line in markers} == {"None"}
    drawn = np.array([line.get_xdata() for line in markers]) / 2 + np.array([3, 2, 1, 1]) / 6
    assert_allclose(drawn, table["probability"].sel(category=labels, stat="mean"))


def test_profiles_of_a_wide_table_keep_the_telling_columns_and_put_them_first(fit):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 50))).add_prefix("noise ")
    ax = ps.plot_profiles(fit.idata, extra=noise.assign(late=fit.classes), model=fit.model)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["late", "north", "east"]


def test_the_tree_joins_the_nearest_groups_first_and_marks_the_default_cut():
    y = np.random.default_rng(0).normal(np.repeat([0.0, 1, 10, 100], [400, 300, 200, 100]))
    idata, model = fixed_mixture([0.4, 0.3, 0.2, 0.1], y, pm.Normal.dist, mu=[0.0, 1, 10, 100])
    ax = ps.plot_tree(idata, model=model)
    shares = [label.get_text().partition("(")[2] for label in ax.get_yticklabels()]
    assert shares[2:] == ["20%)", "10%)"]
    assert {note.xy[0]: note.get_text() for note in ax.texts} == {2: "1.00", 3: "1.00", 4: "0.00"}
    cuts = {line.get_label(): line.get_xdata()[0] for line in ax.lines[-2:]}
    assert cuts == {"These clusters": 4.5, "The default cut": 3.5}


def test_a_name_that_is_a_number_comes_before_a_position():
    frame = pd.DataFrame([[0.0, 50.0], [1.0, 52.0]], columns=[1, 2])
    idata, model = fixed_mixture(
        [1.0], frame, lambda mu: pm.MvNormal.dist(mu, np.eye(2)), mu=[[0, 50]]
    )
    ax = ps.plot_density(idata, 1, model=model)
    assert (ax.get_xlabel(), ax.get_xlim()[1] < 2) == ("Feature 1", True)


def test_a_regressions_outcome_against_its_predictor_by_group():
    x, y, ids = np.array([1.0, 2, 3, 0.1]), np.array([2.0, -4, 6, 0.1]), list("abab")
    with pm.Model():
        components = pm.Normal.dist(pm.Flat("slope", shape=2) * pm.Data("x", x)[:, None])
        ps.SparseMixture("y", [0.5, 0.5], components, groups=ids, observed=y)
        idata = tree(slope=[[2.0, -2.0]] * 4)
        axes = [ps.plot_clusters(idata, [name, "y"], extra={"dose": x}) for name in ("x", "dose")]
        assert ps.plot_coclustering(idata).get_xlabel() == "2 groups, by likeliest cluster"
    for ax in axes:
        falling, rising = (points.get_offsets() for points in ax.collections)
        assert_array_equal([rising, falling], [[[1, 2], [3, 6]], [[2, -4], [0.1, 0.1]]])


def test_a_limit_of_censoring_puts_no_spike_in_the_density():
    with pm.Model():
        mixture = ps.SparseMixture.dist([0.5, 0.5], pm.Normal.dist(pm.Flat("mu", shape=2)))
        pm.Censored("y", mixture, None, 1, observed=[-1.0, 0, 1, 1, 1])
        grid, density = ps.plot_density(tree(mu=[[-1.0, 2.0]] * 4)).lines[0].get_data()
    assert_allclose(density, (grid < 1) * stats.norm.pdf(grid[:, None], [-1, 2]).mean(axis=1))


def test_weights_without_a_mixture_are_drawn_chain_by_chain():
    w = np.repeat([[0.3, 0.7, 0], [0.1, 0.4, 0.5]], 50, axis=0)
    idata = tree(w=w, dims={"w": ["donor"]}, coords={"donor": ["Ohio", "Utah", "$^"]})
    with pm.Model():
        pm.Normal("y", np.eye(3) @ ps.SparseWeights("w", shape=3), observed=np.ones(3))
        weights, count = ps.plot_weights(idata), ps.plot_count(idata)
    weights.figure.canvas.draw()
    assert legend_texts(weights) == ["Utah", "$^", "Ohio"]
    widths = [[bar.get_width() for bar in stick] for stick in weights.containers]
    assert_allclose(widths, [[0.7, 0, 0.3], [0.4, 0.5, 0.1]])
    assert_allclose([bar.get_height() for bar in count.containers[0]], [0, 0.5, 0.5])
    assert_array_equal(
        of_type(count, PathCollection)[0].get_offsets(), [[2, 1], [3, 0], [2, 0], [3, 1]]
    )
