"""Posteriors made by hand, so that the right summaries are known."""

from types import SimpleNamespace

import arviz as az
import numpy as np
import pymc as pm
import xarray as xr
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._tables.coordinates import storable_coordinates

CENTRES = np.array([[0.0, 2.0], [0.0, -2.0], [4.0, 0.0]])
SIZES = np.array([60, 40, 20])


def tree(chains=2, dims=None, coords=None, **posterior):
    """Split the draws, which come first in each array, into chains."""
    split = {k: np.reshape(v, (chains, -1, *np.shape(v)[1:])) for k, v in posterior.items()}
    return az.from_dict({"posterior": split}, dims=dims, coords=coords)


def estimator_tree(kind, frame, w, mean, covariance, sample_weight=None):
    """Lay draws out as `SparseGaussianMixture` stores them."""
    own = {"full": ["component", "feature", "feature_bis"], "tied": ["feature", "feature_bis"]}
    own |= {"diag": ["component", "feature"], "spherical": ["component"]}
    dims = {"w": ["component"], "c_mean": ["component", "feature"], "c_covariance": own[kind]}
    idata = tree(dims=dims, w=w, c_mean=mean, c_covariance=covariance)
    idata.posterior.attrs["sparse_gaussian_mixture_covariance_type"] = kind
    coords = storable_coordinates(frame.index) | storable_coordinates(frame.columns, "feature")
    idata["observed_data"] = xr.Dataset({"y": (("row", "feature"), frame.to_numpy())}, coords)
    constants = {"count_prior": ("count", np.full(w.shape[1], 1 / w.shape[1]))}
    if sample_weight is not None:
        constants["sample_weight"] = "row", sample_weight
    idata["constant_data"] = xr.Dataset(constants)
    return idata


def shuffled(rng, **draws):
    """Permute axis 1 of all the arrays together, differently in each draw."""
    size, components = next(iter(draws.values())).shape[:2]
    orders = rng.permuted(np.tile(np.arange(components), (size, 1)), axis=1)
    return {name: values[np.arange(size)[:, None], orders] for name, values in draws.items()}


def blobs(draws=200, sizes=SIZES, seed=0):
    """Three Gaussian clusters among five components. Every fifth draw has a small fourth one."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(3), sizes)
    y = CENTRES[classes] + rng.normal(size=(len(classes), 2))
    w = np.pad(rng.dirichlet(4 * sizes, draws), [(0, 0), (0, 2)])
    w[::5] = 0.98 * w[::5] + [0, 0, 0, 0.02, 0]
    mean = rng.normal(0, 5, (draws, 5, 2))
    mean[:, :3] = rng.normal(CENTRES, 0.1, (draws, 3, 2))
    factor = np.eye(2) + rng.normal(0, 0.1, (draws, 5, 2, 2))
    truth = {"w": w, "mean": mean, "cov": factor @ factor.mT}
    with pm.Model() as model:
        w = ps.SparseWeights("w", count=[0.1, 0.3, 0.3, 0.2, 0.1], shape=5)
        parameters = pm.Flat("mean", shape=(5, 2)), pm.Flat("cov", shape=(5, 2, 2))
        ps.SparseMixture("y", w, pm.MvNormal.dist(*parameters), observed=pm.Data("observed", y))
    names = {"dims": {"mean": ["slot", "axis"]}, "coords": {"axis": ["east", "north"]}}
    idata = tree(**names, **shuffled(rng, **truth))
    idata["observed_data"] = az.dict_to_dataset({"y": y}, sample_dims=[])
    modal = np.arange(draws) % 5 > 0
    return SimpleNamespace(idata=idata, model=model, y=y, classes=classes, modal=modal, **truth)


def joint_densities(fit, y, features=(0, 1)):
    """Weight times density by SciPy, as (draws, rows, components) in the unshuffled order."""
    features = list(features)
    return np.array(
        [
            [
                w * stats.multivariate_normal(m[features], c[features][:, features]).pdf(y)
                for w, m, c in zip(*draw, strict=True)
            ]
            for draw in zip(fit.w, fit.mean, fit.cov, strict=True)
        ]
    ).mT


def shares(joint):
    return joint / joint.sum(axis=-1, keepdims=True)
