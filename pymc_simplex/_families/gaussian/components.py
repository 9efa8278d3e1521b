"""`GaussianComponents`, and the step method that samples their mixture."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pytensor.tensor import TensorVariable

from pymc_simplex._families.cleaning import find_copies
from pymc_simplex._families.gaussian.checks import refuse_outlying_cells
from pymc_simplex._families.gaussian.prior import GaussianPrior
from pymc_simplex._families.gaussian.scaling import scale_prior
from pymc_simplex._families.gaussian.variables import Standardise, add_gaussian_variables
from pymc_simplex._families.recognition import feeding, is_same_distribution
from pymc_simplex._families.step import SplitMerge
from pymc_simplex._families.variables import Dimensions, column_coordinates, warn_of_copies
from pymc_simplex._mixture import Independent
from pymc_simplex._sampler.choice import register_compiled_step
from pymc_simplex._tables.numbers import read_numbers


def GaussianComponents(
    name: str,
    data: Any,
    *,
    shape: int | Sequence[int] | None = None,
    dims: str | Sequence[str] | None = None,
    covariance_type: str = "full",
    prior: str = "adaptive",
) -> TensorVariable:
    r"""Add K Gaussians to the model, and return them as the `comp_dists` of a mixture.

    With :math:`R` the diagonal matrix of the columns' ranges, the prior is

    .. math::

        \mu_k \sim N(m, R^2), \quad \Sigma_k^{-1} \sim W(c_0, C + F), \quad
        C \sim W(g_0, 100 g_0 R^{-2} / c_0),

    so the units of the data do not matter. :math:`F` is negligible unless values are tied, when it
    stops a component from collapsing onto them. In a mixture with `SparseWeights`, `pm.sample`
    uses `GaussianSplitMerge`.

    Parameters
    ----------
    name : str
        The model gains `{name}_mean`, `{name}_covariance` and `{name}_rate` (:math:`C`), all in the
        data's units.
    data : array_like of shape (N,) or (N, D)
        Sets the prior's location and scale. NaN and masked cells are ignored. A data frame's column
        names become the coordinates of the features.
    shape : int, optional
        K, the most components that the mixture may use.
    dims : str or pair of str, optional
        The model's dimension for the components, which may stand in for `shape`, and optionally
        that for the features. The defaults are `{name}_component` and `{name}_feature`.
    covariance_type : {"full", "tied", "diag", "spherical"}
        As in scikit-learn, the covariance has shape (K, D, D), (D, D), (K, D) or (K,). For data of
        shape (N,) there are no feature axes.
    prior : {"adaptive", "malsiner-walli", "richardson-green"}
        The second has the median for :math:`m`, and :math:`c_0 = 2.5`, :math:`g_0 = 0.5`. The third
        has the midrange, 2 and 0.2. For covariance matrices, both shapes gain (D - 1) / 2. The
        default is the second, except that it refuses outlying cells and warns of copies of rows,
        and that with more than four features it learns how alike the covariances are
        (`{name}_pooling`, which is added to :math:`c_0`) and in which features the means differ.
        With covariance matrices it then also learns `{name}_sharpness`, which replaces the 100.

    Returns
    -------
    TensorVariable
        A batch of K normal distributions, each over a row of the data.

    Raises
    ------
    ValueError
        If a column is constant, two-valued, infinite, not numeric or collinear with others, or if
        it has a point mass or an outlying cell. The message names the column.

    References
    ----------
    Richardson and Green (1997); Malsiner-Walli, Frühwirth-Schnatter and Grün (2016).

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> with pm.Model() as model:
    ...     w = ps.SparseWeights("w", shape=15)
    ...     y = ps.SparseMixture("y", w, ps.GaussianComponents("c", X, shape=15), observed=X)
    >>> model["c_covariance"].type.shape
    (15, 2, 2)
    """
    table = read_numbers(data)
    if prior == "adaptive":
        refuse_outlying_cells(table)
    scaled, size = scale_prior(table, covariance_type, prior), table.values.shape[1]
    if prior == "adaptive":
        warn_of_copies(find_copies(table.values))
    axes = Dimensions(name, shape, dims, size)
    features = (
        [] if table.is_vector else [axes.add(axes.feature, column_coordinates(table.labels, size))]
    )
    return component_distribution(scaled, *add_gaussian_variables(name, scaled, axes, features))


def component_distribution(
    prior: GaussianPrior, mean: TensorVariable, covariance: TensorVariable
) -> TensorVariable:
    """Build the batch of Gaussians from the model's variables."""
    if prior.has_matrices:
        return pm.MvNormal.dist(mean, cov=covariance)
    is_spherical = prior.covariance_type == "spherical" and not prior.is_vector
    normal = pm.Normal.dist(mean, pt.sqrt(covariance[:, None] if is_spherical else covariance))
    return normal if prior.is_vector else Independent.dist(normal)


@register_compiled_step
class GaussianSplitMerge(SplitMerge):
    """Compiled Gibbs sweeps with split, merge, birth and death moves.

    `pm.sample` picks this step for the weights and components of an observed mixture of
    `SparseWeights` and `GaussianComponents`, provided that they feed nothing else but
    `pm.Deterministic`. Each chain starts from its own random count, unless `initvals` sets the
    means. The components are shuffled in every draw, and those that are off are prior draws.

    `sample_stats` gains `split_acceptance`, `merge_acceptance`, `birth_acceptance` and
    `death_acceptance`, which are NaN in a draw that did not try the move, and `n_occupied`, the
    number of components that hold a row.

    Parameters
    ----------
    vars : list of variables, optional
        Selects the mixtures to sample, by any of their variables. The default is all of them.
    sweeps : int, optional
        Sweeps over the data for each draw. The default falls from dozens to one as the data grow.
        Set it with ``pm.sample(gaussian_split_merge={"sweeps": 100})``.
    model : Model, optional
        The default is the model in context.
    rng : int or Generator, optional
        `pm.sample` replaces it for each chain.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> x = [0.1, 0.3, 0.2, 5.1, 5.4]
    >>> with pm.Model():
    ...     w = ps.SparseWeights("w", shape=4)
    ...     y = ps.SparseMixture("y", w, ps.GaussianComponents("c", x, shape=4), observed=x)
    ...     ps.GaussianSplitMerge(sweeps=100).sweeps
    [100]
    """

    name = "gaussian_split_merge"
    components_name = "GaussianComponents"

    @staticmethod
    def find_prior(model: pm.Model, rv: TensorVariable) -> tuple[GaussianPrior, str] | None:
        transforms = map(model.rvs_to_transforms.get, feeding(model, rv.owner.inputs[2:]))
        markers = [transform for transform in transforms if isinstance(transform, Standardise)]
        if len(markers) != 1:
            return None
        prior, prefix = markers[0].prior, markers[0].prefix
        mean, covariance = (model.named_vars.get(f"{prefix}_{x}") for x in ("mean", "covariance"))
        if mean is None or covariance is None or rv.ndim != mean.ndim:
            return None
        if not is_same_distribution(
            rv.owner.inputs[2], component_distribution(prior, mean, covariance)
        ):
            return None
        return prior, prefix

    @staticmethod
    def advice(model: pm.Model) -> dict[TensorVariable, str]:
        """Point from each unobserved mixture of these components to the model that suits it."""
        return {
            rv: f"{rv.name} is an unobserved mixture, whose number of components this sampler "
            "seldom finds; write it with ps.RandomEffects, which has a step for that"
            for rv in model.free_RVs
            if isinstance(rv.owner.op, MixtureRV)
            for mean in feeding(model, rv.owner.inputs[2:])
            if isinstance(model.rvs_to_transforms.get(mean), Standardise)
        }

    @staticmethod
    def hard_for_nuts(model: pm.Model) -> dict[TensorVariable, TensorVariable]:
        """Map the means of each mixture in several features to its weights."""
        return {
            mean: rv.owner.inputs[1]
            for rv in model.observed_RVs
            if isinstance(rv.owner.op, MixtureRV)
            for mean in feeding(model, rv.owner.inputs[2:])
            if isinstance(model.rvs_to_transforms[mean], Standardise)
            and mean.ndim == 2
            and min(mean.type.shape) > 1
        }
