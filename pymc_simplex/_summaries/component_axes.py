"""Find out which posterior variables belong to components, by experiment on the model's graph.

Shapes alone can't tell: with two components in two dimensions, every axis has length two. So a
variable is changed at one draw, and what changes with it is observed.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.formula import Formula, Values
from pymc_simplex._summaries.graph import MixtureGraph, mixture_graph
from pymc_simplex._summaries.observed import observed_mixtures
from pymc_simplex._summaries.tiles import evenly_spread

# No variable of a model can have these names, which stand for the two halves of the mixture.
_WEIGHTS, _LOGPS = "/weights", "/logps"
_MOST_TRIALS = 256
_PROBE_ROWS = 8


class Ownership(NamedTuple):
    axes: dict[str, int]
    """Variables with a slice for each component, and the axis of those slices within a draw."""
    variable_sets: list[list[str]]
    """Groups with a whole variable for each component, such as ``mu_0, mu_1, mu_2``."""
    unpermutable: list[str]
    """Variables that depend on the labels in some way that no permutation undoes."""


def find_ownership(fit: Fit) -> Ownership:
    """Classify the variables of the posterior. Those left out are shared by all components."""
    experiments = _Experiments(fit)
    experiments.spread_along_dims()
    experiments.trace_ancestors()
    experiments.trace_weights()
    experiments.trace_hyperparameters()
    experiments.trace_descendants()
    experiments.spread_along_dims()
    variable_sets = experiments.variable_sets()
    return Ownership(experiments.axes, variable_sets, experiments.unpermutable(variable_sets))


class _Experiments:
    """One draw of a model, and what experiments on it have shown so far."""

    def __init__(self, fit: Fit) -> None:
        assert fit.graph is not None
        self.fit, self.model, graph = fit, fit.graph.model, fit.graph
        self.size = fit.components.weights.shape[1]
        self.axes: dict[str, int] = {}
        self.owners: dict[str, int] = {}
        self.names = [name for name in self.model.named_vars if name in fit.posterior.data_vars]

        draw = np.unravel_index(fit.components.counts.argmax(), fit.shape)
        point = {name: np.asarray(fit.posterior[name].values[draw]) for name in self.names}
        self.point = point | dict(fit.rows.constants)
        self.arguments: dict[str, list[np.ndarray]] = {}
        self.formulas = {
            variable.name: Formula([variable], self.model, set(self.names) - {variable.name})
            for variable in self.model.deterministics
            if variable.name in point and self.is_computable(variable)
        }
        weights = pt.moveaxis(graph.weights, -1, 0)
        self.formulas[_WEIGHTS] = Formula([weights], self.model, self.names)
        self.add_densities(graph, fit.rows.table)
        for name, observed in observed_mixtures(self.model).items():
            # Another mixture with the same weights has the same labels.
            if name != graph.name and observed.parts.weights is graph.weights:
                other = mixture_graph(self.model, observed, frozenset(self.names))
                self.add_densities(other, other.as_table(observed.present_data(self.model)))
        self.weight_sources = [n for n in self.upstream(_WEIGHTS) if n not in self.formulas]
        for name, formula in self.formulas.items():
            (self.point[name],) = formula(self.point, *self.arguments.get(name, []))
        if graph.weights.name in point:
            self.axes[graph.weights.name] = graph.weights.ndim - 1

    def add_densities(self, graph: MixtureGraph, table: np.ndarray) -> None:
        """Watch each component's log density at some rows of a mixture's data."""
        name = _LOGPS + graph.name
        if graph.gaussian is not None:  # Its parameters tell as much, and cost far less.
            lines = [pt.flatten(parameter, 2) for parameter in graph.gaussian]
            lines = [pt.broadcast_to(line, (self.size, line.shape[1])) for line in lines]
            self.arguments[name] = []
            self.formulas[name] = Formula([pt.concatenate(lines, axis=1)], self.model, self.names)
            return
        rows = slice(None) if graph.per_row else evenly_spread(len(table), _PROBE_ROWS)
        self.arguments[name] = [graph.as_value(table[rows])]
        gaps, parts = bool(np.isnan(table[rows]).any()), [*graph.components, *graph.observed.limits]
        self.formulas[name] = Formula(parts, self.model, self.names).then(
            lambda *parts: [graph.logps(pt.arange(self.size), gaps, None, *parts)], graph.value
        )

    def is_computable(self, variable: pt.TensorVariable) -> bool:
        others = [self.model[name] for name in self.names if name != variable.name]
        reached = set(ancestors([variable], others))
        return all(rv.name in self.names for rv in self.model.free_RVs if rv in reached)

    def outcome(self, changes: Values) -> dict[str, np.ndarray]:
        """Return the draw with some variables changed, and whatever follows from them."""
        values, stale = self.point | dict(changes), set(changes)
        for name, formula in self.formulas.items():
            if name not in changes and not stale.isdisjoint(formula.parents):
                (values[name],) = formula(values, *self.arguments.get(name, []))
                stale.add(name)
        return values

    def candidate_axes(self, name: str) -> list[int]:
        return [axis for axis, size in enumerate(self.point[name].shape) if size == self.size]

    def undecided(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self.axes and name not in self.owners]

    def upstream(self, name: str) -> list[str]:
        """List the variables from which `name` is computed, directly or not."""
        parents = self.formulas[name].parents if name in self.formulas else []
        return list(dict.fromkeys([*parents, *(n for p in parents for n in self.upstream(p))]))

    def nudges(self, name: str, axis: int) -> Iterator[dict[str, np.ndarray]]:
        """Change each slice of a variable in turn."""
        for k in range(self.size):
            yield self.outcome({name: _nudged(self.point[name], axis, k)})

    def spread_along_dims(self) -> None:
        posterior = self.fit.posterior
        dims = {posterior[name].dims[2 + axis] for name, axis in self.axes.items()}
        for name in self.undecided(map(str, posterior.data_vars)):
            for dim in dims & set(posterior[name].dims):
                self.axes[name] = posterior[name].dims.index(dim) - 2

    def trace_ancestors(self) -> None:
        """Find the slices and variables that reach one component's density or weight only."""
        for target in (*self.arguments, _WEIGHTS):
            before = self.point[target]
            for name in self.undecided(self.upstream(target)):
                for axis in self.candidate_axes(name):
                    if _is_diagonal(before, (o[target] for o in self.nudges(name, axis)), 0):
                        self.axes[name] = axis
                        break
                else:
                    after = self.outcome({name: _nudged(self.point[name])})[target]
                    moved = _moved_slices(before, after, 0)
                    if len(moved) == 1 < len(before):
                        self.owners[name] = moved[0]

    def trace_weights(self) -> None:
        """Find the axes, of logits say, whose permutation permutes the weights."""
        names = [name for name in self.undecided(self.weight_sources) if self.candidate_axes(name)]
        choices = product(*([*self.candidate_axes(name), None] for name in names))
        for choice in islice(choices, _MOST_TRIALS):
            trial = {name: a for name, a in zip(names, choice, strict=True) if a is not None}
            if self.weights_follow(trial):
                self.axes |= trial
                return

    def weights_follow(self, trial: dict[str, int]) -> bool:
        """Tell whether permuting the known axes, and those on trial, permutes the weights."""
        axes = {name: axis for name, axis in self.axes.items() if name in self.weight_sources}
        expected = np.roll(self.point[_WEIGHTS], 1, axis=0)
        return _is_close(self.rolled(axes | trial, [])[_WEIGHTS], expected)

    def trace_hyperparameters(self) -> None:
        """Find the slices and variables that reach one component's prior only."""
        for rv in reversed(self.model.free_RVs):
            if rv.name not in self.axes or not all(map(self.is_computable, rv.owner.inputs)):
                continue
            reached = set(ancestors(rv.owner.inputs, self.model.free_RVs))
            parents = self.undecided(name for name in self.names if self.model[name] in reached)
            trials = [(name, axis) for name in parents for axis in self.candidate_axes(name)]
            if not trials or self.axes[rv.name] >= rv.ndim - rv.owner.op.ndim_supp:
                continue
            logp = self.prior_logp(rv)
            (before,) = logp(self.point, self.point[rv.name])
            for name, axis in trials:
                after = (logp(o, self.point[rv.name])[0] for o in self.nudges(name, axis))
                if name not in self.axes and _is_diagonal(before, after, self.axes[rv.name]):
                    self.axes[name] = axis

    def prior_logp(self, rv: pt.TensorVariable) -> Formula:
        value, unregistered = rv.type(), rv.owner.clone().outputs[rv.index]
        formula = Formula([unregistered], self.model, self.names)
        return formula.then(lambda dist: [pm.logp(dist, value)], value)

    def trace_descendants(self) -> None:
        """Classify the deterministics that follow from what is already known."""
        for name in self.undecided(name for name in self.names if name in self.formulas):
            parents, before = self.formulas[name].parents, self.point[name]
            sliced = {parent: self.axes[parent] for parent in parents if parent in self.axes}
            owners = {self.owners[parent] for parent in parents if parent in self.owners}
            if not sliced and len(owners) == 1:
                self.owners[name] = owners.pop()
            elif (sliced or owners) and self.candidate_axes(name):
                nudged = [self.nudge_component(parents, k)[name] for k in range(self.size)]
                rolled = self.rolled(sliced, [])[name]
                for axis in self.candidate_axes(name):
                    follows = _is_close(rolled, np.roll(before, 1, axis))
                    if _is_diagonal(before, nudged, axis) or (
                        follows and not _is_close(rolled, before)
                    ):
                        self.axes[name] = axis
                        break

    def nudge_component(self, names: list[str], k: int) -> dict[str, np.ndarray]:
        ours = [name for name in names if name in self.axes or self.owners.get(name) == k]
        return self.outcome(
            {name: _nudged(self.point[name], self.axes.get(name), k) for name in ours}
        )

    def rolled(self, axes: dict[str, int], variable_sets: list[list[str]]) -> dict[str, np.ndarray]:
        """Hand each component's values on to the next."""
        sliced = {name: np.roll(self.point[name], 1, axis) for name, axis in axes.items()}
        whole = {f[k]: self.point[f[k - 1]] for f in variable_sets for k in range(self.size)}
        return self.outcome(sliced | whole)

    def variable_sets(self) -> list[list[str]]:
        """Group whole variables by their names less the digits, or else by their order."""
        names = [name for name in self.names if name in self.owners]
        by_name, by_order = defaultdict(list), defaultdict(list)
        for name in names:
            by_name[re.sub(r"\d+", "", name)].append(name)
        groups = [group for group in by_name.values() if self.is_variable_set(group)]
        for name in names:
            if not any(name in group for group in groups):
                by_order[self.owners[name]].append(name)
        if len({len(owned) for owned in by_order.values()}) == 1:
            groups += filter(self.is_variable_set, map(list, zip(*by_order.values(), strict=True)))
        return [sorted(group, key=self.owners.__getitem__) for group in groups]

    def is_variable_set(self, names: list[str]) -> bool:
        one_each = sorted(self.owners[name] for name in names) == list(range(self.size))
        return one_each and len({self.point[name].shape for name in names}) == 1

    def unpermutable(self, variable_sets: list[list[str]]) -> list[str]:
        """List variables such as stick-breaking fractions, or a difference between two means."""
        rolled = self.rolled({n: a for n, a in self.axes.items() if n in self.point}, variable_sets)
        asymmetric = [] if self.weights_follow({}) else self.upstream(_WEIGHTS)
        return [
            name
            for name in self.undecided(self.names)
            if not _is_close(rolled[name], self.point[name])
            or (name in asymmetric and {self.size, self.size - 1} & set(self.point[name].shape))
        ]


def _nudged(value: np.ndarray, axis: int | None = None, k: int = 0) -> np.ndarray:
    """Change a value or its slice `k`, keeping what is positive, or positive definite, so."""
    changed = 0.9 * value + 0.0123 if value.dtype.kind == "f" else value == 0
    if axis is not None:
        is_slice = (np.arange(value.shape[axis]) == k).reshape(-1, *[1] * (value.ndim - axis - 1))
        changed = np.where(is_slice, changed, value)
    return np.asarray(changed, value.dtype)


def _moved_slices(before: np.ndarray, after: np.ndarray, axis: int) -> list[int]:
    moved = ~np.isclose(before, after, rtol=1e-13, atol=0, equal_nan=True)
    return np.unique(np.nonzero(moved)[axis]).tolist()


def _is_diagonal(before: np.ndarray, outcomes: Iterable[np.ndarray], axis: int) -> bool:
    """Tell whether experiment `k` moved no slice but `k`, for every `k`, and anything moved."""
    responded = False
    for k, after in enumerate(outcomes):
        moved = _moved_slices(before, after, axis)
        if moved not in ([], [k]):
            return False
        responded |= bool(moved)
    return responded


def _is_close(a: np.ndarray, b: np.ndarray) -> bool:
    scale = np.abs(np.nan_to_num(b.astype(float), posinf=0, neginf=0)).max(initial=0)
    return np.allclose(a, b, rtol=1e-5, atol=1e-9 * scale, equal_nan=True)
