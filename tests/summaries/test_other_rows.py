"""Columns that were not fitted, as people hold them: on any index, as text, or with skips."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pymc_simplex as ps

GROUPS = np.repeat([0, 1, 2], [100, 60, 40])
X = pd.DataFrame({"height": np.random.default_rng(0).normal(12 * GROUPS)})
Y = pd.Series(10 * GROUPS + np.arange(200) % 2, name="y")
MEANS = [0.5, 10.5, 20.5]


def fit(frame=X, **weights):
    return ps.BayesianClustering(max_rounds=1, random_state=0).fit(frame, **weights).idata_


def means(idata, outcomes):
    return ps.summary_table(ps.cluster_outcomes(idata, outcomes).posterior["mean"])["mean"]


@pytest.fixture(scope="module")
def idata():
    return fit()


def test_the_index_that_concat_leaves_is_refused_unless_both_have_it():
    index = pd.Index(np.arange(200) % 100)
    idata = fit(X.set_axis(index))
    with pytest.raises(ValueError, match="repeat some of those numbers"):
        means(idata, Y)
    for outcome in Y.set_axis(index), Y.to_numpy():
        assert_allclose(means(idata, outcome), MEANS, atol=0.1)


def test_shuffled_numbers_are_matched_with_a_warning_unless_both_have_them():
    shuffled = X.sample(frac=1, random_state=0)
    idata = fit(shuffled)
    with pytest.warns(UserWarning, match="matched by number"):
        assert_allclose(means(idata, Y), MEANS, atol=0.1)
    for outcome in Y.loc[shuffled.index], {"y": Y[::-1]}:
        assert_allclose(means(idata, outcome), MEANS, atol=0.1)


def test_a_plain_index_follows_the_order_of_a_multi_index():
    index = pd.MultiIndex.from_product([range(50), list("abcd")])
    idata = fit(X.set_axis(index))
    for outcome in Y, Y.set_axis(index)[::-1]:
        assert_allclose(means(idata, outcome), MEANS, atol=0.1)


def test_a_cluster_that_skipped_the_question_has_no_estimate(idata):
    asked = pd.DataFrame({"y": Y, "odd": np.where(Y % 2, "odd", "even")})[GROUPS < 2]
    asked = asked.reindex(X.index)
    assert_allclose(means(idata, asked), [0.5, 10.5, np.nan], atol=0.1)
    table = ps.cluster_table(idata, extra=asked)
    assert table["probability"].isnull().all(["category", "stat"]).values.tolist() == [0, 0, 1]
    ax = ps.plot_profiles(idata, extra=asked, features=["y", "odd"])
    assert np.isfinite(ax.get_xlim()).all()
    plt.close(ax.figure)


def test_whole_numbers_are_codes_as_text_but_not_beside_a_marker_of_a_gap(idata):
    text = Y.astype(str)
    assert list(ps.cluster_outcomes(idata, text).posterior.data_vars) == ["probability"]
    assert_allclose(means(idata, text.mask(Y.index < 2, "unknown")), MEANS, atol=0.1)


def test_a_count_below_that_of_every_draw_drops_no_cluster(idata):
    with pytest.raises(ValueError, match=r"no draw has count=2 clusters.*n_clusters"):
        ps.cluster_outcomes(idata, Y, count=2)


def test_the_plots_give_the_shares_of_the_table():
    idata = fit(sample_weight=np.array([1.5, 1.0, 10.0])[GROUPS])
    shares = ps.cluster_table(idata)["weight"].sel(stat="mean").values
    assert_allclose(shares, np.array([400, 150, 60]) / 610, atol=0.02)
    legend = [x.get_text() for x in ps.plot_profiles(idata).get_legend().get_texts()]
    assert legend == [f"Cluster {k} ({x:.0%})" for k, x in enumerate(shares)]
    leaves = [x.get_text() for x in ps.plot_tree(idata).get_yticklabels()]
    for k, share in enumerate(shares):
        parts = [int(x[11:-2]) for x in leaves if x.startswith(f"Cluster {k}")]
        assert abs(sum(parts) - 100 * share) <= len(parts) / 2
    plt.close("all")


def test_a_reference_that_is_both_a_number_and_a_name_is_refused():
    clustering = ps.BayesianClustering(max_rounds=1, random_state=0).fit(X)
    clustering.name_clusters([1, 2, 3])
    with pytest.raises(ValueError, match="one cluster's number and another's name"):
        ps.cluster_regression(clustering.idata_, Y % 2, reference=1)
    assert ps.cluster_regression(clustering.idata_, Y % 2, "1").posterior.attrs["reference"] == "1"
