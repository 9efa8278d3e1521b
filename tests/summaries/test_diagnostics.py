"""Entropy, the classification table and residual associations."""

import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import pymc_simplex as ps
from tests.summaries.overlapping import SHARES, known_fit, likelihoods, sample
from tests.summaries.trees import shares


def test_entropy_and_classification_follow_their_definitions():
    _, points = sample(500, np.random.default_rng(0))
    diagnostics = ps.cluster_diagnostics(known_fit(points))
    probabilities = pd.DataFrame(shares(SHARES * likelihoods(points)))
    by_label = probabilities.groupby(probabilities.idxmax(axis=1))
    assert_allclose(diagnostics["entropy"], 1 - stats.entropy(probabilities, base=3, axis=1).mean())
    assert_allclose(diagnostics["classification"].to_pandas(), by_label.mean())
    assert_allclose(diagnostics["size"], by_label.size())
    assert_allclose(diagnostics["smallest_share"], by_label.size().min() / 500)


def test_with_one_cluster_a_residual_is_pearsons_test():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers([2, 3, 4], size=(300, 3)), columns=list("abc"))
    frame = frame.mask(rng.random((300, 3)) < 0.2)
    diagnostics = ps.cluster_diagnostics(known_fit(frame, [[0, 0, 0]], [1]))
    assert np.isnan(diagnostics["entropy"])
    for pair, row in diagnostics[["residual", "p_value"]].to_pandas().iterrows():
        test = stats.chi2_contingency(pd.crosstab(*(frame[x] for x in pair.split(" & "))))
        assert_allclose(row, [test.statistic / test.dof, test.pvalue])


def test_only_the_pair_that_the_clusters_do_not_explain_stands_out():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(1000, 4))
    noise[:, 3] = 0.6 * noise[:, 1] + 0.8 * noise[:, 3]
    points = noise + 3 * (rng.random((1000, 1)) < 0.4)
    idata = known_fit(points, [[0] * 4, [3] * 4], [0.6, 0.4])
    p_values = ps.cluster_diagnostics(idata)["p_value"].to_series()
    assert p_values.index[0] == "1 & 3"
    assert p_values.iloc[0] < 1e-6 < 1e-3 < p_values.iloc[1]


def test_frequencies_are_as_repeated_rows():
    rng = np.random.default_rng(0)
    (_, points), counts = sample(300, rng), rng.integers(4, size=300)
    xr.testing.assert_allclose(
        ps.cluster_diagnostics(known_fit(points, sample_weight=counts)),
        ps.cluster_diagnostics(known_fit(points.repeat(counts, axis=0))),
    )
